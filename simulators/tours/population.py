"""The synthetic residents. People with the same traits share a profile, and so their utilities."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from .city import DISTANCE, JOBS, RESIDENTS, ZONES, Array

# The share of the population with each occupation and age.
_GROUPS = {
    ("full_time", "young"): 0.09,
    ("full_time", "adult"): 0.27,
    ("full_time", "senior"): 0.03,
    ("part_time", "young"): 0.02,
    ("part_time", "adult"): 0.03,
    ("part_time", "senior"): 0.02,
    ("self_employed", "young"): 0.01,
    ("self_employed", "adult"): 0.04,
    ("self_employed", "senior"): 0.01,
    ("pupil", "child"): 0.17,
    ("university", "young"): 0.06,
    ("homemaker", "adult"): 0.08,
    ("homemaker", "senior"): 0.02,
    ("retired", "senior"): 0.11,
    ("unemployed", "young"): 0.02,
    ("unemployed", "adult"): 0.02,
}
# By household income: its share, then the chances of a car and of a motorcycle.
_INCOMES = {
    "low_income": (0.3, 0.15, 0.16),
    "middle_income": (0.45, 0.4, 0.10),
    "high_income": (0.25, 0.75, 0.04),
}
_FEMALE = {"homemaker": 0.9, "part_time": 0.65, "full_time": 0.42, "self_employed": 0.3}
_PARENT = {"child": 0.0, "young": 0.15, "adult": 0.55, "senior": 0.05}
_FLAGS = ("female", "car", "motorcycle", "children")
_POPULATION_SEED = 817


def _profiles() -> tuple[dict[str, Array], Array]:
    """Every combination of traits that occurs, as a flag array for each trait, and its share."""
    members, shares = [], []
    for (occupation, age), income, flags in product(
        _GROUPS, _INCOMES, product((False, True), repeat=4)
    ):
        income_share, car, motorcycle = _INCOMES[income]
        chances = np.array([_FEMALE.get(occupation, 0.5), car, motorcycle, _PARENT[age]])
        share = (
            _GROUPS[occupation, age] * income_share * np.where(flags, chances, 1 - chances).prod()
        )
        if share > 0:
            held = (name for name, flag in zip(_FLAGS, flags, strict=True) if flag)
            members.append({occupation, age, income, *held})
            shares.append(share)
    names = sorted(set().union(*members))
    traits = {name: np.array([name in member for member in members]) for name in names}
    return traits, np.array(shares) / sum(shares)


TRAITS, SHARES = _profiles()
STUDIES = TRAITS["pupil"] | TRAITS["university"]
MAY_WORK = (
    TRAITS["full_time"] | TRAITS["part_time"] | TRAITS["self_employed"] | TRAITS["university"]
)


class People(NamedTuple):
    """An entry for each person. Everyone has a workplace and a school, whether used or not."""

    profile: Array
    home: Array
    workplace: Array
    school: Array


@lru_cache(maxsize=2)
def residents(count: int) -> People:
    """The same `count` people each time, with workplaces and schools from gravity models."""
    rng = np.random.default_rng(_POPULATION_SEED)
    profile = np.sort(rng.choice(len(SHARES), count, p=SHARES))
    home = rng.choice(ZONES, count, p=RESIDENTS / RESIDENTS.sum())

    def gravitate(size: Array, reach_km: float) -> Array:
        pull = size * np.exp(-DISTANCE / reach_km)
        zone = np.empty(count, dtype=np.int64)
        for origin, weights in enumerate(pull):
            here = home == origin
            zone[here] = rng.choice(ZONES, here.sum(), p=weights / weights.sum())
        return zone

    workplace, campus, school = gravitate(JOBS, 9), gravitate(JOBS, 20), gravitate(RESIDENTS, 1.8)
    return People(profile, home, workplace, np.where(TRAITS["pupil"][profile], school, campus))
