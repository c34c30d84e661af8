"""`calib status`, `export` and `report`, which read a store even while its study runs."""

from __future__ import annotations

import json
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import calib
from calib.cli import output
from calib.cli.output import TABLES, file_may_come_first
from calib.records.remarks import Remarks, doubt_and_notes
from calib.support.errors import StoreError

_PAGES = (".html", ".htm")
_MOST_VALUES = 12
_GLANCED = ("budget", "parameters", "standing", "stopping", "notes", "watch")
_MOST_BYTES_READ = 2**24  # by `status`; of a larger store it shows what the study last noted


def status(store: output.StorePath = output.STUDY, as_json: output.AsJson = False) -> None:
    """Show how far a study has come, its best point so far, and whether more runs still help."""
    with output.explained(as_json):
        path = output.store_of(store)
        found, summary = _as_concluded(path) or _at_a_glance(path) or _in_full(path)
        head = f"{found['state'].title()}: {output.runs_done(found)}"
        text = "\n".join(filter(None, [head, summary, found["outlook"]]))
        output.show(text, found, as_json)


def export(
    store: output.StorePath = output.STUDY,
    to: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help=f"By default runs.csv. One of {' '.join(TABLES)}"),
    ] = None,
    overwrite: output.Overwrite = False,
    as_json: output.AsJson = False,
) -> None:
    """Write every run, with its parameters and outputs. `calib run --earlier` reads it again."""
    with output.explained(as_json):
        from calib.analysis.run_table import run_table
        from simulators import write_table

        store, to = file_may_come_first(store, to, TABLES)
        to = to or Path("runs.csv")
        output.refuse_to_replace(to, overwrite)
        table = run_table(calib.load(path := output.store_of(store)))
        if to.suffix.lower() == ".json":
            found = (_as_concluded(path) or _in_full(path))[0]
            document = found | {"runs": table.to_dict("records")}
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
        store, to = file_may_come_first(store, to, _PAGES)
        path = output.store_of(store)
        to = to or path.with_suffix(".html")
        if to.suffix.lower() not in _PAGES:
            raise ValueError(f"The report's name is {to}, but must end in .html.")
        output.load(store).report(to)
        output.show(f"Wrote {to}", {"file": to}, as_json)


def conclude(result: calib.Result) -> tuple[dict[str, Any], str]:
    """The standing and the summary, with the posterior tested. `status` will repeat what it found.

    That is kept with the study's note of its standing, which any further work replaces.
    """
    from calib.records.store import Store
    from calib.report import summary

    remarks = summary.remarks(result, fitting=True)
    text = summary.describe(result, remarks)
    found = standing(result, remarks)
    with suppress(StoreError), closing(Store(result.store)) as store:
        if noted := store.glance(["standing"])[0].get("standing"):
            concluded = [len(result.records), output.to_json(found), text]
            store.write(facts={"standing": noted | {"concluded": concluded}})
    return found, text


def standing(result: calib.Result, remarks: Remarks) -> dict[str, Any]:
    """A study's state, counts and best point, for scripts."""
    from calib.report.project import figures

    verdict = result.verdict
    counts = Counter((run.kind, run.status) for run in result.records)
    best = None if verdict is None else {"best": verdict.params, "loss": verdict.loss}
    confirmed = bool(verdict and verdict.runs)
    spent = result.history.spent
    found = _standing(result.store, result.settings, counts, best, confirmed, remarks, spent)
    if verdict and verdict.limits:
        found |= {"feasible": result.feasible, "limits": verdict.limits}
    if verdict and verdict.front:
        found |= {"front": result.front.to_dict("records")}
    return found | figures(result)


def while_detached(path: Path, jobs: calib.Detached) -> tuple[dict[str, Any], str]:
    """From what the study last noted, since a login node is no place to fit a model twice."""
    from calib.records.store import Store

    with closing(Store(path, writing=False)) as store:
        facts, counts = store.glance(_GLANCED)
    remarks = Remarks(None, None, [*doubt_and_notes(facts), str(jobs)])
    found = _standing(path, facts, counts, facts.get("standing"), False, remarks)
    text = f"{output.runs_done(found)}. {jobs} Repeat the command to go on."
    return found, text


