"""Every generator under one contract, then each against a distribution known in advance."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import typer
from scipy.spatial.distance import cdist
from sklearn.tree import DecisionTreeRegressor
from typer.testing import CliRunner

from calib.cli.schedules import schedules
from simulators import Schedules, read_table, write_table
from simulators.schedules import (
    GENERATORS,
    ActivityForest,
    ClockChain,
    Forest,
    Markov,
    Neighbours,
    RandomActivities,
    RandomDiary,
    Tree,
    clock_tables,
    compare,
    diaries_from_table,
    make_generator,
    read_atus,
    write_schedules,
)
from simulators.schedules.leaves import Leaves
from simulators.schedules.matching import metric

COLUMNS = ["person", "activity", "location", "minutes"]


def town(count, seed=0):
    """Everyone under 60 is employed and works on weekdays, three times in four at an office."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"person": range(count), "age": rng.integers(20, 90, count)})
    people["sex"] = rng.choice(["male", "female"], count)
    people["day"] = rng.choice(["monday", "sunday"], count)
    people["state"] = rng.choice(["NY", "WY"], count)
    people["employment"] = np.where(people["age"] < 60, "employed", "not_in_labor_force")
    people["weight"] = rng.uniform(1, 2, count)
    rows = []
    for person in people.itertuples():
        wake, busy = rng.integers(120, 240), rng.integers(400, 500)
        main = ("play", "park")
        if person.age < 60 and person.day == "monday":
            main = ("work", "office" if rng.random() < 0.75 else "home")
        day = [("sleep", "home", wake), (*main, busy), ("eat", "home", 60)]
        day.append(("sleep", "home", 1380 - wake - busy))
        rows += [(person.person, *episode) for episode in day]
    return pd.DataFrame(rows, columns=COLUMNS), people


