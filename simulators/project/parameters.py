"""Parameters from a long table: which are searched, and what the model gets from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .columns import refuse

_TRANSFORMS = ("", "none", "log", "fixed", "tied")
_TRUE, _FALSE = ("true", "yes", "1", "1.0"), ("", "false", "no", "0", "0.0")


class ParameterTable:
    """`declared` is what a study takes: every row but the tied ones, in the table's own units."""

    def __init__(self, table: pd.DataFrame) -> None:
        transform, log = table["transform"].str.lower(), table["log"].str.lower()
        refuse(
            table,
            ~transform.isin(_TRANSFORMS),
            "has the transform {transform!r}, but it must be none, log, fixed or tied.",
        )
        refuse(table, ~log.isin(_TRUE + _FALSE), "has log = {log!r}, but it must be true or false.")
        tied = (transform == "tied") | ((transform == "") & (table["tied"] != ""))
        unbounded = table["low"].isna() & table["high"].isna() & table["sd"].isna()
        fixed = (transform == "fixed") | ((transform == "") & unbounded & ~tied)
        table = table.assign(log=(transform == "log") | log.isin(_TRUE))
        refuse(table, fixed & table["value"].isna(), "has neither a value nor low and high.")
        ends = table["low"].isna() | table["high"].isna()
        refuse(table, ~fixed & ~tied & ends, "is to be searched, so it needs both low and high.")
        refuse(table, table["scale"] == 0, "has a scale of zero, so it would have no effect.")
        self.declared = {
            row.name: row.value if is_fixed else _searched(row)
            for row, is_fixed in zip(table[~tied].itertuples(), fixed[~tied], strict=True)
        }
        self.ties = _ties(table, tied)
        affine = table.fillna({"scale": 1.0, "offset": 0.0}).query("scale != 1 or offset != 0")
        self.affine = {row.name: (row.scale, row.offset) for row in affine.itertuples()}
        self.names = table["name"].tolist()

    def values(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """`params` and the tied parameters, in the table's order, before scale and offset."""
        values = dict(params)
        for name, (leader, ratio) in self.ties.items():
            values[name] = params[leader] if ratio == 1 else params[leader] * ratio
        return {name: values[name] for name in self.names} | values

    def for_model(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {**values, **{n: values[n] * a + b for n, (a, b) in self.affine.items()}}

    def from_model(self, name: str, value: Any) -> Any:
        if name not in self.affine:
            return value
        scale, offset = self.affine[name]
        return (value - offset) / scale


def _searched(row: Any) -> dict[str, Any]:
    searched = {"low": row.low, "high": row.high, "log": row.log}
    searched |= {} if np.isnan(row.value) else {"start": row.value}
    return searched | ({} if np.isnan(row.sd) else {"type": "bounded normal", "sd": row.sd})


def _ties(table: pd.DataFrame, tied: pd.Series) -> dict[str, tuple[str, float]]:
    """For each tied row its leader and their ratio: as stated, or that of their values, or one."""
    rows, by_name = table[tied], table.assign(follows=tied).set_index(table["name"].str.casefold())
    refuse(rows, rows["tied"] == "", "is tied, but to nothing. Name the parameter that it follows.")
    leaders = by_name.reindex(rows["tied"].str.casefold()).set_axis(rows.index)
    refuse(
        rows,
        leaders["follows"].eq(True),
        "is tied to {tied!r}, which is tied too. Tie it to that one's.",
    )
    by_values = rows["ratio"].isna() & rows["value"].notna()
    refuse(
        rows,
        by_values & (leaders["value"].isna() | (leaders["value"] == 0)),
        "is tied to {tied!r}, which has no value other than zero here to take their ratio from.",
    )
    ratios = rows["ratio"].fillna(rows["value"] / leaders["value"]).fillna(1.0)
    names = leaders["name"].where(leaders["name"].notna(), rows["tied"])
    return dict(zip(rows["name"], zip(names, ratios.tolist(), strict=True), strict=True))
