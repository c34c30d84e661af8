"""From what a user states about errors, in Python or as plain data, to families by output."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from calib.problem.goals import noise as families
from calib.problem.goals.noise import Noise, Normal
from calib.problem.goals.outputs import UNNAMED, as_output
from calib.support.errors import listing, suggestion

_SDS_IN_AN_INTERVAL = 2 * 1.959964
_FAMILIES: tuple[type[Noise], ...] = (
    families.Normal,
    families.StudentT,
    families.LogNormal,
    families.Poisson,
    families.NegativeBinomial,
    families.Binomial,
)


@dataclass(frozen=True)
class Interval:
    """A 95% interval for the simulator's *mean* output, in place of an observation.

    The simulator's own Monte Carlo noise then does not widen the posterior. The ends are numbers,
    arrays or Series.
    """

    low: Any
    high: Any

    def __post_init__(self) -> None:
        low, high = as_output(self.low), as_output(self.high)
        if low is None or high is None or low.values.shape != high.values.shape:
            raise ValueError(f"{self!r:.200} needs two numbers, or two arrays of one shape.")
        if np.any(np.asarray(np.subtract(self.high, self.low, dtype=float)) <= 0):
            raise ValueError(f"{self!r:.200} is empty: low must be below high.")


def plain_intervals(observed: Any) -> Any:
    """`observed`, with each `Interval` as the plain data that stand for it."""
    if isinstance(observed, Interval):
        return {"type": "interval", "low": observed.low, "high": observed.high}
    if not isinstance(observed, Mapping):
        return observed
    return {name: plain_intervals(value) for name, value in observed.items()}


def split_intervals(observed: Any, name: str = "") -> tuple[Any, dict[str, Noise]]:
    """Plain `observed` with each interval's middle in its place, and their errors by output."""
    if not isinstance(observed, Mapping):
        return observed, {}
    if isinstance(observed.get("type"), str) and observed["type"] == "interval":
        if observed.keys() != {"type", "low", "high"}:
            raise ValueError(f"An interval takes 'low' and 'high', not {listing(observed)}.")
        ends = Interval(observed["low"], observed["high"])
        width = np.subtract(ends.high, ends.low, dtype=float)
        return ends.low + width / 2, {name or UNNAMED: Normal(width / _SDS_IN_AN_INTERVAL)}
    middles = {}
    errors: dict[str, Noise] = {}
    for key, value in observed.items():
        middles[key], found = split_intervals(value, f"{name}.{key}" if name else str(key))
        errors |= found
    return middles, errors


def is_family(given: Any) -> bool:
    """Whether `given` is one family, and not a mapping of output names to families."""
    return not isinstance(given, Mapping) or isinstance(given.get("type"), str)


def named_families(noise: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Noise]]:
    for name, given in noise.items():
        if not is_family(given):
            yield from named_families(given, f"{prefix}{name}.")
        elif given is not None:
            yield f"{prefix}{name}", parse(given)


def describe(family: Noise) -> dict[str, Any]:
    """Plain data for the store. A user's own family is named, since code is never stored."""
    if type(family) in _FAMILIES:
        return family.describe()
    return {**family.describe(), "type": Noise.kind, "class": type(family).__qualname__}


def is_built_in(described: Mapping[str, Any]) -> bool:
    """Whether `parse` can make a stored family again."""
    try:
        parse(described)
    except ValueError:
        return False
    return True


def parse(given: Any) -> Noise:
    """A family from itself, from its plain form `{"type": ..., setting: ...}` or from its name."""
    if isinstance(given, Noise):
        return given
    if not isinstance(given, Mapping | str):
        raise ValueError(
            f"noise is {given!r:.200}, but must be calib.Normal(sd), StudentT(sd), LogNormal(sd), "
            "Poisson(), NegativeBinomial(dispersion) or Binomial(trials), or a mapping of outputs "
            "to those."
        )
    options = {"type": given} if isinstance(given, str) else dict(given)
    kind = str(options.pop("type"))
    family = {_letters(one.kind): one for one in _FAMILIES}.get(_letters(kind))
    if family is None:
        known = [one.kind for one in _FAMILIES]
        raise ValueError(
            f"The type of noise is {kind!r}, not one of {listing(known)}.{suggestion(kind, known)}"
        )
    signature = inspect.signature(family)
    try:
        signature.bind(**options)
    except TypeError:
        raise ValueError(
            f"{family.kind} noise takes {listing(signature.parameters)} beside its type, but was "
            f"given {listing(options)}."
        ) from None
    return family(**options)


def _letters(kind: str) -> str:
    return "".join(filter(str.isalpha, kind.lower()))
