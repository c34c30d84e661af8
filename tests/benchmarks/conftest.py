import pytest

from benchmarks import common


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "RESULTS", tmp_path / "results")


@pytest.fixture
def data(data, monkeypatch):
    monkeypatch.setenv("CALIB_DATA", str(data))  # tests do not run in the folder that it is from
    return data
