"""All of a study's parameters, as one map between named values and the unit cube."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from calib.problem.space.allocation import Allocation
from calib.problem.space.choice import Choice
from calib.problem.space.levels import Levels
from calib.problem.space.parameter import NORMAL_SPREAD, Parameter, Params
from calib.problem.space.parsing import parse
from calib.problem.space.ranges import MOST_PARAMETERS
from calib.problem.space.region import Region
from calib.problem.space.rule import parse_rule
from calib.support.arrays import Array
from calib.support.errors import listing
from calib.support.flattening import flatten

RUN_COLUMNS = ("id", "status", "seed", "loss", "run_kind", "failure", "condition_met")

Key = str | tuple[str, ...]  # a tuple gives each entry of a joint prior its own name
Where = str | Callable[[Params], Any] | None


@dataclass(frozen=True)
class Block:
    """One searched parameter and the coordinates that it owns."""

    key: Key
    parameter: Parameter
    columns: slice

    def decode(self, point: Array) -> Params:
        value = self.parameter.decode(point[self.columns])
        if isinstance(self.key, str):
            return {self.key: value}
        return dict(zip(self.key, value.tolist(), strict=True))

    def encode(self, params: Params) -> Array:
        if isinstance(self.key, str):
            return self.parameter.encode(params[self.key])
        return self.parameter.encode(np.array([params[name] for name in self.key]))


class Space:
    """The parameters. Coordinates follow the sorted names, so the order given never matters.

    What `sample` and `snap` give keeps to `where`, so a method that uses them does too.
    `Levels` have no coordinate: among the `fixed` values, they stand at the real model.
    """

    def __init__(self, parameters: Mapping[Any, Any], where: Where = None) -> None:
        self.names = _names(parameters)
        self.fixed: Params = {}
        self.blocks: list[Block] = []
        self.levels: dict[str, Levels] = {}  # of one parameter at most
        self.dimension = 0
        for key in sorted(parameters, key=_parts):
            self._add(key, parameters[key])
        self._check_dimension()
        self.allocations = [
            (block.columns, block.parameter)
            for block in self.blocks
            if isinstance(block.parameter, Allocation)
        ]
        self.choices = {
            str(block.key): (block.columns, block.parameter)
            for block in self.blocks
            if isinstance(block.parameter, Choice)
        }
        self.where = where
        self.region: Region | None = None
        origins = [block.parameter.origin() for block in self.blocks]
        self.origin: Array = self.rounded(np.concatenate(origins)[None])[0]
        self.lattice = self._flags("lattice")
        self.normal, self.flat = self._flags("normal"), self._flags("flat")
        self.spread: Array = np.where(self.normal, NORMAL_SPREAD, 12**-0.5)  # the prior's sd
        self.table_columns = [label for label, _ in flatten(self.decode(self.origin))]
        _check_columns(self.table_columns)
        if where is not None:
            self._restrict(where)

    @property
    def has_priors(self) -> bool:
        """Whether most coordinates have a prior, and not a plain range."""
        return bool(self.flat.mean() < 0.5)

    def decode(self, point: Array) -> Params:
        """The values that the simulator gets at a point of the cube."""
        params = copy.deepcopy(self.fixed) if self.fixed else {}
        for block in self.blocks:
            params.update(block.decode(point))
        return {name: params[name] for name in self.names}

    def table(self, points: Array) -> pd.DataFrame:
        """The values at each row, under the `table_columns`."""
        rows, parts = [self.decode(point) for point in points], []
        for name, first in rows[0].items():
            values = [row[name] for row in rows]
            if isinstance(first, np.ndarray) and first.ndim:  # entry by entry would be slow
                parts.append(pd.DataFrame(np.reshape(values, (len(rows), -1))))
            else:
                parts.append(
                    pd.DataFrame(values) if isinstance(first, Mapping) else pd.Series(values)
                )
        return pd.concat(parts, axis=1).set_axis(self.table_columns, axis=1)

    def encode(self, params: Params) -> Array:
        """The point for some values: outside the cube, or NaN, where they are out of range."""
        return np.concatenate([block.encode(params) for block in self.blocks])

    def level_of(self, params: Params) -> int:
        """The place of these values' level among the `Levels`, or -1 for the real model."""
        for name, levels in self.levels.items():
            try:
                place = levels.values.index(levels.conformed(params[name]))
            except ValueError as error:
                raise ValueError(f"A run's {name} is none of its levels: {error} Add it.") from None
            return place if place < len(levels.values) - 1 else -1
        return -1

    def at_level(self, params: Params, level: int) -> Params:
        return params | {name: levels.values[level] for name, levels in self.levels.items()}

    def snap(self, points: Array) -> Array:
        """Each row moved to an allowed point."""
        points = self.rounded(points)
        return points if self.region is None else self.region.pulled_in(points)

    def allows(self, points: Array) -> Array:
        """Which rows keep to `where`."""
        return np.ones(len(points), bool) if self.region is None else self.region.allows(points)

    def obeyed_by(self, params: Params) -> bool:
        """Whether these values keep to `where`."""
        if self.where is None:
            return True
        try:
            answer = self._rule(params)
        except Exception as error:
            raise ValueError(f"where failed with {error!r} on {params!r:.300}.") from error
        if not isinstance(answer, bool | np.bool_):
            raise ValueError(f"where gave {answer!r:.200}, but must give one True or False.")
        return bool(answer)

    def rounded(self, points: Array) -> Array:
        """Each row moved into the cube, with whole numbers whole, whatever `where` says."""
        points = np.clip(points, 0, 1)
        for block in self.blocks:
            if block.parameter.lattice:
                points[:, block.columns] = block.parameter.snap(points[:, block.columns])
        return points

    def alternatives(self, point: Array) -> Array:
        """The point with each value of each `Choice` in turn."""
        rows = [np.empty((0, self.dimension))]
        for columns, choice in self.choices.values():
            rows.append(np.tile(point, (len(choice.codes), 1)))
            rows[-1][:, columns] = choice.codes
        return np.vstack(rows)

    def contains(self, points: Array) -> Array:
        """Which rows are allowed. Baselines, and runs made under other bounds, may not be."""
        inside = _in_cube(points)
        for columns, allocation in self.allocations:
            inside = inside & allocation.allows(points[..., columns])
        return inside & self.allows(np.atleast_2d(points)).reshape(points.shape[:-1])

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Allowed points drawn from the prior."""
        return self._draw(rng, count) if self.region is None else self.region.sample(rng, count)

    def _draw(self, rng: np.random.Generator, count: int) -> Array:
        points = rng.random((count, self.dimension))
        points[:, self.normal] = rng.normal(0.5, NORMAL_SPREAD, (count, self.normal.sum()))
        for columns, allocation in self.allocations:
            points[:, columns] = allocation.sample(rng, count)
        return self.rounded(points)

    def scores(self, points: Array, wanted: Array) -> tuple[Array, Array]:
        """The prior's normal scores in the `wanted` coordinates, and their derivatives."""
        scores, slopes = (points - 0.5) / self.spread, np.ones_like(points) / self.spread
        if (uniform := wanted & ~self.normal).any():
            scores[..., uniform] = found = ndtri(points[..., uniform].clip(1e-12, 1 - 1e-12))
            slopes[..., uniform] = np.sqrt(2 * np.pi) * np.exp(found**2 / 2)
        return scores, slopes

    def labels(self) -> list[str]:
        """A name for each coordinate."""
        labels: list[str] = []
        for block in self.blocks:
            entries = [label for label, _ in flatten(block.decode(self.origin))]
            if isinstance(block.parameter, Choice):
                entries = [f"{block.key}={value}" for value in block.parameter.values[1:]]
            labels += entries[: block.parameter.width]
        return labels

    def describe(self) -> dict[Key, Any]:
        """Plain data from which `Space` builds the same space."""
        searched = {block.key: block.parameter.describe() for block in self.blocks}
        fixed = {name: {"type": "fixed", "value": value} for name, value in self.fixed.items()}
        fixed |= {name: levels.describe() for name, levels in self.levels.items()}
        place = {name: position for position, name in enumerate(self.names)}
        described: dict[Key, Any] = {**searched, **fixed}  # type: ignore[dict-item]
        return dict(sorted(described.items(), key=lambda item: place[_parts(item[0])[0]]))

    def describe_where(self) -> str | dict[str, str] | None:
        """Text as it is. Of a function only the name can be kept."""
        if not callable(self.where):
            return self.where
        return {"function": getattr(self.where, "__name__", type(self.where).__name__)}

    def _restrict(self, where: Where) -> None:
        if not (isinstance(where, str) or callable(where)):
            raise ValueError(
                f"where is {where!r:.200}, but must be a function of the parameters, or text such "
                "as 'young < old'."
            )
        self._rule = parse_rule(where, self.names) if isinstance(where, str) else where
        groups = np.arange(self.dimension)
        for block in self.blocks:
            if isinstance(block.parameter, Allocation | Choice):
                groups[block.columns] = block.columns.start
        self.region = Region(self._obeying, self._draw, self.rounded, groups)
        if not self.allows(self.origin[None])[0]:  # the middle often lies on the edge: a < b
            middle = self.region.anchors.mean(axis=0, keepdims=True)
            stated = any(
                getattr(block.parameter, "start", None) is not None for block in self.blocks
            )
            self.origin = self.snap(self.origin[None] if stated else middle)[0]

    def _obeying(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.array([self.obeyed_by(self.decode(point)) for point in points], bool)

    def _add(self, key: Key, given: Any) -> None:
        try:
            parameter = parse(given)
        except ValueError as error:
            raise ValueError(f"Parameter {key!r}: {error}") from None
        if not isinstance(key, str) and (
            not isinstance(parameter, Parameter)
            or np.shape(parameter.decode(parameter.origin())) != (len(key),)
        ):
            raise ValueError(
                f"Parameter {key!r}: {len(key)} names need a joint prior on {len(key)} numbers, "
                f"not {given!r}. Give each name its own range, or change the prior."
            )
        if isinstance(parameter, Parameter):
            columns = slice(self.dimension, self.dimension + parameter.width)
            self.blocks.append(Block(key, parameter, columns))
            self.dimension = columns.stop
        elif isinstance(parameter, Levels):
            for other in self.levels:
                raise ValueError(
                    f"{other!r} and {key!r} are both Levels, but one parameter sets the level. "
                    "Name each version, as in Levels(['coarse', 'full']), and let the simulator "
                    "look up the rest."
                )
            self.levels[str(key)], self.fixed[str(key)] = parameter, parameter.values[-1]
        else:
            self.fixed[str(key)] = copy.deepcopy(parameter)

    def _check_dimension(self) -> None:
        if self.dimension == 0:
            raise ValueError(
                f"Every parameter is fixed ({listing(self.names)}), so there is nothing to search. "
                "Give at least one a range such as (low, high)."
            )
        if self.dimension > MOST_PARAMETERS:
            raise ValueError(
                f"There are {self.dimension} numbers to search, past the limit of "
                f"{MOST_PARAMETERS}. Hold some fixed."
            )

    def _flags(self, name: str) -> Array:
        flags = [getattr(block.parameter, name) for block in self.blocks]
        return np.repeat(flags, [block.parameter.width for block in self.blocks])


def _in_cube(points: Array) -> Array:
    return np.asarray((abs(points - 0.5) <= 0.5 + 1e-12).all(axis=-1))


def _parts(key: Key) -> tuple[str, ...]:
    return key if isinstance(key, tuple) else (key,)


def _names(parameters: Mapping[Any, Any]) -> list[str]:
    if not isinstance(parameters, Mapping) or not parameters:
        raise ValueError(
            f"parameters is {parameters!r}, but must map names to ranges, "
            "such as {'beta': (0.5, 5.0)}."
        )
    names = [name for key in parameters for name in _parts(key)]
    for name in names:
        if not isinstance(name, str) or not name:
            raise ValueError(f"The parameter name {name!r} must be text. Rename it, say to 'beta'.")
    _check_columns(names)
    return names


def _check_columns(names: list[str]) -> None:
    for name, count in Counter([*names, *RUN_COLUMNS]).items():
        if count > 1:
            raise ValueError(
                f"The parameter name {name!r} is taken: names must differ from each other and "
                f"from the columns {listing(RUN_COLUMNS)} of `runs`. Rename it."
            )
