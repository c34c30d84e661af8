"""Days respect the person and the place, under every shift and policy."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.schedule_realism import jumps, small_surveys, works, wrongly_working
from simulators import Schedules, read_table, write_table
from simulators.schedules import (
    ClockChain,
    StratifiedForest,
    diaries_from_table,
    make_generator,
    read_atus,
    synthetic_diaries,
    write_schedules,
)

COMMUTE = [
    ("sleep", "home", 180),
    ("trip", "car", 30),
    ("job", "office", 480),
    ("trip", "car", 20),
    ("errand", "shop", 40),
    ("trip", "car", 10),
    ("sleep", "home", 680),
]
STRAIGHT = [*COMMUTE[:3], ("trip", "car", 70), COMMUTE[-1]]
IDLE = [("sleep", "home", 240), ("rest", "home", 800), ("sleep", "home", 400)]


def survey(*days, **features):
    rows = [(person, *episode) for person, day in enumerate(days) for episode in day]
    episodes = pd.DataFrame(rows, columns=["person", "activity", "location", "minutes"])
    return diaries_from_table(episodes, pd.DataFrame({"person": range(len(days)), **features}))


def episodes_of(days):
    return list(days.to_frame()[["activity", "location", "minutes"]].itertuples(False, None))


@pytest.fixture(scope="module")
def bundled():
    return synthetic_diaries()


@pytest.mark.parametrize("name", ["regression-tree", "markov-1", "markov-1-untimed", "tables"])
def test_children_neither_work_nor_drive_and_go_to_school_on_weekdays(name, bundled):
    generator = ClockChain().load() if name == "tables" else make_generator(name).fit(bundled[::20])
    people = pd.DataFrame({"age": [3, 40, 10, 10] * 500, "day": ["mon", "mon", "mon", "sun"] * 500})
    made = generator.generate(people, 0).to_frame()
    child = made[made["person"] % 4 != 1]
    assert not child["activity"].eq("work").any() and not child["location"].eq("car_driver").any()
    pupils = child["person"][child["location"] == "school"].drop_duplicates() % 4
    assert (pupils == 2).sum() == pytest.approx(460, abs=4.5 * np.sqrt(500 * 0.92 * 0.08))
    assert not (pupils == 3).any()
    assert made["activity"][made["person"] % 4 == 1].eq("work").any()


def test_children_use_the_diaries_own_names_and_diaries_where_there_are_any():
    people = pd.DataFrame({"age": [30, 9, 4], "day": "monday"})
    generator = StratifiedForest().fit(survey(COMMUTE, IDLE, age=[30, 8]))
    assert generator.match(people, 0).tolist() == [0, 1, -1]
    write_schedules(generator, people, "days.parquet", chunk=1)
    youngest = read_table("days.parquet").query("person == 2")
    assert youngest["activity"].iloc[0] == "sleep" and youngest["minutes"].sum() == 1440
    minutes = Schedules(survey(COMMUTE, age=30), people=people)({}, 0)["minutes"]
    assert minutes["job"] == 160 and minutes.sum() == pytest.approx(1440)


def test_the_nearest_stratum_keeps_employment_before_age_and_age_before_the_day():
    diaries = survey(
        *[IDLE] * 4,
        age=[30, 30, 50, 80],
        employment=["employed", "employed", "unemployed", "retired"],
        day=["mon", "sun", "mon", "mon"],
    )
    people = pd.DataFrame(
        {
            "age": [80, 30, 80, 80, 30],
            "employment": ["employed", "retired", "retired", None, "employed"],
            "day": ["mon", "mon", "sun", "sun", "sat"],
        }
    )
    assert StratifiedForest().fit(diaries).match(people, 0).tolist() == [0, 2, 3, 3, 1]


def test_a_blank_location_is_that_of_the_same_stay():
    day = [COMMUTE[0], ("rest", None, 10), ("trip", "car", 20), ("rest", None, 5)]
    made = StratifiedForest().fit(survey([*day, ("job", "office", 1225)])).generate(1)
    assert made.to_frame()["location"].tolist() == ["home", "home", "car", "office", "office"]


@pytest.mark.parametrize("day", [STRAIGHT, COMMUTE])
def test_remote_work_cancels_only_the_journeys_that_lose_their_purpose(day):
    made = episodes_of(Schedules(survey(day)).generator({"remote_work": 1}).generate(1))
    back = [("sleep", "home", 70), COMMUTE[-1]] if day is STRAIGHT else COMMUTE[3:]
    assert made == [COMMUTE[0], ("sleep", "home", 30), ("job", "home", 480), *back]


def test_a_shift_moves_the_commute_and_is_counted():
    simulator = Schedules(survey(COMMUTE, IDLE, age=[30, 80]), people=4000)
    outputs = simulator({"work_shift": 60, "staggered": 0.3}, 0)
    error = 4.5 * np.sqrt(0.3 * 0.7 / 2000) / 2
    assert outputs["travelling"]["08:00"] == pytest.approx(0.15, abs=error)
    assert outputs["travelling"][["07:00", "08:00"]].sum() == pytest.approx(0.5)
    assert outputs["shifted"] == pytest.approx(60 * outputs["travelling"]["08:00"])
    assert simulator({"remote_work": 1}, 0)["kept_home"] == 240
    with pytest.raises(ValueError, match="school_closure needs to know which is 'school'"):
        simulator({"school_closure": 1}, 0)
    with pytest.raises(ValueError, match="remote_work is 30; give a number from 0 to 1"):
        simulator({"remote_work": 30}, 0)


def test_closing_schools_sends_pupils_home_and_nobody_to_work():
    pupils = pd.DataFrame({"age": np.arange(3000) % 18, "day": "monday"})
    usual, closed = (
        Schedules().generator({"school_closure": share}).generate(pupils, 0) for share in (0, 1)
    )
    assert usual.to_frame()["location"].eq("school").any()
    assert not closed.to_frame()["location"].eq("school").any()
    assert (works(closed) == works(usual)).all()


@settings(max_examples=8)
@given(st.integers(0, 2**31))
def test_any_parameters_give_whole_days_with_no_new_jump(seed):
    rng, simulator = np.random.default_rng(seed), Schedules(people=1)
    shifts = {name: 10 ** rng.uniform(-6, 6) for name in rng.choice([*simulator.parameters], 5)}
    levers = {name: rng.uniform(*limits) for name, limits in simulator.policies.items()}
    people = pd.DataFrame({"age": rng.integers(0, 90, 200)})
    usual = simulator.generator(shifts).generate(people, seed)
    days = simulator.generator(shifts | levers | {"school_closure": 0.5}).generate(people, seed)
    assert (days.totals().sum(axis=1) == 1440).all() and days.minutes.min() >= 1
    assert not (jumps(days) & ~jumps(usual)).any()
    assert not works(days)[people["age"] < 15].any()


def test_stretching_scales_the_day_back_to_24_hours():
    made = Schedules(survey(IDLE)).generator({"rest_duration": 2}).generate(1)
    np.testing.assert_allclose(made.minutes, np.array([240, 1600, 400]) * 1440 / 2240, atol=1)


def test_the_study_files_form_reads_diaries_and_people():
    diaries = survey(COMMUTE, IDLE, age=[30, 80])
    write_table(diaries.days.to_frame().merge(diaries.people.reset_index()), "diaries.csv")
    Path("people.csv").write_text("Name,AGE\na,31\nb,79\nc,85\nd,90\n")
    simulator = Schedules.from_file("diaries.csv", people="people.csv")
    assert simulator({}, 0)["minutes"]["job"] == 120
    other = Schedules(replace(diaries, weights=[1, 2]), people=4)
    assert (
        len({str(s.fingerprint()) for s in (simulator, Schedules(diaries, people=4), other)}) == 3
    )
    Path("names.csv").write_text("name,years\na,31\n")
    with pytest.raises(ValueError, match="none of the diaries' features"):
        Schedules.from_file("diaries.csv", people="names.csv")
    with pytest.raises(ValueError, match="no diary is of such a day"):
        Schedules(survey(IDLE, day="mon"), day="weekend")


def test_small_surveys_keep_their_time_use_their_places_and_their_workers(data):
    for small in small_surveys(read_atus(data / "atus-2014"))[:3]:
        simulator = Schedules(small, people=30_000)
        assert (simulator({}, 0)["minutes"] - small.mean_minutes()).abs().max() < 5
        assert wrongly_working(simulator.generator(), small) == 0
        made = simulator.generator().generate(3000, 0)
        assert jumps(made).mean() < 1.5 * np.average(jumps(small.days), weights=small.weights)


def test_the_bundled_diaries_are_as_coherent_as_the_survey(data, bundled):
    real = read_atus(data / "atus-2014")
    made, true = (np.average(jumps(d.days), weights=d.weights) for d in (bundled, real))
    assert made < 1.5 * true
    assert wrongly_working(Schedules().generator(), real) == 0
