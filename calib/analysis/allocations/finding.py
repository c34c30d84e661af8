"""Which of a study's parameters is the allocation to look at."""

from typing import Any

from calib.problem.space.allocation import Allocation
from calib.problem.space.space import Space
from calib.support.errors import listing, suggestion


def find(space: Space, name: str | None) -> tuple[str, Allocation, list[Any]]:
    """The parameter's name, the allocation and its groups. An only allocation needs no name."""
    found = {str(b.key): b.parameter for b in space.blocks if isinstance(b.parameter, Allocation)}
    if not found:
        raise ValueError(f"None of the parameters {listing(space.names)} is a calib.Allocation.")
    if name is None and len(found) == 1:
        (name,) = found
    if name not in found:
        raise ValueError(
            f"name is {name!r}, but must be one of the allocations {listing(found)}."
            f"{suggestion(name, found)}"
        )
    return name, found[name], found[name].names or list(range(found[name].width))
