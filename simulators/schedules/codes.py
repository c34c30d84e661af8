"""The Bureau of Labor Statistics' codes, and their translation to plain names and units."""

import re

import numpy as np
import pandas as pd

ACTIVITIES = {
    1: "personal_care", 2: "household", 3: "household_care", 4: "nonhousehold_care", 5: "work",
    6: "education", 7: "shopping", 8: "professional_services", 9: "household_services",
    10: "government", 11: "eating", 12: "leisure", 13: "sports", 14: "religion",
    15: "volunteering", 16: "telephone", 18: "travel", 50: "other",
}  # fmt: skip
LOCATIONS = {
    1: "home", 2: "workplace", 3: "other_home", 4: "restaurant", 5: "place_of_worship",
    6: "grocery_store", 7: "other_store", 8: "school", 9: "outdoors", 10: "library",
    11: "other_place", 12: "car_driver", 13: "car_passenger", 14: "walking", 15: "bus",
    16: "train", 17: "bicycle", 18: "boat", 19: "taxi", 20: "airplane", 21: "other_transport",
    30: "bank", 31: "gym", 32: "post_office", 89: "unspecified_place",
    99: "unspecified_transport",
}  # fmt: skip
_STATES = """
    1 AL Alabama, 2 AK Alaska, 4 AZ Arizona, 5 AR Arkansas, 6 CA California, 8 CO Colorado,
    9 CT Connecticut, 10 DE Delaware, 11 DC District of Columbia, 12 FL Florida, 13 GA Georgia,
    15 HI Hawaii, 16 ID Idaho, 17 IL Illinois, 18 IN Indiana, 19 IA Iowa, 20 KS Kansas,
    21 KY Kentucky, 22 LA Louisiana, 23 ME Maine, 24 MD Maryland, 25 MA Massachusetts,
    26 MI Michigan, 27 MN Minnesota, 28 MS Mississippi, 29 MO Missouri, 30 MT Montana,
    31 NE Nebraska, 32 NV Nevada, 33 NH New Hampshire, 34 NJ New Jersey, 35 NM New Mexico,
    36 NY New York, 37 NC North Carolina, 38 ND North Dakota, 39 OH Ohio, 40 OK Oklahoma,
    41 OR Oregon, 42 PA Pennsylvania, 44 RI Rhode Island, 45 SC South Carolina,
    46 SD South Dakota, 47 TN Tennessee, 48 TX Texas, 49 UT Utah, 50 VT Vermont, 51 VA Virginia,
    53 WA Washington, 54 WV West Virginia, 55 WI Wisconsin, 56 WY Wyoming
"""
STATES = [entry.strip().split(" ", 2) for entry in _STATES.split(",")]  # FIPS, postal, name
MISSING = (-1, -2, -3)  # blank, not known, refused
WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
WEEKEND = np.array([True, False, False, False, False, False, True])
EMPLOYMENT = {1: "employed", 2: "absent", 3: "unemployed", 4: "unemployed", 5: "not_in_labor_force"}
SEXES = {1: "male", 2: "female"}
# The middle of each band of yearly family income; the open top band stands at 175,000 dollars.
_INCOME_EDGES = [0, 5, 7.5, 10, 12.5, 15, 20, 25, 30, 35, 40, 50, 60, 75, 100, 150, 200]
INCOMES = dict(enumerate(500 * np.add(_INCOME_EDGES[:-1], _INCOME_EDGES[1:]), start=1))

# Feature -> its survey columns, in order of preference, and the meaning of their codes.
SOURCES: dict[str, tuple[tuple[str, ...], dict | None]] = {
    "age": (("TEAGE",), None),
    "sex": (("TESEX",), SEXES),
    "employment": (("TELFS",), EMPLOYMENT),
    "weekly_earnings": (("TRERNWA",), None),
    "earnings_top_coded": (("TTWK",), None),
    "family_income": (("HEFAMINC", "HUFAMINC"), INCOMES),
    "children": (("TRCHILDNUM",), None),
    "household_size": (("TRNUMHOU", "HRNUMHOU"), None),
    "state": (("GESTFIPS",), {int(fips): postal for fips, postal, _ in STATES}),
    "day": (("TUDIARYDAY",), dict(enumerate(WEEK, start=1))),
    "holiday": (("TRHOLIDAY",), None),
}
SURVEY_COLUMNS = [name.lower() for names, _ in SOURCES.values() for name in names]

# Other spellings of a feature's values, as `spelling` writes them.
ALIASES = {
    "sex": dict.fromkeys(["male", "m", "man", "1"], "male")
    | dict.fromkeys(["female", "f", "woman", "2"], "female"),
    "employment": {name: name for name in EMPLOYMENT.values()}
    | dict.fromkeys(["not_in_labour_force", "retired", "inactive"], "not_in_labor_force"),
    "day": {name[:letters]: name for name in WEEK for letters in range(2, 10)},
    "state": {
        alias.lower().replace(" ", "_"): postal.lower()
        for fips, postal, name in STATES
        for alias in (fips, fips.zfill(2), postal, name)
    },
}


def spelling(value: object) -> str:
    """A name or a category, without the differences of case, spacing and number format."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return re.sub(r"\s+", "_", str(value).strip().lower())


def plain_names(table: pd.DataFrame) -> pd.DataFrame:
    names = pd.Index([spelling(name) for name in table.columns])
    for name in names[names.duplicated()]:
        raise ValueError(f"Two columns are called {name!r}, apart from case. Rename one of them.")
    return table.set_axis(names, axis="columns")


def plain_people(people: pd.DataFrame) -> pd.DataFrame:
    """A table with plain column names, and features in place of the survey's columns."""
    people = plain_names(people)
    decoded = {}
    for feature, (names, meaning) in SOURCES.items():
        present = [name.lower() for name in names if name.lower() in people]
        if present and feature not in people:
            values = first_valid(people[present])
            decoded[feature] = values if meaning is None else values.map(meaning)
    if "weekly_earnings" in decoded:
        earnings = decoded["weekly_earnings"] / 100  # two implied decimals
        # Blank for those without a job, who earn nothing, and for the self-employed, who do.
        jobless = people["telfs"].isin([3, 4, 5]) if "telfs" in people else False
        decoded["weekly_earnings"] = earnings.mask(earnings.isna() & jobless, 0.0)
    return people.drop(columns=SURVEY_COLUMNS, errors="ignore").assign(**decoded)


def without_missing_codes(people: pd.DataFrame) -> pd.DataFrame:
    """Blanks for the missing codes in the features that the survey has; others may be negative."""
    numbers = people.filter(list(SOURCES)).select_dtypes("number")
    return people.assign(**numbers.mask(numbers.isin(MISSING)))


def numbers_in(column: pd.Series) -> pd.Series:
    try:
        return pd.to_numeric(column)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{column.name!r} must hold numbers: {error}. Leave a cell empty where its value is "
            "unknown."
        ) from error


def first_valid(columns: pd.DataFrame) -> pd.Series:
    """In each row, the first value that is not one of the survey's negative missing codes."""
    found = pd.Series(np.nan, columns.index)
    for name in columns:
        values = numbers_in(columns[name]).astype(float)
        found = found.fillna(values.where(values >= 0))
    return found
