"""Priors, as maps from the unit cube."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from calib.problem.space.parameter import NORMAL_SPREAD, Parameter
from calib.support.arrays import Array
from calib.support.errors import whole_number

_KNOTS = 513
_MOST_ATOMS = 100_000


class Quantiles(Parameter, kind="quantiles"):
    """A prior on one number, kept as its values at evenly spaced coordinates.

    A table is plain data, so any distribution can be stored, and is quicker than most `ppf`s.
    """

    def __init__(self, values: ArrayLike, normal: bool) -> None:
        self.values, self.normal = np.asarray(values, float), normal
        self._knots = np.linspace(0, 1, len(self.values))
        steps = np.diff(self.values)
        ratios = steps / self.values[1:] if (self.values > 0).all() else steps
        even = any(np.allclose(gaps, gaps[0], rtol=1e-6, atol=0) for gaps in (steps, ratios))
        self.flat = even and not normal  # uniform, or uniform in the logarithm

    def decode(self, coordinates: Array) -> float:
        return float(np.interp(coordinates[0], self._knots, self.values))

    def encode(self, value: Any) -> Array:
        return np.interp([value], self.values, self._knots, left=np.nan, right=np.nan)

    def describe(self) -> dict[str, Any]:
        return {"type": self.kind, "values": self.values, "normal": self.normal}


class Atoms(Parameter, kind="atoms"):
    """A discrete prior: each value owns a stretch of the unit interval as long as its mass."""

    lattice = True

    def __init__(self, values: ArrayLike, masses: ArrayLike) -> None:
        self.values, self.masses = np.asarray(values), np.asarray(masses, float)
        self._edges = np.cumsum(self.masses) / self.masses.sum()
        self.flat = bool(np.allclose(self.masses, self.masses[0], atol=0))
        self._middles = self._edges - np.diff(self._edges, prepend=0) / 2

    def decode(self, coordinates: Array) -> int:
        return self.values[np.searchsorted(self._edges[:-1], coordinates[0])].item()

    def encode(self, value: Any) -> Array:
        return np.interp([value], self.values, self._middles, left=np.nan, right=np.nan)

    def describe(self) -> dict[str, Any]:
        return {"type": self.kind, "values": self.values, "masses": self.masses}


class MultivariateNormal(Parameter, kind="multivariate normal"):
    """mean + L z, where L L' is the covariance and z are the normal scores of the coordinates."""

    normal, flat = True, False

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        self.mean, self.covariance = np.asarray(mean, float), np.asarray(covariance, float)
        self.width = len(self.mean)
        try:
            self._factor = np.linalg.cholesky(self.covariance) / NORMAL_SPREAD
        except np.linalg.LinAlgError:
            raise ValueError(
                "The prior's covariance is singular, but must be positive definite. "
                "Drop the entries that the others determine."
            ) from None
        self._inverse = np.linalg.inv(self._factor)

    def decode(self, coordinates: Array) -> Array:
        return self.mean + self._factor @ (coordinates - 0.5)

    def encode(self, value: Any) -> Array:
        return 0.5 + self._inverse @ (value - self.mean)

    def describe(self) -> dict[str, Any]:
        return {"type": self.kind, "mean": self.mean, "covariance": self.covariance}


class Dirichlet(Parameter, kind="dirichlet"):
    """Shares that sum to one, by stick breaking: each takes a beta-distributed part of the rest."""

    flat = False

    def __init__(self, alpha: ArrayLike) -> None:
        self.alpha = np.asarray(alpha, float)
        self.width = len(self.alpha) - 1
        self._shapes = self.alpha[:-1], np.cumsum(self.alpha[::-1])[::-1][1:]

    def decode(self, coordinates: Array) -> Array:
        parts = special.betaincinv(*self._shapes, np.clip(coordinates, 1e-9, 1 - 1e-9))
        return np.append(parts, 1) * np.cumprod(np.append(1, 1 - parts))

    def encode(self, value: Any) -> Array:
        shares = np.asarray(value, float)
        rest = np.maximum(np.cumsum(shares[::-1])[::-1], np.finfo(float).tiny)
        return special.betainc(*self._shapes, (shares / rest)[:-1])

    def describe(self) -> dict[str, Any]:
        return {"type": self.kind, "alpha": self.alpha}


