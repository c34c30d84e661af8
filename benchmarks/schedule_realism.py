"""Do generated days respect the person and the place? python -m benchmarks.schedule_realism

Ends with an error if a target is missed.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.common import data_folder
from simulators import Schedules
from simulators.schedules import ClockChain, Days, Diaries, Generator, make_generator, read_atus
from simulators.schedules.codes import WEEK

MOST_JUMPS = 1.5  # times the survey's share
MOST_BIAS = 5  # minutes
SMALL, SURVEYS = 150, 10
AGES = [0, 3, 6, 12, 15, 18, 25, 45, 65, 75, 200]


def jumps(days: Days) -> np.ndarray:
    """Which days have two episodes running, neither of them travel, in different known places."""
    episodes = days.to_frame()
    still = episodes["location"].where(episodes["activity"] != "travel")
    before = still.groupby(episodes["person"]).shift()
    return (still.notna() & before.notna() & (still != before)).groupby(episodes["person"]).any()


def works(days: Days) -> np.ndarray:
    return days.counts()[:, days.activities.index("work")] > 0


def groups(people: pd.DataFrame) -> list[pd.Series]:
    """Age bands, kinds of employment, and both together."""
    age = pd.cut(people["age"], AGES, right=False).astype(str)
    return [age, people["employment"], age + people["employment"]]


def wrongly_working(generator: Generator, diaries: Diaries) -> int:
    """Groups in which someone is sent to work although no diarist of the group worked.

    The people are the diarists on every day of the week, and children of every age.
    """
    children = pd.DataFrame({"age": np.arange(15).repeat(20), "employment": "not_in_labor_force"})
    people = pd.concat([diaries.people, children], ignore_index=True)
    people = pd.concat([people.assign(day=day) for day in WEEK], ignore_index=True)
    made, real = works(generator.generate(people, 0)), works(diaries.days)
    pairs = zip(groups(people), groups(diaries.people), strict=True)
    return sum(len(set(ours[made]) - set(theirs[real])) for ours, theirs in pairs)


def small_surveys(diaries: Diaries) -> list[Diaries]:
    rngs = map(np.random.default_rng, range(SURVEYS))
    return [diaries[np.sort(rng.choice(len(diaries), SMALL, replace=False))] for rng in rngs]


def main() -> None:
    survey = read_atus(data_folder() / "atus-2014")
    shares = survey.weights / survey.weights.sum()
    people = survey.people.iloc[np.random.default_rng(0).choice(len(survey), 50_000, p=shares)]
    real = np.average(jumps(survey.days), weights=survey.weights)
    fitters: dict[str, Callable[[Diaries], Generator]] = {
        "Schedules(diaries)": lambda diaries: Schedules(diaries).generator(),
        "regression-forest": lambda diaries: make_generator("regression-forest").fit(diaries),
        "clock-chain": lambda diaries: ClockChain().fit(diaries),
    }
    generators = {name: fit(survey) for name, fit in fitters.items()}
    generators["Schedules()"] = Schedules().generator()
    table = pd.DataFrame(index=list(generators))
    table["jumps %"] = [100 * jumps(g.generate(people, 0)).mean() for g in generators.values()]
    table["times the survey's"] = table["jumps %"] / (100 * real)
    table["groups wrongly working"] = [wrongly_working(g, survey) for g in generators.values()]
    table[f"in {SURVEYS} surveys of {SMALL}"] = {
        name: sum(wrongly_working(fit(small), small) for small in small_surveys(survey))
        for name, fit in fitters.items()
    }
    print(f"Days that change place without travelling: {100 * real:.1f}% in the survey")
    print(table.round(2).to_string(na_rep=""))

    weekdays = survey[~survey.people["day"].isin(["saturday", "sunday"]).to_numpy()]
    errors = [
        Schedules(small, people=30_000, day="weekday")({}, 0)["minutes"] - small.mean_minutes()
        for small in small_surveys(weekdays)
    ]
    bias = np.abs(errors).max()
    print(f"Largest error of any activity in {SURVEYS} surveys of {SMALL}: {bias:.1f} minutes")
    bundled = Schedules(people=500_000)({}, 0)["minutes"] - survey.mean_minutes()
    print(f"The same for Schedules() against the whole survey: {bundled.abs().max():.1f} minutes")

    ours = table.loc[["Schedules(diaries)", "Schedules()"]]
    if ours.iloc[:, 1].max() > MOST_JUMPS or ours.iloc[:, 2:].max(axis=None) or bias > MOST_BIAS:
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
