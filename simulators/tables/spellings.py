"""Ways to read a cell's text. Each maps an array of text to one plain spelling, or to null."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ["", "na", "n/a", "n.a.", "#n/a", "nan", "-nan", "<na>", "nat", "null"]
MISSING += ["-", "--", "\u2013", "\u2014", ".", ".."]

# A spreadsheet runs text that starts with one of these as a formula, and "#" starts a comment.
# The writer puts an apostrophe first and the reader takes it off.
NEEDS_GUARD = r"'*\s*[-=+@#]"

_MISSING = pa.array(MISSING)
_FORTRAN_BARE_EXPONENT = r"^(-?\d\.\d{4,})([+-]\d{3})$"
_GAPS = " \u00a0\u202f\u2009'\u2019"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" *(?P<half>[ap]m)? *(?P<zone>z|utc|[+-]\d\d(?::?\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = f"(?P<month>{'|'.join(_MONTH_NUMBERS)})"
_DATES = [
    re.compile(f"(?i)^{date}{_TIME}$")
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<first>\d\d?)[-/](?P<other>\d\d?)[-/]{_YEAR}",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # but 1.2.10 is a version
        rf"{_DAY}[-/. ]*{_MONTH}[-/., ]*{_YEAR}",
        rf"{_MONTH}[-/. ]+{_DAY}[-/., ]+{_YEAR}",
    )
]
_ANY_DATE = "|".join(f"(?:{re.sub(r'[?]P<[a-z]+>', '?:', date.pattern)})" for date in _DATES)


def _only(values: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(values, pattern), values, None)


def _any(mask: pa.Array) -> bool:
    return mask.true_count > 0


def _are_plain(values: pa.Array) -> bool:
    """Whether all are numbers as Arrow reads them."""
    try:
        values[:8].cast(pa.float64())  # a cast that fails is slow, so let it fail early
        floats = values.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return not (_any(pc.is_nan(floats)) or _any(pc.starts_with(values, "+")))


def is_missing(values: pa.Array) -> np.ndarray:
    missing = pc.binary_length(values).to_numpy() <= max(map(len, MISSING))
    if missing.any():
        short = pc.ascii_lower(values.filter(missing))
        missing[missing] = pc.is_in(short, _MISSING).to_numpy(zero_copy_only=False)
    return missing


def is_total(values: pa.Array) -> pa.Array:
    return pc.match_substring_regex(values, r"(?i)^(?:(?:grand )?totals?|sum):?$")


def is_value(values: pa.Array) -> pa.Array:
    """Whether each cell looks like a number or a date, and so unlike a column's name."""
    numeric = pc.or_(numbers(values, ".").is_valid(), numbers(values, ",").is_valid())
    return pc.or_(numeric, pc.match_substring_regex(values, _ANY_DATE))


def text(values: pa.Array) -> pa.Array:
    """Text without the writer's guard, and with accents in one form: macOS has another."""
    if not pc.all(pc.string_is_ascii(values), min_count=0).as_py():
        values = pa.array([unicodedata.normalize("NFC", value) for value in values.to_pylist()])
    if _any(pc.starts_with(values, "'")):
        values = pc.replace_substring_regex(values, f"^'({NEEDS_GUARD})", r"\1")
    return pc.if_else(pc.equal(values, ""), None, values)


def numbers(values: pa.Array, decimal: str) -> pa.Array:
    """Numbers with this decimal mark; the other mark, or a space, may group thousands."""
    if pc.all(pc.ascii_is_decimal(values)).as_py():
        return values
    if decimal == "." or not _any(pc.match_substring(values, ".")):
        pointed = values if decimal == "." else pc.replace_substring(values, ",", ".")
        if _are_plain(pointed):
            return pointed
    if decimal == ".":
        values = pc.replace_substring_regex(values, _FORTRAN_BARE_EXPONENT, r"\1e\2")
    group = f"[{',' if decimal == '.' else '.'}{_GAPS}]"
    whole = rf"(?:\d+|[1-9]\d?\d?(?:{group}\d\d\d)+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+|d[+-]\d+)?"
    values = _only(
        pc.replace_substring(values, "\u2212", "-"), rf"(?i)^[+-]?(?:{digits}|inf(?:inity)?)$"
    )
    if values.null_count == len(values):
        return values
    values = pc.replace_substring_regex(values, rf"^\+|{group}", "")
    return pc.replace_substring_regex(pc.replace_substring(values, ",", "."), "[dD]", "e")


def booleans(values: pa.Array) -> pa.Array:
    lower = pc.ascii_lower(values)
    return pc.if_else(pc.is_in(lower, pa.array(["true", "false"])), lower, None)


def dates(values: pa.Array, dayfirst: bool) -> pa.Array:
    """Dates in ISO 8601; those with a time zone are moved to UTC."""
    candidates = _only(values, _ANY_DATE)
    try:
        candidates.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        distinct = candidates.dictionary_encode()
        spelled = [_date(cell, dayfirst) for cell in distinct.dictionary.to_pylist()]
        return pa.array(spelled, pa.string()).take(distinct.indices)
    return candidates


def _date(cell: str, dayfirst: bool) -> str | None:
    parts = next(match for date in _DATES if (match := date.match(cell.lower()))).groupdict()
    if "first" in parts:
        parts["day"], parts["month"] = (parts["first"], parts["other"])[:: 1 if dayfirst else -1]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # as POSIX strptime
    month = _MONTH_NUMBERS.get(parts["month"]) or int(parts["month"])
    hour, seconds = int(parts["hour"] or 0), float((parts["second"] or "0").replace(",", "."))
    if parts["half"] and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    try:
        moment = datetime(
            year, month, int(parts["day"]), hour, int(parts["minute"] or 0), int(seconds)
        )
        moment += timedelta(seconds=seconds % 1)
        if parts["zone"]:
            zone = "Z" if parts["zone"].isalpha() else parts["zone"]
            moment = datetime.fromisoformat(moment.isoformat() + zone).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    return moment.isoformat()


def day_numbers(values: pa.Array) -> pa.Array:
    """Dates written as 20240131, or as a spreadsheet's count of days since 1900."""
    compact = pc.replace_substring_regex(_only(values, r"^\d{8}$"), r"(....)(..)(..)", r"\1-\2-\3")
    counted = [
        days and (datetime(1899, 12, 30) + timedelta(seconds=round(days * 86_400))).isoformat()
        for days in _only(values, r"^[1-9]\d{4}(\.\d+)?$").cast(pa.float64()).to_pylist()
    ]
    return pc.coalesce(dates(compact, dayfirst=True), pa.array(counted, pa.string()))
