"""Which run would teach the most about where the optimum lies.

At the model's optimum, with residuals r, Jacobian J and H = J'J, an error e(x) in the model moves
the optimum by H^-1 (J'e + grad(e)'r). A run at x updates e there in proportion to their posterior
covariance c, and grad(e) in proportion to its gradient g. Taking the outputs' errors as alike and
independent, the loss that the run is expected to recover is proportional to

    (rank(H) c^2 + |r|^2 g' H^-1 g) / (variance(x) + nugget(x)).

This knowledge gradient takes long steps when runs are noisy and short ones when they are not, turns
to directions not yet tried, and moves away from pending runs, which count as made.
"""

import numpy as np

from calib.inference.mode import EmulatedTarget
from calib.inference.solver import Curvature
from calib.methods.starting import unexplored
from calib.support.arrays import Array
from surrogates.gaussian_process.likelihood import invert


class KnowledgeGradient:
    """What runs near the optimum `at` are worth. All arguments are the emulator's inputs."""

    def __init__(self, squares: EmulatedTarget, at: Array, pending: Array) -> None:
        self._emulator, self._at = squares.emulator, at
        emulator, process = squares.emulator, squares.emulator.process
        self._curvature = Curvature(*squares.linearise(at)[1:])
        self._inputs, self._whitener = process.inputs, process.whitener
        if len(pending):
            self._inputs = np.vstack([process.inputs, pending])
            nugget = np.append(process.nugget, emulator.nugget(pending))
            self._whitener = invert(process.kernel(self._inputs, self._inputs), nugget)[0]
        outcome = emulator.mean(emulator.frame.points(at[None]))
        self._square = float((squares.target.residuals(outcome) ** 2).sum())
        # No direction is so flat that the optimum would move along it past the prior's range.
        self._damping = 0.1 * self._square / len(at) + 1e-100

    def directions(self, rng: np.random.Generator, count: int) -> Array:
        """Rows with a root mean square of one: new directions, or partly the loss's flat ones."""
        steps, half = rng.normal(size=(count, len(self._at))), count // 2
        if len(self._inputs) <= len(self._at):
            steps = unexplored(steps, self._inputs)
        else:
            jacobian = self._curvature.factor
            forces = jacobian.T @ rng.normal(size=(len(jacobian), half))
            forces += np.sqrt(self._damping) * steps[:half].T
            steps[:half] = self._curvature.solve(self._damping, forces).T
        return steps / (np.sqrt((steps**2).mean(axis=1, keepdims=True)) + 1e-300)

    def choose(self, candidates: Array, count: int, given: int = 0) -> list[int]:
        """`count` rows: the first `given`, then each time the best once the others are made."""
        kernel = self._emulator.process.kernel
        explained = self._whitener @ kernel(self._inputs, candidates)
        variance = kernel.diagonal(candidates) - (explained**2).sum(axis=0)
        weights = self._whitener.T @ explained
        values, gradients = kernel.with_gradient(self._at, self._inputs)
        direct, direct_gradients = kernel.with_gradient(self._at, candidates)
        by_gradient = direct_gradients.T - gradients.T @ weights
        rank = max(self._curvature.rank(self._damping), 1.0)
        slopes_matter = 1.0 if self._emulator.noisy else 0.2  # exact runs give slopes by themselves
        # The loss recovered is the product of these two, summed over rows, over the variance.
        effects = np.vstack([direct - values @ weights, by_gradient])
        turned = self._curvature.solve(self._damping, by_gradient)
        worths = np.vstack([rank * effects[0], slopes_matter * self._square * turned])
        nugget, chosen = self._emulator.nugget(candidates) + 1e-9, list[int]()
        while True:
            spread = np.maximum(variance, 0) + nugget
            gains = (effects * worths).sum(axis=0) / spread
            gains[chosen] = -np.inf
            chosen.append(row := len(chosen) if len(chosen) < given else int(gains.argmax()))
            if len(chosen) >= min(count, len(candidates)):
                return chosen
            covariance = kernel(candidates[[row]], candidates)[0] - explained[:, row] @ explained
            share = covariance / spread[row]
            effects -= np.outer(effects[:, row], share)
            worths -= np.outer(worths[:, row], share)
            variance -= covariance * share
            explained = np.vstack([explained, covariance / np.sqrt(spread[row])])
