"""Common random numbers: blocks of runs that share a seed, with their `ids` and latest `point`."""

from typing import Any

import numpy as np

from calib.emulation.policy.output import FAR_OUT, MATERIAL, OutputModel
from calib.methods.bayesian.initial_design import keeps_first_seed
from calib.methods.visits import among
from calib.records.history import History

_LONGEST = 6  # longer blocks waste fewer runs on each seed's level, shorter ones see more seeds

Block = dict[str, Any]


def next_block(history: History, blocks: list[Block]) -> tuple[list[int], list[Block]]:
    """The runs that the next may share its seed with, and the other open blocks.

    Runs made at once have different seeds, so each worker fills a block of its own.
    """
    unfilled = [one for one in blocks if len(one["ids"]) < _LONGEST or keeps_first_seed(history)]
    busy = [block for block in unfilled if among(block["point"][None], history.pending)[0]]
    running = {block["ids"][0] for block in busy}
    idle = [block for block in unfilled if block["ids"][0] not in running]
    idle = [block for block in idle if _is_telling(history, block["ids"])]
    return (idle[0]["ids"] if idle else []), [*idle[1:], *busy]


def unusual_block(history: History, model: OutputModel, others: list[Block]) -> list[int]:
    """The runs of a seed that lies far higher than most, and than any which has filled a block.

    A rare loss would otherwise seem to strike only where it was met.
    """
    if history.deterministic is not False:
        return []
    strays = model.strays()
    _, seed, counts = np.unique(history.seeds, return_inverse=True, return_counts=True)
    known = strays[counts[seed] >= _LONGEST - 1].max(initial=np.median(abs(strays)))
    ids = np.sort(history.ids[seed == seed[strays.argmax()]]).tolist()
    is_open = any(block["ids"][0] == ids[0] for block in others)
    is_unusual = strays.max() > max(FAR_OUT * known, MATERIAL)
    return ids if is_unusual and not is_open and _is_telling(history, ids) else []


def _is_telling(history: History, ids: list[int]) -> bool:
    """A seed may doom every run, or give all the same result, as when an outbreak dies out."""
    losses = history.losses[np.isin(history.ids, ids)]
    return len(losses) == len(ids) and (len(ids) == 1 or np.ptp(losses) > 0)
