"""The same recursion with no time limit: the model of Fosgerau, Frejinger and Karlström (2013).

Its fixed point is found by policy iteration in log space. Without discounting z = exp(V) also
solves the linear system z = W z + stops, where W holds exp(utility). One factorisation then serves
every destination, so that goes first and policy iteration takes what would underflow.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from .errors import DivergenceError
from .graph import Flags, Floats, Graph, Integers
from .recursion import Recursion, gap

_DIVERGES = (
    "The values diverge: going round some cycle of links costs too little, so ever longer trips "
    "are ever more attractive. Make the coefficients of costs more negative, or give the model a "
    "`discount` below 1 or a number of `steps`."
)
_BLOCK = 32  # destinations solved together; few enough to stay in the processor's cache
_LARGEST_EXPONENT = 600.0  # well inside the range of a float


@dataclass(frozen=True, eq=False)
class Untimed(Recursion):
    destinations: Integers  # (layers, n): a layer's trips may end at any of these nodes

    def stops(self, layer: int) -> Flags:
        return (self.graph.node == self.destinations[layer][:, None]).any(axis=0)

    def solve(self, gains: Floats) -> Floats:
        size = self.graph.size
        cells = np.arange(len(self.destinations) * size)
        return self.solve_at(gains, cells).reshape(-1, size, gains.shape[1])

    def solve_at(self, gains: Floats, cells: Integers) -> Floats:
        layers, states = np.divmod(cells, self.graph.size)
        result = np.full((len(cells), gains.shape[1]), np.nan)
        # A cycle that nobody can enter, or leave for a destination, does not count as divergence.
        entered = self.graph.reached_from(states)
        if self.discount == 1 and np.abs(gains[:, 0]).max() < _LARGEST_EXPONENT:
            leads_on = np.isfinite(self.graph.moves_to(np.isin(self.graph.node, self.destinations)))
            system = _LinearSystem(self.graph, gains, entered & leads_on)
            for low in range(0, len(self.destinations), _BLOCK):
                block = range(low, min(low + _BLOCK, len(self.destinations)))
                wanted = slice(*np.searchsorted(layers, [block.start, block.stop]))
                stops = np.column_stack([self.stops(layer) for layer in block])
                result[wanted] = system.values(stops, states[wanted], layers[wanted] - low)
        settled = np.isfinite(result).all(axis=1) & (np.abs(result[:, 0]) < _LARGEST_EXPONENT)
        for layer in np.unique(layers[~settled]):
            table = self._iterate(gains, self.stops(layer), entered)
            result[layers == layer] = table[states[layers == layer]]
        return result

    def look_ahead(self, gains: Floats, ahead: Floats) -> Floats:
        return np.stack([self.backup(gains, one, self.stops(i)) for i, one in enumerate(ahead)])

    def follow(self, gains: Floats, ahead: Floats) -> Floats:
        return np.stack(
            [one + self._correction(gains, one, self.stops(i)) for i, one in enumerate(ahead)]
        )

    def options(self, cells: Integers) -> Floats:
        """How many choices at each cell can still lead to the destination."""
        layers, states = np.divmod(cells, self.graph.size)
        counts = np.empty(len(cells))
        moves = self.graph.matrix(np.ones(len(self.graph.head)))
        for layer in range(len(self.destinations)):
            stops, wanted = self.stops(layer), layers == layer
            counts[wanted] = (moves @ np.isfinite(self.graph.moves_to(stops)) + stops)[
                states[wanted]
            ]
        return counts

    def _iterate(self, gains: Floats, stops: Flags, entered: Flags) -> Floats:
        table = np.zeros((self.graph.size, gains.shape[1]))
        # Travellers who believe this head straight for the destination, so their trips do end.
        table[:, 0] = -(2 * np.abs(gains[:, 0]).max() + 10) * self.graph.moves_to(stops)
        table[~entered, 0] = -np.inf
        for _ in range(200):
            correction = self._correction(gains, table, stops)
            table += correction
            if (np.abs(correction[:, 0]) <= 1e-11 * (1 + np.abs(table[:, 0]))).all():
                return table
        raise DivergenceError(_DIVERGES)

    def _correction(self, gains: Floats, ahead: Floats, stops: Flags) -> Floats:
        """Newton's step on the recursion, which is also the step of policy iteration."""
        here = self.backup(gains, ahead, stops)
        here[np.isneginf(ahead[:, 0]), 0] = -np.inf
        choices = self.graph.matrix(self.discount * self.probabilities(gains, here, ahead))
        return factorise(choices).solve(gap(here, ahead))


def factorise(weights: sparse.csr_array) -> SuperLU:
    """Factor I - W for W >= 0, refusing unless I + W + W^2 + ... converges.

    That is so exactly when elimination down the diagonal meets only positive pivots. Such factors
    also keep one sign off the diagonal, so even tiny solutions come out to full precision.
    """
    system = sparse.eye_array(weights.shape[0], format="csc") - weights.tocsc()
    try:
        factors = splu(system, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError as singular:
        raise DivergenceError(_DIVERGES) from singular
    if not ((factors.U.diagonal() > 0).all() and (factors.perm_r == factors.perm_c).all()):
        raise DivergenceError(_DIVERGES)
    return factors


class _LinearSystem:
    """z = W z + stops on the states that count, and (I - W) dz = dW z for its derivatives."""

    def __init__(self, graph: Graph, gains: Floats, counted: Flags) -> None:
        weights = np.exp(gains[:, 0]) * (counted[graph.tail] & counted[graph.head])
        factors = factorise(graph.matrix(weights))
        self._place, self._pivots = factors.perm_c, factors.U.diagonal()
        # SuperLU's own solver is several times slower on many right-hand sides.
        lower = sparse.tril(factors.L.tocsr(), -1, format="coo")
        upper = sparse.triu(factors.U.tocsr(), 1, format="coo")
        self._eliminations = (
            np.r_[lower.row, upper.row[::-1]].astype(np.uintp),
            np.r_[lower.col, upper.col[::-1]].astype(np.uintp),
            np.r_[lower.data, (upper.data / self._pivots[upper.col])[::-1]],
        )
        # Everything below is in the factors' order, and solves for pivots * z.
        where = self._place[graph.tail], self._place[graph.head]
        self._slopes = []
        for attribute in gains[:, 1:].T:
            entries = weights * attribute / self._pivots[where[1]]
            slope = sparse.csr_array((entries, where), shape=factors.shape)
            slope.eliminate_zeros()
            self._slopes.append(slope)

    def values(self, stops: Flags, states: Integers, layers: Integers) -> Floats:
        """Values and derivatives at some states and layers, given `stops` of shape (S, layers)."""
        sides = np.empty(stops.shape)
        sides[self._place] = stops
        scaled = self._solve(sides)
        at = self._place[states], layers
        with np.errstate(all="ignore"):  # the caller redoes whatever left the range of a float
            slopes = [self._solve(slope @ scaled)[at] / scaled[at] for slope in self._slopes]
            return np.column_stack([np.log(scaled[at] / self._pivots[at[0]]), *slopes])

    def _solve(self, sides: Floats) -> Floats:
        from ._kernels import eliminate

        eliminate(*self._eliminations, sides)
        return sides
