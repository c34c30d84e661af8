import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.trust import errors, flags, freyberg, held_out, italy, laplace, mcmc, models
from benchmarks.trust.case import Case
from benchmarks.trust.prior import Prior, flat, lognormal, normal, random_walk


@pytest.mark.parametrize(
    ("family", "density"),
    [
        (errors.Normal(2.0), lambda y, m: stats.norm.logpdf(y, m, 2)),
        (errors.LogNormal(0.3), lambda y, m: stats.lognorm.logpdf(y, 0.3, scale=m)),
        (errors.Poisson(), stats.poisson.logpmf),
        (errors.NegativeBinomial(3), lambda y, m: stats.nbinom.logpmf(y, 3, 3 / (3 + m))),
    ],
)
def test_deviance_residuals_give_the_likelihood(family, density):
    rng = np.random.default_rng(0)
    one, other = rng.uniform(0.2, 9, (2, 200))
    seen = family.draw(one, rng)
    difference = (family.residuals(other, seen) ** 2 - family.residuals(one, seen) ** 2) / 2
    np.testing.assert_allclose(difference, density(seen, one) - density(seen, other), atol=1e-9)


def test_the_references_have_the_prior_that_calib_is_given():
    walk = random_walk(3, start=0.2, sd=0.3, step=0.2)
    prior = Prior({"a": flat(1, 100, log=True), "b": lognormal(3, 0.5), "walk": walk})
    x = prior.values(np.random.default_rng(0).standard_normal((20_000, 5)))
    assert stats.kstest(x[:, 0], stats.loguniform(1, 100).cdf).pvalue > 1e-3
    assert stats.kstest(x[:, 1], prior.parameters["b"].cdf).pvalue > 1e-3
    np.testing.assert_allclose(np.cov(x[:, 2:].T), prior.parameters["walk"].cov, atol=0.008)


@pytest.mark.parametrize("options", [{}, {"gradients": True}, {"gradients": True, "ridge": True}])
def test_the_sampler_draws_from_a_banana(options):
    pytest.importorskip("arviz")

    def residuals(z):  # independent standard normals, by a change that keeps volumes
        return np.array([z[0], 2 * (z[1] - 0.4 * z[0] ** 2), z[2] - 1])

    found = mcmc.sample(residuals, np.ones((1, 3)), 16_000, **options)
    white = residuals(np.transpose(found["scores"]))
    error = found["parameters"]["ess"] ** -0.5
    assert error < 0.1
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=4 * error)
    np.testing.assert_allclose(white.std(axis=1), 1, atol=4 * error)


def test_scores_against_a_posterior_that_is_known():
    pytest.importorskip("arviz")
    prior, seen = Prior({"x": normal(np.zeros(2), np.eye(2))}), {"y": np.array([2.0, np.nan])}
    case = Case("linear", prior, lambda x: {"y": x}, seen, {"y": errors.Normal(1.0)}, runs=6000)
    exact = case.frame(np.random.default_rng(1).normal([1, 0], [0.5**0.5, 1], (9000, 2)))
    assert case.compare(exact) == pytest.approx({"shift": 0, "width": 1}, abs=0.08)
    wrong = exact * [1, 0.5] + [0.5**0.5, 0]
    assert case.compare(wrong) == pytest.approx({"shift": 1, "width": 2}, rel=0.08)
    runs, draws = laplace.fits(case, 3)[-1]
    assert runs == 3
    assert case.compare(draws) == pytest.approx({"shift": 0, "width": 1}, abs=0.1)


def test_flags_are_counted_by_how_wrong_the_posterior_is():
    rows = [(2, 1, False), (0, 3, True), (np.nan, 1, True), (0.5, 1, False), (0.1, 1.1, True)]
    table = flags.summary(pd.DataFrame(rows, columns=["shift", "width", "reliable"]))
    np.testing.assert_allclose(table, [[3, 1 / 3], [1, 1], [1, 0]])


def test_the_interval_score_is_a_sum_of_quantile_losses():
    rng = np.random.default_rng(0)
    levels = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
    quantiles, seen = np.sort(rng.uniform(0, 5, (7, 50)), axis=0), rng.uniform(0, 6, 50)
    losses = (levels[:, None] - (seen < quantiles)) * (seen - quantiles)
    bands = {p: np.expm1(quantiles[[at, 3, 6 - at]]) for at, p in enumerate((0.9, 0.8, 0.5))}
    assert held_out.score(bands, np.expm1(seen))["interval score"] == pytest.approx(
        2 * losses.mean()
    )


def test_a_noisy_simulator_draws_the_errors_of_the_reference():
    case = models.case("noisy decay", 0)
    runs = [case.simulator({"size": 50, "rate": 0.1}, seed)["y"][0] for seed in range(2000)]
    assert case.arguments["noise"] is None
    assert (np.mean(runs), np.var(runs)) == pytest.approx((50, 50), rel=0.12)


def test_the_italian_model_is_steady_at_a_reproduction_number_of_one(data):
    case = italy.case(3)
    assert (case.dimension, italy.case(8).dimension) == (39, 123)
    params = pd.Series(case.prior.values(np.zeros(39)), case.prior.columns)
    params[params.index.str.startswith("first")] = 0.01  # too few to deplete anyone
    params[params.index.str.startswith("log_r")] = -np.log(1 - 0.075)
    outputs = case.mean(params.to_numpy())
    np.testing.assert_allclose(outputs["cases_Lombardia"], 7 * 0.01 * 0.4, rtol=1e-4)
    np.testing.assert_allclose(outputs["deaths_Lombardia"], 7 * 0.01 * 0.01, rtol=1e-4)


@pytest.mark.skipif(not shutil.which("mf6"), reason="needs MODFLOW 6's mf6 on the path")
def test_freyberg_starts_at_the_phi_that_pest_reports(data):
    model = freyberg.Freyberg()
    outputs = model.simulator({"log10": model.start})
    assert model.phi(outputs["observations"]) == pytest.approx(381.8, abs=0.1)