class Joint(Parameter):
    """Any dependent prior on `size` numbers, as a map from the unit cube and its inverse.

    `from_cube(u)` turns `size` independent uniform numbers into a draw; `to_cube(values)` undoes
    it. Functions are not stored, so `calib.load` sees only the box around this prior.
    """

    flat = False

    def __init__(
        self,
        size: int,
        from_cube: Callable[[Array], ArrayLike],
        to_cube: Callable[[Array], ArrayLike],
    ) -> None:
        self.width = whole_number("size", size, 1)
        if not callable(from_cube) or not callable(to_cube):
            raise ValueError(
                f"from_cube is {from_cube!r:.200} and to_cube is {to_cube!r:.200}, but both must "
                "be functions of an array."
            )
        self._from_cube, self._to_cube = from_cube, to_cube
        probes = np.random.default_rng(0).random((200, self.width))
        self._draws = np.array([self.decode(probe) for probe in probes])
        if self._draws.shape != probes.shape or not np.allclose(
            self.encode(self._draws[0]), probes[0], atol=1e-4
        ):
            raise ValueError(
                f"from_cube must return {size} numbers and to_cube must undo it, but "
                f"{probes[0]} gave {self._draws[0]}, which does not map back. Check both functions."
            )

    def decode(self, coordinates: Array) -> Array:
        return np.asarray(self._from_cube(np.clip(coordinates, 1e-6, 1 - 1e-6)), float)

    def encode(self, value: Any) -> Array:
        return np.asarray(self._to_cube(np.asarray(value, float)), float)

    def describe(self) -> dict[str, Any]:
        return {"type": "real", "low": self._draws.min(axis=0), "high": self._draws.max(axis=0)}


def from_scipy(prior: Any) -> Parameter | None:
    """The parameter for a frozen `scipy.stats` distribution, or None if `prior` is not one."""
    if not type(prior).__module__.startswith("scipy.stats"):
        return None
    family = type(prior).__name__
    if family == "multivariate_normal_frozen":
        return MultivariateNormal(prior.mean, prior.cov)
    if family == "dirichlet_frozen":
        return Dirichlet(prior.alpha)
    quantile = getattr(prior, "ppf", None) or getattr(prior, "icdf", None)
    if quantile is None or getattr(prior, "numargs", 0) > 0:
        raise ValueError(
            f"{family} cannot be a prior. Pass a frozen distribution of one number, such as "
            "scipy.stats.gamma(2), a multivariate_normal, a dirichlet, or a calib.Joint."
        )
    try:
        median = np.asarray(quantile(0.5))
    except TypeError:
        raise ValueError("The prior's arguments must be numbers, without quotes.") from None
    if median.ndim > 0 or not np.isfinite(median):
        raise ValueError(
            f"The prior's median is {median}, but must be one finite number. Check its arguments; "
            "for a vector use a multivariate_normal, or a name for each entry."
        )
    # Asking a transformed continuous distribution for its `pmf` never returns.
    if quantile(0.5 + 1e-9) == median or quantile(0.5 - 1e-9) == median:
        return _atoms(prior, quantile)
    knots = np.linspace(0, 1, _KNOTS)
    unbounded = not np.isfinite(prior.support()).all()
    levels = special.ndtr((knots - 0.5) / NORMAL_SPREAD) if unbounded else knots
    return Quantiles(quantile(levels), normal=unbounded)


def _atoms(prior: Any, quantile: Callable[[float], float]) -> Atoms:
    low, high = int(quantile(1e-7)), int(quantile(1 - 1e-7))
    if high - low > _MOST_ATOMS:
        raise ValueError(
            f"The discrete prior spans {high - low} values, past the limit of {_MOST_ATOMS}. "
            "Use calib.Integer or a continuous prior."
        )
    values = np.arange(low, high + 1)
    masses = prior.pmf(values)
    if masses.sum() < 1 - 1e-6:
        raise ValueError(
            f"The discrete prior has only {masses.sum():.0%} of its mass on whole numbers. "
            "Put it on 0, 1, 2, ..., and look the values up in the simulator."
        )
    return Atoms(values[masses > 0], masses[masses > 0])
