import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import calib
from calib.cli import app
from calib.study.loop import is_time_to_ask

TIMES = np.linspace(0, 5, 20)
TRUTH = {"size": 3.0, "rate": 0.7, "floor": 0.5}
RANGES = {"size": (1, 6), "rate": (0.2, 2), "floor": (0, 2)}
MESH = {"mesh": calib.Levels(["coarse", "fine"], costs=[1, 100])}
DEAR_MESH = {"mesh": calib.Levels(["coarse", "fine"], costs=[1, 15])}  # where few runs will do
QUIET = {"store": ":memory:", "progress": False}


def curve(params):
    return params["size"] * np.exp(-params["rate"] * TIMES) + params["floor"]


def decay(params):
    if params["mesh"] == "fine":
        return {"y": curve(params)}
    return {"y": 1.1 * curve(params | {"rate": 0.85 * params["rate"]})}


def observed(seed, sd=0.05):
    return {"y": curve(TRUTH) + np.random.default_rng(seed).normal(0, sd, len(TIMES))}


def exact_posterior(data, sd=0.05):
    """Least squares with a Laplace fit, which is close to exact at this noise."""
    from scipy.optimize import least_squares

    def residuals(x):
        return (curve(dict(zip(TRUTH, x, strict=True))) - data["y"]) / sd

    found = least_squares(residuals, list(TRUTH.values()))
    return found.x, np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal())


def outbreak(params, seed, gamma=0.2):
    rng, people = np.random.default_rng([seed, params["people"]]), params["people"]
    susceptible, ill, cases = people, people // 200, []
    for _ in range(25):
        new = rng.binomial(susceptible, 1 - np.exp(-params["beta"] * ill / people))
        susceptible, ill = susceptible - new, ill + new - rng.binomial(ill, gamma)
        cases.append(new)
    return {"cases": np.array(cases)}


@pytest.mark.parametrize("seed", range(3))
def test_a_biased_level_gives_the_real_models_posterior(seed):
    data, noise = observed(seed), {"y": calib.Normal(0.05)}
    fit = calib.calibrate(decay, RANGES | MESH, data, noise=noise, budget=14, seed=seed, **QUIET)
    mode, sd = exact_posterior(data)
    draws = fit.posterior(1000)
    assert fit.reliable and fit.best["mesh"] == "fine" and set(draws["mesh"]) == {"fine"}
    assert abs([fit.best[name] for name in TRUTH] - mode).max() < 0.5 * sd.max()
    assert abs((draws[list(TRUTH)].mean() - mode) / sd).max() < 0.5
    assert np.allclose(draws[list(TRUTH)].std() / sd, 1, atol=0.3)
    assert fit.loss == pytest.approx(fit.runs.query("mesh == 'fine'")["loss"].min(), rel=0.05)


def test_a_shift_in_a_sensitive_rate_is_undone():
    def growth(params):
        rate = params["rate"] * (1 if params["mesh"] == "fine" else 0.85)
        return params["limit"] / (1 + 1e6 * np.exp(-rate * np.arange(40)))

    ranges, truth = {"rate": (0.3, 1.5), "limit": (1, 4)}, {"rate": 0.7, "limit": 2, "mesh": "fine"}
    fits = [
        calib.calibrate(growth, ranges | MESH, growth(truth), budget=5, seed=s, **QUIET)
        for s in range(3)
    ]
    assert np.median([fit.loss for fit in fits]) < 0.005  # the cheap optimum has 0.2


def test_a_posterior_is_not_reliable_until_real_runs_have_tested_it():
    noise = {"y": calib.Normal(0.05)}
    fit = calib.calibrate(decay, RANGES | MESH, observed(0), noise=noise, budget=4, **QUIET)
    assert len(fit.runs) > 20 and not fit.reliable


def test_a_small_population_needs_no_scaling_and_its_noise_is_not_the_real_ones():
    real = {"beta": 0.6, "people": 2_000_000}
    ranges = {"beta": (0.3, 0.9), "people": calib.Levels([20_000, 2_000_000], [1, 25])}
    fit = calib.calibrate(outbreak, ranges, outbreak(real, 10**6), budget=14, **QUIET)
    with warnings.catch_warnings(action="ignore", category=calib.UnreliablePosterior):
        draws = fit.posterior(500)["beta"]
    # One small run pins beta down to about 0.006, and a real one ten times as closely.
    assert abs(fit.best["beta"] - 0.6) < 0.005 and draws.std() < 0.003
    assert abs(draws.mean() - 0.6) < 4.5 * draws.std()


TOWNS = {"beta": (0.3, 0.9), "people": calib.Levels([20_000, 2_000_000], [1, 100])}
NATION = {"beta": 0.6, "people": 2_000_000}