def _standing(
    store: Path | None,
    facts: dict[str, Any],
    by_kind: Counter[Any],
    best: dict[str, Any] | None,
    confirmed: bool,
    remarks: Remarks,
    spent: int | None = None,
) -> dict[str, Any]:
    from calib.records import stopping
    from calib.records.inbox import Inbox
    from calib.records.job_files import with_jobs
    from calib.records.locking import in_use

    counts = Counter("earlier" if kind == "imported" else end for kind, end in by_kind.elements())
    done, state, budget = counts["ok"] + counts["failed"], "stopped", facts["budget"]
    has_levels = any(one.get("type") == "levels" for one in facts["parameters"].values())
    if spent is None:  # runs at cheap levels count for less, so then only the study can say
        spent = 0 if has_levels else done
    reason = stopping.reason(facts, spent, counts["pending"])
    # A point is also confirmed on the way, by a study that then finds it wanting.
    ended = reason or (confirmed and not counts["pending"] and "stopping" not in facts)
    if store is not None and in_use(store):
        state = "running"
    elif ended:
        state = "finished"
    elif with_jobs(Inbox(store).folder):
        state = "detached"
    return {
        "state": state,
        "budget": budget,
        "done": done,
        **({"levels": True} if has_levels else {}),
        **{name: counts[name] for name in ("ok", "failed", "pending", "earlier")},
        **{name: best and best[name] for name in ("best", "loss")},
        "confirmed": confirmed,
        "stopped": reason,
        "improving": stopping.improving(facts),
        "outlook": stopping.outlook(facts, remarks.more_runs if ended else None),
        "reliable": remarks.reliable,
        "notes": remarks.notes,
        "store": store,
    }


def _in_full(path: Path) -> tuple[dict[str, Any], str]:
    from calib.report import summary

    remarks = summary.remarks(result := calib.load(path), fitting=False)
    return standing(result, remarks), summary.describe(result, remarks)


def _as_concluded(path: Path) -> tuple[dict[str, Any], str] | None:
    """What `calib run` ended with, if nothing has happened since. It needs no heavy import."""
    from calib.records.locking import in_use
    from calib.records.store import Store

    try:
        with closing(Store(path, writing=False)) as store:
            facts, counts = store.glance(["standing"])
    except StoreError:  # loading says why, or recovers what it can
        return None
    ended, text, summary = (facts.get("standing") or {}).get("concluded", (None, "", ""))
    if not ended == _finished(counts) == counts.total() or in_use(
        path := path.expanduser().resolve()
    ):
        return None
    found = json.loads(text)
    return found | {"store": path}, summary.replace(found["store"], str(path))


def _finished(counts: Counter[Any]) -> int:
    return sum(count for (_, end), count in counts.items() if end != "pending")


def _at_a_glance(path: Path) -> tuple[dict[str, Any], str] | None:
    """For a running study or a large store, whose outputs are not read. Else None."""
    from calib.records.locking import in_use
    from calib.records.stopping import in_words
    from calib.records.store import Store
    from calib.support.flattening import flatten

    if not (path := path.expanduser().resolve()).is_file():
        return None
    large = path.stat().st_size > _MOST_BYTES_READ
    if not large and not in_use(path):
        return None
    try:
        with closing(Store(path, writing=False)) as store:
            facts, counts = store.glance(_GLANCED)
    except StoreError:  # loading says why, or recovers what it can
        return None
    if "standing" not in facts:  # format 1
        return None
    best, notes = facts["standing"], doubt_and_notes(facts)
    confirmed = best is not None and best["confirmed_at"] == _finished(counts)
    lines = []
    if best is not None:
        values = [f"  {name} = {value}" for name, value in flatten(best["best"])]
        lines = [f"Loss {best['loss']:.4g} ({'' if confirmed else 'not yet '}confirmed)"]
        lines += values[:_MOST_VALUES] + ["  ..."] * (len(values) > _MOST_VALUES)
        lines += ["It MISSES a limit."] * (not best.get("feasible", True))
    if large:
        notes += ["The store is large, so no outputs were read. `calib report` has all notes."]
    remarks = Remarks(None, None, notes)
    found = _standing(store.path, facts, counts, best, confirmed, remarks)
    if found["stopped"] not in (None, "budget"):
        lines.append(in_words(found["stopped"], remarks.reliable))
    return found, "\n".join([*lines, *remarks.lines()])
