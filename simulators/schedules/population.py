"""Write a whole population's schedules, a chunk of people at a time."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path

import pandas as pd

from .._checks import whole_number
from ..tables import match_columns, read_table_chunks, write_table
from .generator import Generator, Seed, random_numbers

CHUNK = 100_000
ID_NAMES = ("person", "person_id", "id", "TUCASEID")


def find_id(table: pd.DataFrame, name: str | None = None) -> str | None:
    """The column called `name`, or else the first with one of the usual names for an id."""
    found = match_columns(map(str, table.columns), [name] if name else [], [] if name else ID_NAMES)
    return next(iter(found), None)


def write_schedules(
    generator: Generator,
    people: str | PathLike[str] | pd.DataFrame | Iterable[pd.DataFrame],
    path: str | PathLike[str],
    *,
    id_column: str | None = None,
    seed: Seed = 0,
    chunk: int = CHUNK,
    progress: Callable[[int], object] | None = None,
) -> int:
    """Write a row an episode to Parquet or CSV, and return the number of people.

    `people` is a file, a table, or tables in turn. The `person` column repeats `id_column`, or a
    column called person, person_id, id or TUCASEID, or else the table's index, which for a file
    counts rows from 0. `progress` is told how many people are done after each chunk. The file
    appears only when it is complete.
    """
    chunk = whole_number("chunk", chunk)
    if isinstance(people, str | PathLike):
        if Path(people).resolve() == Path(path).resolve():
            raise ValueError(f"{path} is the table of people itself. Choose another output file.")
        ids = [id_column] if id_column else ID_NAMES  # read as text, so that 007 stays 007
        people = read_table_chunks(people, rows=chunk, text=ids)
    tables: Iterable[pd.DataFrame] = [people] if isinstance(people, pd.DataFrame) else people
    rng, done = random_numbers(seed), 0

    def frames() -> Iterator[pd.DataFrame]:
        nonlocal done
        for table in tables:
            name = find_id(table, id_column)
            for start in range(0, max(len(table), 1), chunk):
                part = table.iloc[start : start + chunk]
                yield generator.generate(part, rng).to_frame(part[name] if name else part.index)
                done += len(part)
                if progress:
                    progress(done)

    write_table(frames(), path)
    return done
