"""Ask and tell: the one place where methods, runs and the store meet."""

import copy
import os
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from numbers import Integral
from typing import Any, Self

import numpy as np

from calib.methods import registry
from calib.methods.base import Method, Recommendation
from calib.problem import baselines as named_policies
from calib.problem.goals import choosing
from calib.problem.goals.objective import ObjectiveSpec
from calib.problem.space.parameter import Params
from calib.problem.space.space import Space
from calib.records import resuming
from calib.records.history import History, Ledger
from calib.records.identity import fingerprints
from calib.records.runs import Kind, Run, Trial, run_seed
from calib.records.store import Store
from calib.records.verdict import Verdict
from calib.study import given as draws
from calib.study.confirmation import Plan, check_room, decide, make_plan, runs_to_confirm
from calib.study.result import Result
from calib.support import plain
from calib.support.errors import StudyFinished, whole_number
from calib.support.process import one_thread, uninterrupted


class Study:
    """A study whose loop you own: `ask` for a trial, run it, `tell` the outputs.

    Without `observed` it minimises. With a `budget`, the last trials confirm the best point and
    `ask` then raises `StudyFinished`; iterating stops there too. Any number of trials may be
    pending, and threads may share a study. Close it, or use `with`, to release its store.

    The study never calls `simulator`: given one, it refuses a store written with another.
    The other arguments are those of `calibrate` and `minimize`.

    Attributes:
        budget: The most runs that the study may hold, or None.
        seed: The seed from which every random choice follows.
        store: The study's file, or None if it is kept in memory.
    """

    def __init__(
        self,
        parameters: Mapping[Any, Any],
        observed: Any = None,
        *,
        budget: int | None = None,
        scale: Any = None,
        noise: Any = None,
        objective: ObjectiveSpec = None,
        baselines: Mapping[str, Params] | None = None,
        given: Any = None,
        condition: Callable[[Any], Any] | None = None,
        method: str | Method = "auto",
        seed: int | None = None,
        store: str | os.PathLike[str] | None = None,
        simulator: Callable[..., Any] | None = None,
        same_simulator: bool = False,
    ) -> None:
        self.budget = None if budget is None else whole_number("budget", budget, 1)
        seed = None if seed is None else whole_number("seed", seed, 0)
        if condition is not None and not callable(condition):
            raise ValueError(f"condition is {condition!r}, but must be a function of the outputs.")
        if observed is not None and (baselines or given is not None):
            raise ValueError("baselines and given are for minimising. Drop them, or drop observed.")
        self._space = Space(parameters)
        self._goal = choosing.from_arguments(observed, scale, noise, objective)
        defaults = getattr(simulator, "defaults", None)
        self._baselines = named_policies.checked(baselines, self._space, defaults)
        check_room(self.budget, len(self._baselines))
        self._method = registry.resolve(method, self._goal)
        self._method.check(self._space, self._goal)
        # A program may get its values rounded to a template's width; those are the ones to record.
        received = getattr(type(simulator), "received", None)
        self._received = partial(received, simulator) if callable(received) else dict
        self._ledger = Ledger(self._space, self._goal, condition)
        identity = None if simulator is None else fingerprints.fingerprint(simulator)
        self._simulator: Any = None  # once the store is known to be its own
        self._has_finished_a_run = False
        self._progress: dict[str, Any]
        # Two locks, taken in this order, so that a run can be told while the method thinks.
        self._thinking, self._recording = threading.RLock(), threading.RLock()
        self._store = Store(store)
        self.store = self._store.path
        try:
            self._open(seed, identity, same_simulator, given)
        except BaseException:
            self.close()
            raise
        self._simulator = simulator

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Trial:
        try:
            return self.ask()
        except StudyFinished:
            raise StopIteration from None

    def close(self) -> None:
        """Release the store, so that another study may open it."""
        try:
            self._excuse_what_varies()
        finally:
            self._store.close()

    @property
    def runs(self) -> list[Run]:
        """Every run so far, by id. Read it only."""
        return self._ledger.runs

    def history(self) -> History:
        """The runs so far as arrays."""
        with self._recording:
            history = self._ledger.history()
        if self.budget is None:
            return history
        reserved = runs_to_confirm(self.budget, history.deterministic, len(self._baselines))
        return replace(history, remaining=max(self.budget - history.spent - reserved, 0))

    def ask(self) -> Trial:
        """The next run to make. Runs that a kill cut off come first, as they were."""
        with self._thinking:
            with self._recording:
                cut_off = self.runs[self._interrupted.pop(0)] if self._interrupted else None
            run = cut_off or self._new_run()
        params = run.params | draws.draw(self._given, run.seed)
        return Trial(run.id, copy.deepcopy(params), run.seed)

    def tell(self, trial: Trial | int, outputs: Any, *, seconds: float | None = None) -> None:
        """Store what the simulator returned for a trial or its id, and the `seconds` it took.

        None, or NaN or infinity in an output that counts, makes the run a failure.
        """
        if outputs is None:
            self.fail(trial, "The simulator returned None.", seconds=seconds)
            return
        with self._changing():
            run = self._pending(trial)
            self._finish(replace(run, status="ok", outputs=plain.copy(outputs)), seconds)
            if self._ledger.mismatch is not None:
                raise self._ledger.mismatch

    def fail(
        self, trial: Trial | int, reason: str | BaseException = "", *, seconds: float | None = None
    ) -> None:
        """Record that a run gave no outputs. For an exception, its traceback is kept."""
        if isinstance(reason, BaseException):
            reason = "".join(traceback.format_exception(reason))
        text = str(reason).encode(errors="backslashreplace").decode()
        with self._changing():
            run = self._pending(trial)
            self._finish(replace(run, status="failed", failure=text), seconds)

    def add_earlier(self, runs: Iterable[tuple[Params, Any, int | None]]) -> None:
        """Learn from `(params, outputs, seed)` of runs made elsewhere, outside the budget.

        Those that the study already holds are skipped, so the call can be repeated on resuming.
        """
        new = resuming.new_imports(self.runs, runs, self._space)
        # A scratch ledger goes first, so that a bad table leaves the study as it was.
        scratch = Ledger(self._space, self._goal, self._ledger.condition)
        judged = [scratch.judge(run) for run in new]
        if scratch.mismatch is not None:
            raise scratch.mismatch
        with self._thinking, self._changing():
            if judged:
                self._progress = {"state": {}, "plan": None}
                self._store.write([run for run, _ in judged], {"progress": self._progress})
            for run, values in judged:
                self._ledger.add(run, values)

    def result(self) -> Result:
        """What the runs so far say. It changes nothing that follows."""
        with self._thinking, self._recording:
            history = self.history()
            verdict = self._verdict(history) if len(history) else None
            if verdict is not None and self._store.close.alive:
                finished = history.asked - len(self._ledger.pending)
                self._store.write(facts={"verdict": {"finished": finished, **asdict(verdict)}})
            return Result(list(self.runs), history, verdict, self._facts, self.store, self._method)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Keep the store and the ledger in step, against other threads and Ctrl-C."""
        with self._recording, uninterrupted():
            yield

    def _open(self, seed: int | None, identity: Any, same_simulator: bool, given: Any) -> None:
        facts, runs = self._store.read()
        resuming.check_parameters(self.store, runs, self._space)
        stored = facts.get("simulator")
        if runs and identity and stored and not same_simulator:
            resuming.check_simulator(
                self.store, stored, identity, (facts.get("budget"), self.budget)
            )
        self._given = draws.prepare(given, self._space.names, facts, begun=bool(runs))
        self._ledger.extend(replace(run, condition_met=True, objective=None) for run in runs)
        if self._ledger.mismatch is not None:
            raise self._ledger.mismatch
        changed = resuming.rejudged(runs, self.runs)
        self._interrupted = list(self._ledger.pending)
        self.seed: int = facts.get("seed", 0) if seed is None else seed
        setup = {
            "parameters": self._space.describe(),
            "goal": self._goal.describe(),
            "method": self._method.describe(),
            "conditioned": self._ledger.condition is not None,
            "version": version("calib-toolkit"),  # a method's state is not part of the format
        }
        same = not changed and resuming.same({name: facts.get(name) for name in setup}, setup)
        progress = facts["progress"] if same else {"state": {}, "plan": None}
        compared = list(facts.get("baselines", {}).values()), list(self._baselines.values())
        if facts.get("budget") != self.budget or not resuming.same(*compared):
            progress["plan"] = None
        self._progress = progress
        self._facts: dict[str, Any] = setup | {
            "seed": self.seed,
            "budget": self.budget,
            "baselines": self._baselines,
            "given": self._given,
            "simulator": fingerprints.renewed(stored, identity) if identity else stored,
        }
        self._store.write(changed, self._facts | {"progress": progress, "verdict": None})

    def _new_run(self) -> Run:
        history = self.history()
        if self.budget is not None and history.spent >= self.budget:
            raise StudyFinished(f"All {self.budget} runs are used. Raise the budget to go on.")
        state, plan = self._progress["state"], self._progress["plan"]
        if plan and history.remaining and not plan["search_over"]:
            plan = None  # confirmation showed a deterministic simulator, which frees its runs
        if plan is None and (history.remaining != 0 or not len(history)):
            with one_thread():
                proposal = self._method.propose(history, copy.deepcopy(state), self._rng(0))
            if proposal is not None:
                progress = {"state": plain.copy(proposal.state), "plan": None}
                return self._start(
                    self._decode(proposal.point), "search", progress, proposal.replicate
                )
        return self._confirm(history, plan or self._plan_confirmation(history))

    def _plan_confirmation(self, history: History) -> Plan:
        if not len(history):
            raise StudyFinished("The method has stopped without a usable run.")
        advice = self._advice(history)
        return make_plan(history, advice, self._decode(advice.point))

    def _confirm(self, history: History, plan: Plan) -> Run:
        rivals, made = list(self._baselines.values()), history.asked - plan["first"]
        wanted = runs_to_confirm(self.budget or history.asked, history.deterministic, len(rivals))
        if plan["search_over"] and made >= wanted:
            raise StudyFinished("The method has met its stop rule, and its point is confirmed.")
        progress, turn = self._progress | {"plan": plan}, made % (1 + len(rivals))
        if turn:  # each round runs the winner on an unused seed, then every baseline on the same
            return self._start(rivals[turn - 1], "baseline", progress, history.asked - turn)
        return self._start(plan["params"], "confirmation", progress)

    def _start(
        self, params: Params, kind: Kind, progress: dict[str, Any], replicate: int | None = None
    ) -> Run:
        number = len(self.runs)
        seed = run_seed(self.seed, number if replicate is None else replicate)
        run = Run(number, params, seed, kind)
        with self._changing():
            self._store.write([run], {"progress": progress})
            self._progress = progress
            self._ledger.add(run)
        return run

    def _pending(self, trial: Trial | int) -> Run:
        number = trial.id if isinstance(trial, Trial) else trial
        if not isinstance(number, Integral):
            raise ValueError(f"trial is {trial!r:.200}, but must be a Trial from ask(), or its id.")
        if number not in self._ledger.pending:
            known = number in range(len(self.runs))
            state = "has already finished" if known else "was never asked for"
            raise ValueError(f"Trial {number!r} {state}. Tell each trial from ask() once.")
        run = self.runs[number]
        if isinstance(trial, Trial) and trial.seed != run.seed:
            raise ValueError(f"Trial {number} is from another study. Tell it to that one.")
        return run

    def _finish(self, run: Run, seconds: float | None) -> None:
        run, values = replace(run, seconds=None if seconds is None else float(seconds)), None
        try:
            run, values = self._ledger.judge(run)
        finally:  # the run is paid for, even if the user's condition or objective raises
            self._store.write([run])
        self._ledger.add(run, values)
        if run.id in self._interrupted:
            self._interrupted.remove(run.id)
        if not self._has_finished_a_run:  # now too, since a kill leaves no time to close
            self._has_finished_a_run = True
            self._excuse_what_varies()

    def _excuse_what_varies(self) -> None:
        """Note the simulator's own counters and logs, so that they do not prevent resuming."""
        if self._simulator is None or self.store is None or not self._store.close.alive:
            return
        with suppress(Exception):  # no reason to stop a study, or to hide why it stopped
            identity = fingerprints.settled(self._facts["simulator"], self._simulator)
            if identity is not self._facts["simulator"]:
                self._facts = self._facts | {"simulator": identity}
                self._store.write(facts={"simulator": identity})

    def _verdict(self, history: History) -> Verdict:
        plan = self._progress["plan"]
        unfinished = plan and any(number >= plan["first"] for number in self._ledger.pending)
        return decide(history, self.runs, self._advice(history), None if unfinished else plan)

    def _advice(self, history: History) -> Recommendation:
        state = copy.deepcopy(self._progress["state"])
        with one_thread():
            return self._method.recommend(history, state, self._rng(1))

    def _decode(self, point: Any) -> Params:
        point = np.asarray(point, float)
        if point.shape != (self._space.dimension,) or not np.isfinite(point).all():
            raise RuntimeError(f"{self._method.describe()} gave the invalid point {point}.")
        history = self.history()
        for row in history.rows_at(point)[:1]:
            if history.inside[row]:  # a replicate gets the very same values, with no rounding
                return self.runs[history.ids[row]].params
        return plain.copy(self._received(self._space.decode(self._space.snap(point[None])[0])))

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(self.runs), stream])
