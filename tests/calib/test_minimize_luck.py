"""Minimising where seeds disagree: die-outs, rare losses and posterior draws."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import approx_fprime

import calib
from calib.emulation.policy.chaos import chaos_of
from calib.emulation.policy.emulator import PolicyEmulator
from calib.emulation.policy.hyperparameters import Tuner
from calib.emulation.policy.kernel import UNUSED_SEED, with_seeds
from calib.emulation.policy.variance import Errors
from calib.methods.bayesian.search import hedged
from calib.records.draws import Draws
from surrogates.gaussian_process.likelihood import profiled_cost
from surrogates.gaussian_process.posterior import Posterior


def minimize(simulator, **options):
    return calib.minimize(simulator, {"x": (0, 5)}, **{"store": ":memory:", "budget": 50} | options)


def rare_loss(params, seed):
    """Its mean is lowest at 0, and four seeds in five are lowest at 1."""
    return (params["x"] - 1) ** 2 + 50 * params["x"] * (np.random.default_rng(seed).random() < 0.2)


def test_a_die_out_under_half_the_seeds_does_not_mislead():
    def outbreak(params, seed):
        rng, x = np.random.default_rng(seed), params["x"]
        return 0.37 * x + (10 * np.exp(-x) * rng.lognormal(0, 0.3) if rng.random() < 0.5 else 0)

    plan = minimize(outbreak)
    seeds = plan.runs["seed"].nunique()
    assert seeds > 25
    # The optimum is the logarithm of a mean of terms whose coefficient of variation is 1.09.
    optimum = np.log(5 * np.exp(0.045) / 0.37)
    assert plan.best["x"] == pytest.approx(optimum, abs=3 * 1.09 / seeds**0.5)


def test_a_rare_loss_is_not_taken_for_a_deterministic_simulator():
    found = []
    for seed in range(5):
        study = calib.Study({"x": (0, 5)}, budget=40, seed=seed, store=":memory:")
        lucky, beliefs = set(), set()
        for trial in study:
            if trial.id < 9:
                lucky.add(trial.seed)
            spared = (trial.params["x"] - 1) ** 2
            loss = spared if trial.seed in lucky else rare_loss(trial.params, trial.seed)
            study.tell(trial, loss)
            beliefs.add(study.history().deterministic)
        assert True in beliefs
        assert study.history().deterministic is False
        found.append(study.result().best["x"])
    # A study that met few losses lands between the true optimum, 0, and the lucky one, 1.
    assert np.median(found) < 0.2


def struck_study(struck, spared_noise=0.01):
    """The seeds at the places `struck`, in order of first use, meet a loss everywhere."""
    study, unlucky = calib.Study({"x": (0, 5)}, budget=40, store="s"), {}
    for trial in study:
        x, own = trial.params["x"], np.random.default_rng(trial.id).normal(0, spared_noise)
        place = unlucky.setdefault(trial.seed, len(unlucky))
        study.tell(trial, (x - 2) ** 2 + own + (place in struck) * (40 - x))
    return study.result()


def test_a_loss_that_spares_the_confirming_runs_is_in_the_error_and_the_notes(tmp_path):
    plan = struck_study({2, 4})
    seeds = plan.runs["seed"].nunique()
    assert plan.runs["loss"][-4:].std() < 0.1
    assert 2 * plan.verdict.error > 2 / seeds * 35  # what the two seeds add to the mean
    assert plan.output_table()[["low", "high"]].isna().all(axis=None)
    (note,) = [note for note in plan.notes if "seeds" in note]
    assert f"Only 2 of {seeds} seeds met a large loss" in note
    assert str(calib.load("s")) == str(plan)
    assert note in plan.report(tmp_path / "r.html").read_text()


def test_without_a_loss_it_says_how_common_one_could_still_be_and_raises_no_alarm():
    plan = struck_study(set(), spared_noise=0.3)
    seeds, confirming = plan.runs["seed"].nunique(), plan.runs["loss"][-4:]
    rate = stats.binomtest(0, seeds, alternative="less").proportion_ci().high
    assert f"under {100 * rate:.2g}% of seeds may have spared all {seeds} " in str(plan)
    assert plan.verdict.error == pytest.approx(confirming.sem())
    assert not any("seeds" in note for note in plan.notes)


def test_an_objective_that_no_draw_changes_has_no_error():
    draws = pd.DataFrame({"surge": np.random.default_rng(0).normal(size=100)})
    plan = minimize(
        lambda p: {"cost": p["x"] ** 2 / 3, "peak": 5 - p["x"] + p["surge"]},
        objective="cost",
        limits={"peak": calib.AtMost(3)},
        given=draws,
        budget=30,
    )
    assert "+/-" not in str(plan) and "(the same in 3 runs on fresh seeds)" in str(plan)


def test_outbreaks_that_dwarf_the_first_die_outs_count_towards_the_mean():
    seeds = []

    def outbreak(params, seed):
        seeds.append(seed)
        takes_off = seed != seeds[0] and np.random.default_rng(seed).random() < 0.5
        return params["x"] + takes_off * 1e7 * (6 - params["x"])

    assert minimize(outbreak, budget=35).best["x"] > 4  # die-outs alone are lowest at 0


def test_draws_that_disagree_are_seen_in_number_and_may_hold_arrays():
    centres = np.random.default_rng(0).normal(1, 0.7, (500, 2))
    draws = pd.DataFrame({"centre": list(centres)})
    plan = minimize(lambda p: np.square(p["x"] - np.sqrt(p["centre"] ** 2).sum()), given=draws)
    totals, seen = abs(centres).sum(axis=1), plan.runs["seed"].nunique() - 5
    assert seen > 18
    assert plan.best["x"] == pytest.approx(totals.mean(), abs=3 * totals.std() / seen**0.5)


def test_a_study_that_revisits_an_unusual_seed_resumes_exactly():
    def one_bad_seed(params, seed):
        return (params["x"] - 1) ** 2 + (50 * params["x"] + 9) * (seed in struck) + 1e-12 * seed

    struck = set()
    seeds = minimize(one_bad_seed, budget=28).runs["seed"]
    struck.add(next(seed for seed in seeds.unique()[4:] if (seeds == seed).sum() < 3))
    unbroken = minimize(one_bad_seed, budget=28).runs
    for _ in range(28):
        with calib.Study({"x": (0, 5)}, budget=28, store="s") as study:
            trial = study.ask()
            study.tell(trial, one_bad_seed(trial.params, trial.seed))
    assert unbroken["seed"].isin(struck).sum() > seeds.isin(struck).sum()
    pd.testing.assert_frame_equal(calib.load("s").runs, unbroken, check_exact=True)


@pytest.mark.parametrize(("lead", "expected"), [(0.1, 0.5), (5, 0.8)])
def test_a_plan_leaves_the_start_only_for_a_lead_that_noise_cannot_explain(lead, expected):
    study = calib.Study({"x": (0, 5)}, budget=14, store=":memory:")
    for trial in study:
        study.tell(trial, np.random.default_rng(trial.id).normal())
    # Six runs at the start and six at a rival: the difference has a standard error of 0.6.
    points, rival = np.repeat([[0.5], [0.8]], 6, axis=0), np.array([0.8])
    losses = np.tile([1.0, -1.0], 6) - np.repeat([0, lead], 6)
    runs = {"points": points, "seeds": np.arange(12), "outcomes": losses[:, None], "losses": losses}
    history = replace(study.history().only(np.arange(12)), **runs)
    plan = hedged(PolicyEmulator(history, rival, {}), history.space, rival)
    assert plan[0] == pytest.approx(expected, abs=0.03)


def tuner_and_settings(rng, dimension):
    """Runs under four seeds, three of them with a known draw, and hyperparameters at random."""
    chaos = chaos_of(Draws({"a": rng.normal(size=50), "b": rng.random(50)}, 0))
    seeds = rng.integers(0, 4, 12)
    tuner = Tuner(with_seeds(rng.normal(size=(12, dimension)), seeds, seeds - 1), True, chaos)
    return tuner, tuner.centres / 2 + rng.normal(0, 0.5, len(tuner.centres))


@settings(max_examples=15, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 4))
def test_the_kernel_is_a_covariance_and_its_likelihood_has_the_right_gradient(seed, dimension):
    rng = np.random.default_rng(seed)
    tuner, chosen = tuner_and_settings(rng, dimension)
    kernel, runs, outputs = tuner.kernel(chosen), tuner.inputs, rng.normal(size=(12, 1))
    covariance = kernel(runs, runs)
    assert np.linalg.eigvalsh(covariance).min() > -1e-8
    assert kernel.diagonal(runs) == pytest.approx(covariance.diagonal())
    cost, gradient = tuner.cost(chosen, outputs)
    assert cost == pytest.approx(profiled_cost(covariance, kernel.nugget(runs), outputs, 1)[0])
    slopes = approx_fprime(chosen, lambda at: tuner.cost(at, outputs)[0], 1e-6)
    assert gradient == pytest.approx(slopes, rel=1e-3, abs=1e-3)


def test_a_run_removes_the_variance_that_refitting_to_it_would():
    rng = np.random.default_rng(0)
    tuner, chosen = tuner_and_settings(rng, 2)
    kernel, runs = tuner.kernel(chosen), tuner.inputs
    points, base = with_seeds(rng.normal(size=(3, 2))), with_seeds(np.zeros((1, 2)))
    run = with_seeds(rng.normal(size=(1, 2)), UNUSED_SEED)
    before, after = (
        Posterior(kernel, inputs, inputs[:, :1], kernel.nugget(inputs))
        for inputs in (runs, np.vstack([runs, run]))
    )
    first, last = (Errors.at(p, points).of_differences(Errors.at(p, base)) for p in (before, after))
    targets, bases, made = (Errors.at(before, inputs) for inputs in (points, base, run))
    removed = targets.removed_by(made, kernel.nugget(run), bases)
    assert removed == pytest.approx(first**2 - last**2, rel=1e-5)


def test_it_learns_where_the_seed_matters():
    rng = np.random.default_rng(0)
    x, seeds = rng.uniform(-1.7, 1.7, (90, 2)), np.arange(90) // 3
    outputs = x[:, :1] ** 2 + np.exp(-0.8 * x[:, 1:]) * rng.normal(size=(30, 1))[seeds]
    tuner = Tuner(with_seeds(x, seeds), True, chaos_of(None))
    chosen = tuner.centres
    for _ in range(3):
        chosen = tuner.fit(chosen, outputs)
    assert tuner.kernel(chosen).trend == pytest.approx([0, -0.8], abs=0.05)
