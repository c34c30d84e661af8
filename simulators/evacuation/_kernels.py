"""Compiled inner loops. In every table, column 0 is a value and the rest are its derivatives."""

import numpy as np

from .._compiled import compiled
from .graph import Flags, Floats, Integers

# Infinite values mark closed states, so the flags that assume finite numbers stay off.
_compiled = compiled(fastmath={"contract", "arcp"}, error_model="numpy")


@_compiled
def backup(
    first: Integers,
    head: Integers,
    gains: Floats,
    discount: float,
    ahead: Floats,
    stops: Flags,
    here: Floats,
) -> None:
    """The Bellman step, here(s) = log sum exp(gain + discount * ahead(next)), with derivatives.

    Where `stops`, ending the trip is one more option, worth 0.
    """
    columns = gains.shape[1]
    for state in range(len(stops)):
        # Unsigned indices spare Numba its test for negative ones.
        moves = range(np.uintp(first[state]), np.uintp(first[state + 1]))
        best = 0.0 if stops[state] else -np.inf
        for move in moves:
            best = max(best, gains[move, 0] + discount * ahead[np.uintp(head[move]), 0])
        for k in range(1, columns):
            here[state, k] = 0.0
        if best == -np.inf:
            here[state, 0] = best
            continue
        total = np.exp(-best) if stops[state] else 0.0
        for move in moves:
            entered = np.uintp(head[move])
            weight = np.exp(gains[move, 0] + discount * ahead[entered, 0] - best)
            total += weight
            for k in range(1, columns):
                here[state, k] += weight * (gains[move, k] + discount * ahead[entered, k])
        here[state, 0] = best + np.log(total)
        for k in range(1, columns):
            here[state, k] /= total


@_compiled
def eliminate(rows: Integers, columns: Integers, factors: Floats, sides: Floats) -> None:
    """Subtract multiples of rows from other rows, in order, for all right-hand sides at once."""
    for entry in range(len(rows)):
        target, source, factor = sides[rows[entry]], sides[columns[entry]], factors[entry]
        for side in range(len(target)):
            target[side] -= factor * source[side]
