"""Finding, in a simulated output, the values that were observed."""

import numpy as np
import pandas as pd

from calib.problem.goals.outputs import Output
from calib.support.arrays import Array
from calib.support.errors import OutputMismatch, listing


def align(name: str, simulated: Output, observed: Output, present: Array) -> Array:
    """The simulated values where `present`, a flat mask of the observations, is true."""
    if _by_label(simulated.index, observed.index):
        assert observed.index is not None
        return simulated.values[_positions(name, simulated.index, observed.index[present])]
    one, other = simulated.values, observed.values
    if one.shape != other.shape and one.squeeze().shape != other.squeeze().shape:
        raise OutputMismatch(
            f"Output {name!r} has {_extent(simulated)}, but its observations have "
            f"{_extent(observed)}. Return the same number, mark gaps in the observations with "
            "NaN, or give both a pandas index to match by, as with set_index('day')."
        )
    return one.ravel()[present]


def _extent(output: Output) -> str:
    values = output.values
    return f"shape {values.shape}" if values.ndim > 1 else f"{values.size} values"


def _by_label(simulated: pd.Index | None, observed: pd.Index | None) -> bool:
    if simulated is None or observed is None or simulated.equals(observed):
        return False
    # Pandas numbers the rows of a Series that was given no index. Those numbers are labels only
    # beside numbers that someone chose.
    return not any(
        _is_row_numbers(one) and (other.dtype.kind not in "iuf" or _is_row_numbers(other))
        for one, other in ((simulated, observed), (observed, simulated))
    )


def _is_row_numbers(index: pd.Index) -> bool:
    unnamed_range = isinstance(index, pd.RangeIndex) and index.name is None
    return unnamed_range and index.start == 0 and index.step == 1


def _positions(name: str, available: pd.Index, wanted: pd.Index) -> Array:
    if isinstance(available, pd.DatetimeIndex) != isinstance(wanted, pd.DatetimeIndex):
        available, wanted = _as_dates(name, available), _as_dates(name, wanted)
    if available.has_duplicates:
        repeated = available[available.duplicated()].unique()
        raise OutputMismatch(
            f"Output {name!r} has more than one value at {listing(repeated.tolist())}. "
            "Return one value for each label of its index."
        )
    kinds = {available.dtype.kind, wanted.dtype.kind}
    if "f" in kinds and kinds <= set("iuf"):
        # Times built by repeated addition miss the observed ones by a rounding error.
        order = available.argsort()
        ordered = available[order].astype(float)
        slack = 1e-6 * np.diff(ordered).min() if len(order) > 1 else 0.0
        found = ordered.get_indexer(wanted.astype(float), method="nearest", tolerance=slack)
        positions = np.append(order, -1)[found]
    else:
        positions = available.get_indexer(wanted)
    if (positions < 0).any():
        raise OutputMismatch(
            f"Output {name!r} has no value at {listing(wanted[positions < 0].tolist(), 3)}, which "
            f"was observed; its index holds {listing(available.tolist(), 3)}. "
            "Simulate those too, or drop them from the observations."
        )
    return positions


def _as_dates(name: str, index: pd.Index) -> pd.Index:
    if isinstance(index, pd.DatetimeIndex) or index.dtype.kind in "iuf":
        return index
    try:
        return pd.to_datetime(index, format="ISO8601")
    except (TypeError, ValueError):
        raise OutputMismatch(
            f"Output {name!r} is matched by date, but {listing(index.tolist(), 3)} are not dates "
            "of the form 2024-01-31. Convert them with pandas.to_datetime and their format."
        ) from None
