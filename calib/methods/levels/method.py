"""Cheap runs search, and each real run corrects them. docs/levels.md describes it.

The state holds the `level` in use, the `inner` method's own state, the `queue` of `planning`, and
the ids of the real `tests` and of the `last` real run. A stage lasts from the end of one real run
to that of the next: it has its `first` id, and began with `known` real runs and `seen` cheap ones.
Once, before a stage, the level is `matched` to a real run, and cheap points in the queue are then
moved by the `shift`.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calib.emulation.levels import mapping
from calib.emulation.levels.fusion import Fusion
from calib.inference.target import target_values
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.levels import planning, stages
from calib.methods.starting import tried
from calib.problem.goals.goal import Goal
from calib.problem.goals.objective import Objective
from calib.problem.space.space import Space
from calib.records.history import History

_BY_CHANCE = 2.0  # standard deviations of a real run, by which a confirmation may lose to another


class MultiFidelity(Method):
    """Gives `inner` the corrected runs of the cheapest level that has not proved useless.

    With none left, or with enough real runs to do without, `inner` gets the real runs alone.
    """

    def __init__(self, inner: Method) -> None:
        self._inner = inner
        self._latest: tuple[Any, Fusion] | None = None

    def check(self, space: Space, goal: Goal) -> None:
        self._inner.check(space, goal)

    def describe(self) -> str:
        return self._inner.describe()

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal | None:
        state = self._staged(history, state)
        level = state["level"]
        if level == len(history.cheap):
            proposal = self._inner.propose(history, state["inner"], rng)
            return proposal and replace(proposal, state=state | {"inner": proposal.state})
        if not stages.is_timed(history):
            return Proposal(history.space.origin, state)
        cheap = history.cheap[level]
        if not state["matched"] and (row := mapping.matched_row(history, cheap)) is not None:
            view = _worst_first(mapping.against(history, cheap, row), state["seen"])
            if row == len(history) - 1 and stages.matches_on(history, state, view):
                return self._search(view, state, rng)
            state |= {"matched": True, "inner": {}, "first": history.asked, "seen": len(cheap)}
        fusion = self._fusion(history, state)
        paused = state["queue"] or stages.needs_anchor(history, cheap, fusion)
        if not paused and stages.goes_on(history, state, view := self._view(history, state)):
            if (repeat := stages.repeat(cheap, view, state)) is not None:
                return Proposal(repeat, state | {"repeated": True}, level=level)
            if proposal := self._search(view, state, rng):
                return replace(proposal, point=proposal.point + fusion.shift)
        if not state["queue"]:
            fusion = Fusion(history, level)
            advise = partial(self._advice, fusion, state, rng)
            state |= planning.plan(history, state, fusion, advise, rng) | {"shift": fusion.shift}
        return planning.next_queued(history, state)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        state = self._staged(history, state)
        level = state["level"]
        if level == len(history.cheap):
            return self._inner.recommend(history, state["inner"], rng)
        if len(history.cheap[level]) < mapping.LEAST_RUNS:
            return self._inner.recommend(history, {}, rng)
        fusion = Fusion(history, level)
        row, bar = _fallback(history, state, fusion)
        advice = self._advice(fusion, state, rng)
        return replace(advice, fallback=row, fallback_loss=bar, tests=state["tests"], level=level)

    def _search(self, view: History, state: State, rng: np.random.Generator) -> Proposal | None:
        found = self._inner.propose(replace(view, spent=len(tried(view))), state["inner"], rng)
        return found and replace(found, state=state | {"inner": found.state}, level=state["level"])

    def _advice(self, fusion: Fusion, state: State, rng: np.random.Generator) -> Recommendation:
        fused = fusion.tethered(fusion.as_real)
        minimising = isinstance(fused.goal, Objective)
        return self._inner.recommend(
            fused, state["inner"] if minimising else {"tests": state["tests"]}, rng
        )

    def _staged(self, history: History, state: State) -> State:
        """The state, with a new stage if a real run has ended, at a level that is still of use."""
        state = state or _at_level(0)
        while (level := state["level"]) < len(history.cheap):
            cheap = history.cheap[level]
            if state["known"] != (known := len(tried(history)) - len(history.pending)):
                state = state | {"first": history.asked, "known": known, "seen": len(cheap)}
                if not (cheap.noisy or isinstance(history.goal, Objective)):
                    state["inner"] = {}  # its descent is on the last correction
            if stages.stands_alone(history):
                return _at_level(len(history.cheap))
            if not stages.is_useless(history, cheap, self._fusion(history, state)):
                break
            state = _at_level(level + 1)
        return state

    def _fusion(self, history: History, state: State) -> Fusion:
        """As at the start of the stage. It follows from the runs, and is kept only to save time."""
        level, seen = state["level"], state["seen"]
        lost = len(history.failed), len(history.missed)
        key = history.goal, level, seen, history.ids.tobytes(), lost, history.cheap[level].noisy
        if self._latest is None or self._latest[0] != key:
            cheap = list(history.cheap)
            cheap[level] = cheap[level].only(np.arange(seen))
            self._latest = key, Fusion(replace(history, cheap=tuple(cheap)), level)
        return self._latest[1]

    def _view(self, history: History, state: State) -> History:
        """What the inner method searches on."""
        fusion = self._fusion(history, state)
        view = fusion.tethered(fusion.corrected(history.cheap[state["level"]]))
        searching = not view.noisy and state["seen"] and not isinstance(view.goal, Objective)
        return _worst_first(view, state["seen"]) if searching else view


def _fallback(history: History, state: State, fusion: Fusion) -> tuple[int, float]:
    """The best real run, and the loss above which a confirmation is clearly worse than that."""
    rows, losses = np.arange(len(history)), history.losses
    if fusion.noisy:
        # The correction would take a bad confirmation for noise, and so excuse it.
        searched = np.flatnonzero(history.ids <= state.get("last", history.asked))
        if 0 < len(searched) < len(history):
            rows, fusion = searched, Fusion(history.only(searched), state["level"])
        assert fusion.bias is not None
        means = (fusion.bias.mean(history.points) - history.goal.offset) / history.scale
        losses = np.maximum(losses, history.goal.loss(means))  # so that luck chooses no run
    broken = (history.excesses > 0).sum(axis=1)
    row = int(rows[np.lexsort([losses[rows], broken[rows], ~history.inside[rows]])[0]])
    return row, float(losses[row] + _BY_CHANCE * fusion.noise)


def _worst_first(view: History, seen: int) -> History:
    """Of the runs before this stage. A search would take those after the best for a dead end."""
    earlier = np.argsort(-target_values(view)[:seen], kind="stable")
    return view.only(np.append(earlier, np.arange(seen, len(view))))


def _at_level(level: int) -> State:
    return {
        "level": level,
        "inner": {},
        "queue": [],
        "tests": [],
        "known": None,
        "matched": False,
        "testing": False,
    }
