"""`calib status`, `export` and `report`, which read a store even while its study runs."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

import calib
from calib.cli import output

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet", ".json")
_PAGES = (".html", ".htm")


def status(store: output.StorePath = output.STUDY, as_json: output.AsJson = False) -> None:
    """Show how far a study has come, and its best point so far."""
    with output.explained(as_json):
        result = calib.load(output.store_of(store))
        found = standing(result)
        budget = f" of {found['budget']}" if found["budget"] else ""
        text = f"{found['state'].title()}: {found['done']}{budget} runs done\n{result}"
        output.show(text, found, as_json)


def export(
    store: output.StorePath = output.STUDY,
    to: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help=f"By default runs.csv. One of {' '.join(_TABLES)}"),
    ] = None,
    overwrite: output.Overwrite = False,
    as_json: output.AsJson = False,
) -> None:
    """Write every run, with its parameters and outputs. `calib run --earlier` reads it again."""
    with output.explained(as_json):
        from calib.analysis.run_table import run_table
        from simulators import write_table

        store, to = _file_may_come_first(store, to, _TABLES)
        to = to or Path("runs.csv")
        output.refuse_to_replace(to, overwrite)
        result = calib.load(output.store_of(store))
        table = run_table(result)
        if to.suffix.lower() == ".json":
            document = standing(result) | {"runs": table.to_dict("records")}
            to.write_text(output.to_json(document) + "\n")
        else:
            write_table(table, to)
        output.show(f"Wrote {len(table)} runs to {to}", {"file": to, "runs": len(table)}, as_json)


def report(
    store: output.StorePath = output.STUDY,
    to: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="By default beside the store, as .html.")
    ] = None,
    as_json: output.AsJson = False,
) -> None:
    """Write a study's report as one HTML page."""
    with output.explained(as_json):
        store, to = _file_may_come_first(store, to, _PAGES)
        path = output.store_of(store)
        to = to or path.with_suffix(".html")
        if to.suffix.lower() not in _PAGES:
            raise ValueError(f"The report's name is {to}, but must end in .html.")
        calib.load(path).report(to)
        output.show(f"Wrote {to}", {"file": to}, as_json)


def standing(result: calib.Result) -> dict[str, Any]:
    """A study's state, counts and best point, for scripts."""
    from calib.records.store import in_use

    counts = Counter("earlier" if run.kind == "imported" else run.status for run in result.records)
    done, budget = counts["ok"] + counts["failed"], result.settings["budget"]
    verdict = result.verdict
    state = "stopped"
    if result.store is not None and in_use(result.store):
        state = "running"
    elif not counts["pending"] and (done >= (budget or float("inf")) or (verdict and verdict.runs)):
        state = "finished"
    return {
        "state": state,
        "budget": budget,
        "done": done,
        **{name: counts[name] for name in ("ok", "failed", "pending", "earlier")},
        "best": verdict and verdict.params,
        "loss": verdict and verdict.loss,
        "confirmed": bool(verdict and verdict.runs),
        "notes": result.notes,
        "store": result.store,
    }


def _file_may_come_first(
    store: Path, to: Path | None, endings: tuple[str, ...]
) -> tuple[Path, Path | None]:
    """In `calib export runs.csv` the one argument is the file to write."""
    return (output.STUDY, store) if to is None and store.suffix.lower() in endings else (store, to)
