"""Carrying stored runs over to a study that has gained parameters or observations."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from calib.problem.goals.goal import Goal
from calib.problem.space.parameter import Params
from calib.problem.space.space import Space
from calib.records import horizon, resuming
from calib.records.growing import Growth
from calib.records.reproducing import Finding
from calib.records.runs import Run
from calib.study.watch import Watch
from calib.support.errors import SimulatorChanged, StoreError, listing
from calib.support.flattening import flatten

_GREW = "The study grew"


class Carried:
    """`runs` as the present study takes them. `source` names their store, and `facts` are its own.

    Attributes:
        altered: The ids of those that have gained values or been set aside.
        start: If all sound runs end too soon, the values from which to begin again.
    """

    def __init__(
        self,
        source: Any,
        facts: dict[str, Any],
        runs: list[Run],
        space: Space,
        goal: Goal,
        previously: Mapping[str, Any] | None,
        checker: Watch | None,
    ) -> None:
        self._source, self._watch = source, checker
        self._growth = growth = Growth(space, {} if previously is None else previously)
        if checker is not None and checker.venue is not None:
            growth.presume(getattr(checker.venue.simulator, "defaults", None))
        stated = facts.get("parameters", {})
        fixed = [name for name, one in stated.items() if one["type"] == "fixed"]
        self._freed = [name for name in fixed if name in space.names and name not in space.fixed]
        self.runs, self.altered = list(runs), set[int]()
        self.start: Params | None = None
        self._short: set[int] = set()
        if not (current := [run for run in runs if run.status != "outdated"]):
            return
        self._example = current[0].params
        if growth.lost(self._example):
            resuming.check_parameters(source, runs, space)
        self._set_aside(current, horizon.outdated(goal, current, facts.get("goal", {})), facts)
        if growth.gaps(self._example):
            self._fill()
        resuming.check_parameters(source, self.runs, space)

    @property
    def has_new_values(self) -> bool:
        return bool(self._growth.used)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Around the watch's check, which then also says whether the earlier values are right."""
        growth = self._growth
        try:
            yield
        except SimulatorChanged as error:
            if not growth.used:
                raise
            raise SimulatorChanged(
                f"With {growth.in_words()}, a run of {self._source} does not come out as it did. "
                f"{growth.how_to_state(list(growth.used), self._example)} If that value is right: "
                f"{error}"
            ) from None
        if growth.guessed and (self._finding is None or self._finding.within_noise):
            raise self._unknown(growth.guessed)

    def noted(self, notes: list[str]) -> list[str]:
        """With what was kept, in place of what an earlier growth kept."""
        kept, clauses = sum(run.status == "ok" for run in self.runs), []
        if self._freed:
            clauses.append(f"It freed {listing(self._freed)}.")
        if self._growth.used:
            check = "which no run has checked"
            if self._finding is not None:
                check = "which a run made again bore out"
                check += " only to within its noise" * self._finding.within_noise
            clauses.append(f"They are taken to have had {self._growth.in_words()}, {check}.")
        if self._short:
            clauses.append(
                f"{len(self._short)} end before the observations now do, so they are not fitted "
                "and cost none of the budget."
            )
        if not clauses:
            return notes
        if self.start is not None:
            clauses.append("The search began again from the best of those.")
        head = f"{_GREW} after {len(self.runs)} runs, and kept {kept} of them in use."
        others = [note for note in notes if not note.startswith(_GREW)]
        return [*others, " ".join([head, *clauses])]

    @property
    def _finding(self) -> Finding | None:
        return None if self._watch is None else self._watch.finding

    def _set_aside(self, runs: list[Run], short: set[int], facts: dict[str, Any]) -> None:
        self._short, growth = short, self._growth
        if short and not any(run.usable and run.id not in short for run in runs):
            best = (facts.get("standing") or {}).get("best") or runs[-1].params
            self.start = growth.start_from((facts.get("verdict") or {}).get("params", best))
            short = {run.id for run in runs if run.status != "pending"}
            for run in (run for run in runs if run.id not in short and growth.gaps(run.params)):
                self._alter(run, params=growth.start_from(run.params))
        for run in (run for run in runs if run.id in short):
            self._alter(run, kind="imported", status="outdated")

    def _fill(self) -> None:
        for run in self.runs:
            if run.status != "outdated" and self._growth.gaps(run.params):
                if unknown := self._growth.unknown(run.params):
                    raise self._unknown(unknown)
                self._alter(run, params=self._growth.filled(run.params))

    def _alter(self, run: Run, **changes: Any) -> None:
        self.runs[run.id] = run.but(**changes)
        self.altered.add(run.id)

    def _unknown(self, names: list[str]) -> StoreError:
        then = {label for label, _ in flatten(self._example)}
        new = [label for label in self._growth.space.table_columns if label not in then]
        return StoreError(
            f"{self._source} holds runs with other parameters. Only in this call: {listing(new)}. "
            f"{self._growth.how_to_state(names, self._example)} Or use a new store."
        )
