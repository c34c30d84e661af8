"""Where a program's outputs are, and reading them into numbers, arrays and series."""

import contextlib
import json
import math
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._checks import unknown
from ..tables import TableError, match_columns, read_table
from ..tables.names import name_key
from ..tables.options import MAX_BYTES, Options, check
from . import dakota, free_text, pest_instructions, xml_rows
from .files import inside, read_text
from .printed import OutputError
from .process import STDOUT
from .selection import Selection

_KEYS = {  # by format, beside "file", "format" and "gaps"
    "text": ("names", "decimal", "separator"),
    "json": ("names",),
    "table": ("names", "index", "where", "sum", *Options.__annotations__),
    "xml": ("element", "names", "index", "where", "sum", "text"),
    "pest": ("instructions", "additional_ins_delimiters"),
    "dakota": ("names",),
}
_SUFFIXES = {".json": "json", **dict.fromkeys((".csv", ".tsv", ".xlsx", ".parquet"), "table")}
_IMPLIED = {"instructions": "pest", "element": "xml"}
_INDEX_NAMES = {"t", "time", "step", "tick", "hour", "day", "week", "month", "year", "age", "index"}


class Output:
    """One file that a run must write."""

    def __init__(self, entry: str | Mapping[str, Any], directory: Path) -> None:
        self.settings = settings = dict(entry) if isinstance(entry, Mapping) else {"file": entry}
        file = settings.get("file", "stdout")
        self.file = STDOUT if file == "stdout" else inside(file, "An output file")
        usual = _SUFFIXES.get(Path(self.file).suffix.lower(), "text")
        usual = next((_IMPLIED[key] for key in _IMPLIED if key in settings), usual)
        self.format = settings.get("format", usual)
        self.format = {"csv": "table", "tsv": "table"}.get(self.format, self.format)
        self.names, self.index = _listed(settings.get("names")), _listed(settings.get("index"))
        self.options: Any = {k: v for k, v in settings.items() if k in Options.__annotations__}
        self._check(file)
        self.selection = Selection(settings.get("where", {}), settings.get("sum", {}))
        if self.selection.sums and self.names:
            raise ValueError(f"The output {file!r} has both 'names' and 'sum'. Drop 'names'.")
        if self.format == "pest":
            source = settings["instructions"]
            self.instructions = pest_instructions.parse(read_text(directory, source), source)

    def _check(self, file: str) -> None:
        if self.format not in _KEYS:
            raise ValueError(unknown("format", self.format, _KEYS))
        keys = ("file", "format", "gaps", *_KEYS[self.format])
        for key in self.settings.keys() - set(keys):
            raise ValueError(
                f"In the {self.format} output {file!r}: {unknown('setting', key, keys, len(keys))}"
            )
        needed = {"pest": "instructions", "dakota": "names", "xml": "element"}.get(self.format)
        if needed and not self.settings.get(needed):
            raise ValueError(f"The {self.format} output {file!r} needs {needed!r}.")
        check(self.options)

    def read(self, folder: Path) -> dict[str, Any]:
        path = folder / self.file
        try:
            if not path.is_file():
                raise OutputError("the program did not write this file.")
            if path.stat().st_size > MAX_BYTES:
                raise OutputError(f"it is larger than the limit of {MAX_BYTES:,} bytes.")
            in_rows = self.format in ("table", "xml")
            outputs = self._table(path) if in_rows else self._from_text(path)
            if not outputs:
                raise OutputError("it holds no numbers.")
            for name, value in outputs.items():
                self._check_finite(name, value)
        except OutputError as error:
            raise OutputError(f"In {self.file}, {error}") from None
        except TableError as error:
            raise OutputError(str(error).replace(str(path), f"In {self.file}")) from None
        return outputs

    def _from_text(self, path: Path) -> dict[str, Any]:
        text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\ufeff", "")
        lines = text.removesuffix("\n").split("\n") if text else []
        if self.format == "pest":
            delimiters = self.settings.get("additional_ins_delimiters", "")
            values = pest_instructions.read(self.instructions, lines, "".join(delimiters))
        elif self.format == "dakota":
            values = dakota.read_results(lines, self.names)
        elif (document := self._document(text)) is not None:
            return self._json(document)
        else:
            values = free_text.read(lines, self.names, **self.options)
        return {
            name: found[0] if len(found) == 1 else np.array(found) for name, found in values.items()
        }

    def _document(self, text: str) -> Any:
        """The JSON in a file. Free text may be JSON too, as a whole or on its last line."""
        if self.format == "json":
            try:
                return json.loads(text)
            except json.JSONDecodeError as error:
                raise OutputError(f"line {error.lineno} is not JSON: {error.msg}.") from None
        for candidate in (text.strip(), text.strip().rpartition("\n")[2]):
            if candidate.startswith(("{", "[")):
                with contextlib.suppress(json.JSONDecodeError):
                    return json.loads(candidate)
        return None

    def _json(self, document: Any) -> dict[str, Any]:
        if not isinstance(document, dict):
            document = {self.names[0] if self.names else free_text.UNNAMED: document}
        outputs = {}
        for name in self.names or document:
            if name not in document:
                raise OutputError(f"a name is missing. {unknown('output', name, document)}")
            try:
                outputs[name] = _from_json(document[name])
            except (TypeError, ValueError):
                if self.names:  # otherwise it is a note, such as "status": "done"
                    shown = repr(document[name])[:80]
                    raise OutputError(f"output {name!r} is {shown}, not numbers.") from None
        return outputs

    def _rows(self, path: Path) -> pd.DataFrame:
        """The selected rows, with columns spelled as the settings spell them."""
        numbers = self.names or self.selection.summed
        wanted = [*self.index, *numbers, *self.selection.conditions]
        if self.format == "xml":
            element, text = self.settings["element"], self.options.get("text", ())
            frame, empty = xml_rows.read(path, element, wanted, numbers, text), f"no <{element}>"
        else:
            frame = read_table(path, **{"numbers": numbers, **self.options})
            empty = "a header but no rows"
        if not frame.empty:
            empty = "no row that meets 'where'"
        frame = self.selection.rows(frame.rename(columns=match_columns(frame, wanted)))
        if frame.empty and not (self.index and self.settings.get("gaps")):
            raise OutputError(f"there is {empty}.")
        return frame

    def _table(self, path: Path) -> dict[str, Any]:
        frame = self._rows(path)
        if self.selection.sums:
            return self.selection.totals(frame, self.index)
        index = self.index if "index" in self.settings else self._usual_index(frame)
        if index:
            frame = frame.set_index(index)
            if frame.index.has_duplicates:
                twice = frame.index[frame.index.duplicated()].tolist()[0]
                raise OutputError(
                    f"{index} is {twice!r} in several rows. Name more in 'index', or use 'sum'."
                )
        unnamed = self.format == "table" and not self.names
        labels = [name for name in frame if frame[name].dtype.kind == "O"] if unnamed else []
        if overflowed := [n for n in labels if frame[n].str.contains("**", regex=False).any()]:
            read_table(path, **{**self.options, "numbers": overflowed})  # raises, naming the line
        names = self.names or [name for name in frame if frame[name].dtype.kind in "iufb"]
        series = {name: frame[name].astype(float) for name in names}
        if index:
            return series
        return {
            name: s.to_numpy() if len(s) > 1 else float(s.iloc[0]) for name, s in series.items()
        }

    def _usual_index(self, frame: pd.DataFrame) -> list[str]:
        """Labels that would else be lost. A study finds those that are among the outputs itself."""
        others = [name for name in frame if name not in self.names and frame.shape[1] > 1]
        if others[:1] == ["column 1"] and frame["column 1"].dtype.kind == "i":
            frame, others = frame.iloc[:, 1:], others[1:]  # R and pandas number their rows
        distinct = [name for name in others if len(frame) > 1 and frame[name].is_unique]
        words = [n for n in others if frame[n].dtype.kind == "O" and not frame[n].hasnans]
        words = [n for n in words if "**" not in frame[n].str.cat()]
        dates = [name for name in others if frame[name].dtype.kind == "M"]
        first = frame.columns[0]
        if first in others and (first in dates or name_key(first) in _INDEX_NAMES):
            return [first] if frame[first].is_unique else list(dict.fromkeys([first, *words]))
        ahead = takewhile(lambda name: name in others, frame) if self.names else ()
        ids = [name for name in ahead if frame[name].dtype.kind == "i"]
        if labels := [name for name in distinct if name in (*dates, *words, *ids)]:
            return labels[:1] if labels[0] == first else labels
        both = [name for name in others if name in (*dates, *words, *ids)]
        return both if len(frame) > 1 and both and not frame.duplicated(both).any() else []

    def _check_finite(self, name: str, value: Any) -> None:
        if isinstance(value, float) and math.isfinite(value):
            return
        flat = np.ravel(value)
        bad = np.flatnonzero(np.isinf(flat) if self.settings.get("gaps") else ~np.isfinite(flat))
        if bad.size:
            at = f" at {value.index[bad[0]]}" if isinstance(value, pd.Series) else ""
            at = at or (f" at entry {bad[0] + 1}" if flat.size > 1 else "")
            raise OutputError(
                f"output {name or 'value'!r} is {flat[bad[0]]}{at}. "
                "If missing values are normal for this file, set 'gaps' to true."
            )


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        array = np.array(value, dtype=float)
        return array if array.ndim else float(array)
    series = pd.Series(value, dtype=float)
    with contextlib.suppress(ValueError):  # JSON's keys are text even where they mean days
        if series.index.astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
            series.index = pd.to_datetime(series.index, format="ISO8601")
        else:
            series.index = pd.to_numeric(series.index)
    return series
