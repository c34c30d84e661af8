"""Make the bundled synthetic diaries from the 2014 American Time Use Survey.

Each stratum has a clock chain whose states are an activity at a place, or a journey to a place,
so that people move only as often without travelling as diarists do. Its days are then weighted
by entropy balancing (Hainmueller 2012) to the survey's time use. The file goes to the results
folder; copy it into simulators/schedules/.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from benchmarks.common import RESULTS, data_folder
from simulators.schedules import ClockChain, Days, Diaries, RandomDiary, read_atus
from simulators.schedules.codes import WEEK, WEEKEND
from simulators.schedules.days import concatenate
from simulators.schedules.stratified import AGE_BANDS
from simulators.schedules.synthetic import EPISODE, FILE

FEATURES = ["age", "sex", "employment", "day"]
DAYS = 14_000
FEWEST_DAYS = 40  # in a stratum
FEWEST_DIARIES = 10  # a chain from fewer would do little but repeat them
RIDGE = 3e-3  # on standardised means: lets small groups miss their noisy targets


def training_rows(real: Diaries, band: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A stratum's diaries; with a small one, those of its age that do nothing that it does not."""
    if len(rows) >= FEWEST_DIARIES:
        return rows
    done = real.days.counts() > 0
    return np.flatnonzero((band == band[rows[0]]) & (done <= done[rows].any(axis=0)).all(axis=1))


def stratum_days(diaries: Diaries, like: Diaries, count: int, rng: np.random.Generator) -> Diaries:
    days, travel = like.days, like.days.activities.index("travel")
    travelling, places = days.activity == travel, len(days.locations)
    place = np.where(travelling, days.location[days.nearest(~travelling)[1]], days.location)
    states, state = np.unique(days.activity * places + place, return_inverse=True)
    coded = replace(days, activity=state, activities=tuple(map(str, states)))
    chain = ClockChain().fit(Diaries(like.people[["day"]], coded, like.weights), rng)

    shares = diaries.weights / diaries.weights.sum()
    drawn = {name: rng.choice(diaries.people[name], count, p=shares) for name in FEATURES}
    people = pd.DataFrame(drawn)
    made = chain.generate(people[["day"]], rng)
    activity, location = np.divmod(states[made.activity], places)
    # The chain draws each journey's mode afresh. A person keeps that of their first.
    journeys = np.flatnonzero(activity == travel)
    modes = pd.Series(made.location[journeys]).groupby(made.person[journeys]).transform("first")
    location[journeys] = modes
    made = Days(made.offsets, activity, location, made.minutes, days.activities, days.locations)
    return Diaries(people, made, np.full(count, diaries.weights.sum() / count))


def statistics(diaries: Diaries) -> tuple[np.ndarray, pd.DataFrame]:
    """Each diary's time use, and the groups that it belongs to."""
    days, people = diaries.days, diaries.people
    by_place = replace(days, activity=days.location, activities=days.locations).totals()
    counts = days.counts()
    use = np.column_stack([days.totals(), counts, counts > 0, by_place])
    weekend = people["day"].map(dict(zip(WEEK, WEEKEND, strict=True))).astype(str)
    band = pd.Series(AGE_BANDS.searchsorted(people["age"], "right"), people.index).astype(str)
    employed = (people["employment"] == "employed").astype(str)
    groups = {"all": "", "age": band + weekend, "sex": people["sex"], "job": employed + weekend}
    return use, pd.get_dummies(people[["employment"]].assign(**groups).astype(str), dtype=float)


def balanced(made: Diaries, real: Diaries) -> np.ndarray:
    """Weights nearest the present ones under which each group has the survey's size and means."""
    (use, groups), (true_use, true_groups) = statistics(made), statistics(real)
    centre, spread = true_use.mean(axis=0), true_use.std(axis=0).clip(1e-9)
    x, true_x = (np.c_[np.ones(len(u)), (u - centre) / spread] for u in (use, true_use))
    member, true_member = groups.to_numpy(), true_groups[groups.columns].to_numpy()
    target = true_member.T @ (true_x * (real.weights / real.weights.sum())[:, None])

    def weights(multipliers: np.ndarray) -> np.ndarray:
        tilt = ((member @ multipliers.reshape(target.shape)) * x).sum(axis=1)
        return made.weights / made.weights.sum() * np.exp(tilt.clip(max=30))

    def dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        each = weights(multipliers)
        value = each.sum() - multipliers @ (target.ravel() - RIDGE / 2 * multipliers)
        return value, (member.T @ (x * each[:, None]) - target).ravel() + RIDGE * multipliers

    found = minimize(dual, np.zeros(target.size), jac=True, method="L-BFGS-B")
    return weights(found.x) * len(made)


def main() -> None:
    rng = np.random.default_rng(0)
    real = read_atus(data_folder() / "atus-2014").select(FEATURES)
    real = replace(real, days=RandomDiary().fit(real).days)  # with no blank location
    band = AGE_BANDS.searchsorted(real.people["age"], "right")
    parts = []
    for rows in real.people.groupby([band, "employment"]).indices.values():
        count = max(FEWEST_DAYS, round(DAYS * real.weights[rows].sum() / real.weights.sum()))
        parts.append(stratum_days(real[rows], real[training_rows(real, band, rows)], count, rng))
    people = pd.concat([part.people for part in parts], ignore_index=True)
    days = concatenate([part.days for part in parts])
    made = Diaries(people, days, np.concatenate([part.weights for part in parts]))
    made = replace(made, weights=balanced(made, real).round(3).clip(0.001))

    def split(days: Days, name: str) -> list[np.ndarray]:
        return np.split(getattr(days, name).astype(np.int16), days.offsets[1:-1])

    def whole(days: Days) -> list[bytes]:
        pairs = zip(split(days, "activity"), split(days, "minutes"), strict=True)
        return [activity.tobytes() + minutes.tobytes() for activity, minutes in pairs]

    table = people.assign(weight=made.weights, **{name: split(days, name) for name in EPISODE})
    RESULTS.mkdir(exist_ok=True)
    table.to_parquet(RESULTS / FILE, compression="zstd", compression_level=19, index=False)
    effective = made.weights.sum() ** 2 / (made.weights**2).sum()
    copies = len(set(whole(days)) & set(whole(real.days)))
    print(f"{len(made):,} days, {effective:,.0f} effective; {copies} equal a real diary.")
    print(pd.DataFrame({"survey": real.mean_minutes(), "made": made.mean_minutes()}).round(1))
    print(f"Wrote {RESULTS / FILE}")


if __name__ == "__main__":
    main()
