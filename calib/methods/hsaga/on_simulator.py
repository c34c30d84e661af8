"""HSAGA with the mean of a few runs as its fitness.

The state holds the `evolution`, the `points` being measured with the `ids` of their runs, and a
`queue` of the runs still to make, each a row of `points` and a replicate number.
"""

from dataclasses import dataclass, replace

import numpy as np

from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.hsaga.breeding import Breeder
from calib.methods.hsaga.evolution import Evolution, Settings, distinct, first_batch
from calib.methods.starting import tried
from calib.methods.visits import among
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array


@dataclass(frozen=True)
class OnSimulator(Method):
    settings: Settings

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal | None:
        if not state:
            rows = np.argsort(history.losses, kind="stable")
            known = history.points[rows[(history.inside & _first_visits(history))[rows]]]
            known = known if len(known) else history.space.origin[None]
            batch = first_batch(history.space, known, self.settings.population, rng)
            state = self._measuring(Evolution(batch), history)
        while not (queue := _useful(state["queue"], history)):
            evolution, breeder = Evolution(**state["evolution"]), Breeder(history.space, rng)
            if evolution.is_over(self.settings):
                return None
            if among(evolution.batch, history.pending).any():
                state = self._with_spare(state, evolution, history, breeder)
            else:
                state = self._measuring(_advanced(evolution, state, history, breeder), history)
        (row, replicate), *state["queue"] = queue
        state["ids"][row].append(history.asked)
        return Proposal(state["points"][row], state, min(replicate, history.asked))

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        """The best mean among points with all their replicates; fewer would favour luck."""
        counts = np.bincount(history.sites)[history.sites]
        wanted = 1 if history.deterministic else self.settings.replicates
        enough = counts >= min(wanted, counts[history.inside].max(initial=0))
        return super().recommend(replace(history, inside=history.inside & enough), state, rng)

    def _measuring(self, evolution: Evolution, history: History) -> State:
        points = evolution.batch
        rows = distinct(points)
        new = rows[~among(points[rows], tried(history))].tolist()
        return {
            "evolution": vars(evolution),
            "points": points,
            "ids": [[] for _ in points],
            "queue": [] if evolution.is_over(self.settings) else self._runs_of(new),
        }

    def _with_spare(
        self, state: State, evolution: Evolution, history: History, breeder: Breeder
    ) -> State:
        """Workers that would wait for the end of a batch try a neighbour of the best point."""
        spares = breeder.perturbed(evolution.candidates[[0] * 10], evolution.temperature)
        spare = spares[np.argmin(among(spares, tried(history)))]
        return state | {
            "points": np.vstack([state["points"], spare]),
            "ids": [*state["ids"], []],
            "queue": self._runs_of([len(state["points"])]),
        }

    def _runs_of(self, rows: list[int]) -> list[list[int]]:
        return [[row, number] for row in rows for number in range(self.settings.replicates)]


def _first_visits(history: History) -> Array:
    return history.sites == np.arange(len(history))


def _useful(queue: list[list[int]], history: History) -> list[list[int]]:
    return [run for run in queue if run[1] == 0 or not history.deterministic]


def _advanced(evolution: Evolution, state: State, history: History, breeder: Breeder) -> Evolution:
    """The next step, with each finished spare in the place of a worse point of the batch."""
    points, size = state["points"], len(evolution.batch)
    measured = zip(points, state["ids"], strict=True)
    losses = np.array([_loss(point, ids, history) for point, ids in measured])
    for spare in range(size, len(points)):
        worst = losses[:size].argmax()
        if losses[spare] < losses[worst] and not among(points[[spare]], history.pending)[0]:
            points[worst], losses[worst] = points[spare], losses[spare]
    return replace(evolution, batch=points[:size]).advance(losses[:size], breeder)


def _loss(point: Array, ids: list[int], history: History) -> float:
    # By id too, since a program may be given its values rounded.
    rows = np.union1d(history.rows_at(point), np.flatnonzero(np.isin(history.ids, ids)))
    if not len(rows):
        return np.inf
    if breach := _breach(history, rows):  # worse than any point that keeps the limits (Deb 2000)
        return float(history.losses.max() + (np.ptp(history.losses) or 1) * (1 + breach))
    return float(history.goal.loss(history.outcomes[rows].mean(axis=0)))


def _breach(history: History, rows: Array) -> float:
    """How far these runs are past the limits, in deviations of each output over all runs."""
    goal, total = history.goal, 0.0
    for at, (_, limit) in enumerate(goal.limits if isinstance(goal, Objective) else [], 1):
        excess = limit.excess(history.outcomes[rows, at])
        measure = excess.mean() if limit.chance is None else np.quantile(excess, limit.chance)
        total += max(measure, 0) / (history.outcomes[:, at].std() or 1)
    return total
