"""The paper's operators on an allocation, written as its prefix sums less the last, the total."""

from bisect import bisect_left, bisect_right
from random import Random

Genes = list[int]


def exchange(one: Genes, other: Genes, low: int, high: int, random: Random) -> tuple[Genes, Genes]:
    """Swap the genes from `low` to `high` (Figure 3), narrowed until both have equally many."""
    while True:
        ours = slice(bisect_left(one, low), bisect_right(one, high))
        theirs = slice(bisect_left(other, low), bisect_right(other, high))
        if len(one[ours]) == len(other[theirs]):
            return _spliced(one, ours, other[theirs]), _spliced(other, theirs, one[ours])
        covered = one[ours] + other[theirs]
        low, high = (min(covered) + 1, high) if random.random() < 0.5 else (low, max(covered) - 1)


def replace(genes: Genes, index: int, value: int) -> Genes:
    """Change one gene and sort (Figure 4)."""
    return sorted([*genes[:index], value, *genes[index + 1 :]])


def _spliced(genes: Genes, part: slice, new: Genes) -> Genes:
    return genes[: part.start] + new + genes[part.stop :]
