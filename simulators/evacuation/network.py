"""A network as its user describes it: links, what staying is worth, and turns."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._checks import finite_number, unknown
from .graph import Flags, Floats, Graph, Integers
from .inputs import Table, as_list, as_table, positions

_TURN = ["from_link", "to_link"]


class Network:
    """Directed links with named attributes.

    Args:
        links: A table or its file, with columns `from`, `to`, optionally `link` (a name; by default
            the row number from 0), and any attributes. A link from a node to itself is the stay
            there. A model with time steps adds a stay wherever the table has none.
        stays: Attributes of staying, each given as the node or nodes where it is 1, or as a mapping
            from node to value. Elsewhere, and on links, it is 0.
        turns: A table or its file, with columns `from_link`, `to_link`, optionally `banned`, and
            any attributes. A turn that is not listed is allowed and its attributes are 0.
        centroids: The nodes that stand for zones. Trips start and end there, but none pass through.
    """

    def __init__(
        self,
        links: Table,
        *,
        stays: Mapping[str, Any] | None = None,
        turns: Table | None = None,
        centroids: Any = (),
    ) -> None:
        self.links = as_table(links, "links", ["from", "to"], ["link"])
        self.link_names = pd.Index(self.links.get("link", self.links.index))
        if self.link_names.hasnans or not self.link_names.is_unique:
            name = self.link_names[self.link_names.duplicated() | self.link_names.isna()].tolist()
            raise ValueError(f"The link name {name[0]!r} is repeated or blank; name each once.")
        ends, self.nodes = _ends(self.links).factorize()
        tail, head = ends.reshape(2, -1)
        # The added stays come after the user's links, so link numbers mean the same in every model.
        added = np.setdiff1d(np.arange(len(self.nodes)), tail[tail == head])
        self.tail, self.head = np.r_[tail, added], np.r_[head, added]
        if stays is not None and not hasattr(stays, "items"):
            raise TypeError(f"stays is {stays!r}; give a mapping such as {{'at_home': 'home'}}.")
        self._stays = {name: self._by_node(name, given) for name, given in (stays or {}).items()}
        self.turns = None if turns is None else as_table(turns, "turns", _TURN, ["banned"])
        self.centroids = np.unique(self.locate(as_list(centroids)))
        self.attributes = self._attribute_names()

    @property
    def is_stay(self) -> Flags:
        """For each link, the added stays too."""
        return self.tail == self.head

    def locate(self, nodes: Iterable[Hashable]) -> Integers:
        """The numbers of nodes, which are their positions in `nodes`."""
        return positions(self.nodes, nodes, "node")

    def name_links(self, links: Integers) -> Any:
        """The names of links by number; missing for -1 and for added stays."""
        named = np.where(links < len(self.links), links, -1)
        return pd.array(self.link_names.to_numpy()).take(named, allow_fill=True)

    def graph(self, attributes: Sequence[str], *, staying: bool) -> Graph:
        """The states and moves of a model with these attributes."""
        for name in attributes:
            if name not in self.attributes:
                raise ValueError(unknown("attribute", name, self.attributes))
            if name in self._stays and not staying:
                raise ValueError(f"{name!r} is an attribute of staying; give the model `steps`.")
        links = np.arange(len(self.tail) if staying else len(self.links))
        values = np.column_stack([self._on_links(name) for name in attributes])
        nodes = np.arange(len(self.nodes))
        node, via = nodes, np.full(len(nodes), -1)
        tail, head, link, values = self.tail[links], self.head[links], links, values[links]
        if self.turns is not None:
            before, after, of_turns = self._open_turns(self.turns, links, attributes)
            node, via = np.r_[node, head], np.r_[via, links]
            tail, link = np.r_[tail, len(nodes) + before], np.r_[links, after]
            head, values = len(nodes) + link, np.r_[values, values[after] + of_turns]
        order = np.lexsort((link, tail))
        auxiliary = np.zeros(len(node), bool)
        return Graph(node, via, auxiliary, tail[order], head[order], link[order], values[order])

    def link_steps(self, column: str, step_length: float, most: int) -> Integers:
        """Each link's time in whole steps, the nearest from 1 to `most`. A stay takes one."""
        if column not in self.links:
            raise ValueError(unknown("column of links", column, self.links))
        times = self._on_links(column)
        if (wrong := times < 0).any():
            raise ValueError(
                f"Row {wrong.argmax() + 1} of the links has {times[wrong][0]:g} for {column!r}; "
                "give a time of 0 or more."
            )
        steps = np.floor(times / step_length + 0.5).clip(1, most).astype(np.intp)
        return np.where(self.is_stay, 1, steps)

    def _attribute_names(self) -> list[str]:
        names = [name for name in self.links if name not in ("from", "to", "link")]
        if self.turns is not None:
            names += [name for name in self.turns if name not in (*_TURN, "banned")]
        index = pd.Index([*names, *self._stays])
        if not index.is_unique:
            twice = index[index.duplicated()][0]
            raise ValueError(f"The attribute {twice!r} is defined twice; rename one of them.")
        return index.tolist()

    def _by_node(self, name: str, given: Any) -> Floats:
        if not hasattr(given, "items"):
            given = dict.fromkeys(as_list(given), 1.0)
        given = dict(given)
        values = np.zeros(len(self.nodes))
        values[self.locate(list(given))] = [
            finite_number(f"{name!r} at node {node!r}", value) for node, value in given.items()
        ]
        return values

    def _on_links(self, name: str) -> Floats:
        if name in self._stays:
            return self._stays[name][self.tail] * self.is_stay
        return np.pad(_numbers(self.links, name, "links"), (0, len(self.tail) - len(self.links)))

    def _open_turns(
        self, turns: pd.DataFrame, links: Integers, attributes: Sequence[str]
    ) -> tuple[Integers, Integers, Floats]:
        """Every pair of consecutive links that is not banned, with its attributes."""
        before = positions(self.link_names, turns["from_link"], "link")
        after = positions(self.link_names, turns["to_link"], "link")
        listed = pd.MultiIndex.from_arrays([before, after])
        for wrong, cause in [
            (self.head[before] != self.tail[after], "joins links that do not meet"),
            (listed.duplicated(), "is listed twice"),
        ]:
            if wrong.any():
                pair = turns.loc[wrong, _TURN].to_numpy().tolist()[0]
                raise ValueError(f"The turn {pair} {cause}; correct or remove that row.")
        pairs = pd.DataFrame({"before": links, "node": self.head[links]}).merge(
            pd.DataFrame({"after": links, "node": self.tail[links]})
        )
        row = listed.get_indexer(pd.MultiIndex.from_frame(pairs[["before", "after"]]))
        columns = [_numbers(turns, name, "turns") for name in ["banned", *attributes]]
        values = np.where(row[:, None] >= 0, np.column_stack(columns)[row], 0.0)
        allowed = values[:, 0] == 0
        pairs = pairs[allowed]
        return pairs["before"].to_numpy(), pairs["after"].to_numpy(), values[allowed, 1:]


def _ends(links: pd.DataFrame) -> pd.Series:
    """The tails, then the heads; all as text if only one of the two columns holds numbers."""
    columns = [links["from"], links["to"]]
    if len(set(map(pd.api.types.is_numeric_dtype, columns))) == 2:
        columns = [column.map(str) for column in columns]
    return pd.concat(columns)


def _numbers(table: pd.DataFrame, name: str, what: str) -> Floats:
    """A column as finite numbers; zeros if it belongs to another table."""
    if name not in table:
        return np.zeros(len(table))
    values = pd.to_numeric(table[name], errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := ~np.isfinite(values)).any():
        raise ValueError(
            f"Row {wrong.argmax() + 1} of the {what} has {table[name][wrong].tolist()[0]!r} for "
            f"{name!r}; give a finite number (0 where it does not apply)."
        )
    return values
