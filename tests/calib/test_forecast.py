from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calib

QUIET = {"store": ":memory:", "progress": False}


class Wide:
    """Linear in 60 parameters, with 6 observations."""

    MIXING = np.random.default_rng(0).normal(size=(6, 60))
    runs = 0

    def __call__(self, params):
        Wide.runs += 1
        return {"seen": self.MIXING @ params["x"] + params.get("shift", 0), "x": params["x"]}


def test_draws_from_fewer_runs_than_parameters_are_moved_towards_the_data():
    model, ranges = Wide(), {"x": calib.Real(-2, 2, size=60)}
    observed = {"seen": Wide.MIXING @ np.random.default_rng(1).uniform(-1, 1, 60)}
    fit = calib.calibrate(model, ranges, observed, noise=calib.Normal(0.5), budget=40, **QUIET)
    scenarios, before = {"as is": {}, "shifted": {"shift": 100}}, Wide.runs
    table = fit.simulate(model, 12, scenarios=scenarios)
    assert 2 * 12 < Wide.runs - before <= 4 * 12

    def values(scenario, output):
        rows = table[(table["scenario"] == scenario) & (table["output"] == output)]
        return rows["value"].to_numpy().reshape(12, -1)

    def misfit(seen):
        return np.median((((seen - observed["seen"]) / 0.5) ** 2).sum(axis=1))

    uncorrected = fit.inference.table(12).to_numpy() @ Wide.MIXING.T
    assert misfit(values("as is", "seen")) < 2 * len(observed["seen"]) < misfit(uncorrected)
    assert values("as is", "x").std(axis=0).mean() > 0.7 * 4 / np.sqrt(12)  # the prior's spread
    np.testing.assert_allclose(values("shifted", "seen") - values("as is", "seen"), 100)
    before = Wide.runs
    pd.testing.assert_frame_equal(fit.simulate(model, 12, scenarios=scenarios), table)
    assert Wide.runs - before == 2  # a check of each scenario's stored runs


WEEKS = pd.date_range("2024-01-06", periods=16, freq="7D", name="date")
T = np.linspace(0, 1.5, 16)
SD = 2.0


def growth(params):
    cases = params["level"] + params["slope"] * params.get("factor", 1) * T
    return {"Cases": pd.Series(cases, WEEKS), "total": cases.sum(), "remark": "text"}


RANGES = {"level": (0, 100), "slope": (-50, 100)}
ERRORS = SD * stats.norm.ppf((7 * np.arange(16) % 16 + 0.5) / 16)  # typical, so no misfit is seen
LATER = growth({"level": 50, "slope": 20})["Cases"] + ERRORS
SCENARIOS = {"as is": {}, "falling": {"factor": -4}}


@pytest.fixture(scope="module")
def fit():
    observed = {"cases": LATER[:12]}
    return calib.calibrate(growth, RANGES, observed, noise=calib.Normal(SD), budget=40, **QUIET)


@pytest.fixture(scope="module")
def forecast(fit):
    return fit.forecast(growth, 400, scenarios=SCENARIOS)


@pytest.mark.parametrize("noise", [True, False])
def test_the_bands_are_those_of_linear_regression(forecast, noise):
    design = np.column_stack([np.ones(16), T])
    covariance = SD**2 * np.linalg.inv(design[:12].T @ design[:12])
    mean = design @ np.linalg.lstsq(design[:12], LATER[:12])[0]
    sd = np.sqrt(np.einsum("ij,jk,ik->i", design, covariance, design) + noise * SD**2)
    bands = forecast.bands(0.9, noise=noise).query("scenario == 'as is' and output == 'cases'")
    assert list(bands.columns) == ["output", "index", "low", "median", "high", "scenario"]
    assert list(bands["index"]) == list(WEEKS)
    for column, score in {"low": -1.645, "median": 0, "high": 1.645}.items():
        assert abs((bands[column] - mean) / sd - score).max() < 4 * 2.1 / np.sqrt(400)


def test_an_output_may_go_where_the_data_never_did_and_unobserved_ones_get_no_error(forecast):
    bands = forecast.bands().query("scenario == 'falling'").groupby("output").last()
    assert bands.loc["cases", "high"] < -30
    exact = forecast.bands(noise=False).query("output == 'total'")
    pd.testing.assert_frame_equal(exact, forecast.bands().query("output == 'total'"))


