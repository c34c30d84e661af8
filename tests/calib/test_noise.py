import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calib
from calib.problem.goals.observations import Observations

FAMILIES = [
    (calib.Normal(2.0), lambda mean: stats.norm(mean, 2.0)),
    (calib.LogNormal(0.3), lambda mean: stats.lognorm(0.3, scale=mean)),
    (calib.Poisson(), stats.poisson),
    (calib.NegativeBinomial(4), lambda mean: stats.nbinom(4, 4 / (4 + mean))),
    (calib.Binomial(30), lambda mean: stats.binom(30, mean / 30)),
]


@pytest.mark.parametrize(("family", "law"), FAMILIES)
def test_deviates_give_the_exact_likelihood(family, law):
    observed = np.array([0.0, 1, 7, 30])
    observed = observed[~family.impossible(observed)]
    outputs = np.linspace(0.2, 29, 9)[:, None] + 0 * observed
    exact = (getattr(law(outputs), "logpmf", None) or law(outputs).logpdf)(observed)
    deviates = family.deviates(outputs, observed)
    assert np.ptp(exact + deviates**2 / 2, axis=0) == pytest.approx(0, abs=1e-9)
    assert (np.diff(deviates, axis=0) > 0).all()
    assert np.isfinite(family.deviates(np.array([[-1.0], [0], [1e9]]), observed)).all()


@pytest.mark.parametrize(("family", "law"), FAMILIES)
def test_samples_follow_the_family(family, law):
    draws = family.sample(np.full(20_000, 9.0), np.random.default_rng(0))
    levels = np.arange(5, 14)
    found = (draws[:, None] <= levels).mean(axis=0)
    assert found == pytest.approx(law(9.0).cdf(levels), abs=4 * 0.5 / np.sqrt(len(draws)))


@pytest.mark.parametrize("family", [family for family, _ in FAMILIES])
def test_the_plain_form_gives_the_same_goal(family):
    goal = Observations({"a": [3, 20], "b": 5}, noise={"a": family})
    plain = json.loads(json.dumps(goal.describe()))
    assert plain["noise"] == {"a": family.describe()}
    assert Observations(**plain).scale([]) == pytest.approx(goal.scale([]))


def test_noise_sets_the_scale_unless_one_is_given():
    observed = {"a": [1, np.nan, 3], "b": [400, 10_000], "c": {"d": [10, 20]}, "e": 7, "f": 3}
    noise = {
        "a": calib.Normal([0.1, np.nan, 0.3]),
        "b": "poisson",
        "c": {"d": {"type": "log-normal", "sd": 0.1}},
        "e": calib.Normal(1),
    }
    scale = Observations(observed, {"e": 9}, noise).scale([])
    assert scale == pytest.approx([0.1, 0.3, 20, 100, 1, 2, 9, 3])


def test_settings_are_matched_by_index():
    noise = calib.Normal(pd.Series({"y": 2.0, "x": 1.0}))
    goal = Observations(pd.Series({"x": 5.0, "y": 6.0}), noise=noise)
    assert Observations(**goal.describe()).scale([]) == pytest.approx([1, 2])


def test_the_scale_of_small_counts_hardly_draws_a_fit_down():
    counts = np.random.default_rng(0).poisson(4, 20_000)
    weights = Observations(counts, noise=calib.Poisson()).scale([]) ** -2
    assert np.average(counts, weights=weights) > 3.7  # weighing each by itself gives 2.8


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ({"death": "poisson"}, "Did you mean 'deaths'"),
        ({"type": "poison"}, "Did you mean 'poisson'"),
        ({"type": "normal", "sigma": 1}, "takes 'sd'"),
        ({"type": "normal", "sd": -1}, "must be positive"),
        (0.1, "calib.Normal"),
        (calib.Poisson, r"Poisson\(\)"),
        (calib.Normal([1, 2]), "each of its 3 observations"),
        (calib.LogNormal(0.1), "hold 0.0"),
        (calib.Binomial(4), "hold 5.0"),
    ],
)
def test_bad_noise_is_refused(noise, message):
    with pytest.raises(ValueError, match=message):
        Observations({"deaths": [0, 2, 5]}, noise=noise)
