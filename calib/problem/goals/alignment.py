"""How outputs meet observations: by name, then by label, and only then by position."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from calib.problem.goals.order import refuse_disorder
from calib.problem.goals.outputs import UNITS, Output, as_moments, as_output, name_key, simplest
from calib.support.arrays import Array
from calib.support.errors import OutputMismatch, listing

# Two times are the same if they differ by less than this share of the simulator's step there,
# which covers single precision and four printed digits; moments also by at most a minute.
_ROUNDING = 1e-3
_MOST_SECONDS_APART = 60


@dataclass(frozen=True)
class Sparse:
    """Observations whose labels the simulator leaves out where its output would be `absent`."""

    values: Any
    absent: float = 0.0
    type: str = field(default="sparse", init=False, repr=False)  # marks its plain form


def split_sparse(observed: Any, name: str = "") -> tuple[Any, dict[str, float]]:
    """Plain `observed` without its `Sparse` wrappers, and `absent` by name or start of a name."""
    if not isinstance(observed, Mapping):
        return observed, {}
    if isinstance(observed.get("type"), str) and observed["type"] == "sparse":
        absent = as_output(observed.get("absent", 0.0))
        if (
            "values" not in observed
            or absent is None
            or absent.values.ndim
            or not np.isfinite(absent.values)
        ):
            raise ValueError("Sparse takes 'values', and one finite number as 'absent'.")
        return observed["values"], {name: float(absent.values)}
    bare = dict(observed)
    found: dict[str, float] = {}
    for key, value in observed.items():
        if isinstance(value, Mapping):
            bare[key], more = split_sparse(value, f"{name}{key}.")
            found |= more
    return bare, found


def respelled(named: dict[str, Any], wanted: Iterable[str]) -> dict[str, Any]:
    """With names as `wanted` spells them, where only case, spaces and underscores differ."""
    wanted = set(wanted)
    if not (missing := wanted - named.keys()):
        return named
    alike: dict[str, tuple[list[str], list[str]]] = {}
    for side, names in enumerate((named.keys() - wanted, missing)):
        for name in names:
            alike.setdefault(name_key(name), ([], []))[side].append(name)
    new = {old[0]: names[0] for old, names in alike.values() if len(old) == len(names) == 1}
    return {new.get(name, name): value for name, value in named.items()}


def align(
    name: str,
    simulated: Output,
    observed: Output,
    present: Array,
    beside: Mapping[str, Any],
    absent: float | None,
    in_order: bool,
) -> Array:
    """The simulated values where `present`, a flat mask of the observations, is true.

    Args:
        beside: The run's unobserved outputs that have the name of a level of labels.
        absent: The value at a label that was left out, if that is allowed.
        in_order: Whether values without labels are known to follow the observations' rows.
    """
    if absent is not None and not simulated.values.size:
        return np.full(present.sum(), absent)
    labels = _labels(name, simulated, observed.index, beside)
    if labels is not None:
        available, wanted = labels
        positions = _positions(name, available, [level[present] for level in wanted], absent)
        return np.append(simulated.values, absent or 0.0)[positions]
    shapes = [_shapes(output) for output in (simulated, observed)]
    if not shapes[0] & shapes[1]:
        raise OutputMismatch(
            f"Output {name!r} has {_extent(simulated)}, but its observations have "
            f"{_extent(observed)}. Return the same number, mark gaps in the observations with "
            "NaN, or give both a pandas index to match by, as with set_index('day')."
        )
    if not in_order and _has_labels(simulated.index) != _has_labels(observed.index):
        is_observed = _has_labels(observed.index)
        for level in _levels(observed.index if is_observed else simulated.index):
            refuse_disorder(name, level, observed=is_observed)
    return simulated.values.ravel()[present]


def _shapes(output: Output) -> set[tuple[int, ...]]:
    """Those that it can stand for: an array with named axes comes as a Series of them all."""
    grid = getattr(output.index, "levshape", ())
    shapes = [
        output.values.shape,
        grid if math.prod(grid) == output.values.size else output.values.shape,
    ]
    return {tuple(size for size in shape if size != 1) for shape in shapes}


def _extent(output: Output) -> str:
    values = output.values
    return f"shape {values.shape}" if values.ndim > 1 else f"{values.size} values"


def _has_labels(index: pd.Index | None) -> bool:
    """Pandas numbers the rows of a Series that was given no index."""
    if isinstance(index, pd.RangeIndex):
        return (index.name, index.start, index.step) != (None, 0, 1)
    return index is not None


def _levels(index: pd.Index | None) -> list[pd.Index]:
    return [] if index is None else [index.get_level_values(at) for at in range(index.nlevels)]


def _labels(
    name: str, simulated: Output, observed: pd.Index | None, beside: Mapping[str, Any]
) -> tuple[list[pd.Index], list[pd.Index]] | None:
    """The simulated and the observed levels to match by, in pairs; or None to go by position."""
    if observed is None:
        return None
    index, wanted = simulated.index, _levels(observed)
    if index is not None and index.names == observed.names and index.equals(observed):
        return None
    named = {str(level.name): level for level in wanted if level.name is not None}
    own = {str(level.name): level for level in _levels(index) if level.name is not None}
    known = {**beside, **respelled(own, named)}
    shared = {
        key: as_moments(pd.Index(known[key]))
        for key in named
        if key != name
        and key in known
        and np.shape(known[key]) == simulated.values.shape == (simulated.values.size,)
    }
    if shared:
        pairs = list(shared.values()), [named[key] for key in shared]
        enough = len(shared) == len(wanted) or pd.MultiIndex.from_arrays(pairs[1]).is_unique
        if enough and (
            len(shared) >= len(_levels(index)) or pd.MultiIndex.from_arrays(pairs[0]).is_unique
        ):
            return None if all(map(pd.Index.equals, *pairs)) else pairs
    if index is None:
        return None
    # Row numbers are labels only beside numbers that someone chose.
    for one, other in ((index, observed), (observed, index)):
        if not _has_labels(one) and not (_has_labels(other) and other.dtype.kind in "iuf"):
            return None
    if index.nlevels != observed.nlevels:
        index, observed = simplest(index), simplest(observed)
    units = {name_key(one.name) for one in (index, observed) if one.dtype.kind in "iuf"} & UNITS
    if index.nlevels != observed.nlevels or len(units) > 1:
        raise OutputMismatch(
            f"Output {name!r} is labelled by {listing(index.names)}, but its observations by "
            f"{listing(observed.names)}. Give both the same labels."
        )
    return None if index.equals(observed) else (_levels(index), _levels(observed))


def _positions(
    name: str, available: list[pd.Index], wanted: list[pd.Index], absent: float | None
) -> Array:
    have, want = [], []
    for one, other in zip(available, wanted, strict=True):
        one, other = _comparable(name, one, other)
        codes, distinct = one.factorize(use_na_sentinel=False)
        have.append(codes)
        want.append(_find(distinct, other))
    keys = pd.MultiIndex.from_arrays(have) if len(have) > 1 else pd.Index(have[0])
    if keys.has_duplicates:
        raise OutputMismatch(
            f"Output {name!r} has more than one value at {_shown(available, keys.duplicated())}. "
            "Return one value for each label of its index."
        )
    positions = keys.get_indexer(pd.MultiIndex.from_arrays(want) if len(want) > 1 else want[0])
    if absent is None and (positions < 0).any():
        raise OutputMismatch(
            f"Output {name!r} has no value at {_shown(wanted, positions < 0)}, which was observed; "
            f"its index holds {_shown(available, slice(None))}. Simulate those too, or drop them "
            "from the observations. If it leaves out zeros, observe calib.Sparse(values), or set "
            "absent = 0 in a study file."
        )
    return positions


def _shown(levels: list[pd.Index], rows: Any) -> str:
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    return listing(index[rows].unique().tolist(), 3)


def _comparable(name: str, one: pd.Index, other: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Both as dates if one is, and with ids such as "101" as numbers if there are any numbers."""
    one, other = (pd.Index(np.asarray(i)) if i.dtype == "category" else i for i in (one, other))
    are_texts = one.inferred_type == other.inferred_type == "string"
    if isinstance(one, pd.DatetimeIndex) or isinstance(other, pd.DatetimeIndex):
        one, other = _as_dates(name, one), _as_dates(name, other)
        zoned = [index.tz is not None for index in (one, other) if index.dtype.kind == "M"]
        if len(set(zoned)) > 1:
            raise OutputMismatch(
                f"Only one side of {name!r} has a time zone. Give both or neither one."
            )
    elif "O" in (one.dtype.kind, other.dtype.kind) and not are_texts:
        one, other = (
            pd.Index(list(map(_as_number, i)), tupleize_cols=False, dtype=object)
            for i in (one, other)
        )
    return one, other


