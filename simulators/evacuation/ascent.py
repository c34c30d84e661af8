"""Maximising a smooth function that does not exist everywhere.

SciPy's line searches assume a finite objective. This BFGS instead halves any step that lands where
the values diverge. An objective returns its value followed by its gradient, and its coordinates
are scaled so that 1 is a large change.
"""

from collections.abc import Callable

import numpy as np

from .errors import DivergenceError
from .graph import Floats

Objective = Callable[[Floats], Floats]

_TOLERANCE = 1e-10  # on twice the gain still expected: 1e-5 standard errors from the maximum


def climb(objective: Objective, point: Floats, curvature: Floats) -> Floats:
    """Go uphill until no more is gained, from a guess at the negative Hessian."""
    sizes, axes = np.linalg.eigh(curvature)
    inverse = axes / np.abs(sizes).clip(min=1e-6 * np.abs(sizes).max() + 1e-3) @ axes.T
    current = objective(point)
    for _ in range(500):
        step = inverse @ current[1:]
        if step @ current[1:] < _TOLERANCE:
            break
        step *= min(1.0, max(1.0, np.abs(point).max()) / np.abs(step).max())
        if (found := _backtrack(objective, point, current, step)) is None:
            break
        step, reached = found
        change = current[1:] - reached[1:]
        if (bend := step @ change) > 0:
            turn = np.eye(len(point)) - np.outer(step, change) / bend
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / bend
        else:  # convex along the step, so a longer one is safe to try
            inverse = 2 * inverse
        point, current = point + step, reached
    return point


def curvature_at(objective: Objective, point: Floats) -> Floats:
    """The negative Hessian, by central differences of the exact gradient."""
    width = 1e-5
    steps = width * np.eye(len(point))
    rows = np.array([objective(point - step)[1:] - objective(point + step)[1:] for step in steps])
    return (rows + rows.T) / (4 * width)


def _backtrack(
    objective: Objective, point: Floats, current: Floats, step: Floats
) -> tuple[Floats, Floats] | None:
    rounding = 1e-12 * abs(current[0])
    for _ in range(40):
        try:
            reached = objective(point + step)
            if reached[0] >= current[0] + 1e-4 * (step @ current[1:]) - rounding:
                return step, reached
        except DivergenceError:
            pass
        step = step / 2
    return None
