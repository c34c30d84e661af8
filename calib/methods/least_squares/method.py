"""The default method for calibration."""

import numpy as np
from scipy.spatial.distance import cdist

from calib.arrays import Array
from calib.history import History
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.feasibility import Feasibility
from calib.methods.least_squares.acquisition import Information
from calib.methods.least_squares.model import Model
from calib.methods.least_squares.solver import Objective, descend
from calib.methods.least_squares.tune import T
from calib.methods.starting import far_point, first_step, tried, unexplored


class LeastSquares(Method):
    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal:
        space, n = history.space, len(history)
        d = space.dimension
        if history.asked == 0:
            return Proposal(space.origin)
        if n == 0 and len(history.failed) + len(history.missed):
            return Proposal(far_point(history, rng))
        if n <= min(T["maxinit"], max(2, int(T["ninit"] * d) + 1)):
            base = history.points[0] if n else space.origin
            return Proposal(first_step(history, base, T["first"], rng))
        if history.deterministic is None and n >= min(4 * (d + 1), 60) and not state.get("probed"):
            return Proposal(history.points[history.best_row()], state | {"probed": True})
        model, objective, at = self._solve(history, state, rng, T["kp"])
        info = Information(objective, at, model.standardise(history.pending))
        if T["acq"] == "kg":
            steps = info.steps(rng, T["cands"] if d <= 50 else 32)
            points = space.snap(model.centre + (at + steps) * model.unit)
            gains = info.gains(model.standardise(points))
            point = points[np.argmax(gains * (objective.feasibility.shortfall(points) < 0.05))]
        else:
            step = unexplored(rng.normal(size=(1, d)), model.posterior.inputs)
            step = step / np.sqrt((step**2).mean()) * T["maxstep"] * 0.7 ** np.arange(20)[:, None]
            change = ((model.residuals(at + step) - info.residuals) ** 2).sum(axis=1)
            expected = info.square + model.amplitude * (
                model.posterior.uncertainty(at[None])[0] + model.mixture[0]
            )
            ok = change <= T["half"] * expected
            point = model.centre + (at + step[ok.argmax() if ok.any() else -1]) * model.unit
        state = state | {
            "model": model.known,
            "walls": objective.feasibility.state,
            "optimum": model.centre + at * model.unit,
        }
        return Proposal(point, state)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        if len(history) < 3:
            return super().recommend(history, state, rng)
        model, objective, at = self._solve(history, state, rng, T["kr"])
        outcome = model.residuals(at[None])[0]
        best = int(model.squares.argmin())
        return Recommendation(
            model.centre + at * model.unit,
            float(history.goal.loss(outcome)),
            int(model.rows[best]),
            float(np.sqrt(model.squares[best] / len(outcome))),
            outcome,
        )

    def _solve(self, history, state, rng, caution):
        space = history.space
        d = space.dimension
        rows = np.arange(len(history))[-T["cap"] :]
        model = Model(history, rows, space.origin, space.spread, state.get("model"))
        feasibility = Feasibility(history, state.get("walls", {}))
        pull = T["tie"] * model.squares.min() / max(history.outcomes.shape[1], d)
        objective = Objective(model, feasibility, caution, model.standardise(space.origin), pull)
        low, high = model.standardise(np.zeros(d)), model.standardise(np.ones(d))
        starts = np.vstack(
            [
                history.points[rows[np.argsort(model.squares)[:3]]],
                state.get("optimum", space.origin),
            ]
        )
        if d <= 50 and T["starts"] > 1:
            starts = np.vstack([starts, space.sample(rng, 32)])
        starts = model.standardise(starts.clip(0, 1))
        order = np.argsort(objective(starts))[: T["starts"] if d <= 50 else 1]
        found = [
            descend(objective, starts[i], low, high, 20 if d <= 50 else T["itb"]) for i in order
        ]
        at = min(found, key=lambda pair: pair[1])[0]
        if space.lattice.any():
            at = model.standardise(space.snap((model.centre + at * model.unit)[None])[0])
            at = descend(
                objective,
                at,
                np.where(space.lattice, at, low),
                np.where(space.lattice, at, high),
                10,
            )[0]
        return model, objective, at
