"""Tables of people, the calendar and schedules. The per-pair versions are in test_influenza.py."""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulators import Influenza, Schedules
from simulators.influenza.families import families, years_of_age
from simulators.influenza.measures import MEASURES
from simulators.influenza.population import Kind
from simulators.influenza.venues import build_week
from simulators.schedules import Forest, Markov, RandomDiary, diaries_from_table, synthetic_diaries
from simulators.schedules.week import generate_week

NO_CONTACT = {f"{kind.name.lower()}_contact": 0 for kind in Kind}


def table(people=400, seed=0):
    rng = np.random.default_rng(seed)
    household = rng.integers(people // 3, size=people)
    columns = {"age": rng.integers(0, 90, people), "household": household, "zone": household % 3}
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def town():
    return Influenza(6000, schedules=True, days=100, imported_share=0.01, import_days=20)


def test_a_study_of_release_0_1_0_finds_the_same_model():
    model = Influenza(50_000)
    fingerprint = json.dumps(model.fingerprint(), sort_keys=True).encode()
    assert hashlib.sha256(fingerprint).hexdigest().startswith("f13ada09daac")
    assert model({}, 3)["cases"] == 27_684


@given(st.integers(0, 2**31))
def test_infection_follows_the_tables_households_in_the_tables_order(seed):
    people = table(seed=seed).set_axis(np.arange(400)[::-1])
    rates = NO_CONTACT | {"household_contact": 20, "p_trans": 1, "imported_share": 0.05}
    model = Influenza(people, **rates)
    ill = pd.Series(model.infection_days({}, seed) >= 0).groupby(people["household"].to_numpy())
    assert (ill.min() == ill.max()).all() and 0 < ill.max().sum() <= 20
    groups = pd.cut(people["age"], [0, 6, 13, 16, 19, 30, 65, 200], right=False, labels=False)
    who = model.population
    assert (who.age == groups).all()
    assert (np.diff(who.day_group[who.day_members]) >= 0).all()


def test_zones_keep_neighbours_together_and_only_the_employed_work():
    people = table(3000).assign(employment=["employed", "retired", None] * 1000)
    who = Influenza(people, community_size=100).population
    assert (people["zone"].groupby(who.community).nunique() > 1).sum() <= 2
    works = pd.Series(who.day_group >= 0)[people["age"] >= 19]
    expected = (people["employment"] == "employed") | people["employment"].isna() & (
        people["age"] < 65
    )
    assert (works == expected[works.index]).all()


def test_a_saved_table_is_the_same_population():
    people = table()
    messy = people.rename(columns={"age": " AGE", "household": "Household ID"}).assign(note="x")
    Path("people.csv").write_text(messy.to_csv(sep=";", index=False), "utf-8-sig")
    direct, saved = Influenza(people), pickle.loads(pickle.dumps(Influenza("people.csv")))
    assert (direct.infection_days({}, 1) == saved.infection_days({}, 1)).all()
    assert direct.fingerprint() == saved.fingerprint()
    assert direct.fingerprint() != Influenza(people.assign(age=people["age"] + 0.5)).fingerprint()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Influenza(table().drop(columns="household")), "no column 'household'"),
        (lambda: Influenza(table().replace({"age": {5: -1}})), "has the age -1"),
        (lambda: Influenza(table().replace({"age": {5: np.nan}})), "has no age"),
        (lambda: Influenza(table().assign(age="20-24")), "'age' must hold numbers"),
        (lambda: Influenza(table().replace({"household": {5: np.nan}})), "has no household"),
        (lambda: Influenza(table().assign(zone=range(400))), "lie in one zone"),
        (lambda: Influenza(table(2000).assign(household=0, zone=0)), "at most 1,000 people"),
        (lambda: Influenza(table().assign(employment="yes")), "'employment' holds 'yes'"),
        (lambda: Influenza(table()[:0]), "people in the table is 0"),
        (lambda: Influenza(table(), household_shares=[1]), "own ages and households"),
        (lambda: Influenza(1000, first_day=1), "first_day is 1"),
        (lambda: Influenza(1000, weekends="no"), "weekends is 'no'"),
        (lambda: Influenza(1000, school_holidays=(60, 73)), "give pairs"),
        (lambda: Influenza(1000, school_holidays=[(60, 7)]), "last day of a holiday is 7"),
        (lambda: Influenza(1000, distancing=30), "distancing is 30"),
        (lambda: Influenza(10**8, schedules=True), "to 25,000,000"),
        (lambda: Influenza(1000, schedules=Forest()), "not fitted"),
        (
            lambda: Influenza(1000, schedules=Markov(durations=None).fit(synthetic_diaries()[:9])),
            "no times",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


ACTIVE = {
    "doses": {"adult": 500},
    "later_doses": {"elementary": 500},
    "rollout_days": 20,
    "closure_days": 20,
    "distancing": 0.2,
    "distancing_days": 20,
    "antiviral_share": 0.5,
    "antiviral_day": 20,
    "antiviral_courses": 1200,
}


@pytest.mark.parametrize("name", MEASURES)
def test_every_measure_matters(name):
    model = Influenza(10_000, p_trans=0.14, **ACTIVE)
    changed = model.infection_days({name: 0.4 * model.defaults[name]}, 0)
    assert (changed != model.infection_days({}, 0)).any()


@pytest.mark.parametrize(
    "measure",
    [
        {"closure_day": 28, "closure_days": 72},
        {"distancing_day": 28, "distancing": 0.5},
        {"antiviral_day": 28, "antiviral_share": 1},
        {"later_day": 28, "later_doses": {"adult": 2000}, "rollout_days": 7},
    ],
)
def test_one_seed_gives_the_same_epidemic_until_a_measure_begins(measure, town):
    for model in (town, Influenza(6000, weekends=True, days=100, p_trans=0.13)):
        bare, changed = (model(params, 1)["weekly_incidence"] for params in ({}, measure))
        assert bare[:4].equals(changed[:4]) and changed.sum() < bare.sum()


@given(st.integers(0, 2**31), st.sampled_from(["distancing", "antiviral_share"]))
def test_a_stronger_lasting_measure_infects_nobody_new(seed, name):
    model = Influenza(3000, p_trans=0.14, distancing_day=0, days=500)
    before, after = (model.infection_days({name: share}, seed) for share in (0.1, 0.2))
    assert (before >= 0)[after >= 0].all()


def test_the_outputs_count_what_the_measures_took():
    model = Influenza(5000, weekends=True, school_holidays=[(7, 8)], days=100, p_trans=0.2)
    timing = {"closure_day": 3, "closure_days": 14, "distancing": 0.5, "distancing_day": 90}
    outputs = model({**timing, "antiviral_share": 1, "antiviral_courses": 50})
    assert [outputs[k] for k in ("school_days_lost", "distanced_days", "courses")] == [8, 5, 50]
    outputs = Influenza(5000)({"antiviral_share": 1})
    assert outputs["courses"] == outputs["cases"]


def test_schedules_rebuild_alike_and_their_policies_reach_the_epidemic(town):
    before, packed = town.infection_days({}, 2), pickle.dumps(town)
    build_week.cache_clear()
    assert (pickle.loads(packed).infection_days({}, 2) == before).all()
    at_home = Influenza(6000, schedules=Schedules().generator({"remote_work": 1}))
    assert at_home.mixing().loc["work"].to_numpy().sum() == 0
    assert at_home.fingerprint()["schedules"] != town.fingerprint()["schedules"]
    assert json.loads(json.dumps(town.fingerprint())) == pickle.loads(packed).fingerprint()


def test_what_is_guessed_of_a_person_holds_all_week():
    people = pd.DataFrame({"age": [60] * 2000})
    days = generate_week(Schedules().generator(), people, np.random.default_rng(0))
    working = (days.counts()[:, days.activities.index("work")] > 0).reshape(-1, 7)
    assert np.corrcoef(working[:, 1], working[:, 2])[0, 1] > 0.3


def test_families_rearrange_ages_and_keep_generations_apart():
    census = Influenza(20_000)._census
    homes = families(census)
    ages, first = homes.table["age"].to_numpy(), homes.household_start[:-1]
    assert (np.sort(ages) == np.sort(years_of_age(census))).all()
    pairs = first[np.diff(homes.household_start) == 2]
    assert np.median(np.abs(ages[pairs] - ages[pairs + 1])) <= 5
    with_children = np.minimum.reduceat(ages, first) < 19
    assert 35 < np.median(ages[first[with_children]]) < 45


def test_mixing_counts_each_pair_for_its_time_together():
    couples = pd.DataFrame({"age": [70, 80] * 100, "household": np.arange(200) // 2})
    day = pd.DataFrame({"person": [1], "activity": "rest", "location": "home", "minutes": 1440})
    indoors = RandomDiary().fit(diaries_from_table(day))
    for schedules in (None, indoors):
        home = Influenza(couples, schedules=schedules, contact_level=1).mixing().loc["home"]
        assert home.loc["70-74", "75+"] == pytest.approx(2 * 0.37)
        assert home.to_numpy().sum() == pytest.approx(4 * 0.37)
