"""The likelihood of a deterministic simulator: the error model of the emulator's outputs.

Whitened residuals r define the fit. How far to trust it is set by their part U' r along the
directions U in which the parameters move them, whose covariance is that of the known noise, of any
misfit and of the emulator's error together. This is the sandwich of robust statistics, so the
posterior stays centred on the fit however the errors turn out to be shaped.
"""

import copy
from dataclasses import replace

import numpy as np

from calib.emulation.emulator import Emulator
from calib.emulation.feasibility import Feasibility
from calib.inference import vicinity
from calib.inference.dynamics import Dynamics
from calib.inference.evidence import determined, singular_axes
from calib.inference.likelihood import MOST_SURE_ERROR, Likelihood
from calib.inference.misfit import Misfit, Unstated
from calib.inference.mode import EmulatedTarget, lowest
from calib.inference.settings import Settings
from calib.inference.target import LEAST_ERROR, USUAL_ERROR, Target
from calib.records.history import History
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import principal_axes

_VARIANCE_PENALTY = 0.1  # as in a recommendation, so that the mode is `best`
_TOLERATED = 0.5  # error in the log likelihood, for each root of a determined direction
_LONG_OUTCOME = 400  # entries, past which the residuals are turned onto the runs' span


class ExactLikelihood(Likelihood):
    """`tests` are the rows of runs at draws that show how large the emulator's error really is.

    Where cheap runs stand in for real ones, `bias_errors` (tests, m) is how far the correction of
    their bias would have missed each test without it.

    Attributes:
        outcome: The mean outcome at the mode.
        determined: How many directions the data determine, rather than the prior.
        tolerated_error: The emulator's, in standard deviations of the noise.
        log_ratios: For each test, its true log likelihood less the one predicted without it.
        misfit_factor: By how much a misfit beyond the stated noise raises the variance.
        widening: The variance that the emulator's error adds, beside the data's.
    """

    _compressed: Emulator | None = None
    set_apart = 0  # runs of another kind than the observed one, which only chance can give

    def __init__(self, history: History, tests: Array, bias_errors: Array | float = 0.0) -> None:
        self._history, self._space, self._bias_errors = history, history.space, bias_errors
        self.feasibility = Feasibility(history, {})
        target = Target.of(history, by_loss=False).sized_to(history.outcomes)
        closest = history.outcomes[history.best_row()]
        scores = Settings(target, closest, np.zeros((len(closest), 1))).centre
        self.target = replace(target, scores=scores)
        self.emulator = vicinity.emulate(history, self.target)
        self.starts = history.points[self.emulator.region.rows]
        self.mode = self.emulator.region.centre
        for _ in range(1 + bool(len(scores))):
            self._find_mode()
        residuals, whitened = self.linearise(self.mode)
        self._axes, sizes, _ = singular_axes(whitened)
        self.determined = determined(sizes)
        self.tolerated_error = _TOLERATED * np.sqrt(self.determined + 1)
        self._allow_for_misfit(residuals, whitened)
        self._allow_for_emulator(whitened, tests)
        self._compress()

    def log_density(self, points: Array, settings: Array) -> Array:
        if self._compressed is None:
            residuals = self._adjusted(self._residuals(self.emulator.mean(points), settings))
        else:
            residuals = self._compressed.mean(points)
        return self.feasibility.log_chance(points) - (residuals**2).sum(axis=1) / 2

    def gradient(self, points: Array, settings: Array) -> Array:
        errors, weights = self.target.errors, self.target.weights
        if self._compressed is not None:
            return -self._compressed.square_gradient(points)
        outcomes, pull_back = self.emulator.with_pull_back(points)
        deviates, slopes = errors.with_slopes(outcomes, settings)
        pulls = self._adjusted(self._adjusted(errors.innovations(deviates, settings) * weights))
        pulls = errors.innovations(pulls * weights, settings, transposed=True)
        return -pull_back(pulls * slopes)

    def jacobian(self, point: Array) -> Array:
        return self._adjusted(self.linearise(point)[1].T).T

    def settings(self, count: int, rng: np.random.Generator) -> Array:
        return self._settings.sample(count, rng)

    def slopes(self, point: Array) -> tuple[Array, Array]:
        """The mean outcome, and its Jacobian per standard deviation of the prior."""
        outcome, jacobian = self.emulator.linearise(point)
        return outcome, jacobian * self._space.spread

    def distances(self, points: Array) -> tuple[Array, Array]:
        """How far the residuals at each row are from the mode's, and the emulator's error there."""
        emulator = self.emulator
        outcomes, variances = emulator.with_variance(points)
        residuals = self.real_residuals(np.vstack([self.outcome, outcomes]))
        slopes = self.target.usual_slopes * emulator.transform.slope(self.outcome) / self._rest
        gain = np.average(slopes**2, weights=emulator.process.amplitudes + 1e-300)
        return np.linalg.norm(residuals[1:] - residuals[0], axis=1), np.sqrt(gain * variances)

    def is_sure(self, points: Array, error: float = 1.0) -> Array:
        most = max(error, min(self.tolerated_error, MOST_SURE_ERROR))
        return (self.distances(points)[1] < most) & ~self._space.lattice.any()

    def trusting(self) -> "ExactLikelihood":
        """As if the emulator were exact. Runs at wider draws would teach it the wrong place."""
        other = copy.copy(self)
        other._adjustment = self._real_adjustment
        other._compress()
        return other

    def real_residuals(self, outcomes: Array) -> Array:
        """Of real runs, which the emulator's error has no part in."""
        return self._adjusted(self.target.residuals(outcomes), real=True)

    def without_emulator_error(self) -> tuple[Array, Array]:
        """Such residuals at the mode, and their Jacobian."""
        residuals, jacobian = self.linearise(self.mode)
        return self._adjusted(residuals, real=True), self._adjusted(jacobian.T, real=True).T

    def _find_mode(self) -> None:
        frame, rng = self.emulator.frame, np.random.default_rng(0)
        squares = EmulatedTarget(self.emulator, self.target, self.feasibility, _VARIANCE_PENALTY)
        at = lowest(squares, self._space, frame, frame.inputs(self.mode[None]), rng, precise=True)
        self.mode = self._space.snap(frame.points(at)[None])[0]
        self.outcome, jacobian = self.slopes(self.mode)
        self._settings = Settings(self.target, self.outcome, jacobian)
        self.target = replace(self.target, scores=self._settings.centre)

    def linearise(self, point: Array) -> tuple[Array, Array]:
        """The whitened residuals, and their Jacobian per standard deviation of the prior."""
        outcome, jacobian = self.slopes(point)
        residuals, changes = self.target.linearise(outcome, jacobian.T)
        return residuals, changes.T

    def _unstated(self) -> Unstated:
        errors, size = self.target.errors, self.target.unstated_sd
        observed = errors.goal.offset / errors.scale
        usual = np.where(errors.goal.groups.spread(errors.goal.scale_given), 1.0, USUAL_ERROR)
        fitted = self.outcome + observed
        return Unstated(errors.unstated, fitted, observed, usual / size, LEAST_ERROR / size)

    def _residuals(self, outcomes: Array, settings: Array) -> Array:
        return self.target.errors.residuals(outcomes, settings) * self.target.weights

    def _adjustment_for(self, covariance: Array) -> Array:
        variances, axes = np.linalg.eigh(covariance)
        root = axes / np.sqrt(np.maximum(variances, 1e-12 * variances.max(initial=0))) @ axes.T
        return root - np.eye(len(root)) / self._rest

    def _adjusted(self, residuals: Array, real: bool = False) -> Array:
        """Rows under a symmetric map, after which their squares are minus twice the log density."""
        adjustment = self._real_adjustment if real else self._adjustment
        return residuals / self._rest + residuals @ self._axes @ adjustment @ self._axes.T

    def _allow_for_misfit(self, residuals: Array, whitened: Array) -> None:
        errors, has_priors = self.target.errors, self._space.has_priors
        free = whitened * ((self.mode > 1e-9) & (self.mode < 1 - 1e-9))  # a bound absorbs nothing
        usual = errors.usual_squares(self.outcome, self.target.settings)
        self.misfit = Misfit(
            residuals,
            free,
            errors.goal.groups,
            self._unstated(),
            None,
            usual,
            has_priors=has_priors,
        )
        stated, directions = self._axes.T * ~errors.unstated, max(self._axes.shape[1], 1)
        self._noise = stated @ stated.T + self.misfit.covariance(self._axes.T)
        self.misfit_factor = float(1 + self.misfit.covariance(stated).trace() / directions)
        self._rest = float(np.sqrt(self._noise.trace() / directions)) or 1.0
        self._adjustment = self._real_adjustment = self._adjustment_for(self._noise)

    def _allow_for_emulator(self, whitened: Array, tests: Array) -> None:
        """Count its error as noise, at the size that it has where the draws lie.

        So directions that no run has explored keep their prior, and blur what the others say.
        """
        emulator, process = self.emulator, self.emulator.process
        departures = process.whitener @ process.centred / np.sqrt(max(len(process.inputs) - 1, 1))
        departures *= emulator.transform.slope(self.outcome)
        errors = self.target.linearise(self.outcome, departures)[1] @ self._axes
        shape = errors.T @ errors * self._test(tests, errors)
        # Between whole numbers the slopes mean little, and would put the draws anywhere.
        shape *= not (self._space.lattice.all() and emulator.region.axes is not None)
        rng, added = np.random.default_rng(0), 0 * shape
        for _ in range(2):
            dynamics = Dynamics(self._space, self._adjusted(whitened.T).T)
            points = self._space.snap(dynamics.points(dynamics.around(self.mode, 50, rng)))
            added = shape * np.median(process.uncertainty(emulator.inputs(points)))
            self._adjustment = self._adjustment_for(self._noise + added)
        shares = np.linalg.solve(self._noise, added).diagonal()
        self.widening = float(shares.mean()) if len(shares) else 0.0

    def _test(self, tests: Array, errors: Array) -> float:
        """Predict the `tests` without them. Returns their squared error over the expected one."""
        history, self.log_ratios = self._history, np.zeros(0)
        held = np.isin(self.emulator.region.rows, tests)
        if not len(tests) or (~held).sum() < 2:
            return 1.0
        others, points = self.emulator.without(held), history.points[tests]
        predicted = self.target.residuals(others.mean(points) - self._bias_errors)
        real = self.target.residuals(history.outcomes[tests])
        squares = [(self._adjusted(rows) ** 2).sum(axis=1) for rows in (predicted, real)]
        self.log_ratios = (squares[0] - squares[1]) / 2
        missed = (((real - predicted) @ self._axes) ** 2).sum(axis=1)
        expected = others.process.uncertainty(others.inputs(points)) * (errors**2).sum()
        return float(np.median(missed / (expected + 1e-300)))

    def _compress(self) -> None:
        """Long residuals cost their length at each step. Model their few components instead."""
        fitted = self.emulator.fitted
        long = _LONG_OUTCOME * (10 if len(self.target.scores) else 1)
        if fitted.shape[1] > max(long, 2 * len(fitted)) and not self.emulator.is_sharpened:
            residuals = self._adjusted(self.target.residuals(fitted))
            directions = residuals / (np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-300)
            axes = principal_axes(directions)[1]
            self._compressed = self.emulator.given(residuals @ axes.T)
