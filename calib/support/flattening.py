"""Parameter values as the columns of a table."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def flatten(params: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The columns of a table of values: `name`, or `name[entry]` for vectors and mappings."""
    for name, value in params.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}[{entry}]", item) for entry, item in value.items())
        elif isinstance(value, np.ndarray) and value.ndim:
            yield from ((f"{name}[{at}]", item) for at, item in enumerate(value.ravel().tolist()))
        else:
            yield name, value
