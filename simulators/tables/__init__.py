"""Users' tables, as people really save them: one reader and one writer."""

from .names import match_columns
from .options import TableError
from .reading import read_table, read_table_chunks
from .writing import write_table

__all__ = ["TableError", "match_columns", "read_table", "read_table_chunks", "write_table"]
