"""A calibration whose likelihood is known, its reference posterior, and a fit's score."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import calib
from benchmarks.common import cached
from benchmarks.peers import Array
from benchmarks.trust import mcmc
from benchmarks.trust.errors import Errors
from benchmarks.trust.prior import Prior

_DRAWS = 2000
_STARTS = 5
_MOST_R_HAT, _LEAST_ESS = 1.02, 400  # of a reference that has converged


@dataclass(frozen=True, eq=False)
class Case:
    """`mean(x)` gives the expected outputs, which `errors` turn into observations.

    If `noisy`, the simulator draws those errors itself and calib is told nothing of them.
    The reference gets about `runs` runs, with the `sampling` options of `mcmc.sample`. It seeks the
    mode from the prior's centre, from random places and from the normal scores `good_start()`.
    """

    name: str
    prior: Prior
    mean: Callable[[Array], dict[str, Array]]
    observed: dict[str, Array]
    errors: dict[str, Errors]
    noisy: bool = False
    runs: int = 60_000
    sampling: dict[str, bool] = field(default_factory=dict)
    good_start: Callable[[], Array] | None = None

    @property
    def dimension(self) -> int:
        return len(self.prior.columns)

    @property
    def arguments(self) -> dict[str, Any]:
        """For `calib.calibrate(case.simulator, **case.arguments)`."""
        noise = None if self.noisy else {name: one.stated() for name, one in self.errors.items()}
        return {"parameters": self.prior.parameters, "observed": self.observed, "noise": noise}

    def simulator(self, params: dict[str, Any], seed: int = 0) -> dict[str, Array]:
        means = self.mean(self.prior.vector(params))
        if not self.noisy:
            return means
        rng = np.random.default_rng(seed)
        return {name: self.errors[name].draw(mean, rng) for name, mean in means.items()}

    def calibrate(self, budget: int, seed: int = 0, **options: Any) -> calib.Result:
        options = self.arguments | {"store": ":memory:", "progress": False} | options
        return calib.calibrate(self.simulator, budget=budget, seed=seed, **options)

    def misfit(self, x: Array) -> Array:
        """The deviance residuals of the observations that are not gaps."""
        means = self.mean(x)
        parts = [
            errors.residuals(np.concatenate([means[name] for name in names]), seen)[present]
            for errors, names, seen, present in self._by_errors
        ]
        return np.concatenate(parts)

    def residuals(self, scores: Array) -> Array:
        """Half their sum of squares is minus the log posterior of the prior's normal scores."""
        return np.concatenate([self.misfit(self.prior.values(scores)), scores])

    def chi_square(self, draws: pd.DataFrame) -> Array:
        """The deviance of a real run at each draw; infinite if it fails."""
        sums = [
            np.sum(self.misfit(x) ** 2)
            for x in np.array(draws[self.prior.columns], float, order="C")
        ]
        return np.nan_to_num(sums, nan=np.inf)

    @cached_property
    def chains(self) -> dict[str, Any]:
        """What `mcmc.sample` gives, cached."""

        def compute() -> dict[str, Any]:
            starts = np.random.default_rng(0).normal(0, 0.5, (_STARTS, self.dimension))
            starts[0] = 0
            if self.good_start:
                starts[1] = self.good_start()
            with np.errstate(all="ignore"):
                return mcmc.sample(self.residuals, starts, self.runs, **self.sampling)

        return cached(f"trust/references/{self.name}-{self.runs}", compute)

    @cached_property
    def reference(self) -> pd.DataFrame:
        return self.frame(np.array(self.chains["scores"]))

    def frame(self, scores: Array) -> pd.DataFrame:
        return pd.DataFrame(self.prior.values(scores), columns=self.prior.columns)

    def convergence(self, of: str = "parameters") -> str:
        """The reference's worst R-hat and ESS, of the "parameters" or of the "fit"."""
        r_hat, ess = self.chains[of]["r_hat"], self.chains[of]["ess"]
        converged = r_hat <= _MOST_R_HAT and ess >= _LEAST_ESS
        return f"R-hat {r_hat:.3f}, ESS {ess:.0f}{'' if converged else ', not converged'}"

    def compare(self, draws: pd.DataFrame) -> dict[str, float]:
        """The worst `shift` of a mean, in the reference's sds, and the worst ratio of `width`s."""
        ours, exact = self.prior.to_working(draws), self.prior.to_working(self.reference)
        sd = exact.std(axis=0)
        with np.errstate(divide="ignore"):
            ratios = np.log(ours.std(axis=0) / sd)
        return {
            "shift": float(np.max(np.abs(ours.mean(axis=0) - exact.mean(axis=0)) / sd)),
            "width": float(np.exp(np.abs(ratios).max())),
        }

    def score(self, fit: calib.Result) -> dict[str, Any]:
        return self.compare(fit.posterior(_DRAWS)) | {"reliable": bool(fit.reliable)}

    @cached_property
    def _by_errors(self) -> list[tuple[Errors, list[str], Array, Array]]:
        """Outputs that share an error model are taken together, for speed."""
        groups: dict[int, list[str]] = {}
        for name in self.observed:
            groups.setdefault(id(self.errors[name]), []).append(name)
        joined = [(g, np.concatenate([self.observed[name] for name in g])) for g in groups.values()]
        return [(self.errors[names[0]], names, seen, ~np.isnan(seen)) for names, seen in joined]
