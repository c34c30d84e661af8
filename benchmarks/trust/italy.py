"""COVID-19 in Italian regions from September 2020: weekly cases, hospital beds and deaths.

Each region is a daily SEIR model. Its log reproduction number is linear between knots 20.5 days
apart, with a random-walk prior, and it has its own first infections and chance of admission. The
share of cases reported, the fatality ratio and the length of a stay are shared. Counts are negative
binomial with dispersion 30. Three regions over 26 weeks have 39 parameters; eight over 35 have 123.
"""

from functools import cache

import numba
import numpy as np
import pandas as pd

from benchmarks.common import data_folder
from benchmarks.peers import Array
from benchmarks.trust.case import Case
from benchmarks.trust.errors import NegativeBinomial
from benchmarks.trust.prior import Prior, lognormal, random_walk

# Residents, and the share with antibodies in the summer of 2020, both rounded from Istat's figures.
REGIONS = {
    "Lombardia": (10.0e6, 0.075),
    "Campania": (5.7e6, 0.007),
    "Veneto": (4.9e6, 0.019),
    "Sicilia": (4.9e6, 0.003),
    "Emilia-Romagna": (4.5e6, 0.028),
    "Puglia": (4.0e6, 0.009),
    "Toscana": (3.7e6, 0.010),
    "Liguria": (1.5e6, 0.031),
}
SERIES = ("cases", "beds", "deaths")
SIZES = {3: 26, 8: 35}  # weeks of data, by the number of regions

_KNOT_DAYS = 20.5
_LATENT, _INFECTIOUS, _TO_ADMISSION, _HALF_TO_DEATH = 3.0, 4.0, 7.0, 9.0  # mean days


@cache
def counts(regions: int, weeks: int) -> dict[str, Array]:
    table = pd.read_csv(data_folder() / "italy-covid" / "weekly.csv").sort_values("week_ending")
    return {
        f"{series}_{region}": table.loc[table["region"] == region, series].to_numpy(float)[:weeks]
        for region in list(REGIONS)[:regions]
        for series in SERIES
    }


def case(regions: int = 3, weeks: int | None = None, *, ahead: int = 0) -> Case:
    """The largest `regions`. The model runs `ahead` weeks past the data, which are gaps there."""
    weeks = weeks or SIZES[regions]
    names, length = list(REGIONS)[:regions], weeks + ahead
    knots = int(np.ceil(7 * length / _KNOT_DAYS)) + 1
    observed = {
        name: np.append(values, np.full(ahead, np.nan))
        for name, values in counts(regions, weeks).items()
    }
    blocks = {"reported": lognormal(0.4, 0.3), "ifr": lognormal(0.01, 0.5)}
    blocks["stay"] = lognormal(14, 0.3)
    for name in names:
        blocks[f"first_{name}"] = lognormal(6e-5 * REGIONS[name][0], 0.7)
        blocks[f"ihr_{name}"] = lognormal(0.03, 0.5)
        blocks[f"log_r_{name}"] = random_walk(knots, start=0.15, sd=0.3, step=0.2)
    known = np.array([(*REGIONS[name], observed[f"beds_{name}"][0]) for name in names])

    def mean(x: Array) -> dict[str, Array]:
        return dict(zip(observed, _epidemics(x, known, length), strict=True))

    return Case(
        f"italy, {regions} regions, {weeks}+{ahead} weeks",
        Prior(blocks),
        mean,
        observed,
        dict.fromkeys(observed, NegativeBinomial(30)),
        runs=400_000 if regions <= 3 else 900_000,
        sampling={"gradients": True, "ridge": True},
    )


@numba.njit
def _epidemics(x: Array, known: Array, weeks: int) -> Array:
    reported, ifr, stay = x[0], x[1], x[2]
    regional = x[3:].copy().reshape(len(known), -1)  # a row of a table is not contiguous
    outputs = np.zeros((3 * len(known), weeks))
    for region in range(len(known)):
        people, immune, beds = known[region, 0], known[region, 1], known[region, 2]
        first, ihr, log_r = regional[region, 0], regional[region, 1], regional[region, 2:]
        # Every stage starts as if `first` people had been infected each day for a long time.
        susceptible = people * (1 - immune)
        exposed, infectious, ill = first * _LATENT, first * _INFECTIOUS, first * _TO_ADMISSION
        early = late = first * _HALF_TO_DEATH
        for day in range(7 * weeks):
            knot, share = int(day / _KNOT_DAYS), day / _KNOT_DAYS % 1
            r = np.exp((1 - share) * log_r[knot] + share * log_r[knot + 1])
            infected = -susceptible * np.expm1(-r / _INFECTIOUS * infectious / people)
            onsets, admissible = exposed / _LATENT, ill / _TO_ADMISSION
            worsened, ended = early / _HALF_TO_DEATH, late / _HALF_TO_DEATH
            susceptible -= infected
            exposed += infected - onsets
            infectious += onsets - infectious / _INFECTIOUS
            ill += onsets - admissible
            beds += ihr * admissible - beds / stay
            early += onsets - worsened
            late += worsened - ended
            outputs[3 * region, day // 7] += reported * onsets
            outputs[3 * region + 1, day // 7] = beds
            outputs[3 * region + 2, day // 7] += ifr * ended
    return outputs
