import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulators import Influenza
from simulators.influenza.population import Kind, build_population
from simulators.influenza.rates import CONTACT, PUBLIC_CONTACT, RATES
from simulators.schedules import Generator, diaries_from_table

PLAN = np.array([0, 0.97, 0.79, 0.74, 0, 0, 0]) / 22.12  # doses per person, as published


def dose_days(p, age, rng):
    """The day of each person's dose, or infinity."""
    days = np.full(len(age), np.inf)
    for group, (first, later) in enumerate(zip(p["doses"], p["later_doses"], strict=True)):
        dates = [
            start + np.ceil(np.arange(1, count + 1) * p["rollout_days"] / max(count, 1)) - 1
            for start, count in [(p["vaccine_day"], first), (p["later_day"], later)]
        ]
        days[rng.choice(np.flatnonzero(age == group), first + later, replace=False)] = np.hstack(
            dates
        )
    return days


def during(p, measure, day):
    return 0 <= day - p[f"{measure}_day"] < p[f"{measure}_days"]


def pairwise_epidemic(model, params, rng, days_off=(), holidays=()):
    """The model as its page describes it: a coin for every pair, group and period."""
    p, who, n = {**model.defaults, **params}, model.population, model.people
    neighbourhood = who.neighbourhood[who.household]
    home = [who.household, who.household // 4, neighbourhood, neighbourhood // 4]
    scale = np.array([p[f"{kind.name.lower()}_contact"] for kind in Kind]) * p["contact_level"]
    scale[2:4] *= 2000 / (n / (home[3].max() + 1))
    contact = np.minimum(1, scale[:, None, None] * CONTACT)[:, :, who.age]
    dosed = dose_days(p, who.age, rng)
    treated = rng.random(n) < p["antiviral_share"]
    latent = rng.choice([1, 2, 3], n, p=[0.3, 0.5, 0.2])
    recovery = latent + rng.choice([3, 4, 5, 6], n, p=[0.3, 0.4, 0.2, 0.1])
    infected = np.full(n, np.inf)
    infected[rng.integers(n, size=round(p["imported_share"] * n))] = 0
    for day in range(model.days):
        cases = np.flatnonzero((infected + latent <= day) & (day < infected + recovery))
        away = rng.random(len(cases)) < p["travel"]
        by_day = np.where(away, rng.choice(np.unique(home[2]), len(cases)), home[2][cases])
        meetings = [(kind, home[kind][cases], home[kind]) for kind in (0, 1, 0, 1, 2, 3)]
        meetings += [(2, by_day, home[2]), (3, by_day // 4, home[3])]
        group = np.where(who.day_group[cases] < 0, -2, who.day_group[cases])
        meetings.append((who.day_group_kind[who.day_group[cases]], group, who.day_group))
        source = 1 - p["ve_i"] * (infected[cases] >= dosed[cases])
        target = 1 - p["ve_s"] * (day >= dosed)
        on_drugs = treated[cases] & (day > (infected + latent)[cases])
        kept = np.ones(len(Kind))
        kept[[1, 2, 3, 10]] -= p["distancing"] * during(p, "distancing", day)
        kept[4:10] *= not during(p, "closure", day) and day not in holidays
        kept[4:] *= day not in days_off
        adult = (who.age[cases] >= 4).astype(int)
        for kind, theirs, everyones in meetings:
            i, j = np.nonzero(theirs[:, None] == everyones)
            kinds = np.broadcast_to(kind, len(cases))
            chance = p["p_trans"] * contact[kinds[i], adult[i], j] * source[i] * target[j]
            exposure = kept[kinds[i]] * (1 - p["antiviral_effect"] * on_drugs[i])
            hit = j[rng.random(len(j)) > (1 - chance) ** exposure]
            infected[hit] = np.minimum(infected[hit], day)
    return np.where(np.isfinite(infected), infected, -1).astype(int)


def standard_scores(model, first, second):
    """Differences of means in standard errors: all cases, by age, and by span of four days."""

    def summary(day):
        ages, spans = model.population.age[day >= 0], day[day >= 0] // 4
        return [len(ages), *np.bincount(ages, minlength=7), *np.bincount(spans, minlength=5)]

    a, b = np.array([*map(summary, first)]), np.array([*map(summary, second)])
    return (a.mean(0) - b.mean(0)) / np.sqrt(a.var(0) / len(a) + b.var(0) / len(b))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"doses": [20, 30, 10, 10, 40, 100, 20], "vaccine_day": 5, "ve_s": 0.4, "ve_i": 0.8},
        {"p_trans": 0.6, "contact_level": 1, "workgroup_contact": 0, "community_contact": 0},
        {"travel": 0.5, "neighbourhood_contact": 8, "household_contact": 0},
    ],
)
def test_agrees_with_a_coin_for_every_pair(params):
    model = Influenza(400, community_size=100, days=20, imported_share=0.04, import_days=1)
    rng = np.random.default_rng(0)
    plain = [pairwise_epidemic(model, params, rng) for _ in range(100)]
    fast = [model.infection_days(params, seed) for seed in range(500)]
    assert np.abs(standard_scores(model, plain, fast)).max() < 4
    wrong = {**params, "p_trans": 1.3 * params.get("p_trans", 0.1)}
    other = [model.infection_days(wrong, seed) for seed in range(500)]
    assert np.abs(standard_scores(model, plain, other)).max() > 4