def test_a_few_real_runs_and_a_noisy_level_end_within_the_real_noise():
    def model(params, seed):
        return outbreak(params, seed, params["gamma"])

    data, ranges = outbreak(NATION, 10**6), TOWNS | {"gamma": (0.1, 0.3)}
    for seed in range(4):
        fit = calib.calibrate(model, ranges, data, budget=5, seed=seed, **QUIET)
        mean = model(fit.best | {"people": 2 * 10**9}, 0)["cases"] / 1000
        # A real run is 0.005 from its mean, and a small one 0.05.
        assert np.linalg.norm(mean - data["cases"]) < 0.025 * np.linalg.norm(data["cases"])
        assert fit.levels["noisy"][0]


@pytest.mark.parametrize("least", [50, 500_000])
def test_a_condition_speaks_of_the_real_model_and_still_leaves_out_small_die_outs(least):
    def model(params, seed):
        cases = outbreak(params, seed)["cases"] if seed % 4 else 3 * (np.arange(25) == 0)
        return pd.DataFrame({"cases": cases, "share": cases / params["people"]})

    def took_off(table):
        return table["cases"].sum() > least and table["share"].sum() < 1

    data = outbreak(NATION, 10**6)
    fit = calib.calibrate(model, TOWNS, data, condition=took_off, budget=4, **QUIET)
    small = fit.runs.query("people == 20_000 and beta > 0.5")
    assert len(small) > 10 and (small["condition_met"] == (small["seed"] % 4 > 0)).all()
    assert fit.levels["used"][0]


@pytest.mark.parametrize("seed", range(3))
def test_under_noise_a_confirmation_rejects_a_point_only_if_it_is_clearly_worse(seed):
    def study(store):
        return calib.Study(TOWNS, outbreak(NATION, 10**6), budget=5, seed=seed, store=store)

    with study("searched.calib") as search:
        while search.runs[(trial := search.ask()).id].kind != "confirmation":
            search.tell(trial, outbreak(trial.params, trial.seed))
    for factor, rejected in ((1, False), (1.15, True)):
        with study(shutil.copy("searched.calib", f"{factor}.calib")) as confirming:
            cases = factor * outbreak(trial.params, trial.seed)["cases"]
            confirming.tell(confirming.ask(), {"cases": np.rint(cases)})
            assert (confirming.result().best != trial.params) == rejected


@settings(max_examples=8, deadline=None, derandomize=True)
@given(budget=st.integers(1, 7), ratio=st.sampled_from([1.5, 3, 10, 40]))
def test_the_budget_is_in_real_runs_and_is_never_overspent(budget, ratio):
    mesh = {"mesh": calib.Levels(["coarse", "fine"], [1, ratio])}
    fit = calib.calibrate(decay, RANGES | mesh, observed(0), budget=budget, **QUIET)
    counts = fit.runs["mesh"].value_counts()
    cost = counts["fine"] + counts.get("coarse", 0) / ratio
    assert budget - 1 < cost <= budget + 1e-9
    assert fit.levels["cost"].sum() == pytest.approx(cost)


def test_costs_are_measured_when_none_are_given():
    mesh = {"mesh": calib.Levels(["coarse", "fine"])}
    with calib.Study(RANGES | mesh, observed(0), budget=5, store=":memory:") as study:
        for trial in study:
            study.tell(
                trial, decay(trial.params), seconds=60 if trial.params["mesh"] == "fine" else 3
            )
        levels = study.result().levels
    assert levels["each"].tolist() == [0.05, 1] and levels["runs"][0] > 10


@pytest.mark.parametrize(
    "cheap",
    [
        lambda params, seed: np.ones(20),
        lambda params, seed: np.random.default_rng(seed).uniform(0, 4, 20),
        lambda params, seed: curve(
            {"size": 7 - params["size"], "rate": 1, "floor": 2 - params["floor"]}
        ),
        lambda params, seed: None,
    ],
    ids=["constant", "noise", "reversed", "failing"],
)
def test_a_level_that_tells_nothing_is_set_aside(cheap):
    def model(params, seed):
        return curve(params) if params["mesh"] == "fine" else cheap(params, seed)

    fit = calib.calibrate(model, RANGES | MESH, curve(TRUTH), budget=28, **QUIET)
    assert not fit.levels["used"][0] and fit.levels["cost"][0] < 2
    assert fit.loss < 2e-3 and "set aside" in repr(fit)


