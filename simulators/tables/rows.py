"""What a delimited file and a workbook have in common: rows of text, each with its line number."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

Row = tuple[int, list[str]]
SAMPLE = 200  # lines from which the layout is judged


class Block(NamedTuple):
    """Many rows, by column."""

    lines: np.ndarray
    columns: list[pa.Array]


class Source:
    def __init__(self, rows: Iterator[Row], separator: str = "") -> None:
        self.rows, self.separator = rows, separator

    def blocks(self, after: int, width: int, accept: Callable[[Block], bool]) -> Iterator[Block]:
        """Rows in bulk from the one `after` on, for as long as that can be done. `rows` resumes."""
        return iter(())
