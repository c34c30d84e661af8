"""The compiled inner loops. Import this module where it is first needed: Numba loads slowly."""

import numpy as np

from .._compiled import compiled


@compiled()
def fill_urns(
    urn: np.ndarray, weights: np.ndarray, first: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Counting sort of items into urns, given `urn[copy, item]`, with each urn's running weight."""
    items = np.empty(urn.size, np.int32)
    running = np.empty(urn.size)
    free = first[:-1].copy()
    for copy in range(urn.shape[0]):
        for item in range(urn.shape[1]):
            chosen = urn[copy, item]
            at = free[chosen]
            items[at] = item
            running[at] = weights[item] + (running[at - 1] if at > first[chosen] else 0.0)
            free[chosen] += 1
    return items, running


@compiled()
def draw_from_urns(
    first: np.ndarray, items: np.ndarray, running: np.ndarray, urn: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    drawn = np.empty(len(urn), np.int32)
    for i in range(len(urn)):
        low, high = first[urn[i]], first[urn[i] + 1] - 1
        target = uniform[i] * running[high]
        while low < high:
            middle = (low + high) >> 1
            if running[middle] > target:
                high = middle
            else:
                low = middle + 1
        drawn[i] = items[low]
    return drawn


@compiled()
def draw_with_repeats(
    odds: np.ndarray,
    repeats: np.ndarray,
    context: np.ndarray,
    history: np.ndarray,
    uniform: np.ndarray,
) -> np.ndarray:
    """Draw from `odds[context]`, times `repeats` for the activities that `history` has counted."""
    drawn = np.empty(len(context), np.int32)
    running = np.empty(len(repeats))
    for i in range(len(context)):
        total = 0.0
        for kind in range(len(repeats)):
            total += odds[context[i], kind] * (repeats[kind] if history[i, 0, kind] else 1.0)
            running[kind] = total
        drawn[i] = np.searchsorted(running, uniform[i] * total, side="right")
    return drawn


@compiled()
def descend(nodes: np.ndarray, roots: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The leaf that each row of `x` reaches from its own root."""
    leaves = np.empty(len(roots), np.int32)
    for i in range(len(roots)):
        at = roots[i]
        while nodes[at].column >= 0:
            node = nodes[at]
            at += node.left + (x[i, node.column] > node.threshold) * (node.right - node.left)
        leaves[i] = at
    return leaves


@compiled()
def most_shared(
    first: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    leaves: np.ndarray,
    uniform: np.ndarray,
) -> np.ndarray:
    """For each person, the item found in most of `leaves[:, person]`; ties are drawn by weight."""
    winners = np.empty(uniform.shape, np.int32)
    votes = np.zeros(len(weights), np.int32)
    seen = np.empty(len(weights), np.int32)
    for person in range(len(uniform)):
        count = 0
        for leaf in leaves[:, person]:
            for item in items[first[leaf] : first[leaf + 1]]:
                if votes[item] == 0:
                    seen[count] = item
                    count += 1
                votes[item] += 1
        candidates = seen[:count]
        tally = votes[candidates]
        tied = candidates[tally == tally.max()]
        running = np.cumsum(weights[tied])
        winners[person] = tied[np.searchsorted(running, uniform[person] * running[-1])]
        votes[candidates] = 0
    return winners


@compiled()
def gather_runs(values: np.ndarray, sources: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Join runs of `values`: the one that begins at `sources[i]` goes to `offsets[i]`."""
    joined = np.empty(offsets[-1], values.dtype)
    for i in range(len(sources)):
        # Unsigned indices spare the check for negative ones, so that the copy is vectorised.
        source, target = np.uint64(sources[i]), np.uint64(offsets[i])
        for step in range(np.uint64(offsets[i + 1] - offsets[i])):
            joined[target + step] = values[source + step]
    return joined