def _as_number(label: Any) -> Any:
    if not isinstance(label, str) or not re.fullmatch(r"\s*-?\d+(\.\d*)?\s*", label):
        return label
    return float(label) if "." in label else int(label)


def _as_dates(name: str, index: pd.Index) -> pd.Index:
    if isinstance(index, pd.DatetimeIndex) or (index.dtype.kind in "iuf" and len(index)):
        return index
    try:
        return pd.to_datetime(index, format="ISO8601")
    except (TypeError, ValueError):
        raise OutputMismatch(
            f"Output {name!r} is matched by date, but {listing(index.tolist(), 3)} are not dates "
            "of the form 2024-01-31. Convert them with pandas.to_datetime and their format."
        ) from None


def _find(distinct: pd.Index, wanted: pd.Index) -> Array:
    """The place of each wanted label, or of a time that differs from it only by rounding; or -1."""
    found, kinds = distinct.get_indexer(wanted), {distinct.dtype.kind, wanted.dtype.kind}
    clock = kinds in ({"M"}, {"m"})
    if (
        (found >= 0).all()
        or distinct.empty
        or not (clock or ("f" in kinds and kinds <= set("iuf")))
    ):
        return found
    have, want = (
        np.asarray((i - distinct[0]).total_seconds() if clock else i, float)
        for i in (distinct, wanted)
    )
    order = have.argsort()[: np.isfinite(have).sum() or 1]
    have = have[order]
    nearest = np.searchsorted((have[1:] + have[:-1]) / 2, want)
    steps = np.diff(have, prepend=-np.inf, append=np.inf)
    slack = _ROUNDING * np.minimum(steps[:-1], steps[1:])[nearest]
    if clock:
        slack = np.minimum(slack, _MOST_SECONDS_APART)
    else:  # whole numbers are ids or days, and nobody rounded them
        slack = np.minimum(slack, _ROUNDING * abs(want) + 1e-12 * np.ptp(have))
        slack = np.minimum(slack, np.where(len(have) > 1, 0.5, 1e-6 * abs(want)))
    return np.where(
        found >= 0, found, np.where(abs(have[nearest] - want) <= slack, order[nearest], -1)
    )
