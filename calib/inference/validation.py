"""Whether real runs have borne a posterior out.

Runs placed at posterior draws are fresh tests of the emulator: each is predicted from the other
runs, and the posterior is reliable only if they agree closely enough not to move it.
"""

import math
from dataclasses import dataclass

import numpy as np

from calib.inference import frontier
from calib.inference.exact import ExactLikelihood
from calib.inference.synthetic.likelihood import SyntheticLikelihood
from calib.records.history import History
from calib.support.arrays import Array

LEAST_TESTS = 4

_LEAST_NOISY_TESTS = 8
_MOST_TESTS = 24
_TOLERATED_MISFIT = 3.0  # the factor by which it raises the posterior's variance
_TOLERATED_DOUBT = 0.05  # the share of the posterior that may adjoin it, where no run has been
_TOLERATED_WIDENING = 0.5  # in variance, so that intervals are about a fifth too wide
_TOLERATED_OUTLIERS = 0.15  # a share of the runs; rare shocks give fewer
_TOLERATED_ERROR_RATIO = 2.5  # times the squared error that the emulator expected of itself


@dataclass(frozen=True)
class Reliability:
    """Attributes:
    reliable: Whether real runs at draws agreed with the posterior.
    tests: How many such runs there were.
    error: The emulator's, as a multiple of what can be tolerated; NaN if it was not tested.
    more_runs: About how many further runs would make the posterior reliable; 0 if it is.
    missed: Whether even the best fit is far outside the noise.
    cut_short: Whether the draws reach to where the runs end, and so may truly go further.
    """

    reliable: bool
    tests: int
    error: float
    more_runs: int
    missed: bool = False
    cut_short: bool = False

    def __str__(self) -> str:
        if self.reliable:
            return f"The posterior is reliable: {self.tests} real runs at its draws agreed with it."
        if self.missed:
            return (
                "The posterior is not reliable: real runs at its draws miss the data by far more "
                f"than the noise. About {self.more_runs:,} more runs would show if a better fit "
                "lies elsewhere; if not, suspect the model or its noise."
            )
        cause = f"{self.tests} real runs at its draws show that the emulator is too rough"
        if math.isnan(self.error):
            cause = "too few real runs were made at its draws to test it"
        if self.cut_short:
            cause = "its draws reach as far as the runs do, so it may be wider than it seems"
        more = f"About {self.more_runs:,} more runs of the default method are likely needed."
        return f"The posterior is not reliable yet: {cause}. {more}"


def latest_tests(history: History, ids: list[int]) -> Array:
    """The rows of the runs with these ids that may judge the posterior now."""
    rows = np.flatnonzero(np.isin(history.ids, ids))
    return rows if history.noisy else rows[-_wanted(history) :]  # noisy ones may be set apart


def usual_runs(history: History) -> int:
    """About how many runs a reliable posterior takes."""
    return (15 if history.noisy else 8) * (history.space.dimension + 1) + 10


def untested(history: History, tests: int = 0) -> Reliability:
    size, usual = history.space.dimension + 1, usual_runs(history)
    return Reliability(False, tests, math.nan, _rounded(max(usual - len(history), 3 * size, 15)))


def judge(
    history: History, likelihood: ExactLikelihood | SyntheticLikelihood, tests: Array
) -> Reliability:
    error = likelihood.widening / _TOLERATED_WIDENING
    if isinstance(likelihood, ExactLikelihood):
        # The log ratios are the logarithms of the importance weights that would correct the draws.
        results = likelihood.log_ratios
        typical = np.quantile(abs(results), 0.75) if len(results) else 0.0
        error = max(error, typical / likelihood.tolerated_error)
    else:
        results = likelihood.error_ratios(tests, _wanted(history))
        error = max(error, np.median(results) / _TOLERATED_ERROR_RATIO if len(results) else 0.0)
        error = max(error, likelihood.model.contradicted() / _TOLERATED_OUTLIERS)
    least = _LEAST_NOISY_TESTS if history.noisy else LEAST_TESTS
    if len(results) < least or len(history) <= history.space.dimension + least:
        return untested(history, len(results))
    if likelihood.misfit.is_gross and likelihood.misfit_factor > _TOLERATED_MISFIT:
        return Reliability(False, len(results), float(error), _rounded(len(history)), missed=True)
    if error <= 1 and isinstance(likelihood, ExactLikelihood):
        beyond = frontier.in_doubt(likelihood, frontier.ADJOINING, np.random.default_rng(0))
        doubt = len(beyond) / frontier.draws(history.space.dimension) / _TOLERATED_DOUBT
        if doubt > 1:
            return Reliability(False, len(results), doubt, _rounded(len(history)), cut_short=True)
    if error <= 1:
        return Reliability(True, len(results), float(error), 0)
    # The error falls with the runs if they are noisy, and about with their square if not.
    growth = min(1.2 * error ** (1 if history.noisy else 0.5), 10)
    return Reliability(False, len(results), float(error), _rounded(len(history) * (growth - 1)))


def _wanted(history: History) -> int:
    return min(max(_LEAST_NOISY_TESTS, len(history) // 8), _MOST_TESTS)


def _rounded(runs: float) -> int:
    """Up, to two digits, and to no fewer than a test takes."""
    step = max(10 ** (int(math.log10(runs)) - 1), 5)
    return max(math.ceil(runs / step) * step, 10)
