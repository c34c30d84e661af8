"""The values that stored runs had for parameters, or entries, that a study has gained since."""

import copy
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from calib.problem.space.parameter import Params
from calib.problem.space.space import Space
from calib.support import plain
from calib.support.errors import listing, suggestion
from calib.support.flattening import flatten

LAST = "last"  # for a vector: in each run, its new entries were as its last one


@dataclass
class Growth:
    """Attributes:
    presumed: Values that the user has not stated, which hold only if a run bears them out.
    used: By name, each value that has filled a gap.
    """

    space: Space
    previously: Mapping[str, Any]
    presumed: Params = field(default_factory=dict)
    used: Params = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.previously, Mapping):
            raise ValueError(
                f"previously is {self.previously!r:.200}, but must map new parameters to the value "
                "that they had in the stored runs, such as {'waning': 0.0}."
            )
        for name in self.previously.keys() - set(self.space.names):
            raise ValueError(
                f"previously names {name!r}, which is no parameter."
                f"{suggestion(name, self.space.names)} A vector goes by its bare name."
            )
        self._like, self._stated = self.space.decode(self.space.origin), dict(self.previously)

    def presume(self, defaults: Any) -> None:
        """That a new parameter was at its fixed value, the simulator's default or its start."""
        blocks = self.space.blocks
        started = [b.key for b in blocks if getattr(b.parameter, "start", None) is not None]
        known = {name: self._like[name] for name in started if isinstance(name, str)}
        known |= dict(defaults) if isinstance(defaults, Mapping) else {}
        self.presumed = known | self.space.fixed

    @property
    def guessed(self) -> list[str]:
        return [name for name in self.used if name not in self.previously]

    def gaps(self, params: Params) -> list[str]:
        """The names that have entries which these values lack."""
        return [
            name
            for name, like in self._like.items()
            if name not in params or _is_longer(like, params[name])
        ]

    def lost(self, params: Params) -> list[str]:
        """The entries of these values that the study no longer has."""
        now = set(self.space.table_columns)
        vectors = {name for name in params if isinstance(self._like.get(name), np.ndarray)}
        params = {k: np.atleast_1d(v) if k in vectors else v for k, v in params.items()}
        return [label for label, _ in flatten(params) if label not in now]

    def unknown(self, params: Params) -> list[str]:
        return [name for name in self.gaps(params) if name not in self._known]

    def filled(self, params: Params) -> Params:
        """The same values if they have no gap. No gap may be `unknown`."""
        if not (gaps := self.gaps(params)):
            return params
        self.used |= {name: self._known[name] for name in gaps}
        return self._with(params, {name: self.used[name] for name in gaps})

    def start_from(self, params: Params) -> Params:
        """Allowed values near these, whatever is unknown of them."""
        known = ChainMap(self._known, self._like)
        point = self.space.encode(self._with(params, {n: known[n] for n in self.gaps(params)}))
        point = np.where(np.isfinite(point), point, self.space.origin)
        return plain.copy(self.space.decode(self.space.snap(point[None])[0]))

    def in_words(self) -> str:
        return ", ".join(
            f"{name} = {getattr(value, '__name__', None) or _text(value):.100}"
            for name, value in self.used.items()
        )

    def how_to_state(self, names: list[str], params: Params) -> str:
        """What to write, with values to be replaced."""
        longer = [name for name in names if name in params and np.ndim(self._like[name])]
        shown = {
            name: LAST if name in longer else next(flatten({name: self._like[name]}))[1]
            for name in names[:4]
        }
        toml = ", ".join(f"{name!r} = {value!r}" for name, value in shown.items())
        last = " 'last' repeats each run's last entry; a number serves too." * bool(longer)
        return (
            f"State what {listing(names)} was in those runs, in this form: previously={shown!r}, "
            f"or at the top of a study file, previously = {{ {toml} }}.{last}"
        )

    @property
    def _known(self) -> ChainMap[str, Any]:
        return ChainMap(self._stated, self.presumed)

    def _with(self, params: Params, values: Params) -> Params:
        grown = dict(params)
        for name, stated in values.items():
            try:
                value = stated(copy.deepcopy(params)) if callable(stated) else stated
                grown[name] = self._value(name, value, params.get(name))
            except (ValueError, TypeError, KeyError, IndexError) as error:
                raise ValueError(
                    f"The earlier value of {name!r} is {stated!r:.200}, which does not suit a "
                    f"parameter like {self._like[name]!r:.200} ({error}). Correct previously."
                ) from None
        return plain.copy({name: grown[name] for name in self.space.names})

    def _value(self, name: str, stated: Any, old: Any) -> Any:
        like = self._like[name]
        if name in self.space.choices:
            return self.space.choices[name][1].conformed(stated)
        if isinstance(like, Mapping):
            given = stated if isinstance(stated, Mapping) else dict.fromkeys(like, stated)
            return {key: _like(like[key], {**given, **(old or {})}[key]).item() for key in like}
        if not isinstance(like, np.ndarray):
            return stated if name in self.space.fixed else _like(like, stated).reshape(()).item()
        if old is None:
            return np.broadcast_to(_like(like, stated), like.shape).copy()
        old = np.atleast_1d(old)
        new = _like(like, old[-1] if isinstance(stated, str) and stated == LAST else stated)
        new = new[len(old) :] if new.shape == like.shape else new
        return np.concatenate([old, np.broadcast_to(new, like[len(old) :].shape)])


def _is_longer(like: Any, value: Any) -> bool:
    if isinstance(like, Mapping):
        return isinstance(value, Mapping) and bool(like.keys() - value.keys())
    return isinstance(like, np.ndarray) and like.ndim > 0 and np.size(value) < like.size


def _like(example: Any, value: Any) -> np.ndarray:
    """As numbers, and as whole ones if the example's are."""
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "biuf" or not np.isfinite(numbers).all():
        raise ValueError("it must be finite numbers")
    if np.asarray(example).dtype.kind != "i":
        return numbers.astype(float)
    if (numbers % 1).any():
        raise ValueError("it must be whole numbers")
    return numbers.astype(np.int64)


def _text(value: Any) -> str:
    return repr(value.tolist() if isinstance(value, np.ndarray) else value)
