"""The model's rates, and the chance of infection that they give each pair of people."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .population import AGE_GROUPS, Kind


class Rate(NamedTuple):
    default: float
    low: float
    high: float


LAST_DAY = 10_000
RATES = {
    "p_trans": Rate(0.1, 0, 1),
    "contact_level": Rate(0.817, 0, 10),  # fitted: see benchmarks/influenza_fit.py
    "latent_days": Rate(1.9, 1, 60),
    "infectious_days": Rate(4.1, 1, 60),
    "vaccine_day": Rate(30, 0, LAST_DAY),
    "ve_s": Rate(0.9, 0, 1),
    "ve_i": Rate(0.9, 0, 1),
    "travel": Rate(0.02, 0, 1),
    "imported_share": Rate(0.002, 0, 1),
    "import_days": Rate(140, 1, LAST_DAY),
    **{f"{kind.name.lower()}_contact": Rate(1.0, 0, 20) for kind in Kind},
}

# Chance of a contact in one 12-hour period, from FluTE 1.18 (Chao et al. 2010). A list runs over
# the ages of the person at risk; a pair of lists is for a child and for an adult as the source.
_CONTACT = {
    Kind.HOUSEHOLD: [[0.8] * 4 + [0.37] * 3, [0.25] * 4 + [0.37] * 3],
    Kind.HOUSEHOLD_CLUSTER: [[0.08] * 4 + [0.037] * 3, [0.025] * 4 + [0.037] * 3],
    Kind.NEIGHBOURHOOD: [4.35e-5, *[1.305e-4] * 3, 3.48e-4, 3.48e-4, 6.96e-4],
    Kind.COMMUNITY: [1.09e-5, *[3.26e-5] * 3, 8.7e-5, 8.7e-5, 1.74e-4],
    Kind.PLAYGROUP: 0.28,
    Kind.DAYCARE: 0.12,
    Kind.KINDERGARTEN: 0.12,  # FluTE has none: taken as daycare
    Kind.ELEMENTARY_SCHOOL: 0.0348,
    Kind.MIDDLE_SCHOOL: 0.03,
    Kind.HIGH_SCHOOL: 0.0252,
    Kind.WORKGROUP: 0.05,
}
CONTACT = np.array([np.broadcast_to(np.array(_CONTACT[k]), (2, len(AGE_GROUPS))) for k in Kind])
REFERENCE_COMMUNITY = 2000  # the size that those chances are stated for

# On schedules a chance is for so many hours together, and visitors mix as a household does.
HOURS = np.array([12, 12, 1, 1, 7, 7, 7, 7, 7, 7, 8])
PERIODS_A_DAY = (24 / HOURS)[:, None, None]
PUBLIC_CONTACT = 0.0106  # gives FluTE's total: see benchmarks/influenza_mixing.py
SCHEDULED_LEVEL = 1.92  # the default `contact_level`, fitted there too
SCHEDULED_CONTACT = CONTACT.copy()
SCHEDULED_CONTACT[Kind.HOUSEHOLD_CLUSTER] = CONTACT[Kind.HOUSEHOLD]
SCHEDULED_CONTACT[[Kind.NEIGHBOURHOOD, Kind.COMMUNITY]] = PUBLIC_CONTACT


def contact_chances(
    rates: Mapping[str, float], community_size: float, scheduled: bool
) -> np.ndarray:
    """Axes: kind of group, case is adult, age at risk."""
    scale = np.array([rates[f"{kind.name.lower()}_contact"] for kind in Kind])
    scale[[Kind.NEIGHBOURHOOD, Kind.COMMUNITY]] *= REFERENCE_COMMUNITY / community_size
    table = SCHEDULED_CONTACT if scheduled else CONTACT
    return np.minimum(1, rates["contact_level"] * scale[:, None, None] * table)


def hazards(rates: Mapping[str, float], community_size: float, scheduled: bool) -> np.ndarray:
    """`-log(1 - p)`, where p is the chance that one case infects one person in one period.

    On schedules the period is 24 hours together.
    Axes: kind of group, case is adult, case is vaccinated, age at risk, at risk is vaccinated.
    """
    contact = contact_chances(rates, community_size, scheduled)
    infectiousness, susceptibility = [1, 1 - rates["ve_i"]], [1, 1 - rates["ve_s"]]
    chance = rates["p_trans"] * np.einsum("kca,i,s->kcias", contact, infectiousness, susceptibility)
    # A certain infection would need infinitely many draws.
    hazard = np.ascontiguousarray(-np.log1p(-np.minimum(chance, 1 - 1e-9)))
    return hazard * PERIODS_A_DAY[..., None, None] if scheduled else hazard
