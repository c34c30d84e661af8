"""The posterior of one result."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from calib.emulation.levels.fusion import Fusion
from calib.inference import sampling, validation
from calib.inference.exact import ExactLikelihood
from calib.inference.likelihood import Likelihood
from calib.inference.synthetic.likelihood import SyntheticLikelihood
from calib.inference.threshold import ThresholdLikelihood
from calib.inference.validation import Reliability
from calib.problem.goals.error_model import ErrorModel
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.support.arrays import Array
from calib.support.errors import whole_number
from calib.support.process import one_thread

LEAST_RUNS = 4
MOST_NUMBERS = 200_000_000  # draws times parameters

_LATTICE_DRAWS, _NEARLY_ALL = 200, 0.95


class Inference:
    """Fits the likelihood once, when it is first needed, and draws from it.

    Args:
        tests: The ids of the runs that were placed at posterior draws.
        discrepancies: Points and their discrepancies, for BOLFI's threshold posterior.
        fusion: With a cheap level, whose corrected runs stand in for real ones.
    """

    def __init__(
        self,
        history: History,
        seed: int,
        tests: list[int],
        discrepancies: tuple[Array, Array] | None = None,
        fusion: Fusion | None = None,
    ) -> None:
        if not isinstance(history.goal, Observations):
            raise ValueError(
                "This study minimises an objective, so it has no posterior. "
                "Calibrate to observations for one."
            )
        self.goal, self._real_points = history.goal, history.points
        self._bias_errors: Array | float = 0.0
        if fusion is not None:
            with one_thread():
                history = fusion.as_real
            tested = history.ids[validation.latest_tests(history, tests)]
            self._bias_errors = fusion.held_out_errors(tested)
        if (points := len(np.unique(history.sites))) < 2 or len(history) < LEAST_RUNS:
            raise ValueError(
                f"The study has {len(history)} usable runs at {points} points, and a posterior "
                f"needs {LEAST_RUNS} at two or more. Raise the budget."
            )
        self.history, self.seed = history, seed
        self.errors = ErrorModel(self.goal, history.scale)
        self._tests, self._discrepancies = validation.latest_tests(history, tests), discrepancies
        self._latest: tuple[tuple[int, int], tuple[Array, Array]] | None = None

    @cached_property
    def likelihood(self) -> ExactLikelihood | SyntheticLikelihood:
        with one_thread():
            if self.history.noisy:
                return SyntheticLikelihood(self.history)
            return ExactLikelihood(self.history, self._tests, self._bias_errors)

    @cached_property
    def reliability(self) -> Reliability:
        if self.history.is_finite:
            # The real model may have been run at all the draws, and then nothing is emulated.
            points = self.points(_LATTICE_DRAWS)
            gaps = cdist(points, self._real_points, "chebyshev").min(axis=1, initial=np.inf)
            if np.mean(gaps < 1e-9) > _NEARLY_ALL:
                return Reliability(True, len(np.unique(points[gaps < 1e-9], axis=0)), 0.0, 0)
        if len(self._tests) < validation.LEAST_TESTS:
            return validation.untested(self.history, len(self._tests))
        with one_thread():
            return validation.judge(self.history, self.likelihood, self._tests)

    def draws(self, n: int, seed: int | None = None) -> tuple[Array, Array]:
        """`n` points of the cube, and the values (n, s) of the learned settings at each."""
        space, count = self.history.space, whole_number("n", n, 1)
        if count * space.dimension > MOST_NUMBERS:
            raise ValueError(
                f"n is {count}, past the limit of {MOST_NUMBERS // space.dimension} draws of "
                f"{space.dimension} parameters. Ask for fewer."
            )
        key = count, self.seed if seed is None else whole_number("seed", seed, 0)
        if self._latest is None or self._latest[0] != key:
            rng = np.random.default_rng(key[1])
            with one_thread():
                points, settings = sampling.sample(space, self._sampled, count, rng)
                if settings.shape[1] < len(self.errors.labels):
                    settings = self.likelihood.settings(count, rng)
            self._latest = key, (points, settings)
        return self._latest[1]

    def points(self, n: int, seed: int | None = None) -> Array:
        return self.draws(n, seed)[0]

    def table(self, n: int, seed: int | None = None) -> pd.DataFrame:
        points, settings = self.draws(n, seed)
        table = self.history.space.table(points)
        return pd.concat([table, pd.DataFrame(settings, columns=self.errors.labels)], axis=1)

    @cached_property
    def _sampled(self) -> Likelihood:
        return ThresholdLikelihood(*self._discrepancies) if self._discrepancies else self.likelihood
