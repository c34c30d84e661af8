"""Forests as samplers: trees sort people into leaves, and observed rows are drawn from those."""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone

from .urns import Urns

NODE = np.dtype([("column", "i4"), ("threshold", "f4"), ("left", "i4"), ("right", "i4")])
SAMPLE = 0.632  # the share of rows that a bootstrap sample would hold


class Leaves:
    """Fitted scikit-learn trees, packed together, with the rows of `x` laid in their leaves.

    A row drawn from the leaf of one random tree follows the whole forest's mixture of leaves, at
    the cost of a single descent. `x` must include the rows that the trees were grown on.
    """

    def __init__(self, trees: Iterable[Any], x: np.ndarray, weights: np.ndarray) -> None:
        packed = [_pack(tree.tree_) for tree in trees]
        self.roots = np.cumsum([0, *map(len, packed[:-1])], dtype=np.int32)
        self.nodes = np.concatenate(packed)
        self.weights = np.array(weights, dtype=float)
        self.urns = Urns(self.of_every_tree(x), weights, len(self.nodes))

    def reweighted(self, factors: np.ndarray) -> Self:
        new = copy(self)
        new.weights = self.weights * factors
        new.urns = self.urns.reweighted(new.weights)
        return new

    def of_every_tree(self, x: np.ndarray) -> np.ndarray:
        """Leaf numbers, a row for each tree and a column for each row of `x`."""
        return np.stack([self._descend(np.full(len(x), root), x) for root in self.roots])

    def draw(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        roots = self.roots[rng.integers(len(self.roots), size=len(x))]
        return self.urns.draw(self._descend(roots, x), rng)

    def vote(self, x: np.ndarray, rng: np.random.Generator, draws: int) -> np.ndarray:
        """The stored row that shares most leaves with each row of `x`, `draws` times over."""
        from .kernels import most_shared

        leaves, uniform = self.of_every_tree(x), rng.random((len(x), draws))
        return most_shared(self.urns.first, self.urns.items, self.weights, leaves, uniform)

    def leaf_means(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean in each leaf of `values`, which has a row for each stored row."""
        urns = self.urns
        members = csr_array((self.weights[urns.items], urns.items, urns.first))
        mass = np.where(urns.sizes > 0, members.sum(axis=1), 1)
        return (members @ values / mass[:, None]).astype(np.float32)

    def predict(self, x: np.ndarray, leaf_means: np.ndarray) -> np.ndarray:
        each = (leaf_means[leaves] for leaves in self.of_every_tree(x))
        return reduce(np.add, each) / len(self.roots)

    def _descend(self, roots: np.ndarray, x: np.ndarray) -> np.ndarray:
        from .kernels import descend

        return descend(self.nodes, roots, x)


def grow(
    tree: Any, x: np.ndarray, y: np.ndarray, count: int, most_rows: int, rng: np.random.Generator
) -> Iterator[Any]:
    """Copies of `tree`, each of several fitted to its own sample of the rows.

    They come one at a time because a fitted tree holds every node's prediction, which for a
    whole forest on a large survey is gigabytes; `Leaves` keeps only the splits.
    """
    size = len(x) if count == 1 else min(int(np.ceil(SAMPLE * len(x))), most_rows)
    for _ in range(count):
        rows = rng.choice(len(x), size, replace=False)
        yield clone(tree).set_params(random_state=rng.integers(2**31)).fit(x[rows], y[rows])


def _pack(tree: Any) -> np.ndarray:
    nodes = np.empty(tree.node_count, NODE)
    nodes["column"] = tree.feature
    here = np.arange(tree.node_count)  # children are stored as steps, so trees can be joined
    nodes["left"], nodes["right"] = tree.children_left - here, tree.children_right - here
    # Rounded up, a threshold could reach the next value and leave a leaf empty.
    nearest = tree.threshold.astype(np.float32)
    below = np.nextafter(nearest, np.float32(-np.inf))
    nodes["threshold"] = np.where(nearest > tree.threshold, below, nearest)
    return nodes
