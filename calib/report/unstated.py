"""What the residuals say of errors that the user left unstated."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from calib.inference.target import USUAL_ERROR
from calib.report.wording import names

if TYPE_CHECKING:
    from calib.inference.exact import ExactLikelihood

_SURE = 0.9  # the chance of a form of error, from which it is pointed out


def remarks(likelihood: ExactLikelihood, exact: bool) -> list[str]:
    """Sentences on where `noise=` would sharpen the fit. An `exact` match leaves no form to see."""
    errors = likelihood.target.errors
    goal, found = errors.goal, []
    if not errors.unstated.any():
        return []
    outputs = np.array(list(goal.slices), object)
    owners = goal.groups.spread(np.arange(len(outputs)))
    cumulative: dict[int, float] = defaultdict(float)
    growing: dict[int, float] = defaultdict(float)
    for excess in [] if exact else likelihood.misfit.excesses:
        first = owners[excess.entries[0]]
        if first == owners[excess.entries[-1]]:
            cumulative[first] += excess.chance * excess.form.cumulative
            growing[first] += excess.chance * (excess.form.power > 0)
    if totals := [at for at, chance in cumulative.items() if chance > _SURE]:
        found.append(
            f"The data of {names(outputs[totals])} look cumulative, so their errors add up. The "
            "intervals allow for that, but fitting the increments with noise= would be sharper."
        )
    if grow := [at for at, chance in growing.items() if chance > _SURE and at not in totals]:
        found.append(
            f"The errors of {names(outputs[grow])} grow with the output. The intervals allow for "
            "that, but stating it (noise=NegativeBinomial() or LogNormal()) would be sharper."
        )
    presumed = ~goal.noise_given & ~goal.scale_given
    if presumed.any() and _freedom(likelihood) < 1:
        found.append(
            f"No residual is left to size the errors of {names(outputs[presumed])}, so about "
            f"{USUAL_ERROR:.0%} of the scale is presumed. The intervals rest on that: state noise=."
        )
    return found


def _freedom(likelihood: ExactLikelihood) -> float:
    """The degrees of freedom that the fit leaves to the residuals without a stated error."""
    unstated = likelihood.target.errors.unstated
    if unstated.sum() > likelihood.determined + 1:
        return float(unstated.sum() - likelihood.determined)
    inside = abs(likelihood.mode - 0.5) < 0.5 - 1e-9  # one on a bound absorbs nothing
    jacobian = likelihood.linearise(likelihood.mode)[1] * inside
    axes, sizes, _ = np.linalg.svd(jacobian, full_matrices=False)
    return float((1 - axes[unstated] ** 2 @ (sizes**2 / (1 + sizes**2))).sum())
