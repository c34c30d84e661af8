"""Runs and facts as rows of SQLite tables. docs/store.md gives the format."""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from calib.records.runs import OnDisk, Run
from calib.support import plain

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"CALB")

Database = sqlite3.Connection
Shelf = Callable[[int, int], OnDisk]  # from a run's id and the checksum of its outputs

_COLUMNS = ["id", "params", "seed", "kind", "status"]
_COLUMNS += ["failure", "condition_met", "objective", "seconds"]
_MOST_BYTES_HELD = 2**16  # of a run's outputs in memory; larger ones are read when needed
_BYTES_IN_A_PART = 2**26  # SQLite refuses a value of a gigabyte
# Outputs have their own table, since SQLite reads through a large value to reach the next column.
_TABLES = (
    "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, params TEXT NOT NULL, seed INTEGER NOT NULL, kind TEXT NOT NULL,
        status TEXT NOT NULL, failure TEXT, condition_met INTEGER NOT NULL, objective REAL,
        seconds REAL, output_bytes INTEGER, checksum INTEGER
    )""",
    "CREATE TABLE outputs (id INTEGER, part INTEGER, data BLOB NOT NULL, PRIMARY KEY (id, part))",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


def pragma(database: Database, name: str) -> int:
    return database.execute(f"PRAGMA {name}").fetchone()[0]


def upgrade(database: Database, shelf: Shelf) -> None:
    """Bring an empty database, or one of format 1, to the present format. Needs a transaction."""
    if (version := pragma(database, "user_version")) == FORMAT_VERSION:
        return
    runs = list(read_runs(database, shelf)) if version else []
    database.execute("DROP TABLE IF EXISTS runs")
    for statement in _TABLES:
        database.execute(statement)
    for run in runs:
        write_run(database, run, shelf)


def read_facts(database: Database, names: Iterable[str] | None = None) -> dict[str, Any]:
    if names is None:
        names = [name for (name,) in database.execute("SELECT name FROM facts")]
    query = "SELECT value FROM facts WHERE name = ?"
    return {n: plain.loads(value) for n in names for (value,) in database.execute(query, [n])}


def write_facts(database: Database, facts: Mapping[str, Any]) -> None:
    rows = ((name, plain.encode(value)) for name, value in facts.items())
    database.executemany("REPLACE INTO facts VALUES (?, ?)", rows)


def read_runs(database: Database, shelf: Shelf) -> Iterator[Run]:
    inline = pragma(database, "user_version") == 1
    more = "outputs, NULL" if inline else "output_bytes, checksum"
    query = f"SELECT {', '.join(_COLUMNS)}, {more} FROM runs ORDER BY id"
    if not inline:
        _check_outputs(database)
    for *row, held, checksum in database.execute(query):
        if inline:
            held = plain.loads(held)
        elif held is not None and held > _MOST_BYTES_HELD:
            held = shelf(row[0], checksum)
        elif held is not None and (held := read_outputs(database, row[0], checksum)) is None:
            raise damage()
        yield _run(row, held)


def _check_outputs(database: Database) -> None:
    """A write that was cut off leaves outputs missing, or the latest ones wrong."""
    sizes = "SELECT sum(length(data)) FROM outputs WHERE outputs.id = runs.id"
    if database.execute(f"SELECT 1 FROM runs WHERE output_bytes IS NOT ({sizes})").fetchone():
        raise damage()
    latest = "SELECT id FROM outputs ORDER BY rowid DESC LIMIT 1"
    for row in database.execute(f"SELECT id, checksum FROM runs WHERE id = ({latest})"):
        if read_outputs(database, *row) is None:
            raise damage()


def read_outputs(database: Database, number: int, checksum: int) -> Any:
    """A run's outputs, or None if the store does not hold those that have this checksum."""
    parts = database.execute("SELECT data FROM outputs WHERE id = ? ORDER BY part", [number])
    data = b"".join(plain.as_bytes(part) for (part,) in parts)
    return plain.loads(data) if data and zlib.crc32(data) == checksum else None


def write_run(database: Database, run: Run, shelf: Shelf) -> Run:
    """Returns the run as it is best kept in memory."""
    row = [plain.encode(run.params) if name == "params" else vars(run)[name] for name in _COLUMNS]
    if isinstance(run.held, OnDisk):  # only its verdict has changed
        changes = ", ".join(f"{name} = ?" for name in _COLUMNS)
        database.execute(f"UPDATE runs SET {changes} WHERE id = ?", [*row, run.id])
        return run
    data = "" if run.held is None else plain.encode(run.held)
    checksum = zlib.crc32(plain.as_bytes(data))
    row += [len(data), checksum] if data else [None, None]
    database.execute(f"REPLACE INTO runs VALUES ({', '.join('?' * len(row))})", row)
    database.execute("DELETE FROM outputs WHERE id = ?", [run.id])
    for part, start in enumerate(range(0, len(data), _BYTES_IN_A_PART)):
        values = run.id, part, data[start : start + _BYTES_IN_A_PART]
        database.execute("INSERT INTO outputs VALUES (?, ?, ?)", values)
    return run.but(outputs=shelf(run.id, checksum)) if len(data) > _MOST_BYTES_HELD else run


def damage() -> sqlite3.DatabaseError:
    error = sqlite3.DatabaseError("a run's outputs are cut off")
    error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
    return error


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT


def salvage(database: Database) -> tuple[dict[str, Any], list[Run]]:
    """What is whole in a file that was cut off. A run without its outputs is pending."""
    database.execute("PRAGMA writable_schema = ON")  # lets SQLite read a file that is too short
    broken = sqlite3.DatabaseError, ValueError
    facts: dict[str, Any] = {}
    runs: list[Run] = []
    with suppress(*broken):
        for (name,) in database.execute("SELECT name FROM facts").fetchall():
            with suppress(*broken):
                facts |= read_facts(database, [name])
    with suppress(*broken):
        inline = pragma(database, "user_version") == 1
        more = "outputs" if inline else "checksum"
        query = f"SELECT {', '.join(_COLUMNS)}, {more} FROM runs WHERE id = ?"
        while row := database.execute(query, [len(runs)]).fetchone():
            run = _run(row[:-1], plain.loads(row[-1]) if inline else None)
            if not inline and row[-1] is not None:
                outputs = None
                with suppress(*broken):
                    outputs = read_outputs(database, run.id, row[-1])
                run = run.reopened() if outputs is None else run.but(outputs=outputs)
            runs.append(run)
    return facts, runs


def _run(row: Sequence[Any], outputs: Any) -> Run:
    values = dict(zip(_COLUMNS, row, strict=True))
    values["params"] = plain.loads(values["params"])
    values["condition_met"] = bool(values["condition_met"])
    return Run(**values, outputs=outputs)