def test_the_next_level_takes_over_from_a_useless_one():
    def model(params):
        return {"y": np.ones(20)} if params["mesh"] == "none" else decay(params)

    mesh = {"mesh": calib.Levels(["none", "coarse", "fine"], [1, 2, 200])}
    fit = calib.calibrate(model, RANGES | mesh, {"y": curve(TRUTH)}, budget=9, **QUIET)
    assert fit.levels["used"].tolist() == [False, True, True]
    assert fit.loss < 0.03  # the coarse level's own optimum has 0.15


def bowl(params):
    x, cheap = np.array([params["a"], params["b"]]), params["mesh"] == "coarse"
    cost = 2 + 10 * ((x - [0.3, 0.7] - 0.1 * cheap) ** 2).sum()
    return {"cost": 1.3 * cost - 1 if cheap else cost, "peak": x.sum() - 0.2 * cheap}


def test_minimising_finds_the_real_optimum_and_not_the_cheap_one():
    levers = {"a": (0, 1), "b": (0, 1)} | MESH
    plans = [calib.minimize(bowl, levers, "cost", budget=10, seed=s, **QUIET) for s in range(3)]
    assert np.median([plan.loss for plan in plans]) < 2.03  # the cheap optimum costs 2.2
    assert all(plan.loss == bowl(plan.best)["cost"] for plan in plans)


def test_a_limit_holds_in_the_real_model():
    levers, limits = {"a": (0, 1), "b": (0, 1)} | MESH, {"peak": calib.AtMost(0.8)}
    plan = calib.minimize(bowl, levers, "cost", limits=limits, budget=12, **QUIET)
    assert plan.feasible and bowl(plan.best)["peak"] <= 0.8 and plan.loss < 2.6  # at best 2.2


def test_a_study_with_levels_is_resumed_loaded_and_reported(tmp_path):
    def run(store, stop=None):
        with calib.Study(RANGES | DEAR_MESH, observed(0), budget=6, store=store) as study:
            for trial in study:
                if trial.id == stop:
                    return None
                study.tell(trial, decay(trial.params))
            return study.result()

    whole, store = run(":memory:"), tmp_path / "study.calib"
    run(store, stop=len(whole.runs) - 9)
    pd.testing.assert_frame_equal(run(store).runs, whole.runs)
    loaded = calib.load(store)
    assert loaded.best == whole.best
    pd.testing.assert_frame_equal(loaded.levels, whole.levels)
    assert "<h2>Levels</h2>" in loaded.report(tmp_path / "report.html").read_text()


def test_earlier_cheap_runs_are_not_taken_for_real_ones():
    coarse = calib.calibrate(decay, RANGES | {"mesh": "coarse"}, observed(0), budget=25, **QUIET)
    fit = calib.calibrate(decay, RANGES | MESH, observed(0), earlier=coarse, budget=5, **QUIET)
    assert (
        abs(fit.best["rate"] - exact_posterior(observed(0))[0][1])
        < 0.03
        < coarse.best["rate"] - 0.75
    )


def test_many_trials_may_be_pending():
    with calib.Study(RANGES | DEAR_MESH, {"y": curve(TRUTH)}, budget=20, store=":memory:") as study:
        while trials := [trial for _, trial in zip(range(4), study, strict=False)]:
            for trial in trials:
                study.tell(trial, decay(trial.params))
        fit = study.result()
    assert fit.loss < 0.01 and fit.levels["cost"].sum() <= 20


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: calib.Levels([100]), "two or more different"),
        (lambda: calib.Levels([1, 2], costs=[100, 1]), "the real model last"),
        (lambda: calib.Levels([1, 2], costs=[1, np.inf]), "2 positive numbers"),
        (lambda: calib.Levels([1, 2], costs="low"), "2 positive numbers"),
        (lambda: calib.Study(RANGES | MESH | {"n": calib.Levels([1, 2])}), "both Levels"),
        (lambda: calib.Study(RANGES | MESH, method="hsaga"), "cannot use Levels"),
    ],
)
def test_bad_levels_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_edit_to_the_cheap_level_is_refused_on_resuming(tmp_path):
    def edited(params):
        return {"y": decay(params)["y"] * (1 + 0.2 * (params["mesh"] == "coarse"))}

    options = {"store": tmp_path / "study.calib", "progress": False}
    calib.calibrate(decay, RANGES | MESH, observed(0), budget=2, **options)
    with pytest.raises(calib.StoreError, match="simulator has changed"):
        calib.calibrate(edited, RANGES | MESH, observed(0), budget=4, **options)


def test_a_level_that_leads_to_where_the_real_model_fails_does_no_harm():
    def model(params):
        return None if params["mesh"] == "fine" and params["size"] < 2.9 else decay(params)

    fit = calib.calibrate(model, RANGES | DEAR_MESH, {"y": curve(TRUTH)}, budget=25, **QUIET)
    assert (fit.runs["status"] == "failed").any() and fit.loss < 0.02


