"""Whether the runs in a store belong to the study that opens it."""

import operator
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from calib.problem.space.parameter import Params
from calib.problem.space.space import Space
from calib.records import receipts
from calib.records.runs import UNKNOWN_SEED, Run
from calib.support import plain
from calib.support.errors import StoreError, listing
from calib.support.flattening import flatten


def check_parameters(path: Path | None, runs: list[Run], space: Space) -> None:
    if not (runs := [run for run in runs if run.status != "outdated"]):
        return
    then = {label for label, _ in flatten(runs[0].params)}
    now = {label for label, _ in flatten(space.decode(space.origin))}
    if then != now:
        raise StoreError(
            f"{path} holds runs with other parameters. Only in the store: "
            f"{listing(sorted(then - now))}. Only in this call: {listing(sorted(now - then))}. "
            "Use the stored names, or a new store."
        )
    for run in runs:
        space.level_of(run.params)
    for name, value in space.fixed.items():
        for run in runs if name not in space.levels else ():
            stored = run.params[name]
            if not (np.array_equal(stored, value) or same(stored, value)):  # NaN is not equal
                raise StoreError(
                    f"{path} holds runs with {name}={stored!r}, which is now fixed at "
                    f"{value!r}. Give it a range, a Choice or Levels that takes in both, so that "
                    "those runs inform it, or use a new store."
                )


def same(one: Any, other: Any) -> bool:
    """Equal as plain data, whatever the order of the names."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    return plain.dumps(one) == plain.dumps(other)


def rejudged(stored: list[Run], judged: list[Run]) -> list[Run]:
    """The runs that the present goal and condition see otherwise than the store does."""
    verdict = operator.attrgetter("status", "condition_met", "objective")
    return [now for was, now in zip(stored, judged, strict=False) if verdict(was) != verdict(now)]


def new_imports(
    held: list[Run], earlier: Iterable[tuple[Params, Any, int | None]], space: Space
) -> list[Run]:
    """The earlier runs that are not among `held` yet, numbered to follow them."""
    known = Counter(_content(run) for run in held if run.kind == "imported")
    labels = {label for label, _ in flatten(space.decode(space.origin))}
    new: list[Run] = []
    for place, (params, outputs, seed) in enumerate(earlier, start=1):
        params = plain.copy(space.fixed | dict(params))
        if difference := labels ^ {label for label, _ in flatten(params)}:
            raise ValueError(
                f"Earlier run {place} and the study differ in the parameters "
                f"{listing(sorted(difference))}. Give a value for each of the study's only."
            )
        for name, value in space.fixed.items():
            if name not in space.levels and not np.array_equal(params[name], value):
                raise ValueError(
                    f"Earlier run {place} has {name}={params[name]!r}, which the study fixes at "
                    f"{value!r}. Give it a range, or leave that run out."
                )
        try:  # once stored, a run that has no place would keep the study from ever opening
            space.level_of(params)
            space.encode(params)
        except (ValueError, TypeError) as error:
            raise ValueError(f"Earlier run {place} does not suit the parameters. {error}") from None
        run = Run(
            id=len(held) + len(new),
            params={name: params[name] for name in space.names},
            seed=UNKNOWN_SEED if seed is None else int(seed),
            kind="imported",
            status="failed" if outputs is None else "ok",
            outputs=plain.copy(outputs),
            failure="It came with no outputs." if outputs is None else None,
        )
        if known and known[content := _content(run)]:
            known[content] -= 1
        else:
            new.append(run)
    return new


def _content(run: Run) -> str:
    return receipts.name(sorted(flatten(run.params)), run.outputs, run.seed)
