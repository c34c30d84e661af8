"""Problems for coverage, each with a reference posterior that calib's surrogate has no part in.

Every function takes parameters as rows, so that references are cheap.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.signal import lfilter
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

import calib
from calib.inference.likelihood import Likelihood
from calib.inference.sampling import sample
from calib.problem.space.space import Space
from calib.support.arrays import Array

Generator = np.random.Generator


class _Known(Likelihood):
    """A likelihood that needs no emulator. Its chains start at the best of many prior draws."""

    def __init__(self, function: Callable[[Array], Array], space: Space, rng: Generator) -> None:
        self._function, points = function, space.sample(rng, 50_000)
        self.starts = points[np.argsort(-function(points))[:100]]
        self.mode = self.starts[0]

    def log_density(self, points: Array, settings: Array) -> Array:
        return self._function(points)


@dataclass(frozen=True)
class Problem:
    """`observe` makes data. The simulator is `exact` if there is one, and else `observe` too."""

    ranges: list[calib.Real]
    observe: Callable[[Array, Generator], dict[str, Array]]
    log_likelihood: Callable[[Array, dict[str, Array]], Array] | None
    exact: Callable[[Array], dict[str, Array]] | None = None
    noise: Any = None

    @property
    def parameters(self) -> dict[str, calib.Real]:
        return {f"x{at}": given for at, given in enumerate(self.ranges)}

    def values(self, points: Array) -> Array:
        columns = zip(self.ranges, points.T, strict=True)
        return np.transpose(
            [
                r.low * (r.high / r.low) ** u if r.log else r.low + (r.high - r.low) * u
                for r, u in columns
            ]
        )

    def simulator(self, params: dict[str, float], seed: int) -> dict[str, Array]:
        x = np.array([list(params.values())])
        outputs = self.exact(x) if self.exact else self.observe(x, np.random.default_rng(seed))
        return {name: rows[0] for name, rows in outputs.items()}

    def data_set(self, number: int) -> tuple[Array, dict[str, Array]]:
        """A true point of the cube, drawn from the prior, and what is observed there."""
        rng = np.random.default_rng([2024, number])
        truth = rng.random((1, len(self.ranges)))
        outputs = self.observe(self.values(truth), rng)
        return truth[0], {name: rows[0] for name, rows in outputs.items()}

    def reference(self, observed: dict[str, Array]) -> Array:
        """Points of the cube from the exact likelihood, or else from 200,000 runs."""
        exact = self.log_likelihood
        if exact is None:
            return self._by_simulation(observed)
        rng, space = np.random.default_rng(0), Space(self.parameters)
        known = _Known(lambda points: exact(self.values(points), observed), space, rng)
        return sample(space, known, 2000, rng)[0]

    def _by_simulation(self, observed: dict[str, Array]) -> Array:
        """ABC on the posterior means that a network learns: the nearest 500 runs, adjusted."""
        points, network, summaries = self._table
        offsets = summaries - network.predict(_features(observed)[None])
        distances = (offsets**2).sum(axis=1)
        nearest = np.argpartition(distances, 500)[:500]
        return (points[nearest] - offsets[nearest]).clip(0, 1)

    @cached_property
    def _table(self) -> tuple[Array, MLPRegressor, Array]:
        rng = np.random.default_rng(1)
        points = rng.random((200_000, len(self.ranges)))
        features = _features(self.observe(self.values(points), rng))
        network = MLPRegressor(
            hidden_layer_sizes=(64, 64), max_iter=25, early_stopping=True, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(features, points)
        return points, network, network.predict(features)


def _features(counts: dict[str, Array]) -> Array:
    return np.sqrt(np.concatenate(list(counts.values()), axis=-1)) / 5


def drug_levels() -> Problem:
    """Deterministic, with stated noise: an oral dose, measured in plasma and urine to 10%."""
    hours = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24])

    def exact(x: Array) -> dict[str, Array]:
        absorption, removal, volume, renal, available = x.T[:, :, None]
        gut = np.exp(-absorption * hours)
        body = absorption * (np.exp(-removal * hours) - gut) / (absorption - removal)
        return {"plasma": available * body / volume, "urine": available * renal * (1 - gut - body)}

    def observe(x: Array, rng: Generator) -> dict[str, Array]:
        return {name: rows * rng.lognormal(0, 0.1, rows.shape) for name, rows in exact(x).items()}

    def log_likelihood(x: Array, observed: dict[str, Array]) -> Array:
        errors = np.hstack([np.log(v / observed[name]) for name, v in exact(x).items()])
        return -50 * (errors**2).sum(axis=1)

    ends = [(0.5, 4), (0.04, 0.4), (10, 100), (0.2, 0.9), (0.5, 1)]
    ranges = [calib.Real(*pair, log=True) for pair in ends]
    return Problem(ranges, observe, log_likelihood, exact, calib.LogNormal(0.1))


def correlated_series() -> Problem:
    """Seasonal logistic growth over 60 steps, times noise of 15% with autocorrelation 0.8."""
    steps, serial, spread = np.arange(60), 0.8, 0.15
    fresh = np.where(steps, np.sqrt(1 - serial**2), 1) * spread

    def median(x: Array) -> Array:
        capacity, rate, midpoint, season = x.T[:, :, None]
        growth = capacity / (1 + np.exp(-rate * (steps - midpoint)))
        return growth * (1 + season * np.sin(2 * np.pi * steps / 12))

    def observe(x: Array, rng: Generator) -> dict[str, Array]:
        errors = lfilter([1], [1, -serial], fresh * rng.normal(size=(len(x), len(steps))))
        return {"stock": median(x) * np.exp(errors)}

    def log_likelihood(x: Array, observed: dict[str, Array]) -> Array:
        errors = np.log(observed["stock"] / median(x))
        errors[:, 1:] -= serial * errors[:, :-1]
        return -0.5 * ((errors / fresh) ** 2).sum(axis=1)

    others = [calib.Real(0.08, 0.3), calib.Real(15, 40), calib.Real(0, 0.5)]
    return Problem([calib.Real(100, 1000, log=True), *others], observe, log_likelihood)


def sparse_counts() -> Problem:
    """The simulator draws Poisson admissions and deaths over one wave; deaths are mostly zero."""
    weeks = np.arange(25)

    def mean(x: Array) -> dict[str, Array]:
        growth, peak, size, fatality = x.T[:, :, None]
        onsets, deaths = (np.cosh(growth * (weeks - peak - lag) / 2) ** -2.0 for lag in (0, 2))
        total = size * growth / 4
        return {"admissions": total * onsets, "deaths": total * fatality * deaths}

    def observe(x: Array, rng: Generator) -> dict[str, Array]:
        return {name: rng.poisson(rates) for name, rates in mean(x).items()}

    def log_likelihood(x: Array, observed: dict[str, Array]) -> Array:
        return np.hstack([xlogy(observed[name], v) - v for name, v in mean(x).items()]).sum(axis=1)

    sizes = [calib.Real(100, 1000, log=True), calib.Real(0.02, 0.2, log=True)]
    return Problem([calib.Real(0.5, 1.2), calib.Real(8, 16), *sizes], observe, log_likelihood)


def die_outs() -> Problem:
    """An SIR epidemic from one case among 2,000. Nearly half die out, observed ones included."""

    def observe(x: Array, rng: Generator) -> dict[str, Array]:
        reproduction, infectious, reported = x.T
        susceptible, ill = np.full(len(x), 1999), np.ones(len(x), int)
        weekly = np.zeros((len(x), 16), int)
        for day in range(7 * 16):
            risk = -np.expm1(-reproduction / infectious * ill / 2000)
            infected = rng.binomial(susceptible, risk)
            ill += infected - rng.binomial(ill, 1 / infectious)
            susceptible -= infected
            weekly[:, day // 7] += infected
            if not ill.any():
                break
        return {"reports": rng.binomial(weekly, reported[:, None])}

    return Problem([calib.Real(1.3, 3), calib.Real(3, 8), calib.Real(0.2, 0.9)], observe, None)


PROBLEMS = {
    make.__name__: make for make in (drug_levels, correlated_series, sparse_counts, die_outs)
}
