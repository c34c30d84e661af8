"""Where the public data sets are."""

import os
from pathlib import Path


def data_folder(name: str) -> Path:
    folder = Path(os.environ.get("CALIB_DATA", "")) / name
    if not folder.is_dir():
        raise SystemExit(f"{folder} does not exist. Set CALIB_DATA to the folder holding {name}.")
    return folder
