"""A short name for the contents of tables, for a simulator's fingerprint."""

import hashlib

import pandas as pd


def digest(*tables: pd.DataFrame) -> str:
    """Depends on the names and values of the columns, but not on the index."""
    running = hashlib.sha256()
    for table in tables:
        running.update(repr(list(table.columns)).encode())
        running.update(pd.util.hash_pandas_object(table.reset_index(drop=True)).to_numpy().data)
    return running.hexdigest()
