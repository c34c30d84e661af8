"""One look at the runs so far: the emulator, its optimum, and the runs worth making next."""

from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.spatial.distance import cdist

from calib.emulation.feasibility import Feasibility
from calib.emulation.frame import wide_ranges
from calib.emulation.outcomes import OutcomeEmulator
from calib.emulation.region import Region
from calib.inference.mode import EmulatedTarget, lowest
from calib.inference.settings import Settings
from calib.inference.solver import MANY_PARAMETERS, Squares
from calib.inference.target import Target
from calib.methods.base import State
from calib.methods.least_squares.acquisition import KnowledgeGradient
from calib.methods.least_squares.path import damped_path
from calib.methods.starting import middle, start, tried
from calib.problem.goals.groups import Parts
from calib.records.history import History
from calib.support.arrays import Array

_MOST_PARTS = 12  # named outputs that may each get a kernel
_TIED = 4.0  # times the variance of the runs' mean; more begins to cost loss
# The ridge, in mean squared residuals. From the middle of the ranges it is a normal prior with
# their spread, as in iteratively regularised Gauss-Newton, and relaxes to the second once it leaves
# under `_LEAST_GAIN` of the target to be gained. Any other start only settles ties.
_SHRINKING, _FAINT = (1.0, 1e-2), 1e-4
_LEAST_GAIN = 0.05
# Its least, as a share of the first runs' best, where outputs are fewer than parameters. The second
# is for very wide ranges, which would drift into saturation.
_PULLS = 1e-3, 1e-2
# The weight of the emulator's variance, in a search and in a final one. Many parameters, the second
# pair, leave it many ways to be wrong.
_VARIANCE_PENALTIES = (0.02, 0.1), (0.3, 0.5)
_INERT = 1e-4  # of the residuals: an effect under this, over a prior's spread, is none
_EXACT_STEP, _NOISY_STEP = 0.4, 1.5  # the longest, in the model's units
_DECADES = 2.5  # by which the shortest falls below that
_RUNGS, RUNS_A_RUNG = 5, 4  # the most steps of a ladder, and the fewest runs for each
_SCATTER, _LEAST_STEP = 0.3, 0.02  # around a step: as a share of its length, and in those units


