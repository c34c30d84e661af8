import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVR

import calib
import simulators
import surrogates
from calib.analysis.fidelity import fidelity
from calib.methods import Hsaga
from calib.methods.hsaga import genes
from calib.methods.hsaga.evolution import Settings, evolve
from calib.methods.hsaga.fitness import Fitted
from calib.methods.hsaga.table_design import Box, Tabulated
from calib.methods.visits import among
from calib.problem.space.space import Space

DOSES = calib.Allocation(40, [20, 10, 30, 40])
MIXED = {"doses": DOSES, "rate": (0, 1), "day": calib.Integer(0, 9)}
WANTED = np.array([15, 10, 15, 0])


def exact(params):
    misses = [*(params["doses"] - WANTED) / 20, params.get("rate", 0.3) - 0.3]
    return np.append(misses, (params.get("day", 6) - 6) / 9)


def cost(params):
    return float(exact(params) @ exact(params))


def noisy(params, seed):
    return cost(params) + np.random.default_rng(seed).normal()


def minimize(simulator, parameters, **options):
    return calib.minimize(simulator, parameters, **{"store": ":memory:"} | options)


def test_crossover_is_the_papers_figure_3():
    one, other = [30, 70, 91, 103, 205, 240], [10, 20, 40, 77, 121, 210]
    assert genes.exchange(one, other, 35, 150, random.Random(0)) == (
        [30, 40, 77, 121, 205, 240],
        [10, 20, 70, 91, 103, 210],
    )


def test_mutation_is_the_papers_figure_4():
    assert genes.replace([3, 25, 70, 90, 150, 200], 4, 83) == [3, 25, 70, 83, 90, 200]


chromosomes = st.lists(st.integers(0, 20), min_size=5, max_size=5).map(sorted)


@given(chromosomes, chromosomes, st.integers(0, 20), st.integers(0, 20))
def test_crossover_gives_prefix_sums_and_loses_no_gene(one, other, a, b):
    children = genes.exchange(one, other, min(a, b), max(a, b), random.Random(0))
    assert all(child == sorted(child) and len(child) == 5 for child in children)
    assert sorted(children[0] + children[1]) == sorted(one + other)


def test_it_reaches_the_optimum_and_stops_by_its_rule():
    result = minimize(cost, {"doses": DOSES}, method="hsaga", budget=3000)
    assert result.best["doses"].tolist() == WANTED.tolist()
    assert len(result.runs) < 1000


def test_the_stop_rule_ends_the_search_before_the_limit():
    doses = calib.Allocation(250, [172, 236, 99, 97, 386, 1028, 194])
    wanted = np.array([0, 117, 67, 66, 0, 0, 0]) + np.linspace(0, 0.3, 7)
    space, rng = Space({"doses": doses}), np.random.default_rng(0)

    def loss(points):
        return ((points * doses.unit - wanted) ** 2).sum(axis=1)

    end = evolve(loss, space, np.empty((0, 7)), Settings(), rng)
    assert end.unchanged == 5 and end.generation < Settings.generations
    assert doses.decode(end.candidates[0]) == pytest.approx(wanted, abs=2)


def test_each_candidate_gets_the_same_five_seeds_and_the_best_is_confirmed():
    result = minimize(noisy, MIXED, method="hsaga", budget=220)
    search = result.runs[result.runs["run_kind"] == "search"]
    seeds = search["seed"].to_numpy().reshape(-1, 5)
    assert (seeds == seeds[0]).all() and len(set(seeds[0])) == 5
    costs = [cost(run.params) for run in result.records[:200]]
    assert cost(result.best) == min(costs)
    assert len(result.verdict.runs) == 20


def test_it_calibrates_allocations_reals_and_integers():
    fit = calib.calibrate(
        exact, MIXED, np.zeros(6), scale=1, method="hsaga", budget=600, store=":memory:"
    )
    assert fit.best["day"] == 6
    assert cost(fit.best) < 0.02


def test_it_goes_on_while_runs_are_pending():
    study = calib.Study(MIXED, method="hsaga", budget=500, store=":memory:")
    waiting = [study.ask() for _ in range(7)]
    for trial in study:
        waiting.append(trial)
        oldest = waiting.pop(0)
        study.tell(oldest, cost(oldest.params))
    assert len(study.runs) == 500
    assert study.result().loss < 0.05


METHODS = [Hsaga(), Hsaga(surrogates.ForestMixture(10), generations=3)]
METHODS += [Hsaga(surrogates.InterpolationTable(1), generations=3), "auto"]


