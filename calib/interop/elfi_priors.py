"""An ELFI model's priors as parameters.

ELFI asks only that a prior can be sampled. One from SciPy with constant arguments is used exactly.
Any other is turned into a map from the unit cube through the quantiles of a fixed set of draws,
given the priors that it depends on. Because the draws keep their seed, the map is continuous.
"""

from typing import Any

import numpy as np
from scipy import special

from calib.problem.space.priors import Atoms, Joint, Quantiles
from calib.support.arrays import Array

_DRAWS = 20_000
_LEVELS = np.concatenate([[0], special.ndtr(np.linspace(-3.5, 3.5, 99)), [1]])
_POSITIONS = np.rint(_LEVELS * (_DRAWS - 1)).astype(int)


def ancestors(model: Any, name: str) -> set[str]:
    return {far for near in model.get_parents(name) for far in {near, *ancestors(model, near)}}


def attributes(model: Any, name: str) -> dict[str, Any]:
    return model.get_state(name)["attr_dict"]


class Priors:
    """`parameters` for a study. A vector prior `x` has the parameters `x[0]`, `x[1]`, and so on."""

    def __init__(self, model: Any) -> None:
        self._model = model
        names = model.parameter_names
        if not names:
            raise ValueError("The ELFI model has no parameters. Give it at least one elfi.Prior.")
        self._given = {name: self._random_ancestors(name) for name in names}
        self._shapes = {
            name: np.shape(draws)[1:] for name, draws in model.generate(2, names, seed=0).items()
        }
        linked = {other for name, given in self._given.items() if given for other in (name, *given)}
        # A prior has more ancestors than any of its ancestors has, so this puts parents first.
        self._linked = sorted(linked, key=lambda name: (len(self._given[name]), name))
        self._roots = {
            name: self._quantiles(name, {}) for name in self._linked if not self._given[name]
        }
        self.parameters: dict[Any, Any] = {}
        for name in sorted(set(names) - linked):
            self.parameters |= self._independent(name)
        if linked:
            labels = tuple(label for name in self._linked for label in self._labels(name))
            self.parameters[labels] = Joint(len(labels), self._from_cube, self._to_cube)

    def batch(self, params: dict[str, Any]) -> dict[str, Array]:
        """A run's parameters as ELFI's batch of one."""
        return {
            name: np.reshape([params[label] for label in self._labels(name)], (1, *shape))
            for name, shape in self._shapes.items()
        }

    def _labels(self, name: str) -> list[str]:
        shape = self._shapes[name]
        return [f"{name}[{at}]" for at in range(np.prod(shape))] if shape else [name]

    def _size(self, name: str) -> tuple[int, ...]:
        """The shape of the independent draws that the prior was asked for with `size=`."""
        return tuple(np.ravel(attributes(self._model, name)["size"] or ()))

    def _random_ancestors(self, name: str) -> list[str]:
        random = sorted(
            n for n in ancestors(self._model, name) if "_stochastic" in attributes(self._model, n)
        )
        for other in set(random) - set(self._model.parameter_names):
            raise ValueError(
                f"The prior {name!r} depends on the random node {other!r}, which is not a "
                "parameter. Make that node an elfi.Prior."
            )
        return random

    def _independent(self, name: str) -> dict[Any, Any]:
        node, labels = self._model[name], self._labels(name)
        family = node.distribution
        if type(family).__module__.startswith("scipy.stats") and not self._size(name):
            arguments = [parent.generate() for parent in node.parents]
            prior = family(*arguments) if callable(family) else family
            if not self._shapes[name]:
                return {name: prior}
            if type(prior).__name__ in ("multivariate_normal_frozen", "dirichlet_frozen"):
                return {tuple(labels): prior}
        return dict(zip(labels, map(_tabulated, self._draws(name, {}).T), strict=True))

    def _draws(self, name: str, values: dict[str, Array]) -> Array:
        """Draws (draws, entries) given the ancestors' `values`, each column in ascending order."""
        if self._shapes[name] != self._size(name):
            raise ValueError(
                f"The prior {name!r} draws vectors of shape {self._shapes[name]} whose entries may "
                "depend on each other. Use a multivariate normal or Dirichlet with constant "
                "arguments, or give each entry its own elfi.Prior."
            )
        given = {other: np.repeat(values[other], _DRAWS, axis=0) for other in self._given[name]}
        draws = self._model.generate(_DRAWS, [name], given or None, seed=0)[name]
        return np.sort(np.reshape(draws, (_DRAWS, -1)), axis=0)

    def _quantiles(self, name: str, values: dict[str, Array]) -> Array:
        draws = self._draws(name, values)
        if draws.dtype.kind != "f":
            raise ValueError(
                f"The prior {name!r} is discrete and linked to another prior, but linked priors "
                "must be continuous. Use a continuous one, and round it in the simulator."
            )
        return draws[_POSITIONS].T

    def _walk(self, numbers: Array, from_cube: bool) -> tuple[Array, Array]:
        """Coordinates and values of the linked priors, parents first, given one of the two."""
        coordinates: list[float] = []
        flat: list[float] = []
        values: dict[str, Array] = {}
        for name in self._linked:
            tables = self._roots[name] if name in self._roots else self._quantiles(name, values)
            for table in tables:
                number = numbers[len(flat)]
                coordinates.append(
                    number if from_cube else np.interp(number, table, _LEVELS, np.nan, np.nan)
                )
                flat.append(np.interp(number, _LEVELS, table) if from_cube else number)
            values[name] = np.reshape(flat[-len(tables) :], (1, *self._shapes[name]))
        return np.array(coordinates), np.array(flat)

    def _from_cube(self, coordinates: Array) -> Array:
        return self._walk(coordinates, from_cube=True)[1]

    def _to_cube(self, values: Array) -> Array:
        return self._walk(values, from_cube=False)[0]


def _tabulated(draws: Array) -> Atoms | Quantiles:
    if draws.dtype.kind != "f":
        return Atoms(*np.unique(draws, return_counts=True))
    return Quantiles(np.quantile(draws, np.linspace(0, 1, 257)), normal=False)
