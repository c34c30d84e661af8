"""What every bundled simulator does with the parameters it is given."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from ._checks import finite_number


def resolve(params: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the parameters that were left out, and refuse those the simulator does not have."""
    for name in params:
        if name not in defaults:
            nearest = get_close_matches(str(name), list(defaults), n=1)
            remedy = (
                f"Did you mean {nearest[0]!r}?" if nearest else "See `.defaults` for the names."
            )
            raise ValueError(f"The simulator has no parameter {name!r}. {remedy}")
    return {**defaults, **params}


def split_policy(
    params: Mapping[str, Any], defaults: Mapping[str, Any], limits: Mapping[str, float]
) -> tuple[dict[str, Any], dict[str, float] | None]:
    """The model's values and, if any lever is set, all of them: from 0, the default, to a limit."""
    values = resolve(params, {**defaults, **dict.fromkeys(limits, 0.0)})
    levers = {name: finite_number(name, values.pop(name)) for name in limits}
    for name, value in levers.items():
        if not 0 <= value <= limits[name]:
            raise ValueError(f"{name} is {value:g}; give a number from 0 to {limits[name]:g}.")
    return values, levers if params.keys() & limits.keys() else None
