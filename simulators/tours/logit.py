"""A multinomial logit whose utility is a sum of small tables, one for each context.

Exponentials are taken of the tables, and a decision multiplies the rows that apply to it.
"""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from .alternatives import ALTERNATIVES, Alternatives
from .city import Array
from .contexts import CONTEXTS, Variables

# Far beyond any plausible utility, and low enough that a product of seven weights is finite.
_UTILITY_LIMIT = 100.0


class Table:
    """The terms of one sub-model's utility that depend on one context."""

    def __init__(
        self,
        terms: Mapping[str, Mapping[str, float]],
        first: int,
        alternatives: Alternatives,
        context: str,
    ) -> None:
        self.variables = list(terms)
        pairs = [(variable, attribute) for variable in terms for attribute in terms[variable]]
        self.positions = slice(first, first + len(pairs))
        self.attributes = np.array([alternatives.attributes[name] for _, name in pairs], float)
        self.owners = np.array([[owner == name for owner, _ in pairs] for name in terms], float)
        self.available = alternatives.available.get(context, np.True_)
        self.values = self._stack(CONTEXTS[context]) if terms and context in CONTEXTS else None

    def weights(self, coefficients: Array, variables: Variables | None = None) -> Array:
        """Exponentiated utilities; `variables` replaces a context that changes from run to run."""
        values = self._stack(variables) if variables and self.variables else self.values
        if values is None:
            return self.available.astype(float)
        slopes = (self.owners * coefficients[self.positions]) @ self.attributes
        if values.ndim == 2:
            utility = values.T @ slopes
        else:
            utility = np.einsum("vra...,va->ra...", values, slopes)
        utility.clip(-_UTILITY_LIMIT, _UTILITY_LIMIT, out=utility)
        return np.exp(utility, out=utility) * self.available

    def _stack(self, variables: Variables) -> Array:
        used = [variables[name] for name in self.variables]
        if any(values.ndim == 2 for values in used):
            used = list(np.broadcast_arrays(*(values.reshape(len(values), -1) for values in used)))
        return np.array(used, dtype=float)


class Logit:
    """One sub-model at given coefficients, with its own stream of random numbers."""

    def __init__(self, weights: Mapping[str, Array], keys: Array) -> None:
        self._keys = keys
        self.weights = dict(weights)
        self._places: tuple[str, Array] | None = None
        for context, table in weights.items():
            # P(mode, zone) = P(mode) P(zone | mode), which is exact for a joint logit.
            if table.ndim == 3:
                self._places = context, table
                self.weights[context] = table.mean(axis=2)

    def choose(self, agents: Array, **rows: Array) -> Array:
        """Draw an alternative for each agent, given its row in each context; -1 if it has none."""
        return _draw(self._keys[0], agents, [(self.weights[c], rows[c]) for c in self.weights])

    def choose_mode_and_zone(self, agents: Array, **rows: Array) -> tuple[Array, Array]:
        assert self._places is not None
        context, table = self._places
        mode = self.choose(agents, **rows)
        by_mode = table.reshape(-1, table.shape[2]), rows[context] * table.shape[1] + mode
        return mode, _draw(self._keys[1], agents, [by_mode])


def _draw(key: np.uint64, agents: Array, lookups: list[tuple[Array, Array]]) -> Array:
    from ._draw import draw

    tables, rows = zip(*lookups, strict=True)
    # Numba would compile once for each length of tuple, so the tables go as one array.
    firsts = np.cumsum([0, *map(len, tables[:-1])])
    table = np.concatenate(tables) if len(tables) > 1 else tables[0]
    return draw(key, agents, np.ascontiguousarray(table), firsts, np.array(rows))


def model_text() -> str:
    return files(__package__).joinpath("model.toml").read_text(encoding="utf-8")


@cache
def specification() -> tuple[dict[str, dict[str, Table]], dict[str, float]]:
    """Each sub-model's tables, and the default of each coefficient in the order that they use."""
    models: dict[str, dict[str, Table]] = {}
    defaults: dict[str, Any] = {}
    for model, contexts in tomllib.loads(model_text()).items():
        alternatives = ALTERNATIVES[contexts.pop("chooses")]
        models[model] = {}
        for context, terms in contexts.items():
            models[model][context] = Table(terms, len(defaults), alternatives, context)
            for variable, values in terms.items():
                defaults |= {f"{model}.{variable}.{name}": v for name, v in values.items()}
    return models, defaults
