"""One array in which the seed changes some entries and leaves others alone."""

import numpy as np
import pytest
from scipy import stats

import calib
from calib.problem.goals.groups import Groups
from calib.records.replicates import Replicates

TIMES = np.linspace(0, 1, 15)
DESIGN = np.column_stack([np.ones(15), TIMES])
RANGES = {"level": (-5, 5), "slope": (-5, 5), "rate": (0.5, 10)}
DAYS = np.arange(30)


def table(params, seed):
    """An exact column beside one of counts, so that the two kinds alternate."""
    line = params["level"] + params["slope"] * TIMES
    return np.column_stack([line, np.random.default_rng(seed).poisson(params["rate"], 15)])


def fit(simulator, observed, ranges, seed, budget=70, **options):
    return calib.calibrate(
        simulator, ranges, observed, budget=budget, seed=seed, store=":memory:", **options
    )


def rms(values):
    return np.sqrt(np.mean(np.square(values), axis=0))


@pytest.fixture(scope="module")
def fits():
    found = []
    for seed in range(3):
        observed = table({"level": 1, "slope": 2, "rate": 5}, 2**40 + seed)
        observed[:, 0] += np.random.default_rng(seed).normal(0, 0.2, 15)
        found.append((observed, fit(table, observed, RANGES, seed)))
    return found


def test_the_posterior_is_that_of_the_two_kinds_apart(fits):
    errors, widths = [], []
    for observed, result in fits:
        line, (squares,) = np.linalg.lstsq(DESIGN, observed[:, 0])[:2]
        spread = np.sqrt(squares / 13 * np.linalg.inv(DESIGN.T @ DESIGN).diagonal())
        rate = stats.gamma(observed[:, 1].sum() + 1, scale=1 / 15)
        mean, spread = np.append(line, rate.mean()), np.append(spread, rate.std())
        draws, best = result.posterior(500), [result.best[name] for name in RANGES]
        errors += [(draws[list(RANGES)].mean() - mean) / spread, (best - mean) / spread]
        widths.append(draws[list(RANGES)].std() / spread)
    # Some 30 runs near the posterior leave the rate an error of about 0.3, and its width a fifth.
    assert (rms(errors) < 1).all()
    assert np.mean(widths, axis=0) == pytest.approx(1.05, abs=0.4)


def test_each_kind_has_its_own_band(fits):
    for observed, result in fits:
        bands = result.predict(0.9)
        widths = (bands["high"] - bands["low"]).to_numpy().reshape(15, 2).mean(axis=0)
        spreads = np.sqrt(
            [np.linalg.lstsq(DESIGN, observed[:, 0])[1][0] / 13, observed[:, 1].mean()]
        )
        assert widths == pytest.approx(2 * stats.norm.ppf(0.95) * spreads, rel=0.35)


def test_results_are_still_by_named_output(fits):
    result = fits[0][1]
    assert result.sensitivity().size == len(RANGES)
    assert result.inference.likelihood.misfit.unmatched.tolist() == [False]


def test_noisy_entries_do_not_blur_exact_ones_in_the_search():
    def simulator(params, seed):
        noisy = np.random.default_rng(seed).normal(params["level"] * (1 + TIMES))
        return np.column_stack([params["size"] * np.exp(-params["rate"] * TIMES), noisy])

    ranges, errors = {"size": (1, 10), "rate": (0.2, 4), "level": (0, 5)}, []
    for seed in range(4):
        observed = simulator({"size": 5, "rate": 1.5, "level": 2}, 2**40 + seed)
        best = fit(simulator, observed, ranges, seed, 40, scale=1).best
        errors.append(best["rate"] - 1.5)
    assert rms(errors) < 0.05  # about 0.02, and 0.1 under one kernel


def exact_entries(simulator, seed, repeats=1):
    rng = np.random.default_rng(seed)
    runs, point = np.array([simulator(at, rng) for at in rng.random(40)]), rng.random()
    first, replicates = simulator(point, rng), Replicates.none()
    for _ in range(repeats):
        replicates = replicates.with_repeat(simulator(point, rng), first, runs[:10])
    return replicates.exact(Groups([len(first)]), runs, first + 0.5 * (first == 0.25))


def outbreak(at, rng):
    return rng.poisson((0.02 + 0.02 * at) * np.exp(0.25 * DAYS)).astype(float)


@pytest.mark.parametrize(
    "simulator",
    [
        outbreak,
        lambda at, rng: 763 - outbreak(at, rng).cumsum(),
        lambda at, rng: outbreak(at, rng) / 763,
        lambda at, rng: outbreak(at, rng) * (0.2 + at),
        lambda at, rng: rng.poisson(1 + at, 30).astype(float),
        lambda at, rng: np.minimum(rng.normal(DAYS), 10 + 10 * at),
    ],
    ids=["early zeros", "susceptibles", "shares", "reported", "small counts", "ceiling"],
)
def test_agreement_by_chance_is_seldom_taken_for_exactness(simulator):
    mistakes = sum(exact_entries(simulator, seed).any() for seed in range(40))
    assert mistakes <= 4  # at a rate of 2%, more would happen once in 800 times


@pytest.mark.parametrize("rounded", [False, True])
def test_exact_entries_are_found_beside_counts(rounded):
    def simulator(at, rng):
        curve = (300 + 200 * at) * np.exp(-TIMES)
        return np.hstack([0.25, np.rint(curve) if rounded else curve, outbreak(at, rng)])

    for seed in range(10):
        assert exact_entries(simulator, seed, 8).tolist() == [True] * 16 + [False] * 30


def test_rare_noise_is_not_taken_for_exactness():
    def simulator(params, seed):
        rng = np.random.default_rng(seed)
        spikes = (rng.random(30) < 0.1) * rng.normal(size=30)
        return params["level"] + params["slope"] * DAYS / 30 + spikes

    for seed in range(2):
        observed = simulator({"level": 1, "slope": 2}, 2**40 + seed)
        result = fit(simulator, observed, {"level": (-5, 5), "slope": (-5, 5)}, seed, 40)
        assert result.inference.history.exact_entries.any()
        assert result.inference.likelihood.model.varies.all()


def test_exact_data_beside_noisy_leave_a_thin_posterior():
    def simulator(params, seed):
        noisy = np.random.default_rng(seed).normal(params["size"] * TIMES + params["level"])
        return {"curve": params["size"] * np.exp(-params["rate"] * TIMES), "noisy": noisy}

    ranges, spreads = {"size": (1, 10), "rate": (0.2, 4), "level": (0, 5)}, []
    for seed in range(3):
        observed = simulator({"size": 5, "rate": 1.5, "level": 2}, 2**40 + seed)
        draws = fit(simulator, observed, ranges, seed, 80).posterior(500)
        spreads.append(
            rms(draws[["rate", "level"]] - [1.5, np.mean(observed["noisy"] - 5 * TIMES)])
        )
    rate, level = np.median(spreads, axis=0)
    assert rate < 0.01
    assert level == pytest.approx(1.1 / np.sqrt(15), rel=0.5)


def test_an_exact_output_that_leaves_no_residual_is_given_the_presumed_error():
    def model(params, seed):
        counts = np.random.default_rng(seed).poisson(params["rate"], 15)
        return {"total": 10 * params["size"], "counts": counts}

    observed, ranges = model({"size": 2, "rate": 5}, 2**40), {"size": (1, 4), "rate": (0.5, 10)}
    fits = [fit(model, observed, ranges, seed, 50) for seed in range(3)]
    widths = [one.inference.table(400)["size"].std() for one in fits]
    assert np.median(widths) == pytest.approx(0.05 * 2, rel=0.3)
