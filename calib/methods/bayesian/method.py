"""The default method for minimising.

The state holds the emulator's `tuning`, the `champions` of its front, the open `blocks` of runs
that share a seed, the counts of `probes` for noise and of `revisits` to unusual seeds, and the
count of runs from which a surprising one may be repeated, `recheck`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from calib.emulation.policy.emulator import CONFIDENCE, PolicyEmulator
from calib.emulation.policy.kernel import UNUSED_SEED
from calib.emulation.policy.limits import ChanceLimit, EventLimit
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.bayesian import repeats
from calib.methods.bayesian.blocks import next_block, unusual_block
from calib.methods.bayesian.front import Front, search_front
from calib.methods.bayesian.initial_design import initial_point, is_initial
from calib.methods.bayesian.search import hedged, lowest, trust_region
from calib.methods.bayesian.uncertainty_reduction import UncertaintyReduction
from calib.methods.starting import far_point, tried
from calib.methods.visits import among, shortfalls
from calib.problem.goals.goal import Goal
from calib.problem.goals.objective import Objective
from calib.problem.space.space import Space
from calib.records.history import History
from calib.support.arrays import Array

_RECHECK_GROWTH = 1.3
_PROBE_EVERY = 9  # a failure by chance beside the optimum would otherwise rule it out for good
_MOST_REVISITS = 8
_AT_RANDOM = 1 / 3  # of the runs that leave a block for a new seed
_SLACK = 3.0  # standard errors of room, with which a limit no longer binds
_LOCAL = 0.5  # the share of runs that stay in a trust region
_GLOBAL_RUNS = 16  # the first, which do not
_DRAWS_TRIED = 4


@dataclass(frozen=True)
class _Choice:
    point: Array | None  # None once all of a small lattice are known
    block: list[int]  # the ids of the runs whose seed it shares
    state: State
    replicate: int | None = None  # of a chosen draw


class Bayesian(Method):
    """Bayesian optimisation of noisy objectives under limits, through their parts where they show.

    It searches a Gaussian process (with HSAGA for allocations), runs the simulator where that may
    change which point is best, and refits. Runs share a seed for as long as that pays.
    """

    serves_levels = serves_limits = serves_several_objectives = True

    def check(self, space: Space, goal: Goal) -> None:
        if not isinstance(goal, Objective):
            raise ValueError("Bayesian minimises an objective. To calibrate, leave method out.")

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal | None:
        block, others = next_block(history, state.get("blocks", []))
        state = {"probes": 0, "recheck": 0, "revisits": 0} | state | {"blocks": others}
        choice = _without_model(history, state, block, rng)
        choice = choice or _with_model(history, state, block, rng)
        if choice.point is None:
            return None
        ids = [*choice.block, history.asked]
        if choice.replicate is not None:
            return Proposal(choice.point, choice.state, choice.replicate)
        blocks = [*others, {"ids": ids, "point": history.space.snap(choice.point[None])[0]}]
        replicate = None if history.deterministic else ids[0]
        return Proposal(choice.point, choice.state | {"blocks": blocks}, replicate)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        if len(history) < 3 or _is_flat(history):
            return super().recommend(history, state, rng)
        rows, history = repeats.modelled(history)
        emulator, front, _ = _solve(history, state, rng, final=True)
        model, best, means = emulator.objectives[0], front.points[0], emulator.means(history.points)
        if history.deterministic:
            centres, units = np.transpose([(m.centre, m.unit) for m in emulator.objectives])
            means = (history.outcomes[:, : len(units)] - centres) / units
        reaches = front.reaches(means)[:, 0].min(axis=1)
        row = int(np.lexsort((-reaches, shortfalls(history, emulator), ~history.inside))[0])
        is_noisy = history.deterministic is False
        if is_noisy and not emulator.objectives[1:]:
            best = hedged(emulator, history.space, best)
        if history.inside[row] and (len(history.failed) or is_initial(history)):
            best = history.points[row]  # the emulator's own optimum is too much of a guess
        # Confirmation has other seeds than the fallback had, so it gets the benefit of the doubt.
        bar = float(model.estimate(history.points[row], 2, of_run=True))
        champions = np.unique(front.points, axis=0) if emulator.objectives[1:] else front.points[:0]
        return Recommendation(
            best,
            float(model.estimate(best, 0)),
            int(rows[row]),
            bar,
            predict=emulator.predict,
            spread=model.spread,
            struck=model.struck_seeds() if is_noisy else 0,
            front=[
                (x, np.array([m.estimate(x, 0) for m in emulator.objectives])) for x in champions
            ],
        )


def _is_flat(history: History) -> bool:
    assert isinstance(history.goal, Objective)
    return not np.ptp(history.outcomes[:, : history.goal.width], axis=0).any()


def _misses_a_limit_alike(history: History) -> bool:
    """Then nothing says where it holds, and a model would stay where the objective is lowest."""
    assert isinstance(history.goal, Objective)
    limited = zip(history.outcomes.T[len(history.goal.names) :], history.goal.limits, strict=False)
    return any(not np.ptp(values) and limit.excess(values)[0] > 0 for values, (_, limit) in limited)


def _without_model(
    history: History, state: State, block: list[int], rng: np.random.Generator
) -> _Choice | None:
    if is_initial(history):
        assert isinstance(history.goal, Objective)
        # A limit is on a level, which common random numbers would hide.
        return _Choice(initial_point(history, rng), [] if history.goal.limits else block, state)
    if (point := repeats.for_noise(history, state["probes"])) is not None:
        return _Choice(point, [], state | {"probes": state["probes"] + 1})
    if _is_flat(history):
        return _Choice(far_point(history, rng), block, state)
    if _misses_a_limit_alike(history):
        return _Choice(far_point(history, rng), [], state)
    if (point := repeats.for_extreme(history)) is not None:
        return _Choice(point, [], state)
    return None


def _with_model(
    history: History, state: State, block: list[int], rng: np.random.Generator
) -> _Choice:
    _, modelled = repeats.modelled(history)
    emulator, front, state = _solve(modelled, state, rng)
    due, best, replicate = history.asked >= state["recheck"], front.points[0], None
    if due and (point := repeats.for_surprise(modelled, emulator)) is not None:
        return _Choice(point, [], state | {"recheck": _RECHECK_GROWTH * history.asked})
    if len(modelled.failed) and history.asked % _PROBE_EVERY == 0 and not emulator.objectives[1:]:
        emulator.feasibility.lift()
        point = lowest(modelled, emulator, best, rng)
        if not among(point[None], tried(history))[0]:
            return _Choice(point, block, state)
    anywhere = history.space.sample(rng, 256)
    # Runs at random points are spared only where neither a front nor a limit needs them.
    is_free = not emulator.objectives[1:] and (emulator.margins(best[None])[1] > _SLACK).all()
    may_revisit = is_free and state["revisits"] < _MOST_REVISITS
    if may_revisit and (ids := unusual_block(modelled, emulator.objectives[0], state["blocks"])):
        points, block, state = anywhere, ids, state | {"revisits": state["revisits"] + 1}
    else:
        region = _local_points(history, emulator, front, rng)
        reduction = UncertaintyReduction(modelled, emulator, front, region, rng)
        # Once the second seed's block shows that sharing gains little, new ones may meet a loss.
        is_idle = is_free and emulator.objectives[0].is_own_noise(best)
        block = [] if is_idle and _has_compared_seeds(history) else block
        points, shared, replicate = _by_reduction(history, emulator, reduction, best, block)
        # The model may have the seed effect's shape wrong, and ask only where it is right.
        if block and not shared and is_free and rng.random() < _AT_RANDOM:
            points = reduction.at_random
        block = shared
    if history.remaining == 1:  # without noise, or beside failures, best must be a run
        points = np.vstack([best, points])
    point = _first_new(np.vstack([points, anywhere]), history, modelled, block)
    return _Choice(point, block, state, replicate)


def _solve(
    history: History, state: State, rng: np.random.Generator, final: bool = False
) -> tuple[PolicyEmulator, Front, State]:
    starts, tuning = (
        state.get("champions", history.points[[history.best_row()]]),
        state.get("tuning", {}),
    )
    if final and tuning:
        tuning = tuning | {"outputs": [one | {"due": 0} for one in tuning["outputs"]]}
    confidence = CONFIDENCE if final else _confidence(history)
    emulator = PolicyEmulator(history, starts[0], tuning, confidence)
    if emulator.objectives[1:]:
        front = search_front(history, emulator, starts, final, rng)
    else:
        front = Front.at(lowest(history, emulator, starts[0], rng))
    return emulator, front, state | {"tuning": emulator.tuning, "champions": front.points}


def _confidence(history: History) -> float:
    """Early runs find where a limit lies, and late ones test the plan on the safe side of it."""
    if history.deterministic is not False:
        return CONFIDENCE
    left = history.spent if history.remaining is None else history.remaining
    return float(ndtr(ndtri(CONFIDENCE) * history.spent / max(history.spent + left, 1)))


def _local_points(
    history: History, emulator: PolicyEmulator, front: Front, rng: np.random.Generator
) -> Array | None:
    """Candidates for a run near the front, or None for one that may go anywhere.

    A model that is smoother than the simulator asks for distant runs, which never show it wrong.
    """
    space, frame = history.space, emulator.objectives[0].frame
    if len(history) < _GLOBAL_RUNS or space.allocations or rng.random() > _LOCAL:
        return None
    if any(isinstance(limit, EventLimit) for limit in emulator.limits):
        return None  # where it is safe, a yes or no tells next to nothing
    return trust_region(space, frame, front.points, rng)


def _by_reduction(
    history: History,
    emulator: PolicyEmulator,
    reduction: UncertaintyReduction,
    best: Array,
    block: list[int],
) -> tuple[Array, list[int], int | None]:
    """Points to run, the most instructive first, and the block or the replicate to run them in.

    The seed is a new one, the block's, or one whose draw decides a limit's chance.
    """
    draws = history.draws
    options: list[tuple[float, list[int], int | None]]
    options = [(draws.seed(history.asked) if draws else UNUSED_SEED, [], None)]
    if block and not any(isinstance(limit, EventLimit) for limit in emulator.limits):
        options.append((history.seeds[history.ids == block[0]][0], block, None))
        if not _has_compared_seeds(history):
            del options[0]
        elif len(block) > 1 and reduction.is_settled:  # only an unusual seed can still surprise
            del options[1]
    chances = [limit for limit in emulator.limits if isinstance(limit, ChanceLimit)]
    if draws and chances and history.asked % 3:  # the other runs keep the draws representative
        spare = draws.spare(history.asked).tolist()
        seeds = np.array([draws.seed(replicate) for replicate in spare])
        distances = np.min([limit.distances(best, draws.rows(seeds)) for limit in chances], axis=0)
        options += [(seeds[at], [], spare[at]) for at in np.argsort(distances)[:_DRAWS_TRIED]]
    gains = np.array([reduction.gains(seed) for seed, _, _ in options])
    chosen = gains.max(axis=1).argmax()
    return reduction.runs[np.argsort(-gains[chosen], kind="stable")], *options[chosen][1:]


def _has_compared_seeds(history: History) -> bool:
    """The second seed's block is what shows how far seeds disagree about differences."""
    return history.deterministic is False and len(np.unique(history.seeds)) > 2


def _first_new(
    points: Array, history: History, modelled: History, block: list[int]
) -> Array | None:
    if history.deterministic is not False:
        new = ~among(points, tried(history))
        if new.any() or history.deterministic:
            return points[new.argmax()] if new.any() or len(history.pending) else None
    in_block = history.points[np.isin(history.ids, block)]
    return points[among(points, np.vstack([history.pending, in_block, modelled.failed])).argmin()]
