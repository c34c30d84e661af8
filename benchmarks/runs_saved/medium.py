"""Problems with 9 to 50 parameters."""

import numba
import numpy as np
from scipy.special import softmax

from benchmarks.runs_saved.problem import Outputs, Problem, poisson
from calib import Real
from calib.support.arrays import Array


def age_groups() -> Problem:
    """An epidemic in five age groups, each with its own susceptibility and reporting."""
    people = np.array([12.0, 16, 22, 32, 18]) * 1000
    contacts = 0.6 * people / people.sum() + 0.4 * np.diag([1.5, 1.4, 1.0, 0.8, 0.5])

    def mean(x: Array) -> Outputs:
        susceptibility, reported, (recovery, seeded) = x[:5], x[5:10], x[10:]
        ill = np.full(5, seeded)
        susceptible, weekly = 1 - ill, np.zeros((14, 5))
        for day in range(7 * 14):
            infected = -susceptible * np.expm1(-susceptibility * (contacts @ ill))
            susceptible, ill = susceptible - infected, ill * (1 - recovery) + infected
            weekly[day // 7] += infected
        return {f"group {at}": cases for at, cases in enumerate((weekly * people * reported).T)}

    groups = [Real(0.3, 0.6, size=5), Real(0.02, 0.2, size=5)]
    return Problem(
        "age groups", [*groups, Real(0.2, 0.3), Real(2e-4, 2e-3, log=True)], **poisson(mean)
    )


def mode_choice() -> Problem:
    """Logit choices among six modes by 40 segments of 1,500 travellers."""
    rng = np.random.default_rng(1)
    traits = np.column_stack([np.ones(40), rng.normal(size=(40, 4))])
    attributes = rng.normal(size=(40, 6, 5))

    def shares(x: Array) -> Array:
        by_mode = np.column_stack([np.zeros(40), traits @ x[:25].reshape(5, 5)])
        return softmax(by_mode + attributes @ x[25:], axis=1)

    return Problem(
        "mode choice",
        [Real(-1, 1, size=25), Real(-1, 0, size=5)],
        mean=lambda x: {"trips": 1500 * shares(x)},
        simulate=lambda x, rng: {"trips": rng.multinomial(1500, shares(x))},
    )


def heat_rod() -> Problem:
    """The conductivity of 20 pieces of a rod, from temperatures after heating it in four places."""
    cells, times = 40, np.array([2.0, 6, 18, 54])
    difference = np.diff(np.eye(cells + 2), axis=0)[:, 1:-1]

    def mean(x: Array) -> Outputs:
        conductivity = np.append(np.repeat(x, 2), x[-1])
        rates, modes = np.linalg.eigh(difference.T * conductivity @ difference)
        warmth = -np.expm1(-times[:, None] * rates) / rates
        return {"temperature": np.einsum("sk,tk,hk->sth", modes[1::4], warmth, modes[4::10])}

    return Problem("heat rod", [Real(0.2, 5, log=True, size=20)], mean, error=0.02)


@numba.njit(cache=True)
def _compete(growth: Array, rivalry: Array, starts: Array) -> Array:
    sizes, path = starts.copy(), np.empty((8, *starts.shape))
    for sample in range(8):
        for _ in range(10):
            sizes = sizes * np.exp(0.15 * (growth - sizes @ rivalry))
        path[sample] = sizes
    return path


def competition() -> Problem:
    """Six competing species in five cultures: growth rates and every pairwise effect."""
    starts = np.random.default_rng(2).uniform(0.02, 0.5, (5, 6))
    others = ~np.eye(6, dtype=bool)

    def mean(x: Array) -> Outputs:
        rivalry = np.eye(6)
        rivalry[others] = x[6:]
        path = _compete(x[:6], rivalry, starts)
        return {f"species {at}": path[..., at] for at in range(6)}

    ranges = [Real(0.4, 1.2, size=6), Real(0, 0.5, size=30)]
    return Problem("competition", ranges, mean, error=0.04, held_out=True)


PROBLEMS = [age_groups, heat_rod, mode_choice, competition]
