"""The scales on which a calibration's outcomes may be emulated, and the choice among them."""

import numpy as np

from calib.emulation.frame import wide_ranges
from calib.emulation.transform import Transform
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import Posterior

STRAIGHT, _GENTLE, _LOGARITHM = 0, 1, 3  # among `transforms`


def first_scales(history: History) -> dict[str, int]:
    """Before the runs can choose: outputs that are amounts tend to grow by ratios."""
    amounts = bool(np.any(history.goal.offset) and np.min(history.goal.offset) >= 0)
    warped = (amounts and not history.noisy) or bool(wide_ranges(history.space).any())
    transform = (_GENTLE if history.noisy else _LOGARITHM) if amounts else STRAIGHT
    return {"warped": warped, "transform": transform}


def observed_sizes(history: History) -> Array:
    """For each entry, the root mean square of its output's observations, in outcomes."""
    goal = history.goal
    assert isinstance(goal, Observations)
    return goal.groups.spread(np.sqrt(goal.groups.mean((goal.offset / history.scale) ** 2)))


def transforms(history: History, outcomes: Array) -> list[Transform]:
    """None; logarithmic above the observation, or far above it; if exact, a logarithm or root."""
    goal, noisy = history.goal, history.noisy
    assert isinstance(goal, Observations)
    best = outcomes[(outcomes**2).sum(axis=1).argmin()]
    misfit = goal.groups.spread(np.sqrt(goal.groups.mean(best**2))) + 1e-100
    origin, size = goal.offset / history.scale, observed_sizes(history)
    # Bending within the noise would bias the mean.
    floor = np.clip(1.5 * misfit, 0.1 * size, 1.5 * size) if noisy else 1e-3 * size
    knee = abs(origin) + np.where(size > 0, floor, misfit)
    forms: list[tuple[float, Array]] = [(1, knee), (0, knee), (0, knee + 3 * (size + misfit))]
    if not noisy:
        forms += [(power, floor + 0.01 * knee) for power in (0, 0.5)]
    return [Transform(power, at, origin) for power, at in forms]


def held_out_error(
    process: Posterior, transform: Transform, outcomes: Array, rows: Array, noisy: bool
) -> float:
    responses = transform.forward(outcomes)
    predicted = responses[rows] - process.given(responses).held_out_errors()[rows]
    squares = ((transform.inverse(predicted) - outcomes[rows]) ** 2).sum(axis=1)
    # Only the mean square is least for the mean. Exact errors span orders of magnitude.
    return float(squares.mean() if noisy else np.log(squares + 1e-300).mean())
