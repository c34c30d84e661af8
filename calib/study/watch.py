"""Seeing to it that all of a study's runs come from one simulator."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from calib.execution.call import Call, Finished
from calib.execution.choosing import Venue
from calib.records import horizon, identity
from calib.records.history import History
from calib.records.ledger import Ledger
from calib.records.reproducing import ROUNDING, Finding, examine
from calib.records.runs import Run, Trial
from calib.study import repeating
from calib.support.arrays import Array
from calib.support.errors import SimulatorChanged, listing

# A deterministic run contradicts the nearest stored one if their outcomes differ by this many times
# what the steepest slope from there would give, and by this share of the usual difference.
_STEEPER, _SIZEABLE = 10.0, 0.05
_SLOPES = 30  # from the latest runs
_POLLING_SHARE = 0.05  # of the time, at most, goes to asking a simulator for its fingerprint
_HARMLESS_AFTER = 2  # changes of one part that made no difference, as with a log among its files


class Watch:
    """Checks the simulator on resuming, and whenever a run or its fingerprint raises a doubt.

    `state` is stored. Runs before `since` were vouched for, and are not held against later ones.
    Those before `cleared` have passed a closing check.
    `unsteady` names the outputs that do not repeat under a seed. A `doubt` has its `reason`, the
    `run` that it rests on, the first id that it `taints`, and whether a check has `upheld` it.
    That of a closing check also says which runs it `clears`.
    """

    def __init__(self, venue: Venue | None, trial_of: Callable[[Run], Trial]) -> None:
        self._venue, self._trial_of = venue, trial_of
        self.fingerprint = None if venue is None else identity.fingerprint(venue.simulator)
        self.state: dict[str, Any] = {"since": 0, "unsteady": [], "doubt": None}
        self.notes: list[str] = []
        self.finding: Finding | None = None  # of the check on resuming, if one was made
        self._call: Call | None = None
        with suppress(ValueError):  # whoever owns the loop may call it in another way
            self._call = None if venue is None else Call(venue.simulator)
        self._harmless: Counter[str] = Counter()
        self._jumps, self._next_poll, self._trusted = False, 0.0, 0

    @property
    def venue(self) -> Venue | None:
        """Where the simulator can be run, if it can."""
        return None if self._call is None else self._venue

    def take_up(self, facts: dict[str, Any]) -> None:
        self.state, self.notes = facts.get("watch", self.state), list(facts.get("notes", []))

    def resume(
        self, ledger: Ledger, facts: dict[str, Any], store: Path | None, *, frugal: bool
    ) -> list[Finished]:
        """Refuse a simulator that has changed. Returns the runs that it took, after the first."""
        history = ledger.history()
        for cheap in history.cheap if self._call is not None and not self.state["doubt"] else ():
            self._resume_level(ledger, cheap, facts, store, frugal)
        return self._resume_level(ledger, history, facts, store, frugal)

    def _resume_level(
        self,
        ledger: Ledger,
        history: History,
        facts: dict[str, Any],
        store: Path | None,
        frugal: bool,
    ) -> list[Finished]:
        rows = self._rows(ledger, history)
        if not len(rows) and not self.state["doubt"]:
            rows = self._rows(ledger, history, since=0)
        if self._venue is None or not len(rows):
            return []
        edited = identity.changes(facts.get("simulator"), self.fingerprint)
        parts = f" It differs in {listing(edited)}." if edited else ""
        finding, made = Finding("it cannot be run from here" if edited else None), list[Finished]()
        if self._call is not None:
            finding, made = self._examine(ledger, history, rows, edited, frugal=frugal, sure=True)
            self.finding = finding
        if finding.change is not None:
            raise SimulatorChanged(
                f"The simulator has changed since {store} was written: {finding.change}.{parts} "
                "Undo the change, or use a new store; or, if the stored runs still hold, pass "
                "same_simulator=True."
            )
        if edited or (finding.within_noise and not finding.unsteady):
            self._note(ledger, edited, finding, made)
        self._trusted = min(ledger.pending, default=len(ledger.runs))
        return made[1:]

    def go_on(self, ledger: Ledger) -> None:
        """In place of `resume`, for a study that has not been at rest."""
        self._trusted = min(ledger.pending, default=len(ledger.runs))

    def vouch(self, ledger: Ledger) -> None:
        self.state = self.state | {"since": len(ledger.runs), "doubt": None}

    def doubt_unchecked(self, ledger: Ledger) -> None:
        """For a closing check. No noisy run can contradict another, and files may be edited."""
        if self.state["doubt"] or self.venue is None:
            return
        history, last = ledger.history(), len(ledger.runs) - 1
        ids = history.ids[self._rows(ledger, history)]
        if len(ids) and not identity.describes_itself(self.venue.simulator):
            first = max(self.state.get("cleared", 0), int(ids.min()) + 1)
            if first <= last:
                reason = f"Runs {first} to {last} were made over a long time, with no check"
                self._doubt(reason, None, first, clears=last + 1)

    def uphold(self) -> None:
        self.state = self.state | {"doubt": self.state["doubt"] | {"upheld": True}}

    def lift_doubt(self) -> range:
        """After `resume` has passed: the ids of the runs that a changed simulator may have made."""
        doubt = self.state["doubt"]
        if doubt is None or self._call is None:
            return range(0)
        self._lift()
        return range(doubt["taints"], 2**62) if doubt["upheld"] else range(0)

    def notice(self, ledger: Ledger, run: Run, values: Array) -> bool:
        """Whether a run, which the ledger does not hold yet, raises a doubt."""
        history = ledger.history()
        if self.state["doubt"] or not history.deterministic:
            return False
        if history.space.level_of(run.params) != -1:
            return False
        rows, point = self._rows(ledger, history), ledger.pending[run.id]
        if not len(rows) or not np.isfinite(point).all():
            return False
        away = repeating.distances(history, rows, point)
        row, step = rows[away.argmin()], away.min()
        outcome = (values - history.goal.offset) / history.scale
        if step == 0:
            stored = history.goal.restore(history.outcomes[row], history.scale)
            slack = ROUNDING * (abs(stored) + ROUNDING * np.abs(history.scale))
            contradicts = bool((abs(values - stored) > slack).any())
        else:
            looks = not self._jumps or run.kind == "confirmation"
            contradicts = looks and _is_jump(history, rows, row, step, outcome)
        if contradicts:
            number, loss = int(history.ids[row]), float(history.goal.loss(outcome))
            self._doubt(
                f"Run {run.id}, with loss {loss:.4g}, contradicts run {number}, which had "
                f"{history.losses[row]:.4g} at {'nearly ' * bool(step)}the same values",
                number,
                min(number + 1, run.id),
            )
        return contradicts

    def poll(self, ledger: Ledger, *, last: bool) -> list[str]:
        """The parts of its own fingerprint that the simulator has changed since the last look."""
        began, venue = time.monotonic(), self._venue
        if venue is None or not identity.describes_itself(venue.simulator):
            return []
        if self.state["doubt"] or (began < self._next_poll and not last):
            return []
        before, self.fingerprint = self.fingerprint, identity.fingerprint(venue.simulator)
        self._next_poll = began + (time.monotonic() - began) / _POLLING_SHARE
        changes = identity.changes(before, self.fingerprint)
        edited = [name for name in changes if self._harmless[name] < _HARMLESS_AFTER]
        if edited:
            self._doubt(
                f"The simulator's {listing(edited)} changed in mid-study", None, self._trusted
            )
        else:
            self._trusted = min(ledger.pending, default=len(ledger.runs))
        return edited

    def settle(self, ledger: Ledger, history: History, edited: list[str]) -> None:
        """Lift the doubt, or uphold it and stop the study."""
        doubt, rows = self.state["doubt"], self._rows(ledger, history)
        if self._call is None or not len(rows):
            if doubt["upheld"] or len(rows):
                self.notes.append(f"{doubt['reason']}. The simulator may have changed.")
        else:
            finding, made = self._examine(ledger, history, rows, edited, frugal=False, sure=False)
            if finding.change is not None:
                self.uphold()
                raise SimulatorChanged(
                    f"{doubt['reason']}. The simulator has changed: {finding.change}. Undo the "
                    f"change and repeat the call, which makes the runs from {doubt['taints']} on "
                    "again; or use a new store."
                )
            if edited:
                self._note(ledger, edited, finding, made)
        self._harmless.update(edited)
        self._jumps |= not edited
        self._lift()

    def _lift(self) -> None:
        doubt = self.state["doubt"]
        cleared = {"cleared": doubt["clears"]} if "clears" in doubt and not doubt["upheld"] else {}
        self.state = self.state | cleared | {"doubt": None}

    def _doubt(self, reason: str, run: int | None, taints: int, **more: int) -> None:
        doubt = {"reason": reason, "run": run, "taints": taints, "upheld": False} | more
        self.state = self.state | {"doubt": doubt}

    def _rows(self, ledger: Ledger, history: History, since: int | None = None) -> Array:
        """The usable runs that this simulator is taken to have made."""
        doubt, ids = self.state["doubt"], history.ids
        own = np.array([ledger.runs[number].kind != "imported" for number in ids], bool)
        rows = np.flatnonzero(own & (ids >= (self.state["since"] if since is None else since)))
        if doubt is None:
            return rows
        sound = rows[(ids[rows] < doubt["taints"]) | (ids[rows] == doubt["run"])]
        return sound if len(sound) else rows[:1]

    def _examine(
        self,
        ledger: Ledger,
        history: History,
        rows: Array,
        edited: list[str],
        *,
        frugal: bool,
        sure: bool,
    ) -> tuple[Finding, list[Finished]]:
        """`sure` says that the history's word on determinism is not itself in question."""
        assert self._venue is not None and self._call is not None
        named = rows[history.ids[rows] == (self.state["doubt"] or {}).get("run")]
        row = int(named[0]) if len(named) else repeating.telling_row(history, ledger.runs, rows)
        reference = repeating.reference(ledger, history, row, rows)
        reference.unsteady = set(self.state["unsteady"])
        if history.deterministic or not self._call.takes_seed:  # so no seed explains a difference
            reference.unsteady |= repeating.varying_outputs(history, ledger.runs, rows)
        reference.deterministic = sure and bool(history.deterministic)
        reference.edited = bool(edited)
        run, made = ledger.runs[history.ids[row]], list[Finished]()
        with repeating.repeater(self._venue, self._trial_of(run), made) as again:
            finding = examine(
                reference,
                lambda: horizon.as_far_as(reference.outputs, again(), ledger.goal),
                frugal=frugal and not edited,
            )
        if finding.change is None:
            self.state = self.state | {"unsteady": sorted(finding.unsteady)}
        else:
            finding.change = f"in run {run.id}, made again with its seed, {finding.change}"
        return finding, made

    def _note(
        self, ledger: Ledger, edited: list[str], finding: Finding, made: list[Finished]
    ) -> None:
        cause = f"The simulator's {listing(edited)} changed" if edited else "The study resumed"
        found = (
            "differed, but within its noise" if finding.within_noise else "gave the same outputs"
        )
        self.notes.append(
            f"{cause} after {len(ledger.runs)} runs. Run {made[0].trial.id}, made again, {found}."
        )


def _is_jump(history: History, rows: Array, row: int, step: float, outcome: Array) -> bool:
    others = rows[history.sites[rows] != history.sites[row]][-_SLOPES:]
    if len(others) < 3:
        return False
    start = history.outcomes[row]
    gaps = np.array([np.linalg.norm(history.outcomes[other] - start) for other in others])
    slope = (gaps / repeating.distances(history, others, history.points[row])).max()
    return bool(
        np.linalg.norm(outcome - start) > max(_STEEPER * slope * step, _SIZEABLE * gaps.max())
    )
