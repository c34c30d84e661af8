"""Noise that is not normal: skewed, curved, or in several lumps."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from calib.emulation.emulator import Emulator
from calib.support.arrays import Array

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture

_LEAST_RUNS, _MOST_SUMMARIES = 60, 6
_RUNS_FOR_EACH_NUMBER = 4  # that a mixture has to learn
_MOST_COMPONENTS = 8
_REFITS = 3


@dataclass(frozen=True)
class NoiseMixture:
    """Normal components of a run's summaries around the mean that `emulator` gives."""

    emulator: Emulator
    shares: Array  # (c,)
    offsets: Array  # (c, k)
    covariances: Array  # (c, k, k)

    @classmethod
    def normal(cls, emulator: Emulator, variances: Array) -> Self:
        return cls(emulator, np.ones(1), 0 * variances[None], np.diag(variances)[None])


def fit_mixture(emulator: Emulator, rows: Array, scale: Array) -> NoiseMixture | None:
    """A mixture for the held-out errors of `rows` over their `scale`, unless one normal does."""
    process = emulator.process
    if len(scale) < _LEAST_RUNS or scale.shape[1] > _MOST_SUMMARIES:
        return None
    errors, outputs = process.held_out_errors()[rows], process.level + process.centred
    spread = (errors / scale).std(axis=0)
    if not spread.all():
        return None
    unit = spread * scale
    model = _best_model(errors / unit, _MOST_COMPONENTS)
    if model.n_components == 1:
        return None
    # Fisher scoring: where the noise has sharp edges, they fix the mean better than its average.
    for _ in range(_REFITS):
        fitted = process.mean(process.inputs)[rows]
        scores = _scores(model, (outputs[rows] - fitted) / unit)
        working = outputs.copy()
        working[rows] = fitted + unit * (scores @ np.linalg.pinv(scores.T @ scores / len(scores)))
        emulator = emulator.given(working, own_noise=True)
        process = emulator.process
        errors = (outputs - working + process.held_out_errors())[rows]
        model = _best_model(errors / unit, model.n_components + 1, model.n_components)
    covariances = model.covariances_ * np.outer(spread, spread)
    return NoiseMixture(emulator, model.weights_, model.means_ * spread, covariances)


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
