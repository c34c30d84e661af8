"""Where a deterministic simulator has only so many possible points."""

import numpy as np

from calib.records.history import History
from calib.support.arrays import Array

# Draws from the prior for each point that was tried. One as likely as a tenth of the average is
# then missed with a chance of exp(-20).
_DRAWS_EACH = 200
_BATCH = 500


def is_exhausted(history: History, rng: np.random.Generator) -> bool:
    """Whether every possible point has been run, or is being run, and would give nothing new."""
    if not history.deterministic or not history.space.lattice.all():
        return False
    tried = _keys(np.vstack([history.points, history.pending, history.failed, history.missed]))
    batches = range(1 + _DRAWS_EACH * len(tried) // _BATCH)
    return all(_keys(history.space.sample(rng, _BATCH)) <= tried for _ in batches)


def _keys(points: Array) -> set[bytes]:
    return {point.tobytes() for point in points.round(12) + 0.0}
