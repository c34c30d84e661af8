"""Observations from a long table, and a run's outputs gathered into the same groups."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._checks import unknown
from .columns import refuse

_TERM = re.compile(
    r"\s*(?P<sign>[+-]?)\s*(?P<factor>[+-]?(?:\d+\.?\d*|\.\d+)(?:[ed][+-]?\d+)?)\s*\*\s*"
    r"(?:log\(\s*(?P<log>[^\s)]+)\s*\)|(?P<plain>\S+))",
    re.IGNORECASE,
)


class ObservationTable:
    """Each group is a Series, and a row without a group is a number under its own name.

    Rows with a weight of zero or no value are not in `observed`, but every run keeps them.
    """

    def __init__(self, table: pd.DataFrame, absent: float | None = None) -> None:
        if table["value"].isna().all():
            raise ValueError("There is no column of values. Name it: columns = { value = 'n' }.")
        weight, sd = table["weight"], table["sd"]
        refuse(table, (weight < 0) | (sd < 0), "has a negative weight or sd.")
        self._fitted = table["value"].notna() & (weight != 0)
        sd = sd.fillna(1 / weight).where(self._fitted)
        stated = sd.notna().groupby(table["group"]).transform("any") & (table["group"] != "")
        refuse(table, sd == 0, "has an sd of zero. To leave it out, give it a weight of zero.")
        refuse(
            table, self._fitted & stated & sd.isna(), "has no weight, unlike others of {group!r}."
        )
        alone = table["group"] == ""
        refuse(table, alone & table["name"].isin(table["group"]), "is a group's name too.")
        self.names, self._absent = table["name"].tolist(), absent
        self._rows = {name.casefold(): at for at, name in enumerate(self.names)}
        self._alone = {self.names[at]: at for at in np.flatnonzero(alone)}
        self._groups = {
            group: (rows.index.to_numpy(), _labels(rows))
            for group, rows in table[~alone].groupby("group", sort=False)
        }
        self.equations = {
            row.Index: _terms(row.name, row.equation)
            for row in table[table["equation"] != ""].itertuples()
        }
        self.observed = self._given(table["value"].where(self._fitted))
        self.noise = {name: {"type": "normal", "sd": one} for name, one in self._given(sd).items()}

    def row(self, name: str) -> int:
        if name.casefold() not in self._rows:
            raise ValueError(unknown("observation", name, self.names))
        return self._rows[name.casefold()]

    def gather(self, outputs: Any, values: Mapping[str, Any], apart: list[str]) -> dict[str, Any]:
        """The groups, the rows named in `apart` once more as numbers, and any other outputs."""
        found, others = self._by_row(outputs)
        by_case = (
            {name.casefold(): value for name, value in values.items()} if self.equations else {}
        )
        for row, terms in self.equations.items():
            found[row] = sum(
                factor * (math.log10(by_case[name]) if log else by_case[name])
                for factor, name, log in terms
            )
        for row in (
            self._fitted.index[self._fitted].difference(found) if self._absent is None else ()
        ):
            raise ValueError(
                f"{self.names[row]!r} was observed, but the simulator gave no such number. If it "
                "leaves out zeros, set absent = 0."
            )
        numbers = np.full(len(self.names), np.nan if self._absent is None else float(self._absent))
        numbers[list(found)] = list(found.values())
        singles = {name: float(numbers[self.row(name)]) for name in apart}
        return others | singles | self._grouped(numbers)

    def _by_row(self, outputs: Any) -> tuple[dict[int, float], dict[str, Any]]:
        """A row's number is an output of its name, or has its name as a label of a Series."""
        found: dict[int, float] = {}
        others = {}
        named = outputs if isinstance(outputs, Mapping | pd.DataFrame) else {"output": outputs}
        for name, output in named.items():
            entries = output.items() if isinstance(output, pd.Series) else [(name, output)]
            count = len(found)
            for label, value in entries:
                text = "_".join(map(_text, label)) if isinstance(label, tuple) else _text(label)
                if (row := self._rows.get(text.casefold())) is None:
                    continue
                if row in found or not (isinstance(value, Real) or np.shape(value) == ()):
                    raise ValueError(f"The simulator gave more than one number for {text!r}.")
                found[row] = np.nan if value is None else value
            if len(found) == count:
                others[name] = output
        return found, others

    def _grouped(self, numbers: np.ndarray) -> dict[str, Any]:
        groups = {name: pd.Series(numbers[rows], at) for name, (rows, at) in self._groups.items()}
        return groups | {name: float(numbers[row]) for name, row in self._alone.items()}

    def _given(self, column: pd.Series) -> dict[str, Any]:
        return {
            name: one.dropna() if isinstance(one, pd.Series) else one
            for name, one in self._grouped(column.to_numpy(float)).items()
            if not np.isnan(one).all()
        }


def _text(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _labels(rows: pd.DataFrame) -> pd.Index:
    """The times of a group, stated or as dates that end its names; or else the names."""
    names, times = rows["name"], rows["time"]
    if times.isna().all() and names.str[:-8].nunique() == 1 and len(names) > 1:
        endings = names.str.extract(r"(?<!\d)((?:1[89]|2[01])\d{6})$")[0]
        times = pd.to_datetime(endings, format="%Y%m%d", errors="coerce")
    if times.dtype.kind in "iufM" and times.notna().all() and times.is_unique:
        return pd.Index(
            times.to_numpy("datetime64[ns]" if times.dtype.kind == "M" else float), name="time"
        )
    return pd.Index(names.tolist(), dtype=object, name="name")


def _terms(name: str, equation: str) -> list[tuple[float, str, bool]]:
    """Of a sum like `1.0 * log(k1) - 2 * h`: each factor, its parameter and whether in logs."""
    terms: list[tuple[float, str, bool]] = []
    at = 0
    while at < len(equation):
        term = _TERM.match(equation, at)
        if term is None or (terms and not term["sign"]):
            raise ValueError(
                f"The equation of {name!r} cannot be read from {equation[at:].strip()[:60]!r} on. "
                "Write it like 1.0 * log(k1) - 2.5 * h."
            )
        factor = float(term["factor"].lower().replace("d", "e")) * (
            -1 if term["sign"] == "-" else 1
        )
        terms.append((factor, (term["log"] or term["plain"]).casefold(), bool(term["log"])))
        at = term.end()
    return terms
