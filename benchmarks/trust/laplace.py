"""The plain alternative: SciPy's least squares on the true residuals, then a Laplace fit."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from benchmarks.common import Stop
from benchmarks.peers import Array
from benchmarks.trust import mcmc
from benchmarks.trust.case import Case

_DRAWS = 4000


def fits(case: Case, budget: int) -> list[tuple[int, pd.DataFrame]]:
    """The runs so far and the draws, after each Jacobian within the budget.

    There are two each time: about the present point, and about the Gauss-Newton step from it.
    """
    runs, latest, found = 0, np.empty(0), []
    white = np.random.default_rng(0).standard_normal((_DRAWS, case.dimension))

    def residuals(scores: Array) -> Array:
        nonlocal runs, latest
        if runs >= budget:
            raise Stop
        runs, latest = runs + 1, case.residuals(scores)
        return latest

    def jacobian(scores: Array) -> Array:  # SciPy asks for it only where it has just made a run
        here = latest
        slopes = mcmc.jacobian(residuals, scores, here)
        left, values, right = np.linalg.svd(slopes, full_matrices=False)
        for centre in (scores, scores - (here @ left / values) @ right):
            found.append((runs, case.frame(centre + (white / values) @ right)))
        return slopes

    with suppress(Stop), np.errstate(all="ignore"):
        least_squares(residuals, np.zeros(case.dimension), jacobian)
    return found
