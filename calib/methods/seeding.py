"""Making other libraries' randomness follow the study's seed."""

from typing import Any

import numpy as np
from sklearn.base import clone


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def seeded_copy(surrogate: Any, rng: np.random.Generator) -> Any:
    """An unfitted copy, with a seed for each random state that was left unset."""
    model = clone(surrogate, safe=False)
    for name, value in getattr(model, "get_params", dict)().items():
        if name.endswith("random_state") and value is None:
            model.set_params(**{name: draw_seed(rng)})
    return model
