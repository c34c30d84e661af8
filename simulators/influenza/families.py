"""Ages in years for a synthetic population, and households in which they belong together.

The figures are assumptions. They only decide who lives with whom, never how many there are.
"""

import numpy as np
import pandas as pd

from .population import CHILD_GROUPS, FIRST_AGES, Census, build_population
from .residents import Residents

OLDEST = 84
PARENTS_AGE, PARENTS_SPREAD = 40, 8  # years, of those with children at home
# Spreads about a household's stage of life, which runs from 0 to 1.
SIBLINGS, PARENTS, COUPLES = 0.15, 0.15, 0.04


def years_of_age(census: Census) -> np.ndarray:
    """By person, evenly spread within their age group."""
    group, edges = build_population(census, None).age, np.append(FIRST_AGES, OLDEST + 1)
    return np.random.default_rng([census.seed, 2]).integers(edges[group], edges[group + 1])


def families(census: Census) -> Residents:
    """The census's households, with children, their parents and couples matched by age."""
    population, years = build_population(census, None), years_of_age(census)
    rng = np.random.default_rng([census.seed, 3])
    household, child = population.household, population.age < CHILD_GROUPS
    heads = ~child & (np.arange(len(years)) - population.household_start[household] < 2)
    parents = heads & (np.bincount(household, child) > 0)[household]
    stage = rng.random(len(population.household_start))[household]

    # Parents' ages are sampled without replacement, by a normal weight (the Gumbel top-k trick).
    adults = years[~child]
    keys = ((adults - PARENTS_AGE) / PARENTS_SPREAD) ** 2 / 2 - rng.gumbel(size=len(adults))
    of_parents, rest = np.split(adults[np.argsort(keys)], [parents.sum()])
    of_couples, of_others = np.split(rng.permutation(rest), [(heads & ~parents).sum()])
    for who, ages, spread in [
        (child, years[child], SIBLINGS),
        (parents, of_parents, PARENTS),
        (heads & ~parents, of_couples, COUPLES),
    ]:
        order = np.argsort(rng.normal(stage[who], spread))
        years[np.flatnonzero(who)[order]] = np.sort(ages)
    years[~child & ~heads] = of_others
    return Residents(
        "families", census.seed, pd.DataFrame({"age": years}), population.household_start
    )
