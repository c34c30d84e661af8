"""What any regressor with scikit-learn's conventions can do, and the distribution it predicts."""

import inspect
from typing import Any

import numpy as np
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .mixture import Array, Mixture


def for_outputs(model: Any, outputs: int) -> Any:
    """The model or, if it takes only one of several outputs, a copy for each."""
    single = hasattr(model, "__sklearn_tags__") and not get_tags(model).target_tags.multi_output
    return MultiOutputRegressor(model) if single and outputs > 1 else model


def has_intervals(model: Any) -> bool:
    last = model[-1] if isinstance(model, Pipeline) else model
    return "return_std" in inspect.signature(last.predict).parameters


def has_distribution(model: Any) -> bool:
    if isinstance(model, MultiOutputRegressor):
        return has_distribution(model.estimator)
    return hasattr(model, "predict_distribution") or has_intervals(model)


def distribution(model: Any, X: Any) -> Mixture:
    """A fitted model's prediction at each point, and for each output if it has several."""
    if isinstance(model, MultiOutputRegressor):
        columns = [distribution(one, X) for one in model.estimators_]
        return Mixture(*np.stack(columns, axis=2))
    if hasattr(model, "predict_distribution"):
        return model.predict_distribution(X)
    mean, std = (np.reshape(part, (len(X), -1, 1)) for part in model.predict(X, return_std=True))
    return _normal(mean, std) if mean.shape[1] > 1 else _normal(mean[:, 0], std[:, 0])


def _normal(mean: Array, std: Array) -> Mixture:
    return Mixture(np.ones_like(mean), mean, np.broadcast_to(std, mean.shape))
