"""Values as JSON and back, exactly. Reading never runs code.

Whatever JSON lacks is an object `{"$": tag, ...}`. Arrays keep their bytes: in base64, or after the
JSON if they are large. pandas is imported only for its own objects, so that workers start quickly.
"""

import base64
import dataclasses
import datetime
import json
import sys
from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from calib.support.labelled import as_pandas

_AS_THEY_ARE = frozenset({type(None), str, bool, int, float})
_MOST_BYTES_AS_TEXT = 1024  # of an array, so that small values stay readable in an SQLite shell


def dumps(value: Any) -> str:
    """The text for a value. An object with no plain form is kept as its `repr`."""
    return json.dumps(_pack(value), separators=(",", ":"), default=_array_as_text)


def encode(value: Any) -> str | bytes:
    """As `dumps`; but with large arrays, that text, a zero byte and then their bytes."""
    tail, size = [], 0

    def place(array: np.ndarray) -> dict[str, Any]:
        nonlocal size
        if array.nbytes <= _MOST_BYTES_AS_TEXT:
            return _array_as_text(array)
        tail.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        at, size = size, size + array.nbytes
        return {"$": "array", "dtype": array.dtype.str, "shape": array.shape, "at": at}

    text = json.dumps(_pack(value), separators=(",", ":"), default=place)
    return b"".join([text.encode(), b"\0", *tail]) if tail else text


def loads(data: str | bytes) -> Any:
    """The value from `dumps` or `encode`, whose text may also come as bytes."""
    if isinstance(data, str) or (end := data.find(b"\0")) < 0:
        return json.loads(data, object_hook=_unpack)
    return json.loads(data[:end], object_hook=partial(_unpack, tail=memoryview(data)[end + 1 :]))


def as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def copy(value: Any) -> Any:
    """The value as a store would give it back, sharing nothing with the original."""
    return dict(value) if _is_flat(value) else loads(encode(value))


def _is_flat(value: Any) -> bool:
    """Whether this is a dict that JSON holds as it is. It may have 100,000 outputs."""
    return (
        type(value) is dict
        and _AS_THEY_ARE.issuperset(map(type, value.values()))
        and {str}.issuperset(map(type, value))
        and "$" not in value
    )


def _pack(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)) or _is_flat(value):
        return value
    if type(value) is np.ndarray:
        return _pack_array(value)
    value = as_pandas(value)
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {key: _pack(item) for key, item in value.items()}
        return {"$": "mapping", "items": [[_pack(k), _pack(v)] for k, v in value.items()]}
    if hasattr(type(value), "_asdict"):
        return _pack(value._asdict())
    if isinstance(value, list | range):
        return [_pack(item) for item in value]
    if isinstance(value, tuple):
        return {"$": "tuple", "items": [_pack(item) for item in value]}
    if (pd := sys.modules.get("pandas")) and isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        return _pack_pandas(value)
    if isinstance(value, np.number | np.bool_) and value.dtype.kind in "biuf":
        return float(value) if value.dtype.kind == "f" else value.item()
    if isinstance(value, Real | Decimal):
        return float(value)
    if pd and isinstance(value, pd.Period):
        return {"$": "period", "ordinal": value.ordinal, "freq": value.freqstr}
    if isinstance(value, datetime.date):
        return {"$": "timestamp", "text": value.isoformat()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _pack(
            {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        )
    if hasattr(value, "__array__"):
        return _pack_array(value)
    return repr(value)


def _pack_array(value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        value = np.ma.filled(value.astype(float), np.nan)
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    if array.dtype.kind not in "biufcmM":
        return {"$": "objects", "items": _pack(array.tolist())}
    return array


def _array_as_text(array: np.ndarray) -> dict[str, Any]:
    data = base64.b64encode(array.tobytes()).decode()
    return {"$": "array", "dtype": array.dtype.str, "shape": array.shape, "data": data}


def _pack_pandas(value: Any) -> Any:
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        columns = [_pack_column(column) for _, column in value.items()]
        labels = {"index": _pack(value.index), "columns": _pack(value.columns)}
        return {"$": "frame", "data": columns, **labels}
    if isinstance(value, pd.Series):
        labels = {"index": _pack(value.index), "name": _pack(value.name)}
        return {"$": "series", "data": _pack_column(value), **labels}
    if isinstance(value, pd.MultiIndex):
        levels = [_pack(value.get_level_values(at)) for at in range(value.nlevels)]
        return {"$": "levels", "levels": levels}
    if isinstance(value, pd.RangeIndex):
        ends = [value.start, value.stop, value.step]
        return {"$": "range", "ends": _pack(ends), "name": _pack(value.name)}
    return {"$": "index", "data": _pack_column(value), "name": _pack(value.name)}


def _pack_column(column: Any) -> Any:
    import pandas as pd

    if isinstance(column.dtype, pd.PeriodDtype):
        return {"$": "periods", "ordinals": column.array.asi8, "dtype": column.dtype.name}
    if not isinstance(column.dtype, np.dtype) and pd.api.types.is_numeric_dtype(column.dtype):
        return _pack_array(column.to_numpy(float, na_value=np.nan))
    return _pack_array(column.to_numpy())


def _unpack(item: dict[str, Any], tail: Any = b"") -> Any:
    match item.get("$"):
        case None:
            return item
        case "mapping":
            return dict(item["items"])
        case "tuple":
            return tuple(item["items"])
        case "objects":
            return np.array(item["items"], dtype=object)
        case "array" if "at" in item:
            return np.ndarray(item["shape"], item["dtype"], tail, item["at"]).copy()
        case "array":
            data = bytearray(base64.b64decode(item["data"]))
            return np.frombuffer(data, item["dtype"]).reshape(item["shape"])
    return _unpack_pandas(item)


def _unpack_pandas(item: dict[str, Any]) -> Any:
    import pandas as pd

    match item["$"]:
        case "timestamp":
            return pd.Timestamp(item["text"])
        case "period":
            return pd.Period(ordinal=item["ordinal"], freq=item["freq"])
        case "periods":
            return pd.arrays.PeriodArray(item["ordinals"], item["dtype"])
        case "frame":
            frame = pd.DataFrame(dict(enumerate(item["data"])), index=item["index"])
            return frame.set_axis(item["columns"], axis=1)
        case "series":
            return pd.Series(item["data"], item["index"], name=item["name"], copy=False)
        case "levels":
            return pd.MultiIndex.from_arrays(item["levels"])
        case "range":
            return pd.RangeIndex(*item["ends"], name=item["name"])
        case "index":
            return pd.Index(item["data"], name=item["name"])
        case tag:
            raise ValueError(f"Unknown tag {tag!r} in stored data.")
