"""Cheap textbook models, each with a prior and an error model, from which data sets are drawn."""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np

from benchmarks.outside.case import generator
from benchmarks.peers import Array
from benchmarks.trust.case import Case
from benchmarks.trust.errors import Errors, LogNormal, NegativeBinomial, Normal, Poisson
from benchmarks.trust.prior import Block, Prior, flat, lognormal, normal, random_walk

DAYS = np.arange(40.0)
_HOURS = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24])
_DOSES = np.geomspace(0.1, 100, 16)
_TRIPS = np.random.default_rng(0).random((30, 20)) < 0.25  # which trips pass which counter


@dataclass(frozen=True)
class Model:
    blocks: dict[str, Block]
    curve: Callable[[Array], Array]
    errors: Errors
    noisy: bool = False  # whether the simulator draws the errors itself

    def truth(self, rng: np.random.Generator) -> Array:
        prior = Prior(self.blocks)
        return prior.values(rng.standard_normal(len(prior.columns)))


def decay(x: Array) -> Array:
    return x[0] * np.exp(-x[1] * DAYS[:20])


def logistic(x: Array) -> Array:
    """New cases each day, of a final size, growth rate and middle day."""
    return np.diff(x[0] / (1 + np.exp(-x[1] * (np.append(DAYS, len(DAYS)) - x[2]))))


def dose_response(x: Array) -> Array:
    return x[0] + x[1] / (1 + (x[2] / _DOSES) ** x[3])


def drug_levels(x: Array) -> Array:
    """Absorption, then a fast and a slow decline."""
    absorbed, fast, slow = np.exp(-np.outer(x[2:], _HOURS))
    return x[0] * fast + x[1] * slow - (x[0] + x[1]) * absorbed


def oscillator(x: Array) -> Array:
    return x[0] * np.exp(-x[1] * DAYS) * np.cos(x[2] * DAYS + x[3])


def traffic_counts(x: Array) -> Array:
    return 5 + _TRIPS @ (50 * np.exp(x))


@numba.njit
def epidemic(x: Array) -> Array:
    """Daily cases in 100,000, from the first cases, the share reported and knots of log R."""
    log_r = np.interp(np.linspace(0, len(x) - 3, 60), np.arange(len(x) - 2), x[2:])
    susceptible, infectious, cases = 1e5, x[0], np.empty(60)
    for day in range(60):
        infected = -susceptible * np.expm1(-np.exp(log_r[day]) * infectious / 5e5)
        susceptible, infectious = susceptible - infected, 0.8 * infectious + infected
        cases[day] = x[1] * infected
    return cases


@numba.njit
def predator_prey(x: Array) -> Array:
    """Both populations each year for twelve, by steps in their logarithms."""
    prey, predators, counts = x[4], x[5], np.empty(24)
    for year in range(12):
        counts[year], counts[12 + year] = prey, predators
        for _ in range(10):
            prey *= np.exp(0.1 * (x[0] - x[1] * predators))
            predators *= np.exp(0.1 * (x[3] * prey - x[2]))
    return counts


def _outbreak(knots: int) -> dict[str, Block]:
    log_r = random_walk(knots, start=0.3, sd=0.15, step=0.4 / knots**0.5)
    return {"first": lognormal(100, 0.5), "reported": lognormal(0.4, 0.3), "log_r": log_r}


_DECAY = {"size": flat(20, 200), "rate": flat(0.05, 0.5)}
_GROWTH = {"size": flat(1e3, 2e4, log=True), "rate": flat(0.12, 0.4), "middle": flat(12, 30)}
_RESPONSE = {
    "floor": flat(0, 2),
    "rise": flat(2, 10),
    "half": flat(0.5, 30, log=True),
    "hill": flat(0.5, 3, log=True),
}
_DRUG = {
    "fast_share": flat(2, 20, log=True),
    "slow_share": flat(0.5, 5, log=True),
    "absorption": flat(1.5, 6, log=True),
    "fast": flat(0.3, 1.2, log=True),
    "slow": flat(0.02, 0.15, log=True),
}
_WAVE = {
    "size": flat(2, 10),
    "damping": flat(0.02, 0.15),
    "frequency": flat(0.3, 0.6),
    "phase": flat(-1, 1),
}
_CYCLE = {
    "birth": lognormal(0.55, 0.2),
    "predation": lognormal(0.028, 0.3),
    "death": lognormal(0.8, 0.2),
    "feeding": lognormal(0.024, 0.3),
    "prey": lognormal(33, 0.3),
    "predators": lognormal(6, 0.3),
}
_DEMAND = {"log_trips": normal(np.zeros(20), 0.25 * np.eye(20))}

MODELS = {
    "decay": Model(_DECAY, decay, Poisson()),
    "growth": Model(_GROWTH, logistic, NegativeBinomial(20)),
    "dose response": Model(_RESPONSE, dose_response, Normal(0.3)),
    "oscillator": Model(_WAVE, oscillator, Normal(0.4)),
    "drug levels": Model(_DRUG, drug_levels, LogNormal(0.1)),
    "predator and prey": Model(_CYCLE, predator_prey, LogNormal(0.2)),
    "epidemic": Model(_outbreak(10), epidemic, NegativeBinomial(30)),
    "traffic": Model(_DEMAND, traffic_counts, Poisson()),
    "noisy decay": Model(_DECAY, decay, Poisson(), noisy=True),
    "noisy growth": Model(_GROWTH, logistic, Poisson(), noisy=True),
    "noisy dose response": Model(_RESPONSE, dose_response, Normal(0.3), noisy=True),
    "noisy epidemic": Model(_outbreak(4), epidemic, NegativeBinomial(30), noisy=True),
}


def case(name: str, number: int) -> Case:
    """A data set from a truth that is drawn from the prior."""
    model, rng = MODELS[name], generator(name, number)
    prior = Prior(model.blocks)
    observed = model.errors.draw(model.curve(model.truth(rng)), rng)
    return Case(
        f"{name} {number}",
        prior,
        lambda x: {"y": model.curve(x)},
        {"y": observed},
        {"y": model.errors},
        model.noisy,
        runs=40_000 if len(prior.columns) <= 3 else 120_000,
    )
