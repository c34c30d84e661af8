"""The target as the emulator predicts it, and its lowest point."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from calib.emulation.feasibility import Feasibility
from calib.emulation.frame import Frame
from calib.emulation.outcomes import OutcomeEmulator
from calib.inference.solver import MANY_PARAMETERS, Squares, descend
from calib.inference.target import Target
from calib.problem.space.space import Space
from calib.support.arrays import Array

_MOST_ALTERNATIVES = 6
_PENALTY = 2500.0  # a shortfall of 0.02 in the chance of a usable run doubles the best value


class EmulatedTarget:
    """A function of the emulator's inputs: the target of the mean outcome, and three penalties.

    They are a share of the emulator's variance, the constraint of regions that give no usable
    runs, and a faint ridge towards the start, which settles ties between equal fits.

    Attributes:
        at_runs: The target at each of the emulator's runs, without its noise.
        gain: What a variance of the emulator's responses is worth in the target.
    """

    def __init__(
        self,
        emulator: OutcomeEmulator,
        target: Target,
        feasibility: Feasibility,
        variance_penalty: float,
    ) -> None:
        self.emulator, self.target, self.feasibility = emulator, target, feasibility
        self._variance_penalty, self.ridge = variance_penalty, 0.0
        history, amplitudes = emulator.history, emulator.process.amplitudes
        self.at_runs = target.values(history.points[emulator.region.rows], emulator.fitted)
        self.start = emulator.frame.inputs(history.space.origin)
        self.gain = float(np.average(target.usual_slopes**2, weights=amplitudes + 1e-300))

    def __call__(self, inputs: Array) -> Array:
        return np.concatenate([self._values(rows) for rows in self.emulator.blocks(inputs)])

    def _values(self, inputs: Array) -> Array:
        points = self.emulator.frame.points(inputs)
        outcomes, variance = self.emulator.with_variance(points)
        values = self.target.values(points, outcomes)
        values += self._variance_penalty * self.gain * variance
        values += self.ridge * (inputs - self.start) ** 2 @ self.target.space.flat
        if self.feasibility.active:
            values += self._penalty * self.feasibility.shortfall(points) ** 2
        return values

    def linearise(self, at: Array) -> tuple[Array, Array, Array]:
        emulator, process = self.emulator, self.emulator.process
        stretch = emulator.frame.stretch(point := emulator.frame.points(at))
        values, gradients = process.kernel.with_gradient(at, process.inputs)
        if len(at) <= MANY_PARAMETERS or emulator.is_sharpened:
            outcome, jacobian = emulator.linearise(point)
            residuals, changes = self.target.linearise(outcome, (jacobian * stretch).T)
            gradient, factor = changes @ residuals, changes.T
        else:
            residuals, by_run = self._by_run(emulator.mean(point[None])[0])
            gradient, factor = by_run @ residuals @ gradients, self._run_metric @ gradients
        explained = process.whitener.T @ (process.whitener @ values) @ gradients
        weight = self._variance_penalty * self.gain * emulator.amplitude
        gradient += weight * (process.kernel.diagonal_gradient(at) / 2 - explained)
        ridge = self.ridge * self.target.space.flat
        scores, slopes = self.target.prior(point)
        pulls, stiffness = self.target.damping(point)
        gradient += (scores * slopes + pulls * stiffness) * stretch + ridge * (at - self.start)
        if self.feasibility.active:
            rise = self.feasibility.shortfall_gradient(point) * stretch
            gradient += self._penalty * self.feasibility.shortfall(point[None])[0] * rise
            factor = np.vstack([factor, np.sqrt(self._penalty) * rise])
        return gradient, factor, (slopes**2 + stiffness**2) * stretch**2 + ridge

    def _by_run(self, outcome: Array) -> tuple[Array, Array]:
        """The residuals, and their derivatives (n, m) in the covariance with each run."""
        emulator = self.emulator
        changes = emulator.process.weights * emulator.transform.slope(outcome)
        return self.target.linearise(outcome, changes)

    @cached_property
    def _run_metric(self) -> Array:
        """Those derivatives at the best run, in at most n rows."""
        by_run = self._by_run(self.emulator.fitted[self.at_runs.argmin()])[1]
        if by_run.shape[1] <= len(by_run):
            return by_run.T
        gram = by_run @ by_run.T
        return lapack.dpotrf(gram + (1e-13 * gram.trace() + 1e-100) * np.eye(len(gram)))[0]

    @cached_property
    def _penalty(self) -> float:
        inside = self.emulator.history.inside[self.emulator.region.rows]
        best = self.at_runs[inside | ~inside.any()].min()
        return _PENALTY * max(best, 1e-3 * float(np.median(self.at_runs)))


def lowest(
    squares: Squares,
    space: Space,
    frame: Frame,
    starts: Array,
    rng: np.random.Generator,
    precise: bool = False,
) -> Array:
    """The input of an allowed point where `squares` is lowest, from the best start."""
    low, high = frame.bounds
    starts = np.clip(starts, low, high)
    at = descend(squares, starts[squares(starts).argmin()], low, high, precise)[0]
    if space.lattice.any():
        at = _on_lattice(squares, space, frame, at, rng)
    if space.region is None or space.allows(frame.points(at)[None])[0]:
        return at
    point = space.region.lowest(lambda points: squares(frame.inputs(points)), frame.points(at), rng)
    return frame.inputs(point)


def _on_lattice(
    squares: Squares,
    space: Space,
    frame: Frame,
    at: Array,
    rng: np.random.Generator,
) -> Array:
    """Try the nearest whole values and each choice, and let the other parameters make up for it."""
    scatter = np.append(0, np.geomspace(0.01, 1, 31))[:, None]
    nearby = at + space.lattice * scatter * rng.normal(size=(len(scatter), len(at)))
    rounded = frame.inputs(space.snap(frame.points(nearby)))
    rounded = np.unique(np.where(space.lattice, rounded, at), axis=0)
    starts = rounded[np.argsort(squares(rounded))[: 1 + (len(at) <= MANY_PARAMETERS)]]
    if space.choices:
        others = frame.inputs(space.alternatives(frame.points(starts[0])))
        starts = np.vstack([starts, others[np.argsort(squares(others))[:_MOST_ALTERNATIVES]]])
    bounds = frame.bounds
    found = [descend(squares, one, *np.where(space.lattice, one, bounds)) for one in starts]
    return min(found, key=lambda pair: pair[1])[0]
