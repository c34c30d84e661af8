import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from simulators import Tours
from simulators.tours import city, day, logit
from simulators.tours.population import TRAITS

DEFAULTS = Tours().defaults


def flat(outputs):
    return np.concatenate([series.to_numpy() for series in outputs.values()])


@pytest.fixture(scope="module")
def diary():
    return Tours().diary({}, 1)


def test_has_the_size_of_the_papers_model():
    outputs = Tours()({}, 0)
    assert len(DEFAULTS) == 817
    assert len({name.split(".")[0] for name in DEFAULTS}) == 22
    assert len(outputs) == 9
    assert outputs["trips_by_person"].sum() == 35_000
    assert (len(outputs["tours_by_purpose"]), len(outputs["tours_by_mode"])) == (4, 9)
    assert all(low < DEFAULTS[name] < high for name, (low, high) in Tours().parameters.items())


def test_every_coefficient_moves_the_outputs(monkeypatch):
    plain, known, defaults = logit.Table.weights, {}, np.array(list(DEFAULTS.values()))

    def weights(table, coefficients, variables):  # most of a small run's time, and mostly the same
        if variables or (coefficients != defaults)[table.positions].any():
            return plain(table, coefficients, variables)
        if table not in known:
            known[table] = plain(table, coefficients)
        return known[table]

    monkeypatch.setattr(logit.Table, "weights", weights)
    # With one seed, outputs differ only if a choice did. Rare choices need the larger city.
    idle = list(DEFAULTS)
    for tours in Tours(1_500), Tours(20_000):
        before = flat(tours({}, 0))
        assert (flat(tours(DEFAULTS, 0)) == before).all()
        idle = [n for n in idle if (flat(tours({n: DEFAULTS[n] + 3}, 0)) == before).all()]
    assert idle == []


def test_mode_and_destination_follow_the_joint_logit_written_out():
    def b(variable, attribute="all"):
        return DEFAULTS.get(f"shopping_destination.{variable}.{attribute}", 0.0)

    traits = {"full_time", "adult", "female", "high_income", "car"}
    profile = np.flatnonzero(np.all([TRAITS[t] == (t in traits) for t in TRAITS], axis=0))[0]
    origin, draws = 7, 400_000
    groups = {"mrt": ["transit"], "bus": ["transit"], "drive_alone": ["car"]}
    groups |= {"shared_2": ["car", "shared"], "shared_3": ["car", "shared"]}
    utility = np.full((9, city.ZONES), -np.inf)
    for m, zone in np.argwhere(city.SERVED[origin]):
        variables = dict.fromkeys([*traits, "constant"], 1) | {
            "time": 2 * city.OFF_PEAK_TIME[origin, m, zone],
            "cost": 2 * city.COST[origin, m, zone] / 10,
            "distance": city.DISTANCE[origin, zone] / 10,
            "central": city.CENTRAL[zone],
            "same_zone": zone == origin,
            "shops": np.log(city.SHOPS[zone]),
            "residents": np.log(city.RESIDENTS[zone]),
        }
        attributes = ["all", city.MODES[m], *groups.get(city.MODES[m], [])]
        if city.MODES[m] != "motorcycle":
            utility[m, zone] = sum(b(v, a) * x for v, x in variables.items() for a in attributes)

    model = day._models(np.array(list(DEFAULTS.values())), 0)["shopping_destination"]
    mode, zone = model.choose_mode_and_zone(
        np.arange(draws), person=np.full(draws, profile), origin=np.full(draws, origin)
    )
    counts = np.bincount(mode * city.ZONES + zone, minlength=utility.size)
    possible = np.isfinite(utility.ravel())
    assert counts[~possible].sum() == 0

    def p_value(sharpness):
        expected = draws * special.softmax(sharpness * utility.ravel()[possible])
        return stats.chisquare(counts[possible], expected).pvalue

    assert p_value(1.0) > 1e-3
    assert p_value(1.03) < 1e-6