def chains(*days, **features):
    """Diaries from strings of one-letter activities that share the day equally."""
    rows = [(i, a, "here", 1440 // len(day)) for i, day in enumerate(days) for a in day]
    people = pd.DataFrame({"person": range(len(days)), **features})
    return diaries_from_table(pd.DataFrame(rows, columns=COLUMNS), people)


def spelled(days):
    letters = np.array(days.activities)[days.activity]
    return pd.Series(["".join(day) for day in np.split(letters, days.offsets[1:-1])])


def assert_share(hits, expected):
    assert abs(np.mean(hits) - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / len(hits))


def works(days):
    return days.counts()[:, days.activities.index("work")] > 0


def small(name):
    generator = make_generator(name)
    if getattr(generator, "trees", 1) > 1:
        generator.trees = 4
    return generator


@pytest.fixture(scope="module")
def diaries():
    return diaries_from_table(*town(600))


@pytest.mark.filterwarnings("ignore:No diary has the state PR")
@pytest.mark.parametrize("name", GENERATORS)
def test_everyone_gets_a_whole_day(name, diaries):
    generator = small(name).fit(diaries[:90])
    people = pd.DataFrame(
        {"AGE": [30, None, 200, -1], "sex": ["F", None, "1", ""], "state": ["ny", None, "PR", "56"]}
    )
    days = generator.generate(people, 1)
    again = pickle.loads(pickle.dumps(generator)).generate(people, 1)
    episodes = days.to_frame()
    pd.testing.assert_frame_equal(episodes, again.to_frame())
    assert episodes["person"].unique().tolist() == [0, 1, 2, 3]
    assert episodes.notna().all(axis=None)
    assert len(generator.generate(0).to_frame()) == 0
    if "untimed" not in name:
        for _, day in episodes.groupby("person"):
            assert day["start"].iloc[0] == "04:00"
            assert (day["minutes"] > 0).all()
            assert [*day["elapsed"], 1440] == [0, *day["minutes"].cumsum()]


@pytest.mark.parametrize("name", [name for name in GENERATORS if "state" not in name])
def test_one_diary_without_features_is_enough(name):
    days = small(name).fit(chains("a")).generate(3, 0)
    assert spelled(days).tolist() == ["a"] * 3


@pytest.mark.parametrize(
    "generator",
    [
        RandomDiary(),
        Markov(),
        ClockChain(),
        ActivityForest(trees=2),
        Neighbours(),
        Tree(),
        Forest(),
    ],
)
def test_survey_weights_set_the_shares(generator):
    if hasattr(generator, "smoothing"):
        generator.smoothing = 3
    diaries = chains(*["a", "b"] * 500, weight=[3, 1] * 500, age=40)
    assert_share(spelled(generator.fit(diaries).generate(4000, 0)).str[0] == "a", 0.75)


@pytest.mark.parametrize("name", ["markov-2", "clock-chain", "activity-forest", "regression-tree"])
def test_the_day_of_the_week_matters_and_locations_follow_activities(name, diaries):
    generator = small(name).fit(diaries)
    monday, sunday = (
        generator.generate(pd.DataFrame({"day": [day] * 3000}), 0) for day in ("Mon", "SUNDAY")
    )
    assert works(monday).mean() > 0.4 > 0.15 > works(sunday).mean()
    episodes = monday.to_frame()
    assert set(episodes["location"][episodes["activity"] == "play"]) == {"park"}
    assert set(episodes["location"][episodes["activity"] == "work"]) == {"office", "home"}


def test_locations_are_drawn_in_the_activitys_weighted_shares(diaries):
    true = (
        diaries.days.to_frame().assign(weight=diaries.episode_weights).query("activity == 'work'")
    )
    made = Markov().fit(diaries).generate(5000, 0).to_frame().query("activity == 'work'")
    share = np.average(true["location"] == "office", weights=true["weight"])
    assert_share(made["location"] == "office", share)


def test_the_first_baseline_gives_uniform_activities_their_mean_length():
    days = RandomActivities().fit(chains("a", "bbbb", "bb")).generate(2000, 0)
    assert_share(spelled(days).str[0] == "a", 0.5)
    assert set(days.minutes[(days.activity == 1) & ~days.is_last]) == {480}


@pytest.mark.parametrize(("order", "kept"), [(1, 0.5), (2, 0.5), (3, 1.0)])
def test_only_a_long_enough_memory_links_the_ends_of_a_chain(order, kept):
    made = spelled(Markov(order, durations=None).fit(chains("axyb", "cxyd")).generate(4000, 0))
    assert_share(made.isin(["axyb", "cxyd"]), kept)


def test_untimed_chains_have_geometric_lengths():
    lengths = Markov(durations=None).fit(chains("aaaa")).generate(8000, 0).lengths
    for length in (1, 2, 6):
        assert_share(lengths == length, 0.25 * 0.75 ** (length - 1))


@pytest.mark.filterwarnings("ignore:No diary has the state")
@pytest.mark.parametrize(
    ("state", "share"), [("Wyoming", 10 / 40 + 30 / 40 * 0.1), ("NY", 30 / 120 * 0.1), ("TX", 0.1)]
)
def test_a_state_backs_off_by_how_few_diaries_it_has(state, share):
    diaries = chains(*"a" * 10, *"b" * 90, state=["WY"] * 10 + ["NY"] * 90, day="monday")
    people = pd.DataFrame({"state": [state] * 8000, "day": "monday"})
    assert_share(spelled(Markov(by_state=True).fit(diaries).generate(people, 0)) == "a", share)


def test_days_under_way_are_coded_as_observed_days_are(diaries):
    generator = ActivityForest(trees=2).fit(diaries)
    coding, seen, draw = generator._coding, [], generator._next
    generator._next = lambda now, rng: seen.append(coding.under_way(now)[0]) or draw(now, rng)
    one = diaries[:1]
    made = replace(one, days=generator.generate(one.people, 0))
    np.testing.assert_array_equal(seen, coding.observed(made, np.random.default_rng(0)))


def test_the_episode_forests_learn_a_predictable_town(diaries):
    skill = ActivityForest(trees=10).fit(diaries).skill(diaries_from_table(*town(200, seed=1)))
    assert skill["accuracy"] > 0.95 and skill["r2"] > 0.95


def test_packed_trees_predict_and_vote_as_the_plain_ones_do():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 200, 3)).astype(np.float32)
    y = x[:, :1] + rng.normal(size=(200, 1))
    settings = {"min_samples_leaf": 4, "max_features": 1}
    trees = [DecisionTreeRegressor(random_state=i, **settings).fit(x, y) for i in range(7)]
    leaves = Leaves(trees, x, np.ones(200))
    plain = np.mean([tree.predict(new) for tree in trees], axis=0)
    np.testing.assert_allclose(leaves.predict(new, leaves.leaf_means(y))[:, 0], plain, atol=1e-5)
    shared = sum(tree.apply(new)[:, None] == tree.apply(x) for tree in trees)
    assert (shared[range(200), leaves.vote(new, rng, 1)[:, 0]] == shared.max(axis=1)).all()