def test_levels_work_from_a_study_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "meshed.py").write_text(
        "def run(params):\n    return {'y': params['x'] ** 2 + (params['mesh'] == 'coarse')}\n"
    )
    (tmp_path / "study.toml").write_text(
        'budget = 5\nsimulator.function = "meshed.py:run"\nobserved.values.y = 9\n[parameters]\n'
        'x = [1, 4]\nmesh = { type = "levels", values = ["coarse", "fine"], costs = [1, 20] }\n'
    )
    assert CliRunner().invoke(app, ["run"]).exit_code == 0
    assert "on a budget of 5 real ones" in CliRunner().invoke(app, ["status"]).output
    assert calib.load("study.calib").best == {"x": pytest.approx(3, abs=0.05), "mesh": "fine"}
    shown = CliRunner().invoke(app, ["posterior"])
    assert shown.exit_code == 0 and "mesh" not in shown.output


def test_whole_numbers_that_only_a_cheap_level_has_run_are_not_a_tested_posterior():
    def model(params):
        return decay(params | {"rate": params["tenths"] / 10, "floor": 0.5})

    ranges = {"size": calib.Integer(2, 4), "tenths": calib.Integer(6, 8)}
    noise = {"y": calib.Normal(1.0)}  # so that most of the nine points are plausible
    assert not calib.calibrate(
        model, ranges | MESH, observed(0), noise=noise, budget=3, **QUIET
    ).reliable


def test_a_level_is_not_called_set_aside_before_any_real_run():
    with calib.Study(RANGES | MESH, observed(0), store=":memory:") as study:
        study.tell(trial := study.ask(), decay(trial.params))
        assert "1 at coarse," in repr(study.result())


def test_a_limit_is_kept_before_the_level_has_been_run():
    levers, limits = {"a": (0, 1), "b": (0, 1)} | MESH, {"peak": calib.AtMost(0.8)}
    points = [{"a": 0.3, "b": b, "mesh": "fine"} for b in (0.7, 0.4, 0.1)]
    with calib.Study(levers, objective="cost", limits=limits, store=":memory:") as study:
        study.add_earlier((point, bowl(point), None) for point in points)
        assert bowl(study.result().best)["peak"] <= 0.8


def test_a_real_model_that_always_fails_is_named_as_the_cause():
    def model(params):
        return decay(params) if params["mesh"] == "coarse" else 1 / 0

    with pytest.raises(calib.SimulatorError, match=r"(?s)real model failed.*ZeroDivisionError"):
        calib.calibrate(model, RANGES | MESH, observed(0), budget=3, **QUIET)


def test_a_table_of_earlier_runs_may_hold_any_level_and_a_wrong_one_spoils_no_store():
    def calibrate(steps):
        table = pd.DataFrame({"x": [1.0, 2.0], "step": steps, "y": [1.5, 4.0]})
        ranges = {"x": (1, 4), "step": calib.Levels([0.5, 1], [1, 10])}
        return calib.calibrate(
            lambda p: {"y": p["x"] ** 2}, ranges, {"y": 9}, earlier=table, budget=1, store="s.calib"
        )

    with pytest.raises(ValueError, match="not among the values"):
        calibrate([3, 1])
    assert calibrate([0.5, 1]).runs["step"][:2].tolist() == [0.5, 1]


def test_a_run_that_the_space_cannot_place_is_refused_before_it_is_stored():
    def study():
        return calib.Study(RANGES | MESH, observed(0), store="s.calib")

    for wrong in ({"mesh": "medium"}, {"rate": "fast"}):
        with study() as one, pytest.raises(ValueError, match="Earlier run 1"):
            one.add_earlier([(TRUTH | wrong, observed(0), None)])
    with study() as one:
        assert not one.runs


def test_cheap_runs_do_not_hasten_the_choice_of_the_point_to_confirm():
    with calib.Study(RANGES | MESH, observed(0), budget=6, store=":memory:") as study:
        while study.history().remaining:  # real runs are slow, and stay under way
            if (trial := study.ask()).params["mesh"] == "coarse":
                study.tell(trial, decay(trial.params))
        assert not is_time_to_ask(study, len(study.history().pending))


def test_a_level_guides_a_fit_to_very_many_outputs(monkeypatch):
    def long(params):
        return np.tile(decay(params)["y"], 40)

    monkeypatch.setattr("calib.methods.spanning._MOST_ENTRIES", 600)
    data = long(TRUTH | {"mesh": "fine"})
    fit = calib.calibrate(long, RANGES | DEAR_MESH, data, budget=7, **QUIET)
    assert fit.levels["used"][0] and fit.loss < 0.01  # the cheap optimum has 0.1
