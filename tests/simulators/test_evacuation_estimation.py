from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.evacuation import borlange
from benchmarks.evacuation.table2 import BIAS, MODEL, TRUTH, fit, repeat, survey
from simulators import write_table
from simulators.evacuation import (
    REVEALED,
    ConvergenceError,
    DivergenceError,
    IdentificationError,
    Likelihood,
    Network,
    PathError,
    RecursiveLogit,
    estimate,
    grid_links,
)


@pytest.fixture(scope="module")
def paths():
    return survey(0)


def two_roads(**attributes):
    links = pd.DataFrame({"from": "a", "to": "b", "toll": [0.0, 2.0], **attributes})
    return RecursiveLogit(Network(links), ["toll", *attributes])


def choices(free, tolled):
    links = [0] * free + [1] * tolled
    rows = [row for i, link in enumerate(links) for row in [(i, "a", None), (i, "b", link)]]
    return pd.DataFrame(rows, columns=["person", "node", "link"])


def routes(discount=1.0, unit=1.0):
    links = grid_links(4, 3)
    links["length"] = unit * np.random.default_rng(0).uniform(0.2, 2, len(links))
    model = RecursiveLogit(Network(links), ["link_cost", "length"], discount=discount)
    trips = [
        model.solve({"link_cost": -1, "length": -0.7 / unit}, end).sample({0: 150}, end)
        for end in (7, 11)
    ]
    return model, pd.concat([trips[0], trips[1].assign(person=trips[1]["person"] + 150)])


def test_borlange_gives_the_published_estimates(data):
    model, trips = borlange.load(data / "borlange-route-choice")
    result = estimate(model, trips, start=dict.fromkeys(model.attributes, -1))
    assert result.coefficients == pytest.approx(borlange.PUBLISHED, abs=5e-4)
    assert result.log_likelihood == pytest.approx(-6302.93, abs=5e-3)
    errors = result.table["standard_error"].tolist()
    assert errors == pytest.approx([0.0644, 0.0263, 0.0103, 0.1128], abs=1e-4)


def test_one_choice_is_a_binary_logit():
    result = estimate(two_roads(), choices(30, 10))
    b, error = np.log(1 / 3) / 2, np.sqrt(1 / 30 + 1 / 10) / 2
    assert result.table.loc["toll"].tolist() == pytest.approx([b, error, b / error], rel=1e-4)
    expected = 30 * np.log(0.75) + 10 * np.log(0.25)
    assert result.log_likelihood == pytest.approx(expected)
    assert result.rho_squared == pytest.approx(1 - expected / (40 * np.log(0.5)))


def test_repeating_each_persons_path_adds_no_precision():
    once = choices(30, 10)
    twice = estimate(two_roads(), pd.concat([once.assign(path=1), once.assign(path=2)]))
    assert twice.errors == "sandwich"
    pd.testing.assert_frame_equal(twice.table, estimate(two_roads(), once).table, rtol=1e-4)


@pytest.mark.parametrize("estimator", ["pooled", "weighted", "conditioned"])
def test_nfxp_and_npl_agree_in_time(paths, estimator):
    options = {"survived_by": 25, "estimator": estimator, "bias": BIAS}
    nfxp, npl = (estimate(MODEL, *paths, algorithm=a, **options) for a in ("nfxp", "npl"))
    pd.testing.assert_frame_equal(nfxp.table, npl.table, rtol=1e-4)


def test_nfxp_and_npl_agree_under_a_deadline():
    model = RecursiveLogit(MODEL.network, list(REVEALED), steps=12, shelters=11, deadline=10)
    truth = pd.Series(REVEALED | {"shelter_stay": 1.2})
    sample = model.solve(truth).sample({0: 1000}, seed=0)
    nfxp, npl = (estimate(model, sample, algorithm=a).table for a in ("nfxp", "npl"))
    pd.testing.assert_frame_equal(nfxp, npl, rtol=1e-4)
    assert (abs(nfxp["estimate"] - truth) < 4 * nfxp["standard_error"]).all()