@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis"])
def test_the_nearest_neighbour_is_scipys(distance):
    rng = np.random.default_rng(0)
    x, new = (rng.normal(size=(2, 150, 2)) @ [[1, 90], [0, 40]]).astype(np.float32)
    new = new.clip(x.min(axis=0), x.max(axis=0))
    generator = Neighbours(distance, smoothing=1).fit(chains(*"a" * 150, u=x[:, 0], v=x[:, 1]))
    covariance = np.cov(x.T) if distance == "mahalanobis" else np.diag(x.var(axis=0))
    nearest = cdist(new, x, "mahalanobis", VI=np.linalg.inv(covariance)).argmin(axis=1)
    assert (generator.match(pd.DataFrame(new, columns=["u", "v"])) == nearest).all()


def test_fitted_distance_ignores_a_feature_without_effect():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    work = 400 + 100 * x[:, 0] + rng.normal(0, 100, 4000)
    reach = np.linalg.norm(metric("fitted", x, np.c_[work, 1440 - work], np.ones(4000)), axis=1)
    np.testing.assert_allclose(reach, [np.sqrt(0.5), 0], atol=4.5 * np.sqrt(0.5 / 4000))


def test_cross_validation_smooths_noise_and_keeps_signal():
    age, rng = np.arange(600), np.random.default_rng(0)
    assert Neighbours().fit(chains(*rng.choice(["a", "b"], 600), age=age)).chosen >= 30
    assert Neighbours().fit(chains(*np.where(age // 20 % 2, "a", "b"), age=age)).chosen <= 10


def test_joined_features_are_used_and_the_young_are_flagged():
    diaries = chains(*"ab" * 20).join(pd.DataFrame({"TEAGE": [25, 70] * 20, "Pet Owner": True}))
    assert list(diaries.people) == ["pet_owner", "age"]
    people = pd.DataFrame({"Age": [20, 99], "pet owner": ["No", True]})
    with pytest.warns(UserWarning, match="under 25"):
        assert spelled(Tree(smoothing=5).fit(diaries).generate(people)).tolist() == ["a", "b"]


def test_missing_features_follow_the_known_ones(diaries):
    generator = Forest(trees=10, smoothing=5).fit(diaries)
    young, old = (
        generator.generate(pd.DataFrame({"age": [age] * 500, "day": "monday"}), 0)
        for age in (30, 80)
    )
    assert works(young).mean() > 0.9 and works(old).mean() < 0.05


@pytest.mark.parametrize(
    ("people", "message"),
    [
        ({"sex": [0, 1]}, "'sex' holds '0'"),
        ({"day": [1]}, "expected one of sunday"),
        ({"age": ["thirty"]}, "'age' must hold numbers"),
        ({"age": [-999]}, "'age' holds -999"),
        ({"TESEX": ["male"]}, "'tesex' must hold numbers"),
        ({"age": [1], "Age": [2]}, "Two columns"),
    ],
)
def test_people_in_another_coding_are_refused(people, message, diaries):
    with pytest.raises(ValueError, match=message):
        Tree(smoothing=5).fit(diaries).generate(pd.DataFrame(people))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Markov(4), "order is 4"),
        (lambda: Forest(trees=0), "trees is 0"),
        (lambda: Forest().generate(1), "not fitted"),
        (lambda: make_generator("regression-forrest"), "mean 'regression-forest'"),
        (lambda: Markov(by_state=True).fit(chains("a")), "no 'state'"),
        (lambda: Tree().fit(chains("a", "b", sex=[0, 1])), "may not be the survey's code"),
        (lambda: Schedules(people=10**12), "people is 1000000000000"),
        (lambda: Schedules()({}, -1), "seed is -1"),
        (lambda: Schedules()({"work_frequncy": 1}, 0), "mean 'work_frequency'"),
        (lambda: Schedules()({"work_duration": -1}, 0), "work_duration is -1"),
        (lambda: Schedules()({"work_duration": np.nan}, 0), "work_duration is nan"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_tables_and_files_in_the_wrong_place_are_refused(diaries):
    for call, remedy in [
        (lambda: Tree().fit(diaries.people), "diaries_from_table"),
        (lambda: Schedules("atus"), "read_diaries"),
        (lambda: diaries_from_table("days.csv"), "read_diaries"),
        (lambda: RandomDiary().fit(diaries).generate("people.csv"), "write_schedules"),
    ]:
        with pytest.raises(TypeError, match=remedy):
            call()


def test_missing_codes_in_ones_own_diaries_are_not_ages():
    diaries = chains(*"ab" * 50, "a", age=[20, 70] * 50 + [-1], mood=[-1] * 101)
    assert diaries[100].people.isna().iloc[0].to_dict() == {"age": True, "mood": False}
    generator = Tree(smoothing=5).fit(diaries.select("Age"))
    assert_share(spelled(generator.generate(pd.DataFrame({"age": [-1] * 2000}), 0)) == "a", 0.5)


def test_the_clock_chains_odds_are_those_of_plain_iterative_scaling():
    rng = np.random.default_rng(0)
    days = chains(*("".join(rng.choice(list("aabcd"), rng.integers(1, 7))) for _ in range(80))).days
    context, weights = days.previous(), rng.uniform(1, 2, len(days.activity))
    done, chosen = days.history()[:, 0] > 0, np.eye(4)[days.activity]
    by_context = np.eye(5)[context].T * weights
    odds, repeats = by_context @ chosen, np.ones(4)

    def shares():
        each = odds[context] * np.where(done, repeats, 1)
        return each / each.sum(axis=1, keepdims=True)

    for _ in range(clock_tables.SCALINGS):
        repeats *= (weights @ (chosen * done) + 1) / (weights @ (shares() * done) + 1)
        odds *= (by_context @ chosen) / (by_context @ shares())
    odds *= (by_context.sum(axis=1) / odds.sum(axis=1))[:, None]
    found = clock_tables._fit_odds(context, 5, days, weights)
    np.testing.assert_allclose(np.vstack(found), np.vstack([odds, repeats]))


def test_the_default_beats_the_baselines_on_real_diaries(data):
    train, test = read_atus(data / "atus-2014")[:4000].split()
    generators = {"forest": Forest(trees=20, smoothing=20), "diary": RandomDiary()}
    scores = compare({name: g.fit(train) for name, g in generators.items()}, test, draws=4).scores
    assert scores.loc["diary", "energy_gap"] > 4 * scores.loc["diary", "gap_error"] > 0


def test_the_bundled_diaries_and_tables_give_the_time_use_of_2014():
    simulator = pickle.loads(pickle.dumps(Schedules()))
    minutes = simulator({}, 0)["minutes"]
    survey = {"personal_care": 573.8, "work": 199.2, "leisure": 285.9, "travel": 68.5}
    assert minutes.sum() == pytest.approx(1440)
    assert (minutes - pd.Series(survey)).abs().max() < 4 * 260 / np.sqrt(simulator.people)
    # Three minutes for the chain's own error, and sampling error for a spread of up to 260.
    chain = ClockChain().load().generate(20_000, 0).totals().mean(axis=0)
    error = pd.Series(chain, minutes.index) - pd.Series(survey)
    assert error.abs().max() < 3 + 4 * 260 / np.sqrt(20_000)


def test_shifts_act_on_odds_and_on_lengths():
    simulator = Schedules(chains(*["a", "b"] * 50), people=8000)
    made = spelled(simulator.generator({"a_frequency": 3}).generate(8000, 0))
    assert_share(made == "a", 0.75)
    simulator = Schedules(people=5000, day="weekday")
    plain, longer = simulator({}, 0), simulator({"eating_duration": 1.5}, 0)
    length = [out["minutes"]["eating"] / out["episodes"]["eating"] for out in (plain, longer)]
    assert length[1] / length[0] == pytest.approx(1.5, rel=0.05)  # 5 standard errors
    assert simulator({}, 0)["minutes"].equals(plain["minutes"])


def test_the_fingerprint_follows_settings_and_data(diaries):
    simulators = Schedules(), Schedules(), Schedules(day="weekend"), Schedules(diaries)
    assert len({str(simulator.fingerprint()) for simulator in simulators}) == 3


def test_a_population_is_written_as_it_is_read(diaries):
    events = []

    def tables():
        for start in (0, 5):
            events.append("read")
            yield pd.DataFrame(index=range(start, start + 5))

    write_schedules(
        RandomDiary().fit(diaries), tables(), "days.pq", chunk=3, progress=events.append
    )
    assert events == ["read", 3, 5, "read", 8, 10]
    assert read_table("days.pq")["person"].unique().tolist() == list(range(10))


def command(*arguments):
    app = typer.Typer()
    app.command()(schedules)
    return CliRunner().invoke(app, list(arguments))


@pytest.mark.parametrize("output", ["days.csv", "days.parquet"])
def test_the_command_gives_each_id_a_fitting_day(output):
    episodes, people = town(200)
    write_table(episodes.merge(people), "diaries.csv")
    ids = ["007", "=1+1", "c"]
    write_table(
        pd.DataFrame({"Id": ids, "Age": [30, 85, 35], "day": "Mon", "unused": [1, 2, "x"]}),
        "people.csv",
    )
    options = ["--diaries", "diaries.csv", "--generator", "regression-tree", "--chunk", "2"]
    result = command("people.csv", output, *options)
    assert result.exit_code == 0, result.output
    made = read_table(output)
    assert made.groupby("person")["minutes"].sum().to_dict() == dict.fromkeys(ids, 1440)
    assert made["person"][made["activity"] == "work"].tolist() == ["007", "c"]


def test_the_command_needs_no_diaries_and_spoils_no_file(tmp_path):
    write_table(pd.DataFrame({"age": [30, 40], "day": ["monday", "sunday"]}), "people.csv")
    write_table(pd.DataFrame({"town": ["a", "b", "c"]}), "towns.csv")
    assert command("towns.csv", "days.csv").exit_code == 0
    assert read_table("days.csv")["minutes"].sum() == 3 * 1440
    write_table(pd.DataFrame({"age": [30, 40], "day": ["monday", "someday"]}), "faulty.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in [
        ("people.csv days.csv", "--overwrite"),
        ("people.csv people.csv --overwrite", "itself"),
        ("people.csv new.csv --generator markov-1", "--diaries"),
        ("people.csv new.csv --id key", "no column 'key'"),
        ("faulty.csv days.csv --overwrite --chunk 1", "someday"),
    ]:
        result = command(*arguments.split())
        assert result.exit_code == 2 and message in result.output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_ranges_reach_the_time_use_of_older_people(data):
    diaries = read_atus(data / "atus-2014")
    target = diaries[diaries.people["age"] > 65].mean_minutes()
    simulator, factor = Schedules(people=10_000), pd.Series(1.0, target.index)
    for seed in range(12):  # plain proportional fitting, so that no optimiser is under test
        params = {**factor.add_suffix("_frequency"), **(factor**0.5).add_suffix("_duration")}
        params = {
            name: np.clip(params[name], limits["low"], limits["high"])
            for name, limits in simulator.parameters.items()
        }
        minutes = simulator(params, seed)["minutes"]
        factor *= ((target + 0.5) / (minutes + 0.5)) ** 0.5
    assert (minutes - target).abs().max() < 4.5 * np.sqrt(2) * 200 / np.sqrt(simulator.people)
