"""Which parameters the fit presses against an end of their range."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from calib.emulation.frame import wide_ranges
from calib.problem.space.bounded import BoundedNormal
from calib.support.arrays import Array
from calib.support.flattening import flatten

if TYPE_CHECKING:
    from calib.analysis.record import Record
    from calib.inference.likelihood import Likelihood
    from calib.problem.space.space import Space

_AT_END = 1e-3  # of the range
_HELD = 0.7  # of the prior's standard deviation: the data have at least halved the variance
_BESIDE = 0.3  # of the posterior's standard deviation, so that the end cuts off two fifths of it
_CRAMPED = 0.01  # of a wide range, which equal steps hardly enter


def has_bounds(space: Space) -> Array:
    """Which coordinates have ends that `best` can reach. Any other prior keeps it inside."""
    bounded = space.flat & ~space.normal
    for columns, _ in space.allocations:  # nothing, or all that a group can take, is usual
        bounded[columns] = False
    for columns, _ in space.choices.values():
        bounded[columns] = False
    bounded[list(_bounded_normals(space))] = True
    return bounded


def _bounded_normals(space: Space) -> dict[int, BoundedNormal]:
    blocks = ((block.columns.start, block.parameter) for block in space.blocks)
    return {column: one for column, one in blocks if isinstance(one, BoundedNormal)}


def judge(result: Record, likelihood: Likelihood | None, misfits: bool) -> pd.DataFrame:
    """A row for each coordinate.

    `at_bound` says that the best value is at an end, or for a noisy simulator, whose best value
    stays a little inside, that the posterior's mode is beside one. `pressed` says that the data
    hold it there, and `least` that the end is an amount of zero or a count of one. `wide` marks a
    plain range over orders of magnitude, and `cramped` a best value in its lowest hundredth.
    """
    space = result.history.space
    point, wide, bounded = space.encode(result.best), wide_ranges(space), has_bounds(space)
    bottom, top = space.rounded(np.outer([0.0, 1.0], np.ones(space.dimension)))
    for column, prior in _bounded_normals(space).items():
        bottom[column], top[column] = prior.ends()

    def ends(point: Array, slack: Array | float = 0.0) -> tuple[Array, Array]:
        low = point <= bottom + np.where(wide, 0, _AT_END + slack)
        return bounded & low, bounded & (point >= top - _AT_END - slack)

    low, high = ends(point)
    pressed = low | high
    if likelihood is not None and (result.history.noisy or pressed.any()):
        mode, spread = space.snap(likelihood.mode[None])[0], _spread(likelihood)
        # A misfit widens every interval, and a range that is too narrow may be its very cause.
        held = misfits | (spread < _HELD)
        held |= space.normal & (abs(point - 0.5) > space.spread)  # against a bounded normal's pull
        pressed &= misfits | (held & (abs(mode - point) <= spread * space.spread + _AT_END))
        if result.history.noisy:
            below, above = (end & held for end in ends(mode, _BESIDE * spread * space.spread))
            low, high, pressed = low | below, high | above, pressed | below | above
    labels, lowest = space.labels(), dict(flatten(space.decode(bottom)))
    least = [
        lowest.get(name) == 0 or (lowest.get(name) == 1 and type(lowest[name]) is int)
        for name in labels
    ]
    columns = {"at_bound": low | high, "pressed": pressed, "least": low & least}
    return pd.DataFrame(columns | {"wide": wide, "cramped": wide & (point < _CRAMPED)}, labels)


def _spread(likelihood: Likelihood) -> Array:
    """Each coordinate's standard deviation in Laplace's approximation, over the prior's."""
    _, sizes, axes = np.linalg.svd(likelihood.jacobian(likelihood.mode), full_matrices=False)
    return np.sqrt((1 - sizes**2 / (1 + sizes**2) @ axes**2).clip(0))
