"""Who meets whom by age: the contact matrices that a population and its week imply."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..schedules.codes import WEEK
from ..schedules.days import DAY
from .population import CHILD_GROUPS, FIRST_AGES, HOUSEHOLDS_PER_CLUSTER, Kind, Population
from .venues import Place, Week

BANDS = [*(f"{age}-{age + 4}" for age in range(0, 75, 5)), "75+"]
SETTINGS = ["home", *["other"] * 3, *["school"] * 6, "work"]  # by kind of group
YEARS = 76  # ages told apart
# Minutes at which venues are counted: hourly, and off the round times that diarists report.
MOMENTS = np.arange(22, DAY, 60)

# A kind of group, each person's venue or -1, and the periods that this stands for in a mean day.
Gathering = tuple[int, np.ndarray, float]


def contact_matrices(
    gatherings: Iterator[Gathering], ages: np.ndarray, contact: np.ndarray
) -> pd.DataFrame:
    """Mean contacts a day that a person of each row's age makes with each column's, by setting."""
    ages = ages.clip(max=YEARS - 1).astype(int)
    pairs = np.zeros((len(Kind), YEARS, YEARS))
    for kind, venue, periods in gatherings:
        there = np.flatnonzero(venue >= 0)
        if len(there):
            shape = venue.max() + 1, YEARS
            counts = csr_array((np.ones(len(there)), (venue[there], ages[there])), shape)
            pairs[kind] += periods * ((counts.T @ counts).toarray() - np.diag(counts.sum(axis=0)))
    group = FIRST_AGES.searchsorted(np.arange(YEARS), "right") - 1
    contacts = pairs * contact[:, (group >= CHILD_GROUPS).astype(int)][:, :, group]
    band = np.eye(len(BANDS))[np.arange(YEARS) // 5]
    people = (np.bincount(ages, minlength=YEARS) @ band).clip(1)
    rows = pd.MultiIndex.from_product([SETTINGS, BANDS], names=["setting", "age"])
    each = (band.T @ contacts @ band / people[:, None]).reshape(-1, len(BANDS))
    return pd.DataFrame(each, rows, BANDS).groupby(level=[0, 1], sort=False).sum()


def in_groups(population: Population, open_share: float) -> Iterator[Gathering]:
    """Day groups meet on `open_share` of days."""
    household = population.household
    cluster, neighbourhood = (
        household // HOUSEHOLDS_PER_CLUSTER,
        population.neighbourhood[household],
    )
    for kind, venue in enumerate([household, cluster, neighbourhood, population.community]):
        yield kind, venue, 2
    yield from _day_groups(population, population.day_group, open_share)


def at_venues(population: Population, week: Week) -> Iterator[Gathering]:
    household, periods = population.household, 1 / (len(WEEK) * len(MOMENTS))
    public = {
        Kind.NEIGHBOURHOOD: population.neighbourhood[household],
        Kind.COMMUNITY: population.community,
    }
    for weekday in range(len(WEEK)):
        stay = week.first[weekday : -1 : len(WEEK)].copy()
        for minute in MOMENTS:
            while (over := week.stays[stay, 0] <= minute).any():
                stay += over
            place = week.stays[stay, 1]
            indoors = place <= Place.VISIT
            own = np.where(indoors, 2 * household + place, -1)
            yield Kind.HOUSEHOLD, own, periods
            yield Kind.HOUSEHOLD_CLUSTER, np.where(indoors, household + place, -1), periods
            yield Kind.HOUSEHOLD_CLUSTER, own, -periods  # those pairs are counted already
            for kind, area in public.items():
                venue = area * len(week.kind) + place
                yield kind, np.where(week.kind[place] == kind, venue, -1), periods
            yield Kind.WORKGROUP, np.where(place == Place.WORK, week.job, -1), periods
            in_class = np.where(place == Place.CLASS, population.day_group, -1)
            yield from _day_groups(population, in_class, periods)


def _day_groups(population: Population, group: np.ndarray, periods: float) -> Iterator[Gathering]:
    kinds = population.day_group_kind[group]
    for kind in range(Kind.PLAYGROUP, len(Kind)):
        yield kind, np.where(kinds == kind, group, -1), periods
