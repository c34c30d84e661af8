"""Ask and tell: the one place where methods, runs and the store meet."""

import copy
import os
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from calib.execution.choosing import Venue
from calib.methods import registry
from calib.methods.base import Method, Recommendation
from calib.problem import baselines as named_policies
from calib.problem.goals import choosing
from calib.problem.goals.objective import ObjectiveSpec
from calib.problem.space.parameter import Params
from calib.problem.space.space import Space, Where
from calib.records import resuming
from calib.records.history import History
from calib.records.ledger import Ledger
from calib.records.runs import Run, Trial
from calib.records.stopping import in_words
from calib.records.verdict import Verdict
from calib.study.books import Books, standing
from calib.study.confirmation import Plan, check_room, decide, make_plan, runs_to_confirm
from calib.study.exhaustion import instead_of_repeat, is_exhausted
from calib.study.result import Result
from calib.study.stopping import Stopping
from calib.study.until import Until
from calib.support import plain
from calib.support.arrays import Array
from calib.support.errors import StudyFinished, whole_number
from calib.support.process import one_thread


class Study(Books):
    """A study whose loop you own: `ask` for a trial, run it, `tell` the outputs.

    Without `observed` it minimises. With a `budget` or `until`, the last trials confirm the best
    point and `ask` then raises `StudyFinished`; iterating stops there too. Any number of trials may
    be pending, and threads may share a study. Close it, or use `with`, to release its store.

    Given `simulator`, the study calls it only to check that it has not changed: once on resuming,
    and if a run contradicts a stored one. The other arguments are those of `calibrate` and
    `minimize`.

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
        until: Any = None,
        scale: Any = None,
        noise: Any = None,
        objective: ObjectiveSpec = None,
        where: Where = None,
        limits: Mapping[str, Any] | None = None,
        baselines: Mapping[str, Params] | None = None,
        given: Any = None,
        condition: Callable[[Any], Any] | None = None,
        method: str | Method = "auto",
        seed: int | None = None,
        store: str | os.PathLike[str] | None = None,
        simulator: Callable[..., Any] | Venue | None = None,
        previously: Mapping[str, Any] | None = None,
        same_simulator: bool = False,
        retry_failed: bool = False,
    ) -> None:
        venue = None
        if isinstance(simulator, Venue):  # calib's own loop, which may run it elsewhere
            venue, simulator = simulator, simulator.simulator
        budget = None if budget is None else whole_number("budget", budget, 1)
        seed = None if seed is None else whole_number("seed", seed, 0)
        if condition is not None and not callable(condition):
            raise ValueError(f"condition is {condition!r}, but must be a function of the outputs.")
        if observed is not None and (baselines or given is not None):
            raise ValueError("baselines and given are for minimising. Drop them, or drop observed.")
        space = Space(parameters, where)
        goal = choosing.from_arguments(observed, scale, noise, objective, limits)
        defaults = getattr(simulator, "defaults", None)
        rivals = named_policies.checked(baselines, space, defaults)
        check_room(budget, len(rivals))
        chosen = registry.resolve(method, goal, space)
        chosen.check(space, goal)
        stopping = Stopping(Until.of(until, goal), budget, chosen, len(rivals))
        super().__init__(
            Ledger(space, goal, condition),
            chosen,
            stopping,
            budget=budget,
            baselines=rivals,
            given=given,
            seed=seed,
            store=store,
            simulator=simulator,
            venue=venue,
            previously=previously,
            same_simulator=same_simulator,
            retry_failed=retry_failed,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Trial:
        try:
            return self._ask()
        except StudyFinished:
            raise StopIteration from None

    def close(self) -> None:
        """Release the store, so that another study may open it."""
        awaited = self._ledger.pending or self._watch.state["doubt"]  # a check may be a job too
        if self._store.close.alive and not awaited and not self._store.is_overtaken():
            self._inbox.remove()
        self._store.close()

    def history(self) -> History:
        """The runs so far as arrays."""
        return self._stopping.shortened(self._budgeted())

    def _budgeted(self) -> History:
        with self._recording:
            history = replace(self._ledger.history(), draws=self._draws)
        if self.budget is None:
            return history
        reserved = runs_to_confirm(self.budget, history.deterministic, len(self._baselines))
        return replace(history, remaining=max(self.budget - history.spent - reserved, 0))

    def ask(self) -> Trial:
        """The next run to make. Runs that a kill cut off come first, as they were."""
        with self._thinking:
            try:
                return self._ask()
            except StudyFinished:
                if not self._stopping.insist():  # a loop may count on its whole budget
                    raise
            self._progress = self._progress | {"plan": None}
            return self._ask()

    def _ask(self) -> Trial:
        with self._thinking:
            self._settle_doubts()
            with self._recording:
                cut_off = self.runs[self._cut_off.pop(0)] if self._cut_off else None
            return self._trial(cut_off or self._new_run())

    def tell(self, trial: Trial | int, outputs: Any, *, seconds: float | None = None) -> None:
        """Store what the simulator returned for a trial or its id, and the `seconds` it took.

        None, or NaN or infinity in an output that counts, makes the run a failure.
        """
        if outputs is None:
            self.fail(trial, "The simulator returned None.", seconds=seconds)
            return
        with self._changing():
            run = self._pending(trial)
            outputs = plain.copy(outputs)
            self._finish(run.but(status="ok", outputs=outputs), seconds)
            self._require_match(outputs)

    def fail(
        self, trial: Trial | int, reason: str | BaseException = "", *, seconds: float | None = None
    ) -> None:
        """Record that a run gave no outputs. For an exception, its traceback is kept."""
        if isinstance(reason, BaseException):
            reason = "".join(traceback.format_exception(reason))
        text = str(reason).encode(errors="backslashreplace").decode()
        with self._changing():
            run = self._pending(trial)
            self._finish(run.but(status="failed", failure=text), seconds)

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
                held = self._store.write([run for run, _ in judged], {"progress": self._progress})
                for run, (_, values) in zip(held, judged, strict=True):
                    self._ledger.add(run, values)
                self._stopping.start_over(self._ledger.history())
                self._store.write(facts={"stopping": self._stopping.describe()})

    def result(self) -> Result:
        """What the runs so far say. It changes nothing that follows."""
        with self._thinking, self._recording:
            history = self.history()
            verdict = self._verdict(history) if len(history) else None
            if verdict is not None and self._store.close.alive:
                finished = history.asked - len(self._ledger.pending)
                noted = standing(verdict.params, verdict.loss, finished if verdict.runs else None)
                noted["standing"]["feasible"] = all(row["met"] for row in verdict.limits)
                self._store.write(
                    facts={"verdict": {"finished": finished, **vars(verdict)}} | noted
                )
            settings = self._facts | self._watched() | {"stopping": self._stopping.describe()}
            result = Result(list(self.runs), history, verdict, settings, self.store, self._method)
            result._condition = self._ledger.condition
            return result

    def _new_run(self) -> Run:
        history = self.history()
        if self.budget is not None and history.spent >= self.budget:
            self._stop(self._stopping.stopped or "budget")
            raise StudyFinished(f"All {self.budget} runs are used. Raise the budget to go on.")
        state, plan = self._progress["state"], self._progress["plan"]
        with self._recording:
            overdue = self._stopping.is_overdue(self._ledger.pending)
        # One usable run is owed. Any under way should give it, unless others have not.
        coming = len(history.pending) and not len(history.failed) + len(history.missed)
        if overdue and (len(history) or coming):
            raise self._stop(self._stopping.stopped or "time")
        if plan and history.remaining and not plan["search_over"]:
            plan = None  # confirmation showed a deterministic simulator, which frees its runs
        if plan:
            return self._confirm(history, plan)
        history = self._budgeted()
        reason = self._stopping.look(history, partial(self._advice, history), self.seed)
        history = self._stopping.shortened(history)
        if reason is None and is_exhausted(history, self._rng(2)):
            reason = "exhausted"
        if reason is None:
            with one_thread():
                proposal = self._method.propose(history, copy.deepcopy(state), self._rng(0))
            if proposal is not None:
                progress = {"state": plain.copy(proposal.state), "plan": None}
                point = self._checked(proposal.point)
                # A method that names the seed or a cheap level wants this very run.
                if proposal.replicate is None and proposal.level == -1:
                    point = instead_of_repeat(history, point, self._rng(3))
                params = self._space.at_level(self._decode(point), proposal.level)
                return self._start(params, "search", progress, proposal.replicate)
        return self._confirm(history, self._plan_confirmation(history, reason or "method"))

    def _plan_confirmation(self, history: History, reason: str) -> Plan:
        if not len(history):
            raise StudyFinished("The method has stopped without a usable run.")
        advice = self._advice(history)
        return make_plan(history, advice, self._decode(self._checked(advice.point)), reason)

    def _confirm(self, history: History, plan: Plan) -> Run:
        rivals, made = list(self._baselines.values()), history.asked - plan["first"]
        wanted = self._stopping.runs_to_confirm(plan.get("spent", 0), history.deterministic)
        if plan["search_over"] and made >= wanted:
            return self._after_confirmation(history, plan.get("reason", "method"))
        progress, turn = self._progress | {"plan": plan}, made % (1 + len(rivals))
        if turn:  # each round runs the winner on an unused seed, then every baseline on the same
            return self._start(rivals[turn - 1], "baseline", progress, history.asked - turn)
        return self._start(plan["params"], "confirmation", progress)

    def _after_confirmation(self, history: History, reason: str) -> Run:
        """Stop; or search on, if that ended on the emulator's word and real runs did not agree."""
        if reason not in ("converged", "loss") or self._stopping.stopped:
            raise self._stop(reason)
        if self._ledger.pending:
            raise StudyFinished("No more runs are needed, unless those under way disappoint.")
        if self._stopping.is_borne_out(lambda: self._verdict(history), history):
            raise self._stop(reason)
        self._progress = self._progress | {"plan": None}
        return self._new_run()

    def _stop(self, reason: str) -> StudyFinished:
        with self._changing():
            if reason != self._stopping.stopped:
                self._stopping.stop(reason)
                self._store.write(facts={"stopping": self._stopping.describe()})
        return StudyFinished(in_words(reason))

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

    def _verdict(self, history: History) -> Verdict:
        plan = self._progress["plan"]
        unfinished = plan and any(number >= plan["first"] for number in self._ledger.pending)
        return decide(history, self.runs, self._advice(history), None if unfinished else plan)

    def _advice(self, history: History) -> Recommendation:
        state = copy.deepcopy(self._progress["state"])
        with one_thread():
            return self._method.recommend(history, state, self._rng(1))

    def _checked(self, point: Any) -> Array:
        point = np.asarray(point, float)
        if point.shape != (self._space.dimension,) or not np.isfinite(point).all():
            raise RuntimeError(f"{self._method.describe()} gave the invalid point {point}.")
        return point

    def _decode(self, point: Array) -> Params:
        history = self.history()
        for row in history.rows_at(point)[:1]:
            if history.inside[row]:  # a replicate gets the very same values, with no rounding
                return self.runs[history.ids[row]].params
        space = self._space
        for share in (0, *np.geomspace(1e-6, 1, 13)):  # rounding for a template may cross where
            moved = space.snap((point + share * (space.origin - point))[None])[0]
            if space.obeyed_by(params := plain.copy(self._received(space.decode(moved)))):
                return params
        raise ValueError(
            f"The program would get {params!r:.300}, which breaks where. Widen its fields."
        )

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(self.runs), stream])