@pytest.mark.parametrize("log", [False, True])
def test_scores_follow_the_published_formula(forecast, log):
    scale = np.log1p if log else np.asarray
    seen = scale((LATER + np.tile([0, 9], 8))[12:].to_numpy())

    def band(alpha):
        rows = forecast.bands(1 - alpha).query("scenario == 'as is' and output == 'cases'")[12:]
        return scale(rows[["low", "median", "high"]].to_numpy().T)

    # Bracher, Ray, Gneiting and Reich (2021), with their eleven intervals.
    alphas, total = [0.02, 0.05, *np.arange(1, 10) / 10], abs(seen - band(0.1)[1]) / 2
    for alpha in alphas:
        low, _, high = band(alpha)
        missed = (low - seen) * (seen < low) + (seen - high) * (seen > high)
        total += alpha / 2 * (high - low + 2 / alpha * missed)
    scores = forecast.score({"CASES": (LATER + np.tile([0, 9], 8))[::-1]}, log=log)
    later, fitted = scores.query("scenario == 'as is'").itertuples()
    assert (later.held_out, later.observations, fitted.observations) == (True, 4, 12)
    assert later.wis == pytest.approx(total.mean() / (len(alphas) + 0.5))
    low, _, high = band(0.1)
    assert 0 < later.coverage_90 == np.mean((low <= seen) & (seen <= high)) < 1


def test_the_hubs_table_has_its_columns_dates_and_rising_quantiles(fit):
    forecast = fit.forecast(growth, 50)
    targets = {"cases": "wk inc flu hosp", "total": {"target": "season", "location": "06"}}
    forecast.to_hub("a.csv", horizons=[1, 2], targets=targets, location="US")
    table = pd.read_csv("a.csv", dtype=str, keep_default_na=False)
    assert list(table.columns[-3:]) == ["output_type", "output_type_id", "value"]
    tasks = table[["reference_date", "target", "horizon", "target_end_date", "location"]]
    assert tasks.drop_duplicates().to_numpy().tolist() == [
        ["2024-03-23", "wk inc flu hosp", "1", "2024-03-30", "US"],
        ["2024-03-23", "wk inc flu hosp", "2", "2024-04-06", "US"],
        ["2024-03-23", "season", "", "", "06"],
    ]
    assert list(table["output_type_id"][:5]) == ["0.01", "0.025", "0.05", "0.1", "0.15"]
    values = table["value"].to_numpy(float).reshape(3, 23)
    assert (np.diff(values) >= 0).all() and set(table["output_type"]) == {"quantile"}
    assert values[0, 11] == pytest.approx(forecast.bands()["median"][12])
    shifted = forecast.to_hub("a.parquet", reference_date="2024-03-30", horizons=[0])
    assert str(shifted["target_end_date"][0]) == "2024-03-30"


def test_the_plot_shows_the_bands_and_the_data(forecast):
    cases, total = forecast.plot(log=True)
    plt.close(cases.figure)
    drawn = {line.get_label().strip(): line.get_ydata() for line in cases.lines}
    np.testing.assert_array_equal(drawn["observed"], LATER[:12])
    np.testing.assert_array_equal(drawn["as is"], forecast.bands()["median"][:16])
    assert (total.get_title(), cases.get_yscale()) == ("total", "symlog")


