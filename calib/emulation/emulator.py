"""The emulator, which every model of the runs is: a Gaussian process between two changes of scale.

    points (q, d) -> frame -> inputs -> process -> responses (q, m) -> inverse transform -> outcomes

Jobs differ in the runs that they learn from, their kernel and how they choose those scales.
"""

import numpy as np

from calib.emulation.frame import Frame
from calib.emulation.transform import IDENTITY, Transform
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import Posterior


class Emulator:
    def __init__(self, frame: Frame, process: Posterior, transform: Transform = IDENTITY) -> None:
        self.frame, self.process, self.transform = frame, process, transform

    def inputs(self, points: Array) -> Array:
        return self.frame.inputs(points)

    def responses(self, points: Array) -> Array:
        return self.process.mean(self.inputs(points))

    def mean(self, points: Array) -> Array:
        return self.transform.inverse(self.responses(points))

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean outcomes, and the variance of their responses' error, both (q, m)."""
        responses, variances = self.process.predict(self.inputs(points))
        return self.transform.inverse(responses), variances

    def linearise(self, point: Array) -> tuple[Array, Array]:
        """The mean outcome at one point, and its Jacobian (m, d) in the cube."""
        response, jacobian = self._linearised(self.inputs(point))
        outcome = self.transform.inverse(response)
        slopes = self.transform.slope(outcome)[:, None]
        return outcome, jacobian * slopes / self.frame.stretch(point)

    def square_gradient(self, points: Array, metric: Array | None = None) -> Array:
        """(q, d) of responses' metric responses / 2, in the cube."""
        gradients = self.process.square_gradient(self.inputs(points), metric)
        return gradients / self.frame.stretch(points)

    def given(self, responses: Array, own_noise: bool = False) -> "Emulator":
        """Of other quantities at the same runs, under the same kernel and on their own scale."""
        return Emulator(self.frame, self.process.given(responses, own_noise))

    def without(self, held: Array) -> "Emulator":
        """From all but the runs where `held` (n,) is true, so that those can test it."""
        whole, kept = self.process, ~held
        responses = (whole.level + whole.centred)[kept]
        process = Posterior(whole.kernel, whole.inputs[kept], responses, whole.nugget[kept])
        process = process.given(responses, own_noise=bool(np.ndim(whole.ratios)))
        return Emulator(self.frame, process, self.transform)

    def _linearised(self, at: Array) -> tuple[Array, Array]:
        return self.process.linearise(at)