def test_the_counts_are_those_of_the_diary(diary):
    outputs = Tours()({}, 1)
    stops = diary.stops.merge(diary.tours, on="tour", suffixes=("", "_of_tour"))
    trips = pd.concat([diary.tours, diary.tours, stops.assign(purpose=stops.purpose_of_tour)])
    for name, table in ("tours", diary.tours), ("stops", stops), ("trips", trips):
        for column in "purpose", "mode":
            assert (
                outputs[f"{name}_by_{column}"].to_dict() == table[column].value_counts().to_dict()
            )
        by_person = outputs[f"{name}_by_person"]
        each = table.person.value_counts().reindex(diary.people.index, fill_value=0)
        assert by_person.to_dict() == each.clip(upper=by_person.index[-1]).value_counts().to_dict()


def test_the_day_is_plausible(diary):
    people, tours, stops = diary
    by_purpose = tours[~tours.from_work].groupby("purpose")
    assert 0.8 < tours.person.nunique() / len(people) < 0.95
    assert 2.5 < (2 * len(tours) + len(stops)) / len(people) < 4.5
    assert by_purpose.start_hour.median()[["work", "education"]].tolist() == [7, 7]
    assert by_purpose.end_hour.median()["work"] == 19
    assert tours["mode"].value_counts(normalize=True).between(0.02, 0.35).all()


def test_dearer_shopping_trips_mean_fewer_taxis_and_less_shopping():
    before, after = Tours()({}, 0), Tours()({"shopping_destination.cost.all": -6}, 0)
    assert after["tours_by_mode"]["taxi"] < before["tours_by_mode"]["taxi"]
    assert after["tours_by_mode"]["walk"] > before["tours_by_mode"]["walk"]
    assert after["tours_by_purpose"]["shopping"] < before["tours_by_purpose"]["shopping"]


@given(st.integers(0, 2**31), st.sampled_from([0.5, 3, 45]), st.sampled_from([1, 400]))
def test_every_day_is_possible_whatever_the_coefficients(seed, spread, count):
    shifts = np.random.default_rng(seed).uniform(-spread, spread, len(DEFAULTS))
    params = {name: DEFAULTS[name] + shift for name, shift in zip(DEFAULTS, shifts, strict=True)}
    people, tours, stops = Tours(count).diary(params, seed)
    tours = tours.join(people, on="person")
    from_home = tours[~tours.from_work].sort_values(["person", "start_hour"])
    assert not (from_home.start_hour < from_home.groupby("person").end_hour.shift()).any()
    assert (from_home.origin == from_home.home).all()
    assert city.SERVED[tours.origin, tours["mode"].cat.codes, tours.destination].all()
    assert tours.query("mode == 'drive_alone' and (pupil or not car)").empty
    assert tours.query("mode == 'motorcycle' and not motorcycle").empty
    assert tours.query("purpose == 'work' and (retired or pupil or unemployed)").empty
    assert stops["mode"].notna().all() and stops.purpose.notna().all() and (stops.zone >= 0).all()
    minutes = stops.groupby("tour").minutes.sum()
    assert (minutes < 60 * (tours.end_hour - tours.start_hour)[minutes.index]).all()


def test_a_seed_fixes_the_day_and_each_decision_has_its_own_stream():
    tours = pickle.loads(pickle.dumps(Tours(2_000)))
    assert (flat(tours({}, 3)) == flat(Tours(2_000)({}, 3))).all()
    assert (flat(tours({}, 3)) != flat(tours({}, 4))).any()
    changed = tours.diary({"stop_generation.constant.other": 1.0}, 3)
    assert changed.tours.equals(tours.diary({}, 3).tours)
    assert len(changed.stops) > len(tours.diary({}, 3).stops)


def test_the_fingerprint_follows_the_settings():
    assert Tours(1e4).fingerprint() == Tours(10_000).fingerprint()
    assert json.dumps(Tours(np.int64(10)).fingerprint()) != json.dumps(Tours(11).fingerprint())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tours(0), "people is 0"),
        (lambda: Tours(True), "people is True"),
        (lambda: Tours(10**9), "10,000,000"),
        (lambda: Tours(9)({"work_mode.cost.al": 1}, 0), "work_mode.cost.all"),
        (lambda: Tours(9)({"work_mode.cost.all": np.nan}, 0), "work_mode.cost.all is nan"),
        (lambda: Tours(9)({"work_mode.cost.all": "1"}, 0), "is '1'"),
        (lambda: Tours(9)({}, -1), "seed is -1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
