import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ["CALIB_DATA"]).resolve() if os.environ.get("CALIB_DATA") else None


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the repository."""
    if DATA is None or not DATA.is_dir():
        pytest.skip("set CALIB_DATA to the folder of public data sets (see docs/development.md)")
    return DATA


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