def test_mistakes_are_named(fit, forecast):
    for call, words in [
        (lambda: fit.forecast(growth, 2, outputs="totl"), "Did you mean 'total'"),
        (lambda: forecast.bands(90), "between 0 and 1"),
        (lambda: forecast.score({"cases": LATER.shift(2, "7D")}), "does not cover"),
        (lambda: forecast.to_hub(horizons=[5]), "furthest is 4"),
        (lambda: forecast.to_hub(reference_date="01/02/2024"), "must be a date"),
        (lambda: forecast.to_hub(horizon=[1, 2]), "Did you mean 'horizons'"),
        (lambda: forecast.to_hub("a.xlsx"), "a hub takes"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


def test_runs_that_fail_or_end_early_are_left_out_and_failures_are_counted(fit):
    def frail(params):
        if params["level"] > fit.best["level"]:
            raise RuntimeError("no licence")
        return {"cases": growth(params)["Cases"][: 14 + (params["slope"] > fit.best["slope"])]}

    forecast = fit.forecast(frail, 40)
    assert "of 40 runs of 'as fitted' failed" in str(forecast) and "no licence" in str(forecast)
    assert len(forecast.bands().dropna()) == 15


def test_each_observation_keeps_its_own_error_and_label():
    def table(params):
        return {"day": np.arange(1, 6), "y": params["a"] * np.ones(5)}

    observed = pd.DataFrame({"day": [1, 2, 3], "y": [50.0, 50, 50]})
    noise = {"y": calib.Normal([0.1, 1, 10])}
    fit = calib.calibrate(table, {"a": (0, 99)}, observed, noise=noise, budget=25, **QUIET)
    bands = fit.forecast(table, 50).bands(0.6827)
    assert list(bands["index"]) == [1, 2, 3, 4, 5]
    np.testing.assert_allclose((bands["high"] - bands["low"]) / 2, [0.14, 1, 10, 1, 1], rtol=0.25)


def test_a_condition_is_put_to_the_runs_as_fitted_and_a_loaded_study_asks_for_it():
    def outbreak(params, seed):
        rng = np.random.default_rng(seed)
        return rng.poisson(params["size"] * np.ones(5)) * (rng.random() < params.get("luck", 0.6))

    def took_off(outputs):
        return outputs.sum() > 0

    fit = calib.calibrate(
        outbreak, {"size": (20, 80)}, [50] * 5, condition=took_off, budget=12, store="s.calib"
    )
    with pytest.warns(calib.UnreliablePosterior):
        forecast = fit.forecast(outbreak, 40, scenarios={"idle": {"x": 1}, "ring": {"luck": 0.2}})
    assert not forecast.reliable and "missed the condition" in forecast.notes[1]
    lows = forecast.bands().groupby("scenario")["low"].min()
    assert lows["idle"] > 20 and lows["ring"] == 0
    with pytest.raises(ValueError, match="needs it again"):
        calib.load("s.calib").forecast(outbreak)


def test_learned_settings_are_shown_but_never_reach_a_simulator():
    fit = calib.calibrate(
        growth, RANGES, {"cases": LATER}, noise=calib.Normal(), budget=20, **QUIET
    )
    assert "cases.sd" in fit.forecast(growth, 5).draws
    for given in (fit, fit.posterior(20).head(10)):
        plan = calib.minimize(lambda p: len(p), {"x": (0, 1)}, given=given, budget=2, **QUIET)
        assert set(plan.outputs) == {3}
        assert ("had not borne out" in str(plan)) != fit.reliable
    pytest.importorskip("arviz")
    assert fit.to_arviz(20).posterior["cases.sd"].shape == (4, 20)


def test_a_misspelt_scenario_is_pointed_out(fit, forecast):
    made = fit.forecast(growth, 4, scenarios={"as is": {}, "falling": {"facter": -4}})
    assert "'as is' and 'falling' gave the very same outputs" in str(made)
    assert "very same" not in str(forecast)


def test_outputs_are_read_alike_wherever_the_run_was_made(fit):
    Outputs = namedtuple("Outputs", ["cases", "total"])

    def model(params):
        return Outputs(growth(params)["Cases"], params["level"])

    with ThreadPoolExecutor(1) as executor:
        elsewhere = fit.forecast(model, 4, executor=executor, seed=1).bands()
    pd.testing.assert_frame_equal(elsewhere, fit.forecast(model, 4, seed=1).bands())


def test_a_simulator_that_is_not_the_fitted_one_is_not_called_reliable(fit, forecast):
    def edited(params):
        return {"cases": 1.3 * growth(params)["Cases"]}

    with pytest.warns(calib.UnreliablePosterior, match="hold only 0 of the 12 observations"):
        made = fit.forecast(edited, 10)
    assert forecast.reliable and not made.reliable and "is reliable" not in str(made)


@pytest.mark.filterwarnings("ignore::calib.UnreliablePosterior")
@pytest.mark.parametrize("family", ["binomial", "normal"])
def test_a_setting_that_grows_with_the_data_goes_on_growing(family):
    weeks, trials = pd.Index(range(1, 9), name="week"), 20 * 2.0 ** np.arange(8)
    seen = 0.3 * trials[:6]
    noise = calib.Binomial(trials[:6]) if family == "binomial" else calib.Normal(0.1 * seen)

    def model(params):
        return {"y": pd.Series(params["chance"] * trials, weeks)}

    options = {"noise": {"y": noise}, "budget": 20, "store": ":memory:"}
    fit = calib.calibrate(
        model, {"chance": (0.1, 0.6)}, {"y": pd.Series(seen, weeks[:6])}, **options
    )
    last = fit.forecast(model, 200).bands().iloc[-1]
    # The variance of the fitted chance at the last week, and of one more observation there.
    spreads = (
        (768 * 0.7 * 2560 / 1260, 768 * 0.7) if family == "binomial" else (76.8**2 / 6, 76.8**2)
    )
    assert last["median"] == pytest.approx(768, rel=0.04)
    assert last["high"] - last["low"] == pytest.approx(3.29 * np.sqrt(sum(spreads)), rel=0.2)


@pytest.mark.parametrize("form", ["index", "column", "beside", "levels", "starts"])
def test_a_hub_gets_the_last_day_of_a_period(form):
    weeks = pd.period_range("2024-01-01", periods=8, freq="W-SAT", name="week")

    def model(params):
        cases = pd.Series(params["rate"] * np.arange(1.0, 9), weeks)
        return {
            "index": {"cases": cases},
            "column": cases.rename("cases").reset_index(),
            "beside": {"cases": cases.to_numpy(), "week": weeks},
            "levels": {"cases": pd.concat({"north": cases}, names=["region"])},
            "starts": {"cases": cases.to_timestamp()},
        }[form]

    seen = {"cases": pd.Series([2.1, 3.9, 6.1, 8.0], weeks[:4])}
    calib.calibrate(
        model, {"rate": (1, 3)}, seen, noise=calib.Normal(0.1), budget=12, store="s.calib"
    )
    table = calib.load("s.calib").forecast(model, 3).to_hub(horizons=[1, 2])
    assert set(table["reference_date"].astype(str)) == {"2024-01-27"}  # Saturdays
    assert set(table["target_end_date"].astype(str)) == {"2024-02-03", "2024-02-10"}
