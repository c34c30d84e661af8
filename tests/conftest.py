import gc
import os
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
for library in ("OMP", "OPENBLAS", "NUMBA"):  # test processes run side by side, one to a core
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ["CALIB_DATA"]).resolve() if os.environ.get("CALIB_DATA") else None
WITHOUT_ELFI = sys.version_info >= (3, 13)  # as in the `dev` extra
collect_ignore = ["calib/test_elfi_models.py"] if WITHOUT_ELFI else []


def pytest_addoption(parser):
    parser.addoption("--path", type=int, default=0, help="give every search other random choices")


def pytest_configure():
    gc.set_threshold(50_000)  # with these libraries loaded, collecting took a twelfth of the time


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """Only a power cut would show the difference. A process that is killed loses nothing by it."""
    from calib.records import store

    def connection(path, usual=store._connection):
        database = usual(path)
        with suppress(sqlite3.Error):  # a damaged file is for the store to explain
            database.execute("PRAGMA synchronous = OFF")
        return database

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "_connection", connection)
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def other_path(request, monkeypatch):
    """As another processor would, so that a test which rests on one lucky path shows itself."""
    if path := request.config.getoption("--path"):
        from calib import Study

        usual = Study._rng
        monkeypatch.setattr(Study, "_rng", lambda study, stream: usual(study, stream + 10 * path))


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the repository."""
    if DATA is None or not DATA.is_dir():
        pytest.skip("set CALIB_DATA to the folder of public data sets (see docs/development.md)")
    return DATA


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ImportError as error:
        if WITHOUT_ELFI and "elfi" in str(error).lower():
            pytest.skip("ELFI needs Python 3.11 or 3.12")
        raise
