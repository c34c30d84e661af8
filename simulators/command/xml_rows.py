"""An XML file as a table, with a row for each element of one name."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from ..tables.names import name_key
from .printed import OutputError

_IDS = ("id", "name")  # text even where a run happens to list only ids like 101


def read(
    path: Path, element: str, wanted: Sequence[str], numbers: Collection[str], text: Collection[str]
) -> pd.DataFrame:
    """The columns are each element's attributes, its text, and the text of its children.

    An attribute of an element around it is a column if `wanted`: as `interval.begin`, or as `begin`
    where nothing nearer has that name.
    """
    try:
        rows = list(_rows(path, element, set(map(name_key, wanted))))
    except ElementTree.ParseError as error:
        raise OutputError(f"the XML is broken or cut off: {error}.") from None
    frame = pd.DataFrame(rows, columns=None if rows else list(dict.fromkeys(wanted)), dtype=object)
    required, labels = set(map(name_key, numbers)), set(map(name_key, text))
    for name in frame:
        key = name_key(name)
        if key not in required and (key in labels or key.rpartition(".")[2] in _IDS):
            continue
        try:
            frame[name] = frame[name].astype(float)
        except ValueError as error:
            if key in required:
                raise OutputError(f"{name!r} of <{element}> is not a number: {error}.") from None
    return frame


def _rows(path: Path, element: str, wanted: set[str]) -> Iterator[dict[str, str]]:
    around: list[dict[str, str]] = [{}]
    depth = 0  # of open elements that are rows, whose children are still needed
    with path.open("rb") as file:
        for event, node in ElementTree.iterparse(file, ("start", "end")):
            tag = _local(node.tag)
            if event == "start":
                depth += tag == element
                around.append(around[-1] | ({} if tag == element else _passed(node, wanted)))
                continue
            inherited = around.pop()
            if tag == element:
                depth -= 1
                texts = ((_local(one.tag), (one.text or "").strip()) for one in (node, *node))
                own = {_local(name): value for name, value in node.attrib.items()}
                yield inherited | {name: value for name, value in texts if value} | own
            if not depth:
                node.clear()


def _passed(node: ElementTree.Element, wanted: set[str]) -> dict[str, str]:
    """The attributes that the rows within an element get from it."""
    return {
        name: value
        for attribute, value in node.attrib.items()
        for name in (_local(attribute), f"{_local(node.tag)}.{_local(attribute)}")
        if name_key(name) in wanted
    }


def _local(name: str) -> str:
    """Without its namespace."""
    return name.rpartition("}")[2]
