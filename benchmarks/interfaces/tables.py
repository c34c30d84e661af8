"""Five columns of whole numbers, words, floats and dates. pandas is told the separator, the
decimal mark and the dates' format, and reads floats exactly."""

from collections import deque
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.interfaces.inputs import people
from benchmarks.interfaces.timing import Case, Table, at_two_sizes
from simulators import read_table, read_table_chunks, write_table

_EXACT_BY_DEFAULT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_read_csv = partial(pd.read_csv, **({} if _EXACT_BY_DEFAULT else {"float_precision": "round_trip"}))


def measure() -> Table:
    return at_two_sizes(_cases)


def _cases(factor: int) -> Iterator[Case]:
    long, short = people(100_000 * factor), people(2000 * factor)
    dated = partial(_read_csv, parse_dates=["surveyed"])
    for suffix, table, write, read in [
        ("csv", long, pd.DataFrame.to_csv, dated),
        ("parquet", long, pd.DataFrame.to_parquet, pd.read_parquet),
        ("xlsx", short, pd.DataFrame.to_excel, pd.read_excel),
    ]:
        path, size = f"table.{suffix}", f"{len(table):,} rows"
        peer = partial(write, table, f"peer.{suffix}", index=False)
        yield Case(
            f"`write_table`, {suffix}", size, partial(write_table, table, path), "pandas", peer
        )
        yield Case(
            f"`read_table`, {suffix}",
            size,
            partial(read_table, path),
            "pandas",
            partial(read, path),
        )
    yield Case(
        "`read_table_chunks`, csv",
        f"{len(long):,} rows",
        lambda: deque(read_table_chunks("table.csv", rows=100_000), 0),
        "pandas",
        lambda: deque(dated("table.csv", chunksize=100_000), 0),
    )

    european = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}
    people(20_000 * factor).to_csv("european.csv", index=False, **european)
    read, peer = partial(read_table, "european.csv"), partial(dated, "european.csv", **european)
    yield Case("`read_table`, `;` and `31.01.2024`", "20,000 rows", read, "pandas", peer)

    values = np.random.default_rng(0).normal(size=(200, 100 * factor))
    write_table(pd.DataFrame(values).add_prefix("site "), "wide.csv")
    read, peer = partial(read_table, "wide.csv"), partial(_read_csv, "wide.csv")
    yield Case("`read_table`, 200 rows of floats", "100 columns", read, "pandas", peer)

    counts = np.random.default_rng(0).poisson(50, size=(1000, 100 * factor))
    days = pd.date_range("2020-01-01", periods=len(counts), name="date")
    write_table(pd.DataFrame(counts, days).add_prefix("site "), "counts.csv")
    read = partial(read_table, "counts.csv")
    peer = partial(_read_csv, "counts.csv", parse_dates=["date"])
    yield Case("`read_table`, 1,000 days of counts", "100 columns", read, "pandas", peer)
