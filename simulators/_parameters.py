"""What every bundled simulator does with the parameters it is given."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any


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
