"""The inner loop: one random choice for each agent."""

import numpy as np

from .._compiled import compiled
from .city import Array


@compiled()
def _uniform(key: np.uint64, agent: int) -> float:
    """The `agent`-th number of the SplitMix64 stream (Steele, Lea and Flood 2014) at `key`."""
    bits = key + np.uint64(agent) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled()
def draw(key: np.uint64, agents: Array, table: Array, firsts: Array, rows: Array) -> Array:
    """Choose in proportion to the product over `t` of `table[firsts[t] + rows[t, agent]]`.

    An agent's random number depends on nothing but `key` and its own number, so two runs with one
    seed differ only where the coefficients make them.
    """
    width = table.shape[1]
    chosen = np.empty(len(agents), np.int64)
    cumulative = np.empty(width)
    for i in range(len(agents)):
        for alternative in range(width):
            cumulative[alternative] = 1.0
        for t in range(len(firsts)):
            row = np.uint64(firsts[t] + rows[t, i])
            for alternative in range(width):
                cumulative[alternative] *= table[row, alternative]
        total = 0.0
        for alternative in range(width):
            total += cumulative[alternative]
            cumulative[alternative] = total
        target = _uniform(key, agents[i]) * total
        passed = 0
        for alternative in range(width):
            passed += cumulative[alternative] <= target
        chosen[i] = passed if total > 0 else -1
    return chosen
