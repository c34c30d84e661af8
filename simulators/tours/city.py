"""The invented city: a five-by-five grid of zones, and the time and cost of crossing it.

Matrices are indexed (origin, destination) or (origin, mode, destination).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

PURPOSES = ("work", "education", "shopping", "other")
WORK, EDUCATION, SHOPPING, OTHER = range(len(PURPOSES))

# Peak and off-peak speed (km/h), walking and waiting (hours), fixed cost, cost a kilometre.
_SERVICE = {
    "mrt": (38, 38, 0.22, 0.8, 0.06),
    "bus": (16, 20, 0.17, 0.7, 0.05),
    "private_bus": (21, 25, 0.12, 1.0, 0.04),
    "drive_alone": (27, 40, 0.07, 0.8, 0.24),
    "shared_2": (27, 40, 0.11, 0.4, 0.12),
    "shared_3": (27, 40, 0.14, 0.3, 0.08),
    "motorcycle": (33, 40, 0.05, 0.3, 0.08),
    "taxi": (27, 40, 0.10, 3.0, 0.55),
    "walk": (4.5, 4.5, 0.0, 0.0, 0.0),
}
MODES = tuple(_SERVICE)

PERIOD_BORDERS = np.array([5, 7, 9, 12, 14, 17, 19, 21, 24])
PERIODS = len(PERIOD_BORDERS) - 1
# A tour takes the whole of its first and last period; these list every such pair.
LEAVE, RETURN = np.triu_indices(PERIODS)
HOURS = PERIOD_BORDERS[RETURN + 1] - PERIOD_BORDERS[LEAVE]
PERIODS_TAKEN = (2 << RETURN) - (1 << LEAVE)  # a bit for each period

_SPACING_KM = 3.0
_WITHIN_ZONE_KM = 1.0
_LONGEST_WALK_KM = 5.5
_east, _north = (np.indices((5, 5)).reshape(2, -1) - 2) * _SPACING_KM
_radius = np.hypot(_east, _north)

ZONES = len(_radius)
CENTRAL = _radius <= _SPACING_KM
RESIDENTS = 0.4 + np.exp(-(((_radius - 6) / 3) ** 2)) + 0.04 * _east
JOBS = 0.3 + 6 * np.exp(-_radius / 2.5) + 1.5 * (_east == _east.min()) * (_north <= 0)
SHOPS = 0.3 * RESIDENTS + 2.5 * np.exp(-_radius / 2.5) + 0.8 * (_radius == 2 * _SPACING_KM)
DISTANCE = np.maximum(
    1.2 * np.hypot(_east[:, None] - _east, _north[:, None] - _north), _WITHIN_ZONE_KM
)

_peak, _off_peak, _wait, _fare, _rate = np.array(list(_SERVICE.values())).T[:, :, None]
PEAK_TIME = _wait + DISTANCE[:, None] / _peak
OFF_PEAK_TIME = _wait + DISTANCE[:, None] / _off_peak
COST = _fare + DISTANCE[:, None] * _rate

_station = (_east == 0) | (_north == 0) | (_east == _north)
SERVED = np.ones((ZONES, len(MODES), ZONES), dtype=bool)
SERVED[:, MODES.index("mrt")] = _station[:, None] & _station & ~np.eye(ZONES, dtype=bool)
SERVED[:, MODES.index("walk")] = DISTANCE <= _LONGEST_WALK_KM