class Search:
    """A `final` search is for a recommendation: it is more cautious, and may take longer.

    A `probing` search ignores the constraints around failing regions, to test them.

    Attributes:
        optimum: The point where the emulated target is lowest.
        outcome: The mean outcome expected there.
    """

    def __init__(
        self,
        history: History,
        target: Target,
        region: Region,
        state: State,
        rng: np.random.Generator,
        *,
        final: bool = False,
        probing: bool = False,
    ) -> None:
        self._history, self._space, self._rng = history, history.space, rng
        self._start, self._is_restart = start(history.space), "base" in state
        self._many = history.space.dimension > MANY_PARAMETERS
        self.emulator = emulator = OutcomeEmulator(history, region, state.get("tuning"))
        self._frame, self._at = (
            emulator.frame,
            emulator.frame.inputs(state.get("optimum", region.centre)),
        )
        if not region.local:
            emulator.sharpen(self._at, self._parts() if final else [])
        self._feasibility = Feasibility(history, state.get("feasibility", {}))
        if probing:
            self._feasibility.lift()
        self._solve(target.sized_to(emulator.fitted) if emulator.noisy else target, final)
        if len(target.scores) and (final or emulator.tuning is not state.get("tuning")):
            self._learn_settings(final)

    def state(self) -> State:
        return {
            "tuning": self.emulator.tuning,
            "feasibility": self._feasibility.state,
            "optimum": self.optimum,
            "scores": self.squares.target.scores,
        }

    def informative_points(self, count: int, *, greedy: bool) -> Array:
        """Up to `count` new points near the optimum; with `greedy`, the first is right on it."""
        rng, frame = self._rng, self._frame
        knowledge = KnowledgeGradient(self.squares, self._at, frame.inputs(self._history.pending))
        tries = (24 if self._many else 96) + 3 * (count - 1)
        directions = knowledge.directions(rng, tries)
        # While directions are scarce, a short step would waste one.
        decades = 0 if self._lacks_directions() else _DECADES
        sizes = self._longest_step() * 10 ** (-decades * rng.random((tries, 1)) ** 2)
        sizes[0] = 0
        inputs = self._stepped(self._at, directions * sizes)
        candidates = self._points(inputs.clip(*frame.bounds))
        if not len(points := self._new(candidates)):
            return points
        greedy &= np.array_equal(points[0], candidates[0])
        return points[knowledge.choose(frame.inputs(points), count, given=int(greedy))]

    def ladder(self, count: int) -> Array:
        """Up to `count` new points: steps of several lengths, and runs scattered around those.

        Whichever step turns out best then has its slopes already, so a round is a whole iteration.
        """
        rng, frame = self._rng, self._frame

        def solve(squares: Squares, starts: Array) -> Array:
            return lowest(squares, self._space, frame, starts, rng)

        rungs = list(
            islice(damped_path(self.squares, self._at, ~self._space.lattice, solve), _RUNGS)
        )
        order = np.append(0, 1 + rng.permutation(len(rungs) - 1))
        exact = np.array(rungs)[order[: count // RUNS_A_RUNG]]
        centres = rng.choice(rungs, count)
        sizes = _SCATTER * np.sqrt((centres**2).mean(axis=1, keepdims=True))
        directions = KnowledgeGradient(self.squares, self._at, exact[:0]).directions(rng, count)
        steps = rng.permutation(directions) * sizes.clip(_LEAST_STEP, _EXACT_STEP)
        inputs = self._stepped(centres, steps)
        # Runs that were cut off at a bound would show no slope across it, so they rebound.
        scattered = self._points(2 * inputs.clip(*frame.bounds) - inputs)
        return self._new(np.vstack([self._points(exact), scattered]))[:count]

    def inert(self) -> Array:
        """The coordinates that seem to do nothing here, as on a plateau."""
        jacobian = self.emulator.linearise(self.optimum)[1] * self._space.spread
        return np.linalg.norm(jacobian, axis=0) < _INERT * np.linalg.norm(self.outcome)

    def _solve(self, target: Target, final: bool) -> None:
        penalty = _VARIANCE_PENALTIES[self._many][final]
        self.squares = EmulatedTarget(self.emulator, target, self._feasibility, penalty)
        squares, frame = self.squares, self._frame
        squares.start = frame.inputs(self._start)
        starts = [self.emulator.process.inputs[np.argsort(squares.at_runs)[:3]], self._at]
        if not self._many and not self.emulator.region.local:
            starts.append(frame.inputs(self._space.sample(self._rng, 32)))
        precise = final and not self._many
        for ridge in self._ridges(final):
            squares.ridge = ridge
            at = lowest(squares, self._space, frame, np.vstack(starts), self._rng, precise)
            self._at, self.optimum = at, self._points(at[None])[0]
            self.outcome = self.emulator.mean(self.optimum[None])[0]
            expected = target.values(self.optimum[None], self.outcome[None])[0]
            if expected < (1 - _LEAST_GAIN) * squares.at_runs.min():
                break

    def _learn_settings(self, final: bool) -> None:
        jacobian = self.emulator.linearise(self.optimum)[1] * self._space.spread
        scores = Settings(self.squares.target, self.outcome, jacobian).centre
        self._solve(replace(self.squares.target, scores=scores), final)

    def _parts(self) -> list[Array]:
        """The named outputs, if they are few and the runs enough to tune a kernel for each.

        The exact entries of a noisy one count as another.
        """
        goal = self.emulator.goal
        enough = len(self.emulator.fitted) > self._space.dimension + 1 and not self._many
        wanted = self.emulator.noisy and enough and len(goal.slices) <= _MOST_PARTS
        return Parts(goal.groups, self._history.exact_entries).entries() if wanted else []

    def _ridges(self, final: bool) -> Array:
        """Costs of each squared standard deviation from the start, to be tried in turn."""
        history, emulator, dimension = self._history, self.emulator, self._space.dimension
        if emulator.region.local:
            return np.zeros(1)
        central = np.allclose(self._start, middle(self._space))
        shrinking = central and not final
        # With many parameters the variance penalty holds a search back, and a restart must stray.
        shares = _SHRINKING[self._many or self._is_restart :] if shrinking else [_FAINT]
        worth = np.multiply(shares, self.squares.at_runs.min())
        outputs = history.outcomes.shape[1]
        # With fewer outputs than parameters the fit soon gets good by a long way round. Keep
        # pulling it back as new directions are learned, and let go only to polish it at the end.
        polishing = history.remaining is not None and history.remaining < history.spent / 4
        if outputs < dimension and not polishing:
            first = outputs * history.losses[:9].min() ** 2 * self.squares.gain
            wide = shrinking and wide_ranges(self._space).any()
            worth = np.maximum(worth, first * _PULLS[bool(wide)])
        ridge = worth / max(outputs, dimension)
        if final and emulator.noisy:
            # Fits that differ by less than the emulator's own error are tied. Without this, noise
            # carries the optimum to the bounds along directions that the data leave open.
            error = emulator.least_noise * self.squares.gain / len(emulator.fitted)
            ridge = np.maximum(ridge, _TIED * error / dimension)
        return ridge

    def _lacks_directions(self) -> bool:
        return self._many and len(self.emulator.fitted) <= self._space.dimension

    def _longest_step(self) -> float:
        emulator = self.emulator
        if not self._lacks_directions():
            return _NOISY_STEP if emulator.noisy else _EXACT_STEP
        # Fewer runs than parameters cannot tell a bend from a slope, so the model would not see
        # the harm in a long step. Go no further than it takes to stand clear of the noise.
        change = emulator.amplitude * emulator.process.kernel.gradient_variance().sum()
        least = 0.5 if emulator.is_sharpened else 0.2  # a sparse output has few bends to mislead
        return float(np.clip(np.sqrt(20 * emulator.noise / (change + 1e-300)), least, 1))

    def _stepped(self, centres: Array, steps: Array) -> Array:
        steps[-len(steps) // 8 :, self._space.lattice] *= 5  # or one with few values never moves
        return centres + steps

    def _new(self, points: Array) -> Array:
        """The points that meet the constraints, or come as near as any, and are no repeats."""
        history, shortfall = self._history, self._feasibility.shortfall(points)
        points = points[shortfall < shortfall.min(initial=np.inf) + 0.02]
        if self._many and not self._space.lattice.all():
            return points
        spent = history.pending if self.emulator.noisy else tried(history)[-2000:]
        repeats = cdist(points, np.vstack([spent, points]), "sqeuclidean") < 1e-25
        return points[~np.tril(repeats, len(spent) - 1).any(axis=1)]

    def _points(self, inputs: Array) -> Array:
        return self._space.snap(self._frame.points(inputs))
