"""Parameter values as plain data and as text, and the `{name}` placeholders that take them."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._checks import unknown

_NAME = r"[^\W\d][\w.-]*(?:\[[^][{}\n]+\])*"
# Braces around anything but a name are left alone, as is the shell's ${NAME}.
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|(?<!\$)\{{({_NAME})\}}")


def plain(value: Any, name: str = "") -> Any:
    """Numbers, text, lists and dicts in place of their NumPy and pandas counterparts."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if hasattr(value, "items"):
        return {key: plain(item, name or key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, name) for item in value]
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(f"{name} is {value!r}, but a program takes finite numbers and text.")


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each single value with its name: `beta`, `rates[0]`, `doses[children]`."""
    if not isinstance(value, dict | list):
        yield name, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item, f"{name}[{key}]" if name else str(key))


def replaced(value: Any, changes: Mapping[str, Any], name: str = "") -> Any:
    """The same structure, with new values for the leaves named in `changes`."""
    if isinstance(value, dict):
        return {k: replaced(v, changes, f"{name}[{k}]" if name else k) for k, v in value.items()}
    if isinstance(value, list):
        return [replaced(item, changes, f"{name}[{at}]") for at, item in enumerate(value)]
    return changes.get(name, value)


def spell(value: Any) -> str:
    """The shortest text that reads back as exactly this value."""
    return str(value).lower() if isinstance(value, bool) else str(value)


class Filler:
    """Fills placeholders with one run's values, and remembers which it has used."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.texts = {name: spell(value) for name, value in leaves(values)}
        self.used: set[str] = set()

    def words(self, name: str, where: str) -> list[str]:
        """The text of a value, or of each entry of a vector."""
        found = (
            [name] if name in self.texts else [n for n in self.texts if n.startswith(f"{name}[")]
        )
        if not found:
            raise ValueError(
                f"{where} has {{{name}}}. {unknown('parameter', name, self.texts)} "
                f"To keep the braces as they are, write {{{{{name}}}}}."
            )
        self.used.update(found)
        return [self.texts[leaf] for leaf in found]

    def fill(self, text: str, where: str) -> str:
        return _PLACEHOLDER.sub(lambda m: m[1] or " ".join(self.words(m[2], where)), text)

    def arguments(self, argument: str) -> list[str]:
        """A placeholder that stands alone gives an argument for each entry of a vector."""
        alone = _PLACEHOLDER.fullmatch(argument)
        if alone and alone[2]:
            return self.words(alone[2], "The command")
        return [self.fill(argument, "The command")]
