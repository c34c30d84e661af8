"""Time and memory of the influenza model up to national size, and Covasim beside it."""

import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.influenza_fit import NATION, PUBLISHED_PLAN
from simulators import Influenza

SIDE_BY_SIDE = 100_000


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e9 if sys.platform == "darwin" else peak * 1024 / 1e9


def time_influenza(people: int) -> dict[str, float]:
    """No vaccine gives the most cases, and so the slowest run. Times are medians of three."""
    model = Influenza(people)
    build, _ = timed(lambda: model.population)
    bare = [timed(model, {}, seed) for seed in range(3)]
    planned = [timed(model, {"doses": PUBLISHED_PLAN * people / NATION}, seed) for seed in range(3)]
    run = np.median([seconds for seconds, _ in bare])
    return {
        "people": people,
        "build s": build,
        "run s, no vaccine": run,
        "run s, published plan": np.median([seconds for seconds, _ in planned]),
        "s per million": run / people * 1e6,
        "attack rate": bare[0][1]["cases"] / people,
        "peak GB": peak_gigabytes(),
    }


def time_covasim(people: int) -> tuple[float, float, float]:
    """Seconds to build and to run, and the attack rate. No waning, which is its fastest mode."""
    import covasim

    sim = covasim.Sim(pop_size=people, pop_type="hybrid", n_days=365, use_waning=False, verbose=0)
    build, _ = timed(sim.initialize)
    run, _ = timed(sim.run)
    return build, run, sim.summary["cum_infections"] / people


def main() -> None:
    compiling, _ = timed(Influenza(1000), {}, 0)
    print(f"Compiling or loading the kernel: {compiling:.1f} s")
    sizes = [SIDE_BY_SIDE, NATION // 32, NATION // 8, NATION // 2, NATION]
    table = pd.DataFrame(map(time_influenza, sizes)).set_index("people")
    print(table.round(3).to_string())
    runs = table["run s, no vaccine"]
    print(f"Time grows as people^{np.polyfit(np.log(sizes), np.log(runs), 1)[0]:.2f}")

    time_covasim(1000)  # its kernels compile too
    build, run, attack_rate = time_covasim(SIDE_BY_SIDE)
    print(
        f"Covasim, {SIDE_BY_SIDE:,} people: build {build:.2f} s, run {run:.2f} s, attack rate "
        f"{attack_rate:.2f}; a run takes {run / runs[SIDE_BY_SIDE]:.0f} times as long"
    )


if __name__ == "__main__":
    main()