@pytest.mark.parametrize("method", METHODS, ids=["direct", "forest", "table", "auto"])
def test_resuming_is_exact_and_global_generators_play_no_part(method):
    budget = 130 if method is METHODS[0] else 32

    def steps(store, count):
        with calib.Study(MIXED, method=method, budget=budget, store=store) as study:
            for _, trial in zip(range(count), study, strict=False):
                study.tell(trial, noisy(trial.params, trial.seed))
            return study.result().runs

    random.seed(1)
    before = random.getstate()
    unbroken = steps(":memory:", budget)
    assert random.getstate() == before
    random.seed(2)
    for _ in range(4):
        resumed = steps("s", budget // 4 + 1)
    pd.testing.assert_frame_equal(resumed, unbroken, check_exact=True)


SURROGATES = {
    "linear": surrogates.Linear(),
    "table 1": surrogates.InterpolationTable(1),
    "table 2": surrogates.InterpolationTable(2),
    "process": surrogates.GaussianProcess(),
    "forest": surrogates.ForestMixture(10),
    "network": surrogates.EluNetwork((8,), max_steps=15),
}


@pytest.mark.parametrize("name", ["table 1", "table 2", "process"])
def test_a_surrogate_that_can_learn_the_problem_solves_it(name):
    def additive(params):
        return params["doses"] @ [2, 1, 3, 4] / 40 + exact(params)[4:] @ exact(params)[4:]

    result = minimize(additive, MIXED, method=Hsaga(SURROGATES[name], generations=15), budget=70)
    assert result.best["doses"].tolist() == [20, 10, 10, 0]
    assert result.loss == pytest.approx(2, abs=0.02)


def test_any_regressor_will_do_and_failures_are_survived():
    def fragile(params):
        return None if params["rate"] > 0.8 else exact(params)

    for surrogate in (SVR(), SURROGATES["table 1"]):
        options = {"method": Hsaga(surrogate, generations=10), "budget": 50, "store": ":memory:"}
        fit = calib.calibrate(fragile, MIXED, np.zeros(6), scale=1, **options)
        assert (fit.runs["status"] == "failed").any()
        assert fit.loss < fit.runs["loss"][0] / 2


class Known:
    """Whatever the runs, predicts a bowl at 0.2 in each output, and is unsure only near 0.8."""

    def fit(self, X, y):
        self.shape = y.shape[1:]

    def predict(self, X, return_std=False):
        mean, std = (X[:, 0] - 0.2) ** 2, 2 * np.exp(-(((X[:, 0] - 0.8) / 0.1) ** 2))
        mean, std = (np.multiply.outer(part, np.ones(self.shape)) for part in (mean, std))
        return (mean, std) if return_std else mean


def test_the_search_goes_where_improvement_is_expected_and_not_only_downhill():
    result = minimize(lambda p: p["x"], {"x": (0, 1)}, method=Hsaga(Known()), budget=10)
    runs, x = result.runs["x"].to_numpy(), np.linspace(0, 1, 10_001)
    model = Known()
    model.fit(x, x)
    best = model.predict(runs[:3, None]).min()
    peak = x[surrogates.expected_improvement(*model.predict(x[:, None], True), best).argmax()]
    assert peak > 0.7
    assert abs(runs[3:8] - peak).min() < 0.005


def test_the_improvement_of_a_loss_of_several_outputs_matches_plain_sampling():
    study = calib.Study({"x": (0, 1)}, [0, 0], scale=1, store=":memory:")
    study.add_earlier(({"x": x}, [3 * x, 3 * x], None) for x in (0.0, 0.5, 1.0))
    history, rng = study.history(), np.random.default_rng(0)
    gains = [-Fitted(Known(), history, rng).fitness(np.array([[0.8]]))[0] for _ in range(100)]
    # The surrogate is fitted in units of 1.5 about 1.5, and its lowest prediction at a run is 0.04.
    outputs = 1.5 + 1.5 * rng.normal(0.36, 2, (200_000, 2))
    expected = (1.5 * 1.04 - np.sqrt((outputs**2).mean(axis=1))).clip(min=0).mean()
    assert np.mean(gains) == pytest.approx(expected, abs=4 * np.std(gains) / 10)


@pytest.mark.parametrize("job", ["calibrate", "minimize"])
def test_a_forests_components_matter(job):
    def runs(components):
        forest = surrogates.ForestMixture(30, n_components=components)
        options = {"method": Hsaga(forest, generations=3), "budget": 25, "store": ":memory:"}
        if job == "minimize":
            return calib.minimize(cost, MIXED, **options).runs
        return calib.calibrate(exact, MIXED, np.zeros(6), scale=1, **options).runs

    assert not runs(1).equals(runs(5))


def test_a_plane_finds_the_bottom_of_a_bowl_by_its_trust_region():
    def bowl(params):
        return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2

    square, method = {"x": (0, 1), "y": (0, 1)}, Hsaga(surrogates.Linear(), generations=5)
    losses = [minimize(bowl, square, method=method, budget=50, seed=s).loss for s in range(5)]
    assert np.median(losses) < np.log(2) / (np.pi * 50)  # the median of 50 random points


def test_a_table_is_scored_on_the_runs_outside_its_design():
    def additive(params):
        return abs(params["x"] - 0.5) + 3 * params["y"] + abs(params["z"] - 0.25)

    levers = dict.fromkeys("xyz", (0, 1))
    table = surrogates.InterpolationTable(1)
    result = minimize(additive, levers, method=Hsaga(table, generations=3), budget=40)
    scores, held_out = fidelity(
        result, {"1": table, "2": surrogates.InterpolationTable(2)}, return_predictions=True
    )
    design = Tabulated(table, result.history.space, [5, 2]).design
    assert sorted(held_out["row"]) == np.flatnonzero(~among(result.history.points, design)).tolist()
    assert scores["spearman"]["1"] > 0.99 and scores["rmse"]["1"] < 1e-12
    assert "do not hold the design" in scores["failure"]["2"]
    assert result.fidelity()["spearman"]["searched"] == scores["spearman"]["1"]


def hymod():
    rain = np.random.default_rng(0).exponential(5, 60)
    return simulators.Hymod(rain, np.full(60, 2.0), 10)


BUNDLED = {
    "outbreak": (simulators.Outbreak, "in_bed"),
    "influenza": (lambda: simulators.Influenza(2000, days=60, imported_share=0.01), "cases_by_age"),
    "tours": (lambda: simulators.Tours(100), None),
    "schedules": (lambda: simulators.Schedules(people=50), "minutes"),
    "evacuation": (lambda: simulators.Evacuation(30), "arrivals"),
    "hymod": (hymod, None),
}


@pytest.fixture(scope="module", params=BUNDLED)
def bundled(request):
    make, output = BUNDLED[request.param]
    model = make()
    outputs = model({}, 0)
    output = output or next(iter(outputs))
    return model, dict(list(model.parameters.items())[:2]), {output: outputs[output]}


@pytest.mark.parametrize("job", ["calibrate", "minimize"])
@pytest.mark.parametrize("name", SURROGATES)
def test_every_surrogate_does_both_jobs_on_every_bundled_simulator(bundled, name, job):
    model, parameters, observed = bundled
    (output,) = observed
    goal = observed if job == "calibrate" else lambda outputs: (outputs[output] ** 2).sum()
    method = Hsaga(SURROGATES[name], generations=2)
    result = getattr(calib, job)(
        model, parameters, goal, method=method, budget=10, store=":memory:"
    )
    assert result.runs["status"].tolist() == ["ok"] * 10
    assert result.history.inside.all()
    assert result.verdict.runs and np.isfinite(result.loss)


def test_a_tables_box_covers_the_allowed_points_both_ways():
    space = Space(MIXED)
    box, points = Box(space), space.sample(np.random.default_rng(0), 50)
    assert box.points(box.shares(points)) == pytest.approx(points)
    assert space.decode(box.points(np.zeros((1, 5)))[0])["doses"].tolist() == [0, 0, 0, 40]


def test_a_table_gives_a_result_before_it_has_proposed_anything():
    space, rng = Space(MIXED), np.random.default_rng(0)
    earlier = [space.decode(point) for point in space.sample(rng, 8)]
    study = calib.Study(MIXED, method=Hsaga(SURROGATES["table 1"]), store=":memory:")
    study.add_earlier((params, cost(params), None) for params in earlier)
    assert cost(study.result().best) == min(map(cost, earlier))


def test_a_table_too_large_for_the_budget_is_refused_before_any_run():
    with pytest.raises(ValueError, match="needs at least 16 runs"):
        minimize(
            lambda p: pytest.fail("It ran."), MIXED, method=Hsaga(SURROGATES["table 2"]), budget=12
        )


@pytest.mark.parametrize(
    "settings", [{"population": 1}, {"replicates": 0}, {"surrogate": surrogates.Linear}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Hsaga(**settings)
