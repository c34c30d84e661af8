"""Numbers as programs print them."""

import re

_NUMBER = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[edq][+-]?\d+)?|nan|inf(?:inity)?)", re.I)
_BARE_EXPONENT = re.compile(r"([+-]?\d?\.\d+)([+-]\d{3})")  # Fortran's 0.1234-105
_FORTRAN_EXPONENTS = str.maketrans("dDqQ", "eeee")


class OutputError(ValueError):
    """What a program wrote is not what was expected."""


def is_number(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word) or _BARE_EXPONENT.fullmatch(word))


def number(word: str, line: int, output: str | None) -> float:
    if bare := _BARE_EXPONENT.fullmatch(word):
        return float(f"{bare[1]}e{bare[2]}")
    if _NUMBER.fullmatch(word):
        return float(word.translate(_FORTRAN_EXPONENTS))
    cause = " Fortran writes asterisks where a number overflows its field." if "**" in word else ""
    raise OutputError(f"{place(line, output)}: {word[:80]!r} is not a number.{cause}")


def place(line: int, output: str | None) -> str:
    return f"line {line}, output {output!r}" if output else f"line {line}"
