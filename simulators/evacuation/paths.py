"""Observed paths, checked against a model and turned into its states and moves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._checks import unknown
from .errors import PathError
from .graph import Flags, Integers
from .inputs import Table, as_table, look_up
from .model import RecursiveLogit
from .network import Network


@dataclass(frozen=True, eq=False)
class Paths:
    """One entry for each row of the user's table, path after path."""

    people: pd.Index  # one for each path
    path: Integers
    step: Integers
    took: Integers  # the steps since the row before
    state: Integers
    move: Integers  # the move into this row's state; -1 in a path's first row
    arrived: Flags  # has been at a shelter, here or before

    @property
    def first(self) -> Flags:
        return self.move < 0

    @property
    def last(self) -> Flags:
        return np.roll(self.first, -1)

    def refuse(self, wrong: Flags, cause: str) -> None:
        if wrong.any():
            raise PathError(
                f"The path of person {self.people.tolist()[self.path[wrong][0]]!r} {cause}"
            )


def path_table(source: Table, *required: str) -> pd.DataFrame:
    """A table of paths, with a `person` in every row and any other `required` columns."""
    return as_table(source, "paths", ["person", *required], ["path", "step", "node", "link"])


def _in_order(table: pd.DataFrame) -> tuple[pd.DataFrame, Integers]:
    """The rows path by path and step by step, with the number of each row's path."""
    keys = ["person", *(["path"] if "path" in table else [])]
    table = path_table(table, *(column for column in ("path", "step") if column in table))
    grouped = table.groupby(keys, sort=False, observed=True)
    path = grouped.ngroup().to_numpy()
    step = pd.to_numeric(table["step"], errors="coerce") if "step" in table else grouped.cumcount()
    if (wrong := (step % 1 != 0) | ~step.between(0, 2**53)).any():
        value = table["step"][wrong].tolist()[0]
        raise PathError(f"A path has the step {value!r}; number the steps 0, 1, 2 and so on.")
    order = np.lexsort((step, path))
    return table.assign(step=step.astype(int)).iloc[order], path[order]


def read_paths(model: RecursiveLogit, table: pd.DataFrame) -> Paths:
    """Follow each path of a `path_table` through the model, and refuse any that cannot happen."""
    has_steps = "step" in table
    table, path = _in_order(table)
    first = np.diff(path, prepend=-1) > 0
    gap = np.diff(table["step"], prepend=0)
    _refuse(
        table,
        ~first & ((gap < 1) | (gap > model.link_steps.max())),
        "skips or repeats a step. Give a row for every move and every step of a stay, and a `path` "
        "column to tell one person's paths apart.",
    )
    node, link = _places(model.network, table, first, staying=model.steps is not None)
    took = np.where(first, 0, model.link_steps[link])
    if not has_steps:
        table = table.assign(step=pd.Series(took).groupby(path).cumsum().to_numpy())
    elif (wrong := ~first & (gap != took)).any():
        cause = (
            f"takes {gap[wrong][0]} steps over a move that takes {took[wrong][0]} in the model. "
        )
        _refuse(table, wrong, cause + "Correct the path, or leave out its `step` column.")
    step = table["step"].to_numpy()
    _refuse(
        table,
        _through_centroid(model, node, first),
        "enters a centroid that is not the end of a trip. Correct the path or the centroids.",
    )
    arrived = pd.Series(np.isin(node, model.shelter_nodes)).groupby(path).cummax().to_numpy()
    state = model.states(node, link, arrived)
    move = np.where(first, -1, model.graph.find(np.roll(state, 1), link))
    _refuse(table, ~first & (move < 0), "makes a banned turn. Correct the path or the turns.")
    if model.steps is None:
        state = np.where(first, state, model.graph.head[move])
    else:
        cause = f"goes on after the model's last step, {model.steps}. Raise `steps` or cut it."
        _refuse(table, step - took.clip(min=1) >= model.steps, cause)
    if model.deadline is not None:
        waiting = first & ~arrived
        model.check_reachable(state[waiting], model.shelters, model.deadline - step[waiting])
        late = ~arrived & (step + model.graph.moves_to(model.safe)[state] > model.deadline)
        cause = f"can no longer reach a shelter by the deadline, step {model.deadline}. "
        _refuse(table, late, cause + "Move the model's `deadline` or leave it out.")
    return Paths(pd.Index(table["person"][first]), path, step, took, state, move, arrived)


def _through_centroid(model: RecursiveLogit, node: Integers, first: Flags) -> Flags:
    entered = ~first & np.isin(node, model.network.centroids)
    if model.steps is None:
        return entered & ~np.roll(first, -1)
    return entered & (node != np.roll(node, 1)) & ~np.isin(node, model.shelter_nodes)


def _places(
    network: Network, table: pd.DataFrame, first: Flags, staying: bool
) -> tuple[Integers, Integers]:
    """Each row's node and the link into it, from whichever of the two the table gives."""
    if "node" not in table and "link" not in table:
        raise ValueError(f"Paths need a column 'node' or 'link'; they have {list(table.columns)}.")
    node = _numbered(table, "node", network.nodes)
    link = _numbered(table, "link", network.link_names)
    _refuse(table, (node < 0) & (link < 0), "has neither a node nor a link. Fill in one.")
    node = np.where(node < 0, network.head[link], node)
    before = np.roll(node, 1)
    astray = (network.head[link] != node) | (~first & (network.tail[link] != before))
    _refuse(table, (link >= 0) & astray, "names a link that does not join its nodes. Correct it.")

    size, usable = len(network.nodes), slice(None if staying else len(network.links))
    pairs, example, counts = np.unique(
        (network.tail * size + network.head)[usable], return_index=True, return_counts=True
    )
    pair = pd.Index(pairs).get_indexer(pd.Index(before * size + node))
    unnamed = ~first & (link < 0)
    for wrong, cause in [
        (pair < 0, "the network has no such link. Add it or correct the path."),
        (counts[pair] > 1, "several links do so. Say which in a `link` column."),
    ]:
        if (wrong := wrong & unnamed).any():
            tail, head = network.nodes[[before[wrong][0], node[wrong][0]]].tolist()
            _refuse(table, wrong, f"goes from {tail!r} to {head!r}, but {cause}")
    return node, np.where(unnamed, example[pair], link)


def _numbered(table: pd.DataFrame, column: str, names: pd.Index) -> Integers:
    """The position among `names` of each entry of a column; -1 where it is blank."""
    if column not in table:
        return np.full(len(table), -1)
    codes, distinct = table[column].factorize()
    found = np.r_[look_up(names, distinct), -1][codes]
    if (missing := (found < 0) & (codes >= 0)).any():
        name = table[column][missing].tolist()[0]
        raise _fault(table, missing, f"leaves the network. {unknown(column, name, names)}")
    return found


def _refuse(table: pd.DataFrame, wrong: Flags, cause: str) -> None:
    if wrong.any():
        raise _fault(table, wrong, cause)


def _fault(table: pd.DataFrame, wrong: Flags, cause: str) -> PathError:
    person, step = (table[column][wrong].tolist()[0] for column in ("person", "step"))
    return PathError(f"At step {step}, the path of person {person!r} {cause}")
