"""Noise that is not normal: skewed, curved, or in several lumps."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import Posterior

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture

_MOST_SUMMARIES = 6
_RUNS_FOR_EACH_NUMBER = 4  # that a mixture has to learn
_MOST_COMPONENTS = 8
_REFITS = 3


@dataclass(frozen=True)
class NoiseMixture:
    """Normal components of a run's summaries around the mean that `process` gives."""

    process: Posterior
    shares: Array  # (c,)
    offsets: Array  # (c, k)
    covariances: Array  # (c, k, k)


def fit_mixture(process: Posterior, rows: Array) -> NoiseMixture | None:
    """A mixture for the held-out errors of `rows`, or None if one normal explains them as well."""
    errors = process.held_out_errors()[rows]
    unit, outputs = errors.std(axis=0), process.level + process.centred
    if errors.shape[1] > _MOST_SUMMARIES or not unit.all():
        return None
    model = _best_model(errors / unit, _MOST_COMPONENTS)
    if model.n_components == 1:
        return None
    # Fisher scoring: where the noise has sharp edges, they fix the mean better than its average.
    for _ in range(_REFITS):
        fitted = process.mean(process.inputs)[rows]
        scores = _scores(model, (outputs[rows] - fitted) / unit)
        working = outputs.copy()
        working[rows] = fitted + unit * scores @ np.linalg.pinv(scores.T @ scores / len(scores))
        process = process.given(working, own_noise=True)
        errors = (outputs - working + process.held_out_errors())[rows]
        model = _best_model(errors / unit, model.n_components + 1, model.n_components)
    covariances = model.covariances_ * np.outer(unit, unit)
    return NoiseMixture(process, model.weights_, model.means_ * unit, covariances)


def _best_model(errors: Array, most: int, least: int = 1) -> "GaussianMixture":
    """By the Bayesian information criterion, adding components until two in a row do not help."""
    from sklearn.mixture import GaussianMixture  # which takes a second that most fits can save

    size, dimension = errors.shape
    numbers = (dimension + 1) * (dimension + 2) // 2
    most = max(min(most, size // (_RUNS_FOR_EACH_NUMBER * numbers)), least)
    best, lowest = None, np.inf
    for count in range(least, most + 1):
        model = GaussianMixture(count, reg_covar=3e-3, tol=3e-3, max_iter=500, random_state=0)
        criterion = model.fit(errors).bic(errors)
        if best is None or criterion < lowest:
            best, lowest = model, criterion
        elif count > best.n_components + 1:
            break
    return best


def _scores(model: "GaussianMixture", errors: Array) -> Array:
    """The gradient of the log density in the mean."""
    offsets = errors[:, None] - model.means_
    return np.einsum("nc,cij,ncj->ni", model.predict_proba(errors), model.precisions_, offsets)
