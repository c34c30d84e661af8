"""One look at the runs so far: the model, its optimum, and the runs worth making next."""

import numpy as np
from scipy.spatial.distance import cdist

from calib.methods.base import State
from calib.methods.feasibility import Feasibility
from calib.methods.least_squares.acquisition import Information
from calib.methods.least_squares.focus import Focus
from calib.methods.least_squares.model import Model
from calib.methods.least_squares.solver import MANY_PARAMETERS, Objective, descend
from calib.methods.starting import tried
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.support.arrays import Array

_MOST_PARTS = 12
_TIED = 4.0  # times the variance of the runs' mean; more begins to cost loss


class Search:
    """A `final` search is for a recommendation: it is more cautious, and may take longer.

    A `defiant` search ignores the walls around failing regions.
    """

    def __init__(
        self,
        history: History,
        focus: Focus,
        state: State,
        rng: np.random.Generator,
        *,
        final: bool = False,
        defiant: bool = False,
    ) -> None:
        self._history, self._focus, self._rng = history, focus, rng
        self._space, self._frame = history.space, focus.frame
        self._many = history.space.dimension > MANY_PARAMETERS
        self.model = Model(history, focus, state.get("tuning"))
        previous = self._frame.inputs(state["optimum"]) if "optimum" in state else None
        if not focus.zoomed:
            best = self.model.posterior.inputs[self.model.squares.argmin()]
            parts = self._parts() if final else []
            self.model.sharpen(best if previous is None else previous, parts)
        self.feasibility = Feasibility(history, state.get("walls", {}))
        if defiant:
            self.feasibility.lift()
        # The weight of the model's variance. Many parameters leave it many ways to be wrong.
        caution = (0.5 if final else 0.3) if self._many else (0.1 if final else 0.02)
        self._objective = Objective(self.model, self.feasibility, caution, self._pull(final))
        self._at = self._minimise(previous)
        self.optimum = self._points(self._at[None])[0]
        self.outcome = self.model.residuals(self._at[None])[0]

    def state(self) -> State:
        return {
            "tuning": self.model.tuning,
            "walls": self.feasibility.state,
            "optimum": self.optimum,
        }

    def informative_points(self, count: int, *, greedy: bool) -> Array:
        """Up to `count` new points near the optimum; with `greedy`, the first is right on it."""
        rng, frame, lattice = self._rng, self._frame, self._space.lattice
        information = Information(self._objective, self._at, frame.inputs(self._history.pending))
        tries = 24 if self._many else 96
        directions = information.directions(rng, tries + count - 1)
        sizes = self._longest_step() * 10 ** (-2.5 * rng.random((tries, 1)) ** 2)
        sizes[0] = 0
        steps = directions[:tries] * sizes
        steps[-tries // 8 :, lattice] *= 5  # or a parameter with few values might never move
        points = self._points(np.clip(self._at + steps, self._focus.low, self._focus.high))
        worth = information.gains(frame.inputs(points))
        worth[0] = np.inf if greedy else worth[0]
        allowed = np.flatnonzero(self._allowed(points))
        if not len(allowed):
            return points[:0]
        best = allowed[worth[allowed].argmax()]
        others = self._points(self._at + directions[tries:] * max(sizes[best, 0], 0.02))
        return np.vstack([points[best], others[self._allowed(others)]])

    def hopeful_point(self) -> Array:
        """Where, in the whole cube, the fit might be best if the model errs in its favour."""
        points = self._space.sample(self._rng, 200)
        mean, variance = self.model.predict(self._frame.inputs(points))
        bound = np.linalg.norm(mean, axis=1) - 2 * np.sqrt(variance)
        return points[np.where(self._allowed(points), bound, np.inf).argmin()]

    def _parts(self) -> list[slice]:
        """The named outputs, if they are few and the runs enough to tune a kernel for each."""
        goal, runs = self._history.goal, len(self._focus.rows)
        assert isinstance(goal, Observations)
        worthwhile = self.model.noisy and runs > self._space.dimension + 1 and not self._many
        return list(goal.slices.values()) if worthwhile and len(goal.slices) <= _MOST_PARTS else []

    def _pull(self, final: bool) -> float:
        """The cost of each squared standard deviation between a point and the start."""
        history, dimension = self._history, self._space.dimension
        if self._focus.zoomed:
            return 0.0
        outputs, worth = history.outcomes.shape[1], 0.01 * self.model.squares.min()
        # With fewer outputs than parameters the fit soon gets good by a long way round. Keep
        # pulling it back as new directions are learned, and let go only to polish it at the end.
        polishing = history.remaining is not None and history.remaining < history.spent / 4
        if outputs < dimension and not polishing:
            worth = max(worth, 1e-3 * outputs * history.losses[:9].min() ** 2)
        pull = worth / max(outputs, dimension)
        if final and self.model.noisy:
            # Fits that differ by less than the model's own error are tied. Without this, noise
            # carries the optimum to the bounds along directions that the data leave open.
            pull = max(pull, _TIED * self.model.least_noise / len(self._focus.rows) / dimension)
        return pull

    def _longest_step(self) -> float:
        """In the model's units, for each coordinate."""
        model = self.model
        if not self._many or len(self._focus.rows) > self._space.dimension:
            return 1.0 if model.noisy else 0.4
        # Fewer runs than parameters cannot tell a bend from a slope, so the model would not see
        # the harm in a long step. Go no further than it takes to stand clear of the noise.
        change = model.amplitude * model.posterior.kernel.gradient_variance().sum()
        least = 0.5 if model.trend else 0.2  # a sparse output has few bends to be misled by
        return float(np.clip(np.sqrt(20 * model.noise / (change + 1e-300)), least, 1))

    def _allowed(self, points: Array) -> Array:
        """Which points are clear of the walls, or as clear as any, and would not be a repeat."""
        history, shortfall = self._history, self.feasibility.shortfall(points)
        allowed = shortfall < shortfall.min(initial=np.inf) + 0.02
        if self._many and not self._space.lattice.all():
            return allowed
        spent = history.pending if self.model.noisy else tried(history)[-2000:]
        return allowed & ~(cdist(points, spent, "sqeuclidean") < 1e-25).any(axis=1)

    def _points(self, inputs: Array) -> Array:
        return self._space.snap(self._frame.points(inputs))

    def _minimise(self, previous: Array | None) -> Array:
        focus, objective = self._focus, self._objective
        starts = [self.model.posterior.inputs[np.argsort(self.model.squares)[:3]]]
        if previous is not None:
            starts.append(previous)
        if not self._many and not focus.zoomed:
            starts.append(self._frame.inputs(self._space.sample(self._rng, 32)))
        inputs = np.clip(np.vstack(starts), focus.low, focus.high)
        chosen = inputs[np.argsort(objective(inputs))[: 1 if self._many or focus.zoomed else 2]]
        found = [descend(objective, start, focus.low, focus.high) for start in chosen]
        at = min(found, key=lambda pair: pair[1])[0]
        return self._on_lattice(at) if self._space.lattice.any() else at

    def _on_lattice(self, at: Array) -> Array:
        """Try the nearest whole values, letting the other parameters make up for the rounding."""
        lattice, focus = self._space.lattice, self._focus
        scatter = np.append(0, np.geomspace(0.01, 1, 31))[:, None]
        nearby = at + lattice * scatter * self._rng.normal(size=(32, len(at)))
        rounded = self._frame.inputs(self._points(nearby))
        rounded = np.unique(np.where(lattice, rounded, at), axis=0)
        found = [
            descend(self._objective, start, *np.where(lattice, start, [focus.low, focus.high]))
            for start in rounded[np.argsort(self._objective(rounded))[: 1 if self._many else 2]]
        ]
        return min(found, key=lambda pair: pair[1])[0]
