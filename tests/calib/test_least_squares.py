"""The parts of the default search: its coordinates, sparse slopes and separate kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

import calib
from calib.emulation.feasibility import Feasibility
from calib.emulation.frame import Frame
from calib.emulation.outcomes import OutcomeEmulator
from calib.emulation.region import Region
from calib.emulation.slopes import sparse_mean
from calib.emulation.sparsity import normal_stand_in
from calib.emulation.transform import Transform
from calib.inference.mode import EmulatedTarget
from calib.inference.target import Target
from calib.methods import LeastSquares
from calib.problem.space.space import Space
from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.posterior import Posterior


@given(st.floats(-5, 5), st.floats(1e-3, 1e6), st.floats(-2, 3))
def test_a_frame_is_invertible_and_knows_its_slope(low, width, place):
    frame, point = Frame.of(Space({"x": (low, low + width)}), warped=True), np.array([place])
    inputs = frame.inputs(point)
    assert frame.points(inputs) == pytest.approx(point, abs=1e-12)
    slope = (frame.points(inputs + 1e-7) - frame.points(inputs - 1e-7)) / 2e-7
    assert frame.stretch(point) == pytest.approx(slope, rel=1e-5)


def test_only_positive_plain_ranges_are_warped():
    ranges = {"a": (1, 9), "b": (-1, 9), "c": calib.Real(1, 9, log=True), "d": calib.Integer(1, 9)}
    frame = Frame.of(Space(ranges), warped=True)
    low, middle, high = frame.inputs(np.array([[0.0], [0.5], [1.0]]))
    assert np.isclose(middle - low, high - middle).tolist() == [False, True, True, True]


@given(st.sampled_from([0, 0.5, 1]), st.floats(1e-2, 1e2), st.floats(-50, 50), st.floats(-100, 100))
def test_a_transform_is_invertible_and_leaves_small_differences_alone(power, knee, origin, gap):
    transform, gap = Transform(power, knee, np.array([origin])), np.array([gap])
    response = transform.forward(gap)
    assert transform.inverse(response) == pytest.approx(gap, abs=1e-9)
    rise = (transform.forward(gap + 1e-6) - transform.forward(gap - 1e-6)) / 2e-6
    assert transform.slope(gap) == pytest.approx(1 / rise, rel=1e-4)
    assert transform.slope(0 * gap) == pytest.approx(1)


def linear_fit(slopes, runs, rng):
    count = len(slopes)
    inputs = rng.normal(size=(runs, count))
    kernel = Kernel(np.full(count, 100 / count), np.full(count, 0.01 / count))
    return Posterior(kernel, inputs, inputs @ slopes, np.full(runs, 1e-4))


@pytest.mark.parametrize("seed", range(3))
def test_sparse_slopes_are_found_from_half_as_many_runs_as_parameters(seed):
    rng, centre = np.random.default_rng(seed), np.zeros(60)
    slopes = rng.normal(size=(60, 150)) * (rng.permuted(np.eye(60, 1) + np.zeros(150), axis=0) > 0)
    slopes += np.roll(slopes, 7, axis=0) - np.roll(slopes, 20, axis=0) / 2
    fit = linear_fit(slopes, 31, rng)

    def error(jacobian):
        return ((jacobian.T - slopes) ** 2).sum() / (slopes**2).sum()

    # Thirty directions of sixty hold half of each slope, and a normal prior can guess no more.
    assert error(fit.linearise(centre)[1]) == pytest.approx(0.5, abs=0.05)
    rest, found = sparse_mean(fit, centre)
    assert error(rest.linearise(centre)[1] + found.jacobian(centre)) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_dense_slopes_are_left_alone(seed):
    # The margin on the kurtosis is three standard errors at 9,000 slopes.
    rng = np.random.default_rng(seed)
    assert sparse_mean(linear_fit(rng.normal(size=(60, 150)), 31, rng), np.zeros(60)) is None


def test_slopes_measured_one_by_one_are_shrunk_as_bayes_would():
    rng = np.random.default_rng(0)
    chances, variances, error = np.array([0.9, 0.1]), np.array([0.02, 10]), 0.5
    slopes = rng.normal(size=(200, 50)) * np.sqrt(rng.choice(variances, (200, 50), p=chances))
    measured = rng.normal(slopes, np.sqrt(error))
    means, spreads = normal_stand_in(np.eye(200), measured, np.full_like(measured, 1 / error))
    found = means + (measured - means) * spreads / (spreads + error)
    totals = variances + error
    odds = chances * np.exp(-(measured[..., None] ** 2) / totals / 2) / np.sqrt(totals)
    exact = measured * (odds @ (variances / totals)) / odds.sum(axis=-1)
    ours, best, normal = (
        np.mean((guess - slopes) ** 2) for guess in (found, exact, measured / 1.5)
    )
    assert ours - best < 0.1 * (normal - best)


def neighbours(params, seed):
    x = params["x"]
    mean = {"own": np.outer(x, [1, 2, 3]), "pairs": np.outer(x * np.roll(x, 1), [1, 2])}
    return {name: np.random.default_rng(seed).normal(rows, 0.02) for name, rows in mean.items()}


def fit_neighbours(**options):
    observed = neighbours({"x": np.random.default_rng(0).uniform(1.2, 2.8, 24)}, 2**40)
    ranges = {"x": calib.Real(1, 3, size=24)}
    return calib.Study(ranges, observed, **{"store": ":memory:"} | options)


def run_until(study, stop):
    for trial in study:
        if trial.id == stop:
            break
        study.tell(trial, neighbours(trial.params, trial.seed))


@pytest.mark.parametrize("separately", [False, True])
def test_the_solver_has_the_gradient_of_its_objective(separately):
    run_until(study := fit_neighbours(), 20)
    history = study.result().history
    emulator = OutcomeEmulator(history, Region(np.arange(20), history.space.origin))
    emulator.sharpen(
        np.zeros(24), [np.r_[part] for part in history.goal.slices.values()] * separately
    )
    assert emulator.is_sharpened
    objective = EmulatedTarget(emulator, Target.of(history), Feasibility(history, {}), 0.1)
    objective.ridge = 0.01
    at = np.random.default_rng(1).normal(0, 0.5, 24)
    plain = approx_fprime(at, lambda inputs: objective(inputs[None])[0], 1e-6)
    assert 2 * objective.linearise(at)[0] == pytest.approx(plain, abs=1e-4 * abs(plain).max())


def test_a_study_with_sparse_slopes_resumes_exactly():
    for stop in (17, 24):
        with fit_neighbours(store="a.calib") as study:
            run_until(study, stop)
    run_until(unbroken := fit_neighbours(), 24)
    assert calib.load("a.calib").runs.equals(unbroken.result().runs)


def test_a_noisy_output_does_not_blur_a_clean_one():
    days = np.arange(20)

    def simulator(params, seed):
        rng, mean = np.random.default_rng(seed), params["size"] * np.exp(-params["rate"] * days)
        return {"clean": rng.normal(mean, 1), "few": rng.poisson(params["few"], 12)}

    ranges, errors = {"size": (50, 200), "rate": (0.05, 0.5), "few": (0.2, 3)}, []
    for seed in range(5):
        observed = simulator({"size": 90, "rate": 0.15, "few": 1}, 2**40 + seed)
        options = {"budget": 40, "seed": seed, "method": LeastSquares(), "store": ":memory:"}
        errors.append(calib.calibrate(simulator, ranges, observed, **options).best["size"] - 90)
    # The clean data alone leave the size a standard error of 0.7; a shared kernel errs by 7.
    assert np.median(np.abs(errors)) < 4 * 0.7
