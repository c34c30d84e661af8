"""Typed frames from delimited text: pandas' own numbers where they are safe, else a `Column`."""

import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import compress, zip_longest
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pandas as pd

from . import spellings
from .columns import MARKS, Column
from .delimited import Delimited
from .header import Header, find_header, is_comment
from .names import match_columns, name_key, select
from .options import Options, TableError


def typed(
    source: Delimited, wanted: Sequence[str] | None, on_disk: bool, options: Options
) -> Iterator[pd.DataFrame]:
    """Survey every block and put it aside; then convert what was put aside."""
    header = find_header(source.top, wanted or (), options)
    names = [name or f"column {at + 1}" for at, name in enumerate(header.names)]
    with TemporaryFile() if on_disk else nullcontext() as spool:
        try:
            selected = select(names, wanted, options.get("optional", ()))
            survey = _Survey(source, header, selected, options)
            while spoilt := survey.read(spool):
                survey.text |= spoilt
        except TableError as error:
            hint = f"If the table starts on line {header.rival}, pass header_line={header.rival}."
            raise TableError(f"{hint} If not: {error}") if header.rival else error from None
        used = [at for at in selected if header.names[at] or at in survey.filled]
        for item in survey.held or [(pd.DataFrame(columns=used, dtype=float), {})]:
            frame, texts = pickle.load(spool) if item is None and spool else item
            for at in survey.floats.intersection(frame.columns[frame.dtypes == np.int64]):
                frame[at] = frame[at].astype(float)
            for at, (values, codes) in texts.items():
                frame[at] = survey.columns[at].convert(values, codes)
            frame = frame[used] if len(used) < frame.shape[1] else frame
            frame.columns = [selected[at] for at in used]
            yield frame


class _Survey:
    """What each selected column holds. Those in `text` are kept from pandas' conversions."""

    def __init__(
        self, source: Delimited, header: Header, names: dict[int, str], options: Options
    ) -> None:
        self.source, self.header, self.names, self.options = source, header, names, options
        stated: Any = {kind: options.get(kind, ()) for kind in ("text", "numbers", "dates")}
        self.kinds = {n: k for k in stated for n in match_columns(names.values(), (), stated[k])}
        self.ours = {  # whatever their cells look like
            at
            for at, name in names.items()
            if self.kinds.get(name, name_key(name)) == "date"
            or self.kinds.get(name) in ("text", "dates")
        }
        aside = {*options.get("skip_lines", ()), *range(header.line + 1)}
        rows = [
            row
            for line, row in source.top
            if line not in aside and any(row) and not is_comment(row)
        ]
        top = dict(enumerate(zip_longest(*rows, fillvalue="")))
        shown = (spellings.mark_of(top.get(at, ())) for at in names)
        self.proven = options.get("decimal") or next(filter(None, shown), None)
        # A guess that saves reading twice: digits that are labels, and labels with gaps.
        is_plain = re.compile(r"[-+.,\deE]*$|(?i:na)").match
        wordy = {at for at in names if at in top and not is_plain(top[at][0])}
        self.text = (self.ours - wordy) | {at for at in wordy if {"", "NA"} & set(top[at])}

    def read(self, spool: IO[bytes] | None) -> set[int]:
        """Go through the file, and return any more columns that must be read as text."""
        mark = self.proven or (None if self.source.separator == ";" else ".")
        self.columns: dict[int, Column] = {}
        order = list(self.names)
        self.held: list[Any] = []
        self.floats, self.filled, numeric, spoilt = (set[int]() for _ in range(4))
        for frame in self.source.blocks(self.header, self.text, mark):
            frame, texts = frame if list(frame) == order else frame[order].copy(), {}
            kinds = np.array([dtype.kind for dtype in frame.dtypes])
            for kind in "if":
                numbers = frame.loc[:, kinds == kind]
                values, found = numbers.to_numpy(), numbers.columns.tolist()
                size = np.fmax(np.fmax.reduce(values), -1.0 * np.fmin.reduce(values))
                numeric.update(found)
                self.floats.update(found if kind == "f" else ())
                self.filled.update(compress(found, size >= 0))
                spoilt.update(compress(found, (size >= 2**53) & (size <= 2**63)))
            for at in frame.columns[(kinds != "i") & (kinds != "f")]:
                name, cells = self.names[at], frame[at]
                column = self.columns.setdefault(
                    at, Column(name, self.kinds.get(name), self.options)
                )
                if is_text := pd.api.types.infer_dtype(cells) == "string":
                    texts[at] = spellings.distinct(cells)
                    column.survey(frame.index, *texts[at])
                if not is_text or (cells.hasnans and not column.fitting()):  # NA may be a label
                    spoilt.add(at)
            for at in texts:
                frame[at] = False  # its place is kept
            self.held.append(None if spool else (frame, texts))
            if spool:
                pickle.dump((frame, texts), spool)
        proven = set().union(*(column.proves() for column in self.columns.values()))
        spoilt |= numeric & (self.ours | set(self.columns))
        spoilt |= self.floats if proven & set(MARKS) - {mark} else set()
        spoilt -= self.text
        for at, column in sorted(self.columns.items()) if not spoilt else ():
            column.settle(proven | {self.proven or ""}, self.source.separator)
            self.filled.update([at] if column.count["filled"] else ())
        if spool:
            spool.seek(0)
        return spoilt
