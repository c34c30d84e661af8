"""Maximum-likelihood estimates from observed paths, with their standard errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from .._checks import check_choice
from .ascent import climb, curvature_at
from .errors import ConvergenceError, DivergenceError, IdentificationError
from .graph import Floats
from .inputs import Table, named_numbers
from .likelihood import SCALE, Estimator, Likelihood, Models
from .sample import Beliefs

_FLAT = 1e-3  # the curvature at which a standard error passes 30 units of utility


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """What `estimate` returns. Printing it gives the table and the measures of fit.

    Attributes:
        table: A row for each estimated parameter: `estimate`, `standard_error` and `t_value`.
        covariance: Of the estimated parameters.
        coefficients: One for each attribute, fixed ones too, ready for `RecursiveLogit.solve`.
        log_likelihood: At the estimates; weighted or conditioned as the estimator is.
        null_log_likelihood: At zero coefficients, or without `steps` at equal shares of moves.
        paths: How many were used.
        estimator: `"pooled"`, `"weighted"` or `"conditioned"`.
        errors: Which kind of standard errors these are.
    """

    table: pd.DataFrame
    covariance: pd.DataFrame
    coefficients: dict[str, float]
    log_likelihood: float
    null_log_likelihood: float
    paths: int
    estimator: str
    errors: Literal["inverse Hessian", "sandwich"]

    @property
    def rho_squared(self) -> float:
        """McFadden's measure of fit, `1 - log_likelihood / null_log_likelihood`."""
        return 1 - self.log_likelihood / self.null_log_likelihood

    def __repr__(self) -> str:
        return (
            f"{self.table.to_string(float_format='{:.4g}'.format)}\n"
            f"{self.paths:,} paths, {self.estimator} estimator, {self.errors} standard errors\n"
            f"log-likelihood {self.log_likelihood:.2f}, null {self.null_log_likelihood:.2f}, "
            f"rho-squared {self.rho_squared:.3f}"
        )


def estimate(
    model: Models,
    revealed: Table | None = None,
    stated: Table | None = None,
    *,
    survived_by: int | None = None,
    estimator: Estimator | None = None,
    bias: Sequence[str] = (),
    risk: float = 1.0,
    algorithm: Literal["nfxp", "npl"] = "nfxp",
    start: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
) -> Estimates:
    """Estimate a model's coefficients from revealed paths, stated paths, or both together.

    Args:
        model: One model, or a mapping from the paths' `group` column to each group's model.
        revealed: Paths that people took: a table or its file with the columns `person` and `node`
            or `link` (the link into that node), and optionally `step` and `path`.
        stated: Paths that people say they would take, in the same form.
        survived_by: Declares that only people who reached a shelter by this step are in `revealed`.
        estimator: `"conditioned"` divides each revealed path's likelihood by the probability of
            arriving in time, and is the default given `survived_by`. `"pooled"`, the default
            otherwise, corrects nothing. `"weighted"` is that of Iizuka and Hato (2020).
        bias: Attributes whose coefficients may differ in the stated paths.
        risk: The strength of the risk weights, alpha in their equation 7.
        algorithm: Nested fixed point (Rust 1987) or nested pseudo-likelihood (Aguirregabiria and
            Mira 2002). They reach the same estimates.
        start: Starting values for any of the parameters.
        fixed: Parameters to hold at given values.

    Raises:
        PathError, UnreachableError, IdentificationError, DivergenceError, ConvergenceError: In
            place of an estimate that could not be trusted. All are `ValueError`s.
    """
    check_choice("algorithm", algorithm, ("nfxp", "npl"))
    likelihood = Likelihood(
        model, revealed, stated, survived_by=survived_by, estimator=estimator, bias=bias, risk=risk
    )
    search = _Search(likelihood, {} if fixed is None else fixed)
    point, scores = search.begin({} if start is None else start)
    scores = scores - scores.mean(axis=0)
    point, curvature = (_nfxp if algorithm == "nfxp" else _npl)(search, point, scores.T @ scores)
    return _summarise(search, point, curvature)


