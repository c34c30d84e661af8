"""The default search with many workers, its trust region, and its start in very wide ranges."""

from itertools import islice

import numpy as np
import pytest

import calib
from calib.emulation.feasibility import Feasibility
from calib.emulation.outcomes import OutcomeEmulator
from calib.emulation.region import Region
from calib.inference.mode import EmulatedTarget
from calib.inference.solver import descend
from calib.inference.target import Target
from calib.methods import LeastSquares
from calib.methods.least_squares import search
from calib.methods.least_squares.acquisition import KnowledgeGradient
from calib.methods.least_squares.path import damped_path

TIMES = np.linspace(0, 4, 25)
RANGES = {"x": calib.Real(0.05, 5, log=True, size=6)}
TRUTH = {"x": np.array([3, 1, 0.4, 0.2, 1.1, 4])}


def decays(params, seed=None):
    """Three exponentials, whose fit lies in a long, bent valley. With a seed they are noisy."""
    sizes, rates = params["x"].reshape(2, 3)
    mean = np.exp(-np.outer(TIMES, rates)) @ sizes
    return mean if seed is None else np.random.default_rng(seed).normal(mean, 0.02)


def study_of(**options):
    return calib.Study(RANGES, decays(TRUTH), **{"store": ":memory:"} | options)


def play_round(study, workers, noisy=False):
    trials = list(islice(study, workers))
    for trial in trials:
        study.tell(trial, decays(trial.params, trial.seed if noisy else None))
    return trials


@pytest.fixture
def fits(monkeypatch):
    """The number of runs behind each emulator that has proposed any."""
    made, state = [], search.Search.state

    def counted(self):
        made.append(len(self.emulator.history))
        return state(self)

    monkeypatch.setattr(search.Search, "state", counted)
    return made


def test_a_round_of_many_workers_gains_more_than_two_runs_of_one():
    def lowest(seed, workers, rounds):
        study = study_of(seed=seed)
        for _ in range(rounds):
            play_round(study, workers)
        return study.history().losses.min()

    assert np.median([lowest(seed, 32, 8) / lowest(seed, 1, 16) for seed in range(5)]) < 1


@pytest.mark.parametrize("noisy", [False, True])
def test_a_round_costs_one_emulator_and_only_the_first_repeats_a_run(fits, noisy):
    study = study_of(method=LeastSquares())
    trials = play_round(study, 16, noisy)
    assert study.history().deterministic is not noisy
    for _ in range(3):
        trials += play_round(study, 16, noisy)
    assert fits == [16, 32, 48]
    assert len({trial.params["x"].tobytes() for trial in trials}) == 63


def test_workers_that_finish_one_by_one_share_emulators(fits):
    study, rng = study_of(method=LeastSquares()), np.random.default_rng(0)
    running = list(islice(study, 32))
    for _ in range(7 * 32):
        trial = running.pop(rng.integers(16))
        study.tell(trial, decays(trial.params))
        running.append(study.ask())
    assert len(fits) <= 7 * 5
    assert study.history().losses.min() < 0.01


def test_a_study_cut_off_within_a_round_resumes_exactly_and_then_serves_fewer_workers(fits):
    with study_of(store="a.calib") as study:
        play_round(study, 16)
        list(islice(study, 5))
    unbroken = study_of()
    with study_of(store="a.calib") as study:
        for _ in range(3):
            play_round(unbroken, 16)
        for _ in range(2):
            play_round(study, 16)
        assert np.array_equal(study.history().points, unbroken.history().points)
        for _ in range(20):
            play_round(study, 1)
    assert fits[-3:] == [65, 66, 67]


def test_a_batch_is_what_choosing_one_at_a_time_would_give():
    play_round(study := study_of(), 12, noisy=True)
    history, at = study.history(), np.zeros(6)
    emulator = OutcomeEmulator(history, Region(np.arange(12), history.space.origin))
    squares = EmulatedTarget(emulator, Target.of(history), Feasibility(history, {}), 0.1)
    candidates, rows = np.random.default_rng(0).normal(0, 0.7, (60, 6)), []
    for _ in range(8):
        left = np.delete(np.arange(60), rows)
        [row] = KnowledgeGradient(squares, at, candidates[rows]).choose(candidates[left], 1)
        rows.append(left[row])
    assert KnowledgeGradient(squares, at, candidates[:0]).choose(candidates, 8) == rows


def test_the_path_of_a_linear_model_is_that_of_ridge_regression():
    rng = np.random.default_rng(0)
    matrix, right = rng.normal(size=(9, 4)) * [1, 0.5, 0.2, 0.1], rng.normal(size=9)

    class Linear:
        def __call__(self, inputs):
            return ((inputs @ matrix.T - right) ** 2).sum(axis=1)

        def linearise(self, at):
            return matrix.T @ (matrix @ at - right), matrix, np.zeros(4)

    def solve(squares, starts):
        return descend(squares, starts[0], np.full(4, -99), np.full(4, 99), precise=True)[0]

    optimum = np.linalg.lstsq(matrix, right)[0]
    path = np.array(list(islice(damped_path(Linear(), optimum, np.ones(4), solve), 6)))
    assert (np.diff(np.linalg.norm(path, axis=1)) < 0).all()
    for step in path[1:]:  # each is stationary on its sphere: the gradient lies along it
        gradient = Linear().linearise(step)[0]
        assert -gradient @ step / np.linalg.norm(gradient) == pytest.approx(
            np.linalg.norm(step), rel=1e-3
        )


def test_only_a_very_wide_range_without_a_start_begins_low():
    ranges = {"wide": (1, 1e6), "stated": calib.Real(1, 1e6, start=500_000.5), "plain": (1, 9)}
    first = calib.Study(ranges, [1.0, 2.0], store=":memory:").ask().params
    assert 100 < first["wide"] < 10_000
    assert (first["stated"], first["plain"]) == (500_000.5, pytest.approx(5))


def test_a_model_that_saturates_over_most_of_its_ranges_is_fitted():
    def served(params):
        return np.minimum(params["demand"] + params["demand"][::-1] / 3, 900.0) + 0.25

    ranges, observed = {"demand": calib.Real(1, 1e4, size=4)}, [300.5, 620.5, 500.5, 410.5]
    options = {"budget": 25, "store": ":memory:", "progress": False}
    losses = [calib.calibrate(served, ranges, observed, seed=s, **options).loss for s in range(5)]
    assert np.median(losses) < 0.01
