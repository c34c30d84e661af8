"""How far generated days lie from true ones, in minutes by activity.

`draws` is (draws, people, activities) and `truth` is (people, activities). Each score has one
value a person, and lower is better.
"""

import numpy as np


def l1_loss(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.abs(draws - truth).sum(axis=2).mean(axis=0)


def l2_loss(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return _norm(draws - truth).mean(axis=0)


def energy_score(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """E|X - y| - E|X - X'| / 2, estimated without bias from two or more draws.

    It is proper: the true distribution of days scores best, whereas the L1 and L2 losses are
    best for a generator that gives everyone a middling day. `draws` is (draws, people,
    activities) and `truth` is (people, activities); the result has a value for each person.
    """
    draws, truth = np.asarray(draws), np.asarray(truth)
    if truth.ndim != 2 or draws.shape[1:] != truth.shape:
        raise ValueError(
            f"draws has the shape {draws.shape} and truth {truth.shape}; expected "
            "(draws, people, activities) and (people, activities)."
        )
    count = len(draws)
    if count < 2:
        raise ValueError(f"The energy score needs at least 2 draws a person; got {count}.")
    spread = sum(_norm(draws[i + 1 :] - draws[i]).sum(axis=0) for i in range(count - 1))
    return l2_loss(draws, truth) - spread / (count * (count - 1))


def _norm(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


SCORES = {"energy": energy_score, "l1": l1_loss, "l2": l2_loss}