class _Search:
    """The likelihood over free parameters, each in units of utility so that no unit matters.

    The stated scale is searched as its logarithm, which keeps it positive.
    """

    def __init__(self, likelihood: Likelihood, fixed: Mapping[str, float]) -> None:
        self.likelihood = likelihood
        self._fixed = named_numbers(fixed, likelihood.names)
        self._free = np.array([name not in self._fixed for name in likelihood.names])
        self.names = [name for name in likelihood.names if name not in self._fixed]
        if not self.names:
            raise ValueError("Every parameter is fixed; `Likelihood` evaluates a given point.")
        self._logged = np.array([name == SCALE for name in self.names])
        models = [sample.model for sample in likelihood.samples]
        values = np.concatenate([model.graph.attributes / model.scale for model in models])
        typical = np.array([np.median(abs(v[v != 0])) if v.any() else 1.0 for v in values.T])
        self._units = np.r_[typical, typical[likelihood.biased], [1.0] * likelihood.joint]
        self._costly = np.zeros(len(likelihood.names))
        if any(model.steps is None for model in models):
            self._costly[: len(typical)] = -np.sign(values.sum(axis=0)) / typical

    def begin(self, start: Mapping[str, float]) -> tuple[Floats, Floats]:
        """The first point and each path's score there.

        Coefficients start at 0, or with no time limit as costs high enough for values to exist.
        """
        given = named_numbers(start, self.likelihood.names) | self._fixed
        if given.setdefault(SCALE, 1.0) <= 0:
            raise ValueError(f"{SCALE!r} is {given[SCALE]!r}; give a positive number.")
        for factor in 2.0 ** np.arange(10):
            guess = dict(zip(self.likelihood.names, factor * self._costly, strict=True)) | given
            point = np.array([guess[name] for name in self.names]) * self._units[self._free]
            point[self._logged] = np.log(point[self._logged])
            try:
                return point, self.evaluate(point, by_path=True)[:, 1:]
            except DivergenceError as error:
                cause = error
        raise DivergenceError(f"Estimation cannot start from these values. {cause}")

    def parameters(self, point: Floats) -> tuple[Floats, Floats]:
        """All parameters, and the derivative of each free one by its coordinate."""
        values = np.array([self._fixed.get(name, 0.0) for name in self.likelihood.names])
        slopes = 1 / self._units[self._free]
        slopes[self._logged] = np.exp(point[self._logged].clip(-100, 100))
        values[self._free] = np.where(self._logged, slopes, point * slopes)
        return values, slopes

    def evaluate(
        self, point: Floats, beliefs: Sequence[Beliefs] | None = None, by_path: bool = False
    ) -> Floats:
        values, slopes = self.parameters(point)
        result = self.likelihood.evaluate(values, beliefs, by_path)
        result = np.column_stack([result[:, 0], result[:, 1:][:, self._free] * slopes])
        return result if by_path else result[0]

    def _check_identified(self, flat_directions: Floats) -> None:
        if not flat_directions.size:
            return
        share = np.linalg.norm(flat_directions, axis=1)
        names = [name for name, part in zip(self.names, share, strict=True) if part > 0.05]
        raise IdentificationError(
            f"The data cannot identify {', '.join(map(repr, names))}: the likelihood has no peak "
            "in that direction. An attribute may not differ between the options that people had, "
            "may be a combination of others, or may have been always or never chosen. Drop one, "
            "hold it with `fixed=`, or add paths."
        )

    def is_peak(self, point: Floats, curvature: Floats) -> bool:
        sizes, axes = np.linalg.eigh(curvature)
        still_to_gain = (self.evaluate(point)[1:] @ axes) ** 2 @ (1 / np.abs(sizes).clip(min=_FLAT))
        if still_to_gain < 1:  # on a slope, flatness is the search's fault and not the data's
            self._check_identified(axes[:, np.abs(sizes) < _FLAT + 1e-9 * sizes.max()])
        return bool(sizes[0] > 0 and still_to_gain < 1e-6)


def _nfxp(search: _Search, point: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    for _ in range(5):
        point = climb(search.evaluate, point, curvature)
        curvature = curvature_at(search.evaluate, point)
        if search.is_peak(point, curvature):
            return point, curvature
    raise ConvergenceError("The search found no maximum of the likelihood; try another `start`.")


def _npl(search: _Search, point: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    """Alternate between fitting with future choices held fixed and updating those choices."""
    beliefs = None
    for _ in range(200):
        beliefs = search.likelihood.revise(search.parameters(point)[0], beliefs)
        pseudo = partial(search.evaluate, beliefs=beliefs)
        previous, point = point, climb(pseudo, point, curvature_at(pseudo, point))
        if np.abs(point - previous).max() < 1e-7:
            break
    curvature = curvature_at(search.evaluate, point)
    if search.is_peak(point, curvature):
        return point, curvature
    raise ConvergenceError("NPL did not settle on a maximum of the likelihood; use 'nfxp'.")


def _sandwich_scores(likelihood: Likelihood, scores: Floats) -> Floats | None:
    """The paths' scores summed by person, if there are weights or someone has several paths."""
    by_person = pd.DataFrame(scores).groupby(likelihood.person).sum().to_numpy()
    people, parameters = by_person.shape
    weighted = likelihood.estimator == "weighted"
    # With fewer people than this the scores, which sum to zero, cannot span the parameters.
    enough = people > parameters
    if weighted and not enough:
        raise IdentificationError(
            f"Weighted standard errors for {parameters} parameters need more people than that; "
            f"there are {people}. Add paths, or check the `person` column."
        )
    return by_person if enough and (weighted or people < len(scores)) else None


def _summarise(search: _Search, point: Floats, curvature: Floats) -> Estimates:
    likelihood = search.likelihood
    by_path = search.evaluate(point, by_path=True)
    covariance = np.linalg.inv(curvature)
    scores = _sandwich_scores(likelihood, by_path[:, 1:])
    if scores is not None:
        covariance = covariance @ scores.T @ scores @ covariance
    values, slopes = search.parameters(point)
    covariance = covariance * np.outer(slopes, slopes)
    everything = pd.Series(values, likelihood.names)
    table = pd.DataFrame(
        {"estimate": everything[search.names], "standard_error": np.sqrt(covariance.diagonal())}
    )
    return Estimates(
        table=table.assign(t_value=table["estimate"] / table["standard_error"]),
        covariance=pd.DataFrame(covariance, search.names, search.names),
        coefficients={name: float(everything[name]) for name in likelihood.attributes},
        log_likelihood=float(by_path[:, 0].sum()),
        null_log_likelihood=sum(sample.null() for sample in likelihood.samples),
        paths=len(by_path),
        estimator=likelihood.estimator,
        errors="inverse Hessian" if scores is None else "sandwich",
    )
