"""The calendar: which groups meet on each day, and how many doses have been given by then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._checks import check_choice, whole_number
from ..schedules.codes import ALIASES, WEEK, WEEKEND, spelling
from .population import Kind
from .rates import LAST_DAY, Rate

# At their defaults these do nothing.
MEASURES = {
    "rollout_days": Rate(1, 1, LAST_DAY),
    "later_day": Rate(60, 0, LAST_DAY),
    "closure_day": Rate(30, 0, LAST_DAY),
    "closure_days": Rate(0, 0, LAST_DAY),
    "distancing": Rate(0, 0, 1),
    "distancing_day": Rate(30, 0, LAST_DAY),
    "distancing_days": Rate(LAST_DAY, 0, LAST_DAY),
    "antiviral_share": Rate(0, 0, 1),
    "antiviral_day": Rate(0, 0, LAST_DAY),
    "antiviral_delay": Rate(1, 0, 60),
    "antiviral_effect": Rate(0.62, 0, 1),  # FluTE's
    "antiviral_courses": Rate(10**9, 0, 10**9),
}
SCHOOLS = slice(Kind.PLAYGROUP, Kind.HIGH_SCHOOL + 1)
DISTANCED = [Kind.HOUSEHOLD_CLUSTER, Kind.NEIGHBOURHOOD, Kind.COMMUNITY, Kind.WORKGROUP]


@dataclass(frozen=True)
class Calendar:
    """What no policy changes. Its methods return an entry for each day of a run."""

    days: int
    weekends: bool = False
    first_day: str = "monday"
    school_holidays: tuple[tuple[int, int], ...] = ()

    @classmethod
    def checked(cls, days: Any, weekends: Any, first_day: Any, holidays: Any) -> Self:
        check_choice("weekends", weekends, (False, True))
        first_day = ALIASES["day"].get(spelling(first_day), first_day)
        check_choice("first_day", first_day, WEEK)
        shape = np.asarray(holidays, dtype=object).shape
        if shape != (0,) and shape[1:] != (2,):
            raise ValueError(
                f"school_holidays is {holidays!r}; give pairs of a first and a last day, such as "
                "[(60, 73)]."
            )
        spans = []
        for first, last in holidays:
            first = whole_number("The first day of a holiday", first, 0, LAST_DAY)
            spans.append((first, whole_number("The last day of a holiday", last, first, LAST_DAY)))
        return cls(whole_number("days", days, 1, 3650), bool(weekends), first_day, tuple(spans))

    def weekday(self) -> np.ndarray:
        """From Sunday as 0."""
        return (WEEK.index(self.first_day) + np.arange(self.days)) % len(WEEK)

    def day_off(self) -> np.ndarray:
        return WEEKEND[self.weekday()] & self.weekends

    def holiday(self) -> np.ndarray:
        on = np.zeros(self.days, bool)
        for first, last in self.school_holidays:
            on[first : last + 1] = True
        return on

    def closure(self, values: Mapping[str, Any]) -> np.ndarray:
        return self._during(values["closure_day"], values["closure_days"])

    def distancing(self, values: Mapping[str, Any]) -> np.ndarray:
        return values["distancing"] * self._during(
            values["distancing_day"], values["distancing_days"]
        )

    def meeting(self, values: Mapping[str, Any], scheduled: bool) -> np.ndarray:
        """Days by kinds of group: a factor on the hazard. Schedules have their own days off."""
        factor = np.ones((self.days, len(Kind)))
        factor[:, DISTANCED] -= self.distancing(values)[:, None]
        factor[self.holiday() | self.closure(values), SCHOOLS] = 0
        if not scheduled:
            factor[self.day_off(), Kind.PLAYGROUP :] = 0
        return factor

    def doses_given(self, values: Mapping[str, Any]) -> np.ndarray:
        """Days by age groups: the running total, with each delivery spread over its rollout."""
        length = round(values["rollout_days"])

        def delivery(doses: Sequence[int], day: float) -> np.ndarray:
            elapsed = (np.arange(self.days, dtype=np.int64) + 1 - round(day)).clip(0, length)
            return np.outer(elapsed, doses) // length

        first = delivery(values["doses"], values["vaccine_day"])
        return first + delivery(values["later_doses"], values["later_day"])

    def _during(self, first: float, length: float) -> np.ndarray:
        since = np.arange(self.days) - round(first)
        return (since >= 0) & (since < round(length))
