"""A study's runs: opening their store, resuming, and keeping it in step with the ledger."""

import copy
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

from calib.execution.call import Finished
from calib.execution.choosing import Venue
from calib.methods.base import Method
from calib.problem.space.parameter import Params
from calib.records import horizon, identity, resuming
from calib.records.draws import Draws
from calib.records.inbox import Inbox
from calib.records.ledger import Ledger
from calib.records.runs import Kind, Run, Trial, run_seed
from calib.records.store import Store
from calib.study import detaching, failures
from calib.study import given as draws
from calib.study.carrying import Carried
from calib.study.stopping import Stopping
from calib.study.watch import Watch
from calib.support.errors import OutputMismatch, SimulatorChanged, StoreError
from calib.support.process import uninterrupted


class Books:
    """The half of a `Study` that holds the runs. Which run comes next is the other half's job."""

    _draws: Draws | None = None

    def __init__(
        self,
        ledger: Ledger,
        method: Method,
        stopping: Stopping,
        *,
        budget: int | None,
        baselines: dict[str, Params],
        given: Any,
        seed: int | None,
        store: str | os.PathLike[str] | None,
        simulator: Callable[..., Any] | None,
        venue: Venue | None,
        previously: Mapping[str, Any] | None,
        same_simulator: bool,
        retry_failed: bool,
    ) -> None:
        self._ledger, self._space, self._goal = ledger, ledger.space, ledger.goal
        self._method, self._stopping, self._venue = method, stopping, venue
        self.budget, self._baselines = budget, baselines
        # A program may get its values rounded to a template's width; those are the ones to record.
        received = getattr(type(simulator), "received", None)
        self._received = partial(received, simulator) if callable(received) else dict
        detaching.check_store(self._venue, store)
        self._previously, self._unmatched = previously, 0
        self._lowest: float | None = None
        self._progress: dict[str, Any]
        # Two locks, taken in this order, so that a run can be told while the method thinks.
        self._thinking, self._recording = threading.RLock(), threading.RLock()
        self._store = Store(store)
        self.store = self._store.path
        try:
            self._venue = self._venue and replace(self._venue, inbox=Inbox(self.store).folder)
            here = None if simulator is None else Venue(simulator)
            self._watch = Watch(self._venue or here, self._trial)
            self._open(seed, given, same_simulator, retry_failed)
        except BaseException:
            self._store.close()
            raise

    @property
    def runs(self) -> list[Run]:
        """Every run so far, by id. Read it only."""
        return self._ledger.runs

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Keep the store and the ledger in step, against other threads and Ctrl-C."""
        with self._recording, uninterrupted():
            yield

    def _open(self, seed: int | None, given: Any, vouched: bool, retry_failed: bool) -> None:
        """Nothing is written until the store is known to hold this study."""
        facts, stored = self._store.read()
        self.seed: int = facts.get("seed", 0) if seed is None else seed
        self._given = draws.prepare(given, self._space.names, facts, begun=bool(stored))
        self._inbox = Inbox(self.store, facts.get("key"))
        self._watch.take_up(facts)
        detached = self._venue is not None and self._venue.detaches and not retry_failed
        problem = {"parameters": self._space.describe(), "goal": self._goal.describe()}
        goes_on = detached and resuming.same({name: facts.get(name) for name in problem}, problem)
        as_planned = self._stopping.is_as_in(facts)
        goes_on = goes_on and detaching.goes_on(self._watch, facts, stored, as_planned)
        runs = stored if goes_on else list(map(self._inbox.collected, stored))
        carried = self._carried(self.store, facts, runs, None if vouched else self._watch)
        self._judge_anew(carried.runs + self._first_of(carried))
        was_sound = any(run.status == "ok" for run in stored)
        if self._ledger.mismatch is not None and (was_sound or self._venue is None):
            raise self._ledger.mismatch
        finished = [run for run in stored if run.status != "pending"]
        as_before = not resuming.rejudged(finished, [self.runs[run.id] for run in finished])
        self._take_up(facts, as_before)
        self._draws = Draws.of(self._facts)
        with carried.checking():
            spare = self._recognise(facts, carried, vouched, goes_on)
        self._watch.notes = carried.noted(self._watch.notes)
        self._facts["settled"] = facts.get("settled", [])
        if not goes_on:
            self._retry(self._facts["settled"], everything=retry_failed, checked=not vouched)
        altered = carried.altered | {run.id for run in resuming.rejudged(stored, self.runs)}
        changed = [run for run in self.runs if run.id in altered or run.id >= len(stored)]
        with self._changing():
            facts = self._facts | self._watched() | {"progress": self._progress, "verdict": None}
            facts |= {"stopping": self._stopping.describe(), "standing": None} | self._lower()
            for run in self._store.write(changed, facts):
                self.runs[run.id] = run
            self._inbox.open()
            for run in changed:
                self._inbox.discard(run)
            self._cut_off = list(self._ledger.pending)
            self._use(spare)

    def _carried(
        self, source: Any, facts: dict[str, Any], runs: list[Run], checker: Watch | None
    ) -> Carried:
        return Carried(source, facts, runs, self._space, self._goal, self._previously, checker)

    def _first_of(self, carried: Carried) -> list[Run]:
        """If no stored run reaches the new observations, one that shows that the simulator does."""
        if carried.start is None:
            return []
        if (venue := self._watch.venue) is None:
            raise OutputMismatch(
                f"The runs in {self.store} end before the observations do. Give the study its "
                "simulator, so that it can see that this goes further now; or use a new store."
            )
        number = len(carried.runs)
        run = Run(number, self._received(carried.start), run_seed(self.seed, number))
        return [failures.tried_again(run, self._trial(run), venue)]

    def _begin(self, carried: Carried) -> None:
        """Say what was kept of another study's runs, and start from its best if none was."""
        with self._thinking, self._changing():
            self._watch.notes = carried.noted(self._watch.notes)
            self._store.write(facts=self._watched())
            if carried.start is not None:
                params = self._received(carried.start)
                self._cut_off.append(self._start(params, "search", self._progress).id)

    def _judge_anew(self, runs: list[Run]) -> None:
        self._ledger = Ledger(self._space, self._goal, self._ledger.condition)
        self._ledger.extend(run.but(condition_met=True, objective=None) for run in runs)

    def _take_up(self, facts: dict[str, Any], judged_as_before: bool) -> None:
        """Settle this call's facts, and how much of the stored progress still holds."""
        setup = {
            "parameters": self._space.describe(),
            "goal": self._goal.describe(),
            "method": self._method.describe(),
            "where": self._space.describe_where(),
            "conditioned": self._ledger.condition is not None,
            "version": version("calib-toolkit"),  # a method's state is not part of the format
        }
        same = judged_as_before and resuming.same({name: facts.get(name) for name in setup}, setup)
        self._progress = facts["progress"] if same else {"state": {}, "plan": None}
        compared = list(facts.get("baselines", {}).values()), list(self._baselines.values())
        attended = self._venue is not None and not self._venue.detaches
        real = [run for run in self.runs if run.usable and self._space.level_of(run.params) == -1]
        if not self._stopping.take_up(facts, real, attended) or not resuming.same(*compared):
            self._progress["plan"] = None
        if not same:
            self._stopping.start_over(self._ledger.history())
        self._facts: dict[str, Any] = setup | {
            "seed": self.seed,
            "budget": self.budget,
            "baselines": self._baselines,
            "given": self._given,
            "simulator": facts.get("simulator"),
            "key": self._inbox.key,
        }

    def _recognise(
        self, facts: dict[str, Any], carried: Carried, vouched: bool, goes_on: bool
    ) -> list[Finished]:
        """Refuse another simulator. Returns the runs that this took beyond the one allowed."""
        if vouched or carried.start is not None:  # then no stored run is fitted
            self._watch.vouch(self._ledger)
            return []
        if goes_on:
            self._watch.go_on(self._ledger)
            return []
        over = not (self._room() or self._ledger.pending or carried.has_new_values)
        doubted = self._watch.state["doubt"] is not None
        try:
            spare = self._watch.resume(self._ledger, facts, self.store, frugal=over and not doubted)
        except SimulatorChanged:
            if doubted and self._watch.finding and self._watch.finding.change:
                self._watch.uphold()  # so that undoing the change does not clear the runs in doubt
                self._store.write(facts={"watch": self._watch.state})
            raise
        tainted = self._watch.lift_doubt()
        edited = identity.changes(facts.get("simulator"), self._watch.fingerprint)
        if tainted or (edited and not len(self._ledger.history())):
            self._inbox = Inbox(self.store)  # receipts still to come may be another version's
            self._facts["key"] = self._inbox.key
        if tainted:
            self._reopen([run for run in self.runs if run.id in tainted])
            self._progress = {"state": {}, "plan": self._progress["plan"]}
        return spare

    def _use(self, spare: list[Finished]) -> None:
        """Runs that showed a simulator not to repeat under its seed are true replicates."""
        progress = self._progress if self._progress["plan"] else {"state": {}, "plan": None}
        for finished in spare[: self._room()]:
            run = Run(len(self.runs), self.runs[finished.trial.id].params, finished.trial.seed)
            self._enter(run, progress)
            self._finish(run.but(status="ok", outputs=finished.outputs), finished.seconds)

    def _room(self) -> int:
        return max((self.budget or 0) - self._ledger.history().spent, 0)

    def _retry(self, settled: list[int], *, everything: bool, checked: bool) -> None:
        """Reopen the failures of each outage that is over. `settled` ends the other streaks."""
        if everything:
            self._reopen([run for run in self.runs if run.status == "failed"])
        elif self._venue is not None:
            for *others, last in list(failures.outages(self.runs, settled)):
                run = failures.tried_again(last, self._trial(last), self._venue)
                if self._ledger.judge(run)[0].status == "ok":
                    self.runs[run.id] = run
                    self._reopen(others)
                elif checked and len(self._ledger.history()):  # it works, so they are their own
                    settled.append(last.id)
                elif run.held is not None:
                    self._require_match(run.outputs)

    def _reopen(self, runs: list[Run]) -> None:
        ids = {run.id for run in runs if run.kind != "imported"}
        self._judge_anew([run.reopened() if run.id in ids else run for run in self.runs])

    def _require_match(self, outputs: Any) -> None:
        """Outputs that can never match are refused at once. A run that ended early only fails."""
        if (mismatch := self._ledger.mismatch) is None:
            return
        self._unmatched += 1
        over = self.budget is not None and not self._room() and not self._ledger.pending
        hopeless = over or self._unmatched >= failures.PATIENCE_AT_FIRST
        if hopeless or not horizon.may_have_ended_early(self._goal, outputs):
            raise mismatch

    def _check_at_end(self) -> None:
        with self._thinking:
            self._watch.doubt_unchecked(self._ledger)
            self._settle_doubts()

    def _settle_doubts(self) -> None:
        watch = self._watch
        with self._recording:
            edited = watch.poll(self._ledger, last=self.budget is not None and not self._room())
            if watch.state["doubt"] is None:
                return
            history = self._ledger.history()
        try:
            watch.settle(self._ledger, history, edited)
        finally:
            with self._changing():
                self._store.write(facts=self._watched())

    def _watched(self) -> dict[str, Any]:
        watch = self._watch
        known = watch.fingerprint and not watch.state["doubt"]
        if known:
            self._facts["simulator"] = watch.fingerprint
        return {
            "watch": watch.state,
            "notes": list(watch.notes),
            "simulator": self._facts["simulator"],
        }

    def _trial(self, run: Run) -> Trial:
        params = run.params | draws.draw(self._given, run.seed)
        return Trial(run.id, copy.deepcopy(params), run.seed)

    def _start(
        self, params: Params, kind: Kind, progress: dict[str, Any], replicate: int | None = None
    ) -> Run:
        number = len(self.runs)
        seed = run_seed(self.seed, number if replicate is None else replicate)
        return self._enter(Run(number, params, seed, kind), progress)

    def _enter(self, run: Run, progress: dict[str, Any]) -> Run:
        with self._changing():
            self._stopping.started(run.id, timed=self._space.level_of(run.params) == -1)
            facts = {"progress": progress, "stopping": self._stopping.describe()}
            self._store.write([run], facts | self._lower())
            self._progress = progress
            self._ledger.add(run)
        return run

    def _lower(self) -> dict[str, Any]:
        """The best so far, if that is news, for a status that reads no outputs."""
        history = self._ledger.history()
        point, loss = self._stopping.convergence.leader(history) or (None, None)
        if loss == self._lowest:
            return {}
        self._lowest = loss
        if point is None or loss is None:
            return {"standing": None}
        run = [self.runs[history.ids[row]].params for row in history.rows_at(point)[:1]]
        return standing(run[0] if run else self._space.decode(point), loss, None)

    def _finish(self, run: Run, seconds: float | None) -> None:
        run, values = run.but(seconds=None if seconds is None else float(seconds)), None
        facts: dict[str, Any] = {}
        try:
            run, values = self._ledger.judge(run)
            if values is not None and self._watch.notice(self._ledger, run, values):
                facts = self._watched()
        finally:  # the run is paid for, even if the user's condition or objective raises
            try:
                (run,) = self._store.write([run], facts)
            except StoreError:
                self._inbox.keep(run)
                raise
            self._inbox.discard(run)
        self._ledger.add(run, values)
        if run.id in self._cut_off:
            self._cut_off.remove(run.id)


def standing(params: Params, loss: float, confirmed_at: int | None) -> dict[str, Any]:
    return {"standing": {"best": params, "loss": loss, "confirmed_at": confirmed_at}}