STAGED = {"doses": [20, 30, 0, 10, 40, 0, 20], "vaccine_day": 2, "rollout_days": 8}
STAGED |= {"later_doses": [0, 10, 10, 0, 0, 150, 0], "later_day": 9}
TIMED = {"closure_day": 7, "closure_days": 4, "distancing": 0.8, "distancing_day": 9}
TIMED |= {"distancing_days": 6, "antiviral_share": 0.5}


@pytest.mark.parametrize("measures", [STAGED, TIMED])
def test_the_calendar_agrees_with_a_coin_for_every_pair(measures):
    settings = {"community_size": 100, "days": 20, "imported_share": 0.04, "import_days": 1}
    calendar = {"weekends": True, "first_day": "Thu", "school_holidays": [(14, 15)]}
    model, rng = Influenza(400, p_trans=0.2, **settings, **calendar), np.random.default_rng(0)
    off = [2, 3, 9, 10, 16, 17]
    plain = [pairwise_epidemic(model, measures, rng, off, [14, 15]) for _ in range(100)]
    fast = [model.infection_days(measures, seed) for seed in range(500)]
    assert np.abs(standard_scores(model, plain, fast)).max() < 4
    always_open = Influenza(400, p_trans=0.2, **settings)
    other = [always_open.infection_days(measures, seed) for seed in range(500)]
    assert np.abs(standard_scores(model, plain, other)).max() > 4


# Where each kind of person is in the six four-hour watches of a weekday, and of a weekend day.
ROUTINES = [
    ("home school school home outdoors home", "home home other_home gym home home"),
    ("home workplace workplace gym home home", "home outdoors gym other_home home home"),
    ("home home school workplace workplace walking", "home workplace home home gym gym"),
    ("home other_home outdoors gym gym home", "home home outdoors other_home other_home home"),
]
WATCHES = np.array([[day.split() for day in routine] for routine in ROUTINES])


class Routines(Generator):
    """Gives each person the routine that their number of children names."""

    def _fit(self, diaries, rng):
        self.days = diaries.days

    def _generate(self, people, rng):
        people = people.reindex(columns=["children", "day"])
        weekend = people["day"].isin(["saturday", "sunday"]).to_numpy()
        return self.days.take(2 * people["children"].fillna(0).to_numpy(int) + weekend)


def scheduled_town(**settings):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.integers(0, 80, 300), "household": rng.integers(120, size=300)}
    )
    table["children"] = rng.integers(len(ROUTINES), size=len(table))
    episodes = pd.DataFrame({"person": np.arange(8).repeat(6), "location": WATCHES.ravel()})
    generator = Routines().fit(diaries_from_table(episodes.assign(activity="a", minutes=240)))
    return Influenza(table, schedules=generator, community_size=100, **settings), table


