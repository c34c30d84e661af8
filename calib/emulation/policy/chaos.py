"""Features of the draws of `given`, through which one seed's effect says something of another's.

They are a polynomial chaos: products of each unknown's orthonormal polynomials. Each has mean zero
over the draws, so the mean over `given` needs no quadrature. Feature f explains the share

    exp(a + sum of r_j over the unknowns j in f + (degree - 1) b) / (1 + the sum of those)

of the seed effect's variance, and the rest is the seed's own. `design` holds those sums.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np
import pandas as pd
from scipy.special import softmax

from calib.records.draws import Draws
from calib.support.arrays import Array

_MOST_FEATURES = 150
_MOST_DEGREE = 5
_MOST_UNKNOWNS = 500  # far more than the runs could tell apart
_MOST_NUMBERS = 30_000_000  # draws times features


@dataclass(frozen=True)
class Chaos:
    features: Array  # (draws + 1, f); the last row is zero, and stands for a draw not known
    design: Array  # (f, 2 + g)

    def shares(self, settings: Array) -> Array:
        """(f + 1,): each feature's, and last the seed's own."""
        return softmax(np.append(self.design @ settings, 0))

    def prior(self) -> Array:
        """The centre and spread of a, b and each r."""
        unknowns = self.design.shape[1] - 2
        rows = [(1 - np.log(unknowns or 1), 3.0), (-1.5, 1.0), *[(0.0, 1.5)] * unknowns]
        return np.array(rows)


NO_CHAOS = Chaos(np.zeros((1, 0)), np.zeros((0, 2)))


@lru_cache(maxsize=2)
def chaos_of(draws: Draws | None) -> Chaos:
    if (
        draws is None
        or not 0 < draws.table.shape[1] <= _MOST_UNKNOWNS
        or draws.table.size > _MOST_NUMBERS
    ):
        return NO_CHAOS
    unknowns, most = draws.table.shape[1], min(_MOST_FEATURES, _MOST_NUMBERS // draws.count)
    degree = max(n for n in range(1, _MOST_DEGREE + 1) if n == 1 or comb(unknowns + n, n) <= most)
    bases = [basis(column, degree) for _, column in draws.table.items()]
    features, design = [], []
    for order in range(1, degree + 1):
        for term in combinations_with_replacement(range(unknowns), order):
            powers = np.bincount(term, minlength=unknowns)
            if all(powers[j] < bases[j].shape[1] for j in term):
                features.append(np.prod([bases[j][:, powers[j]] for j in set(term)], axis=0))
                design.append([1, order - 1, *(powers > 0)])
    centred = np.transpose(features) - np.mean(features, axis=1)
    scaled = centred / np.maximum(centred.std(axis=0), 1e-9)
    return Chaos(np.pad(scaled, ((0, 1), (0, 0))), np.array(design, float))


def basis(column: pd.Series, degree: int) -> Array:
    """(draws, 1 + degree or fewer): polynomials of one unknown, orthonormal over its draws."""
    values = column.to_numpy(float) if column.dtype.kind in "biuf" else column.factorize()[0]
    values = values / (abs(values).max() or 1)
    scores = (values - values.mean()) / (values.std() or 1)
    count = min(degree + 1, len(np.unique(values)))
    return np.linalg.qr(np.vander(scores, count, increasing=True))[0] * len(values) ** 0.5
