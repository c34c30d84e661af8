"""Weighted draws from many groups at once."""

import numpy as np


class Urns:
    """Weighted items in numbered urns. Item i lies in `urn[i]`, or in each of `urn[:, i]`."""

    def __init__(self, urn: np.ndarray, weights: np.ndarray, count: int = 0) -> None:
        from .kernels import fill_urns

        urn = np.array(urn, dtype=np.int32, ndmin=2, order="C")
        self.sizes = np.bincount(urn.ravel(), minlength=count)
        self.first = np.concatenate([[0], np.cumsum(self.sizes)])
        self.items, self.running = fill_urns(urn, np.array(weights, dtype=float), self.first)

    def reweighted(self, weights: np.ndarray) -> "Urns":
        """The same items in the same urns, with other weights."""
        urn = np.repeat(np.arange(len(self.sizes)), self.sizes)
        urns = Urns(urn, weights[self.items], len(self.sizes))
        urns.items = self.items
        return urns

    def draw(self, urn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One item from each of the given urns, none of which may be empty."""
        from .kernels import draw_from_urns

        flat = np.array(urn, dtype=np.int32).ravel()
        drawn = draw_from_urns(self.first, self.items, self.running, flat, rng.random(len(flat)))
        return drawn.reshape(urn.shape)


class Conditional:
    """The weighted distribution of an integer outcome given an integer context."""

    def __init__(self, context: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> None:
        span = int(outcome.max()) + 1
        pairs, pair = np.unique(context.astype(np.int64) * span + outcome, return_inverse=True)
        self.contexts, urn = np.unique(pairs // span, return_inverse=True)
        self.outcomes = pairs % span
        self.counts = np.bincount(urn[pair])
        self.urns = Urns(urn, np.bincount(pair, weights))

    @classmethod
    def from_rows(cls, table: np.ndarray) -> "Conditional":
        """Contexts are the flattened leading axes of a table of weights, outcomes its last."""
        rows = table.reshape(-1, table.shape[-1])
        context, outcome = np.nonzero(rows)
        return cls(context, outcome, rows[context, outcome])

    def support(self, context: np.ndarray) -> np.ndarray:
        """How many observations each context has."""
        at = np.minimum(np.searchsorted(self.contexts, context), len(self.contexts) - 1)
        return np.where(self.contexts[at] == context, self.counts[at], 0)

    def draw(self, context: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One outcome for each context, all of which must have support."""
        without_gaps = self.contexts[-1] == len(self.contexts) - 1
        urn = context if without_gaps else np.searchsorted(self.contexts, context)
        return self.outcomes[self.urns.draw(urn, rng)]