def pairwise_on_schedules(model, table, params, rng):
    """A coin for every pair in the same venue in the same watch."""
    p, who, n = {**model.defaults, **params}, model.population, model.people
    job = model._residents.by_row(model._agents()[1].job)
    adult, neighbourhood = (who.age >= 4).astype(int), who.neighbourhood[who.household]
    scale = np.array([p[f"{kind.name.lower()}_contact"] for kind in Kind]) * p["contact_level"]
    scale[2:4] *= 2000 / 100
    chances = CONTACT.copy()
    chances[1], chances[2:4] = CONTACT[0], PUBLIC_CONTACT
    contact = np.minimum(1, scale[:, None, None] * chances)
    hours = np.array([12, 12, 1, 1, 7, 7, 7, 7, 7, 7, 8])
    dosed, treated = dose_days(p, who.age, rng), rng.random(n) < p["antiviral_share"]
    latent = rng.choice([1, 2, 3], n, p=[0.3, 0.5, 0.2])
    recovery = latent + rng.choice([3, 4, 5, 6], n, p=[0.3, 0.4, 0.2, 0.1])
    infected = np.full(n, np.inf)
    infected[rng.integers(n, size=round(p["imported_share"] * n))] = 0
    for day in range(model.days):
        cases = np.flatnonzero((infected + latent <= day) & (day < infected + recovery))
        place = WATCHES[table["children"], int(day % 7 >= 5)].T
        if during(p, "closure", day):
            place = np.where(place == "school", "home", place)
        kind, venue = np.full(place.shape, -1), np.zeros(place.shape, int)
        for there, its_kind, number in [
            (place == "home", 0, who.household),
            (place == "other_home", 0, who.household + 1),
            (place == "outdoors", 2, neighbourhood),
            (place == "gym", 3, neighbourhood // 4),
            ((place == "school") & (adult == 1), 3, neighbourhood // 4 + 1000),
            ((place == "school") & (adult == 0), who.day_group_kind[who.day_group], who.day_group),
            (place == "workplace", 10, job),
        ]:
            kind, venue = np.where(there, its_kind, kind), np.where(there, number, venue)
        away = rng.random(len(cases)) < p["travel"]
        trip = rng.integers(neighbourhood.max() + 1, size=len(cases))
        theirs = np.where(away & (kind[:, cases] == 2), trip, venue[:, cases])
        theirs = np.where(away & (kind[:, cases] == 3), theirs // 1000 * 1000 + trip // 4, theirs)
        same = (theirs[..., None] == venue[:, None]) & (kind[:, cases, None] == kind[:, None])
        watch, i, j = np.nonzero(same & (kind[:, None] >= 0))
        i, kind = cases[i], kind[watch, j]
        kind[(kind == 0) & (who.household[i] != who.household[j])] = 1
        chance = p["p_trans"] * contact[kind, adult[i], who.age[j]]
        chance *= (1 - p["ve_i"] * (infected[i] >= dosed[i])) * (1 - p["ve_s"] * (day >= dosed[j]))
        exposure = 4 / hours[kind]
        exposure *= 1 - p["distancing"] * during(p, "distancing", day) * np.isin(
            kind, [1, 2, 3, 10]
        )
        exposure *= 1 - p["antiviral_effect"] * (treated[i] & (day > infected[i] + latent[i]))
        hit = j[rng.random(len(j)) > (1 - chance) ** exposure]
        infected[hit] = np.minimum(infected[hit], day)
    return np.where(np.isfinite(infected), infected, -1).astype(int)


def only(*kinds):
    return {f"{kind.name.lower()}_contact": 0 for kind in Kind if kind not in kinds}


@pytest.mark.parametrize(
    "params",
    [
        {"p_trans": 0.3, **only(0, 1), "closure_day": 3, "closure_days": 9},
        {"p_trans": 0.25, **only(*range(4, 11))},
        {"p_trans": 0.03, **only(2, 3), "travel": 0.4},
        {"p_trans": 0.04, **TIMED, "doses": [5, 5, 0, 0, 10, 60, 20], "vaccine_day": 4},
    ],
)
def test_schedules_agree_with_a_coin_for_every_pair_in_a_venue(params):
    model, table = scheduled_town(days=20, imported_share=0.05, import_days=1, contact_level=1)
    rng = np.random.default_rng(0)
    plain = [pairwise_on_schedules(model, table, params, rng) for _ in range(60)]
    fast = [model.infection_days(params, seed) for seed in range(400)]
    assert np.abs(standard_scores(model, plain, fast)).max() < 4
    wrong = {**params, "p_trans": 1.5 * params["p_trans"]}
    other = [model.infection_days(wrong, seed) for seed in range(400)]
    assert np.abs(standard_scores(model, plain, other)).max() > 4


@pytest.mark.parametrize("latent, infectious", [(1.9, 4.1), (1.0, 2.5), (3.3, 7.2)])
def test_natural_history_has_the_stated_means(latent, infectious):
    only_home = {f"{kind.name.lower()}_contact": 0 for kind in list(Kind)[1:]}
    couples = Influenza(
        200_000,
        age_shares={"adult": 1},
        household_shares=[0, 1],
        imported_share=0.3,
        import_days=1,
        latent_days=latent,
        infectious_days=infectious,
        **only_home,
    )

    def partners(**params):
        day = couples.infection_days(params).reshape(-1, 2)
        return day[(day == 0).sum(axis=1) == 1].sum(axis=1)

    delay = partners(p_trans=1, contact_level=10)  # infected on the first infectious day
    assert delay.mean() == pytest.approx(latent, abs=4 * delay.std() / len(delay) ** 0.5)
    caught = partners(p_trans=0.02, contact_level=1) > 0
    expected = 1 - (1 - 0.02 * 0.37) ** (2 * infectious)  # the spread of durations adds under 1%
    assert caught.mean() == pytest.approx(expected, abs=4 * (expected / len(caught)) ** 0.5)


@given(st.integers(0, 2**31), st.lists(st.floats(0, 1), min_size=14, max_size=14))
def test_more_doses_under_one_seed_infect_nobody_new_or_sooner(seed, shares):
    model = Influenza(5000, vaccine_day=0, p_trans=0.13)
    fewer, more = np.sort(np.reshape(shares, (2, 7)), axis=0) ** 4 * [*model.group_sizes.values()]
    before, after = (model.infection_days({"doses": doses}, seed) for doses in (fewer, more))
    assert ((before >= 0) & (before <= after))[after >= 0].all()


@given(st.integers(0, 2**31), st.sampled_from(["p_trans", "contact_level", "imported_share"]))
def test_a_higher_rate_under_one_seed_spares_nobody(seed, name):
    model = Influenza(5000)
    higher = {name: 1.2 * model.defaults[name]}
    before, after = model.infection_days({}, seed), model.infection_days(higher, seed)
    assert ((after >= 0) & (after <= before))[before >= 0].all()


@pytest.mark.parametrize("seed", range(3))
def test_a_perfect_vaccine_protects_exactly_as_many_as_there_are_doses(seed):
    model = Influenza(500, p_trans=1, community_contact=20, contact_level=10, imported_share=0.1)
    doses = np.array([0, 1, 22, 5, 40, 200, 43])
    out = model({"doses": doses, "ve_s": 1, "vaccine_day": 0}, seed)
    assert (out["cases_by_age"] + doses).to_dict() == model.group_sizes


def test_nothing_changes_before_the_vaccine_arrives():
    model = Influenza(20_000, vaccine_day=56)
    bare, dosed = (model({"doses": d * PLAN}, 1)["weekly_incidence"] for d in (0, 20_000))
    assert bare[:8].equals(dosed[:8])
    assert dosed.sum() < bare.sum()


def test_either_commuting_or_trips_join_the_communities():
    def reached(**settings):
        model = Influenza(20_000, imported_share=1e-6, p_trans=0.4, **settings)
        community = model.population.neighbourhood[model.population.household] // 4
        return max(len(set(community[model.infection_days({}, s) >= 0])) for s in range(5))

    adults = {"age_shares": {"adult": 1}}
    assert reached(**adults, commuting=0, travel=0, workgroup_contact=0) == 1
    assert reached(**adults, travel=0) == reached(**adults, workgroup_contact=0) == 10


def test_the_published_plan_leaves_the_published_share_of_cases():
    model = Influenza(200_000, doses=200_000 * PLAN)
    rates = np.array([model({}, seed)["cases"] for seed in range(20)]) / model.people
    # One population of this size differs from another about as much as a mean of ten runs does.
    error = rates.std(ddof=1) * np.sqrt(1 / 20 + 1 / 10)
    assert rates.mean() == pytest.approx(4.99 / 22.12, abs=4 * error)


def test_a_dose_does_most_good_at_school():
    model = Influenza(100_000)
    cases = {
        g: sum(model({"doses": {g: 4000}}, s)["cases"] for s in range(3)) for g in model.groups
    }
    assert set(sorted(cases, key=cases.get)[:3]) == {"elementary", "middle", "high"}


def test_population_has_the_structure_of_taiwan():
    millions = np.array([1.72, 2.36, 0.99, 0.97, 3.86, 10.28, 1.94])
    assert list(Influenza().group_sizes.values()) == np.rint(1e6 * millions).tolist()
    who = Influenza(100_000).population
    assert (who.age[who.household_start[:-1]] >= 4).all()
    assert set(who.day_group_kind) == set(list(Kind)[4:])
    pupils = (who.age >= 1) & (who.age <= 3)
    error = np.sqrt(0.078 / pupils.sum())
    assert (who.day_group[pupils] < 0).mean() == pytest.approx(0.078, abs=4 * error)


@given(st.integers(100, 3000), st.lists(st.integers(0, 9), min_size=7, max_size=7).filter(any))
def test_any_age_structure_gives_consistent_outputs(people, ages):
    model = Influenza(people, age_shares=ages, days=30, p_trans=0.3, community_size=100)
    assert np.bincount(model.population.age, minlength=7).tolist() == [*model.group_sizes.values()]
    out = model({}, 0)
    assert 0 < out["cases"] == out["cases_by_age"].sum() == out["weekly_incidence"].sum() <= people
    assert model.people == people
    assert len(out["weekly_incidence"]) == 5


@pytest.mark.parametrize("name", RATES)
def test_every_rate_matters(name):
    model = Influenza(20_000, doses=10_000 * PLAN)
    changed = model.infection_days({name: 0.6 * model.defaults[name]}, 0)
    assert (changed != model.infection_days({}, 0)).any()


def test_pickles_small_and_rebuilds_the_same_population():
    model = Influenza(20_000, ve_s=0.5)
    before, packed = model.infection_days({}, 3), pickle.dumps(model)
    build_population.cache_clear()
    assert len(packed) < 2000
    assert (pickle.loads(packed).infection_days({}, 3) == before).all()
    assert (model.infection_days({}, 4) != before).any()
    assert json.loads(json.dumps(model.fingerprint())) == model.fingerprint()
    assert model.fingerprint() != Influenza(20_000).fingerprint()


def test_doses_follow_their_names():
    model, named = Influenza(20_000), {"high": 500, "elementary": np.int64(900)}
    forms = [named, pd.Series(named), [0, 900, 0, 500, 0, 0, 0]]
    assert len({model({"doses": doses}, 0)["cases"] for doses in forms}) == 1


@pytest.mark.parametrize(
    "params, message",
    [
        ({"ptrans": 0.1}, "Did you mean 'p_trans'"),
        ({"p_trans": np.nan}, "p_trans is nan"),
        ({"ve_s": "0.9"}, "from 0 to 1"),
        ({"doses": 5}, "seven numbers"),
        ({"doses": [1, 2]}, "seven numbers"),
        ({"doses": {"kids": 1}}, "'kids'; the groups are"),
        ({"doses": {"high": 45}}, "'high' .a group of 44 people. is 45"),
        ({"doses": {"adult": -1}}, "is -1"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        Influenza(1000)(params, 0)


@pytest.mark.parametrize(
    "settings", [{"people": 22.12}, {"people": 1e10}, {"days": 1.5}, {"age_shares": [0] * 7}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Influenza(**settings)


def test_contact_probabilities_are_flutes(data):
    table = pd.read_csv(data / "influenza-parameters/contact_probabilities.csv")
    ages = {"0-4": [0], "5-18": [1, 2, 3], "19-29": [4], "30-64": [5], "65+": [6], "any": ...}
    for row in table[table.model == "flute"].itertuples():
        source = {"child": [0], "adult": [1], "any": [0, 1]}[row.infector]
        ours = CONTACT[Kind[row.group.upper()], source][:, ages[row.susceptible_age]]
        assert (ours == row.probability).all()
