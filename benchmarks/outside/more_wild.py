"""The least-squares problems of Moré and Wild (2009), as optimagic supplies them.

Of the 53, the 49 with a known solution are used, from their standard starts. Each range holds the
start and the solution. Its unit is the distance between them, but at least half the size of the
larger (or 1, if both are zero), and it reaches a random 0.2 to 1 units beyond them on each side.
It is drawn again until the solution is at least a tenth of its width off centre.

A target is met once the true sum of squares f has f - f* <= tau (f(start) - f*). In the noisy set
each of the m residuals has normal noise with sd 0.03 sqrt((f(start) - f*) / m).
"""

from functools import cache
from typing import Any

import numpy as np

import calib
from benchmarks.outside.case import Case, generator
from benchmarks.peers import Array

_MARGINS = (0.2, 1.0)
_OFF_CENTRE = 0.1
_NOISE = 0.03
_TAUS = {False: ("1e-3", "1e-5"), True: ("1e-2",)}


@cache
def _problems() -> dict[str, Any]:
    from optimagic.benchmarking.more_wild import MORE_WILD_PROBLEMS

    return {
        name: problem
        for name, problem in MORE_WILD_PROBLEMS.items()
        # The one in 100 parameters is optimagic's own addition.
        if problem["solution_x"] is not None and name != "brown_almost_linear_medium"
    }


def names() -> list[str]:
    return list(_problems())


def case(name: str, seed: int, *, noisy: bool = False) -> Case:
    problem, rng = _problems()[name], generator(name, seed)
    start, solution = (np.array(problem[key], float) for key in ("start_x", "solution_x"))

    def mean(x: Array) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            return {"residuals": np.array(problem["fun"](x), float)}

    at_start = mean(start)["residuals"]
    size = len(at_start)
    lowest = problem["solution_criterion"] / size
    excess = at_start @ at_start / size - lowest
    labels = [f"x{at}" for at in range(len(start))]
    return Case(
        group="more-wild-noisy" if noisy else "more-wild",
        name=name,
        seed=seed,
        parameters={
            label: _range(float(first), float(last), rng)
            for label, first, last in zip(labels, start, solution, strict=True)
        },
        mean=mean,
        observed={"residuals": np.zeros(size)},
        scale={"residuals": np.ones(size)},
        solution=dict(zip(labels, solution.tolist(), strict=True)),
        best_loss=lowest**0.5,
        targets={f"tau {tau}": float(lowest + float(tau) * excess) ** 0.5 for tau in _TAUS[noisy]},
        noise=_NOISE * float(excess) ** 0.5 * noisy,
    )


def _range(start: float, solution: float, rng: np.random.Generator) -> calib.Real:
    unit = max(abs(start - solution), abs(start) / 2, abs(solution) / 2) or 1.0
    while True:
        below, above = (unit * rng.uniform(*_MARGINS, 2)).tolist()
        low, high = min(start, solution) - below, max(start, solution) + above
        if abs((solution - low) / (high - low) - 0.5) >= _OFF_CENTRE:
            return calib.Real(low, high, start=start)