@pytest.mark.parametrize("discount", [0.9, 1.0])
@pytest.mark.parametrize("start", [None, {"link_cost": -6, "length": -6}])
def test_nfxp_and_npl_agree_without_time(discount, start):
    model, trips = routes(discount)
    nfxp, npl = (estimate(model, trips, algorithm=a, start=start).table for a in ("nfxp", "npl"))
    pd.testing.assert_frame_equal(nfxp, npl, rtol=1e-4)
    assert (abs(nfxp["estimate"] - [-1, -0.7]) < 4 * nfxp["standard_error"]).all()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    plain, scaled = estimate(*routes()).table, estimate(*routes(unit=unit)).table
    assert scaled["estimate"]["length"] * unit == pytest.approx(plain["estimate"]["length"])
    assert scaled["t_value"].tolist() == pytest.approx(plain["t_value"].tolist(), rel=1e-4)


def test_the_weighted_likelihood_is_the_papers_sum(paths):
    revealed = paths[0]
    moves = revealed.rename(columns={"node": "from"})[["step", "from"]]
    moves = moves.assign(to=revealed["node"].shift(-1)).query("step < 30")
    moves = moves.merge(MODEL.solve(REVEALED).probabilities())
    distance = (2 - moves["to"] // 4) + (3 - moves["to"] % 4)
    weight = 1 + (0.5 * distance / (25 - moves["step"])).where(moves["step"] < 25, 0)
    likelihood = Likelihood(MODEL, revealed, survived_by=25, estimator="weighted", risk=0.5)
    assert likelihood(REVEALED)[0] == pytest.approx(weight @ np.log(moves["probability"]))


def test_the_joint_likelihood_scales_and_shifts_the_stated_coefficients(paths):
    point = TRUTH + 0.1
    stated = point[list(REVEALED)] - [0, 0.4, 0.4, 0]
    joint = Likelihood(MODEL, *paths, bias=BIAS)
    value, gradient = joint(point)
    apart = Likelihood(MODEL, paths[0])(point[:4])[0] + Likelihood(MODEL, paths[1])(1.1 * stated)[0]
    assert value == pytest.approx(apart)
    slopes = [(joint(point + h)[0] - joint(point - h)[0]) / 2e-5 for h in 1e-5 * np.eye(7)]
    assert gradient.tolist() == pytest.approx(slopes, rel=1e-5)


def test_conditioning_is_the_default_for_survivors_and_removes_their_bias():
    large = survey(0, size=16)
    result = estimate(MODEL, *large, survived_by=25, bias=BIAS)
    assert result.estimator == "conditioned"
    for table, unbiased in [(result.table, True), (fit("weighted", *large).table, False)]:
        assert (abs(table["estimate"] - TRUTH) < 4 * table["standard_error"]).all() == unbiased


def test_standard_errors_match_the_spread_over_samples():
    samples, names = 40, list(REVEALED)
    for _, runs in repeat(["weighted", "conditioned"], samples).groupby("method"):
        errors = runs[names] / runs[[f"t: {name}" for name in names]].to_numpy()
        ratio = runs[names].std() / errors.mean()
        assert (abs(ratio - 1) < 3.5 / np.sqrt(2 * samples)).all()


def test_groups_with_their_own_homes_share_coefficients():
    models, tables = {}, []
    for home in (0, 3):
        stays = {"origin_stay": home, "family_stay": 5, "shelter_stay": 11}
        network = Network(grid_links(4, 3), stays=stays)
        models[home] = RecursiveLogit(network, list(REVEALED), steps=20, discount=0.7)
        tables.append(models[home].solve(REVEALED).sample({home: 50}, home).assign(group=home))
    apart = sum(Likelihood(m, t)(REVEALED)[0] for m, t in zip(models.values(), tables, strict=True))
    assert Likelihood(models, pd.concat(tables))(REVEALED)[0] == pytest.approx(apart)


@pytest.mark.parametrize("file", ["paths.csv", "paths.parquet"])
def test_files_and_shuffled_rows_give_the_same_estimates(paths, file):
    table = paths[0].astype({"link": float}).rename(columns=str.title)
    write_table(table.sample(frac=1, random_state=0), file)
    write_table(grid_links(4, 3), "links.csv")
    network = Network("links.csv", stays={"origin_stay": 0, "family_stay": 5, "shelter_stay": 11})
    model = RecursiveLogit(network, list(REVEALED), steps=30, discount=0.7)
    expected = estimate(MODEL, paths[0].drop(columns=["link", "step"])).coefficients
    assert estimate(model, file).coefficients == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("algorithm", ["nfxp", "npl"])
@pytest.mark.parametrize(
    ("extra", "tolled", "named"),
    [
        ({"view": 0.0}, 10, "'view':"),
        ({"view": 3.0}, 10, "'view':"),
        ({"fee": [0.0, 7.0]}, 10, "'toll', 'fee':"),
        ({}, 0, "'toll':"),
    ],
)
def test_unidentified_coefficients_are_named(extra, tolled, named, algorithm):
    with pytest.raises(IdentificationError, match=f"identify {named}"):
        estimate(two_roads(**extra), choices(30, tolled), algorithm=algorithm)


def test_fixing_a_coefficient_identifies_the_rest():
    result = estimate(two_roads(fee=[0.0, 1.0]), choices(30, 10), fixed={"fee": -1})
    assert result.coefficients == pytest.approx({"toll": (1 - np.log(3)) / 2, "fee": -1}, abs=1e-5)


def test_a_bias_on_every_attribute_leaves_the_scale_unidentified(paths):
    with pytest.raises(IdentificationError, match=r"scale \(stated\)"):
        estimate(MODEL, *paths, bias=list(REVEALED))


def test_a_hopeless_start_is_not_blamed_on_the_data(paths):
    with pytest.raises(ConvergenceError, match="another `start`"):
        estimate(MODEL, paths[0], start=dict.fromkeys(REVEALED, 1e300))


def test_a_start_where_values_diverge_is_refused():
    with pytest.raises(DivergenceError, match=r"cannot start.*cycle"):
        estimate(*routes(), start={"link_cost": 0, "length": 0})


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"node": [0, 1, 11]}, {}, "At step 2, the path of person 'p' goes from 1 to 11.*no such"),
        ({"node": [0, 1, 99]}, {}, "person 'p' leaves the network. There is no node 99"),
        ({"node": [0, 1, None]}, {}, "neither a node nor a link"),
        ({"link": [None, 0, 0]}, {}, "link that does not join"),
        ({"step": [0, 1, 3]}, {}, "skips or repeats"),
        ({"step": [0, 1, "late"]}, {}, "the step 'late'"),
        ({"step": [0, 1, 1e30]}, {}, r"the step 1e\+30"),
        ({"step": [29, 30, 31]}, {}, "after the model's last step"),
        ({}, {"survived_by": 25}, "person 'p' does not reach a shelter by step 25"),
    ],
)
def test_impossible_paths_are_named(columns, options, message):
    with pytest.raises(PathError, match=message):
        estimate(MODEL, pd.DataFrame({"person": "p", "node": [0, 1, 2]} | columns), **options)


def test_parallel_links_must_be_told_apart():
    with pytest.raises(PathError, match="several links"):
        estimate(two_roads(), choices(2, 2).drop(columns="link"))


def test_a_file_of_paths_may_hold_only_the_nodes_that_look_like_numbers():
    links = pd.DataFrame({"from": ["1", "1", "2"], "to": ["2", "hill", "hill"], "cost": [1, 3, 1]})
    Path("paths.csv").write_text("person,node\n007,1\n007,2\n7,1\n7,2\n")
    model = RecursiveLogit(Network(links), ["cost"], steps=1)
    value, _ = Likelihood(model, "paths.csv")({"cost": -1})
    assert value == pytest.approx(2 * (-1 - np.log(1 + np.exp(-1) + np.exp(-3))))


def test_a_network_is_not_taken_for_a_model(paths):
    with pytest.raises(TypeError, match="give a RecursiveLogit"):
        estimate(MODEL.network, paths[0])
