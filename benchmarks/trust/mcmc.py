"""Reference draws from a density exp(-|r(z)|^2 / 2), where z are a prior's normal scores.

The sampler is split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal 2014): it moves
exactly under a normal fit, with kicks for the rest of the density. The fit starts as Laplace's and
follows the chains during warm-up, which is discarded. Gradients are forward differences, whose
error costs only acceptance. Where they are dear or rough, a path is one step without kicks, which
is the Crank-Nicolson sampler of Pinski, Simpson, Stuart and Weber (2015).
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from benchmarks.peers import Array

Residuals = Callable[[Array], Array]
State = tuple[Array, float, Any]  # white coordinates, and `_excess` there

CHAINS = 4

_KEPT = 1000  # draws from each chain, at most
_WINDOWS = 10  # of warm-up, which is a quarter of the runs
_ACCEPTANCE = {True: 0.85, False: 0.25}  # with and without gradients
_TURN = (0.8, 2.2)  # the range of a path's length; a quarter circle gives an independent draw
_MOST_STEPS = 30  # in one path
_DIVERGED = 1000.0  # a gain of energy at which a path is given up
_DIFFERENCE = 1e-5  # in normal scores: above an ODE solver's error


def jacobian(residuals: Residuals, scores: Array, here: Array) -> Array:
    moved = np.array([residuals(scores + step) for step in _DIFFERENCE * np.eye(len(scores))])
    return np.nan_to_num(moved - here).T / _DIFFERENCE


def find_mode(residuals: Residuals, starts: Array) -> tuple[Array, Array]:
    """The best of the least-squares fits from `starts`, and the Jacobian there."""

    def fit(start: Array, most: int) -> Any:
        return least_squares(
            residuals, start, lambda z: jacobian(residuals, z, residuals(z)), max_nfev=most
        )

    fits = [fit(start, 100) for start in starts if np.isfinite(residuals(start)).all()]
    best = fit(min(fits, key=lambda one: one.cost).x, 1000)
    return best.x, best.jac


def sample(
    residuals: Residuals, starts: Array, runs: int, *, gradients: bool = False, ridge: bool = False
) -> dict[str, Any]:
    """`scores` with their `chi_square`, and split R-hat and bulk ESS, from about `runs` runs.

    With `ridge`, the others follow the first parameter along a parabola. That shear keeps volumes.
    """
    mode, slopes = find_mode(residuals, starts)
    bend = _curvature(residuals, mode, slopes) if ridge else np.zeros(len(mode))

    def bent(points: Array) -> Array:
        return points + (points[..., :1] - mode[0]) ** 2 * bend

    sampler, history = _Sampler(lambda point: residuals(bent(point)), mode, slopes, gradients), []
    for _ in range(_WINDOWS):
        history.append(sampler.advance(runs / (4 * _WINDOWS), tune=True))
        sampler.refit(np.concatenate(history[len(history) // 2 :], axis=1))
    chains = sampler.advance(runs * 3 / 4)
    chains = bent(chains[:, :: -(-chains.shape[1] // _KEPT)])
    scores = chains.reshape(-1, len(mode))
    chi_square = np.array([np.sum(residuals(z) ** 2) - z @ z for z in scores])
    chi_square[np.isnan(chi_square)] = np.inf  # a solver can fail a rounding error from a draw
    return {
        "mode": mode.tolist(),
        "scores": scores.tolist(),
        "chi_square": chi_square.tolist(),
        "parameters": _diagnostics(chains),
        "fit": _diagnostics(chi_square.reshape(CHAINS, -1, 1)),
    }


def _curvature(residuals: Residuals, mode: Array, slopes: Array) -> Array:
    """How the best values of the others move with the square of the first, out to 1.5 sd."""
    along = np.linalg.inv(slopes.T @ slopes)[0]
    step = 1.5 * along / np.sqrt(along[0])
    second = (residuals(mode + step) + residuals(mode - step)) / 2 - residuals(mode)
    return np.append(0, -np.linalg.lstsq(slopes[:, 1:], second)[0] / step[0] ** 2)


class _Sampler:
    """Its chains move in white coordinates: the scores are `centre + factor @ white`."""

    def __init__(self, residuals: Residuals, mode: Array, slopes: Array, gradients: bool) -> None:
        self._residuals, self._gradients = residuals, gradients
        self._centre, self._factor = mode, np.linalg.inv(np.linalg.qr(slopes, mode="r"))
        self._points, self._step = np.tile(mode, (CHAINS, 1)), 0.3
        self._rng = np.random.default_rng(0)
        self._touches = slopes != 0
        self._touches[:, 0] = True  # a ridge takes the others along, though not at the mode
        self._groups = _separable(self._touches)

    def advance(self, runs: float, *, tune: bool = False) -> Array:
        """Draws by chain, for about that many runs in all."""
        whites = np.linalg.solve(self._factor, (self._points - self._centre).T).T
        states, draws = [(white, *self._excess(white)) for white in whites], []
        while runs > 0:
            steps = min(int(self._rng.uniform(*_TURN) / self._step) + 1, _MOST_STEPS)
            states, chances = zip(*(self._move(state, steps) for state in states), strict=True)
            draws.append([white for white, *_ in states])
            runs -= CHAINS * (steps * (len(self._groups) + 1) if self._gradients else 1)
            if tune:
                surplus = np.mean(chances) - _ACCEPTANCE[self._gradients]
                self._step = min(self._step * np.exp(0.2 * surplus), np.pi / 2)
        chains = self._centre + np.swapaxes(draws, 0, 1) @ self._factor.T
        self._points = chains[:, -1]
        return chains

    def refit(self, chains: Array) -> None:
        """Move the normal fit towards these draws, as far as they can settle a covariance."""
        draws, size = chains.reshape(-1, chains.shape[-1]), chains.shape[-1]
        jumps = np.linalg.solve(self._factor, np.diff(chains, axis=1).reshape(-1, size).T)
        independent = np.sum(jumps**2) / (2 * size)
        weight = independent / (independent + 3 * size)
        covariance = (1 - weight) * self._factor @ self._factor.T + weight * np.cov(draws.T)
        self._centre = self._centre + weight * (draws.mean(axis=0) - self._centre)
        self._factor = np.linalg.cholesky(covariance)

    def _move(self, state: State, steps: int) -> tuple[State, float]:
        """The next state, and the chance that the path had of being accepted."""
        white, excess, slope = state
        momentum = self._rng.standard_normal(len(white))
        energy = excess + (white @ white + momentum @ momentum) / 2
        # Steps of mixed sizes keep a chain from sticking where the posterior narrows.
        step = min(self._step * self._rng.lognormal(0, 0.3 if self._gradients else 0.7), np.pi / 2)
        cos, sin = np.cos(step), np.sin(step)
        for _ in range(steps if self._gradients else 1):
            momentum = momentum - step / 2 * slope
            white, momentum = cos * white + sin * momentum, cos * momentum - sin * white
            excess, slope = self._excess(white)
            momentum = momentum - step / 2 * slope
            gain = excess + (white @ white + momentum @ momentum) / 2 - energy
            if not gain < _DIVERGED:
                return state, 0.0
        chance = float(np.exp(min(-gain, 0)))
        return (white, excess, slope) if self._rng.random() < chance else state, chance

    def _excess(self, white: Array) -> tuple[float, Any]:
        """Minus the log density, less that of the normal fit, and its gradient if that is used."""
        scores = self._centre + self._factor @ white
        here = self._residuals(scores)
        excess = (here @ here - white @ white) / 2
        if not self._gradients:
            return excess, 0.0
        slope = np.empty(len(scores))
        for group in self._groups:
            change = self._residuals(scores + _DIFFERENCE * group) - here
            slope[group] = (here * change) @ self._touches[:, group] / _DIFFERENCE
        return excess, slope @ self._factor - white


def _separable(touches: Array) -> list[Array]:
    """Masks of parameters that share no residual, so that one run gives all their slopes."""
    groups: list[Array] = []
    for at, rows in enumerate(touches.T):
        free = next((group for group in groups if not touches[rows][:, group].any()), None)
        if free is None:
            groups.append(free := np.zeros(touches.shape[1], bool))
        free[at] = True
    return groups


def _diagnostics(chains: Array) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):
        import arviz

    data = arviz.convert_to_dataset(chains)
    return {"r_hat": float(arviz.rhat(data).x.max()), "ess": float(arviz.ess(data).x.min())}
