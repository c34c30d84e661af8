import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import calib
from calib.cli import app
from calib.inference.inference import Inference

MODEL = """
import numpy as np, pandas as pd

def simulate(params):
    weeks = pd.date_range("2024-01-06", periods=8, freq="7D", name="date")
    cases = pd.Series(params["a"] + params["b"] * np.arange(8), weeks)
    return {"cases": cases, "total": cases.sum(), "unused": 0}

def halved(params):
    return {"b": params["b"] / 2}
"""
STUDY = """
budget = 30
simulator.function = "weekly_model.py:simulate"
parameters = { a = [0, 50], b = [0, 20] }
observed = "cases.csv"
noise.cases = { type = "normal", sd = 1 }

[forecast]
draws = 20
outputs = ["cases", "total"]
scenarios = { "as is" = {}, flat = { b = 0 }, halved = "weekly_model.py:halved" }
hub = { horizons = [1, 2], targets = { cases = "wk inc case" }, location = "US" }
"""
CASES = pd.DataFrame(
    {
        "date": pd.date_range("2024-01-06", periods=8, freq="7D"),
        "cases": [21, 24, 30, 36, 39, 45, 50, 55],
    }
)


def command(*arguments, code=0):
    result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("finished"))
        patch.setattr(sys, "path", list(sys.path))
        Path("weekly_model.py").write_text(MODEL)
        Path("study.toml").write_text(STUDY)
        CASES[:6].to_csv("cases.csv", index=False)
        CASES[6:].to_csv("later.csv", index=False)
        found = command("run")
    del sys.modules["weekly_model"]
    return found


@pytest.fixture
def ran(finished, scratch_directory, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(Path(finished["store"]).parent, ".", dirs_exist_ok=True)
    yield finished | {"store": str(Path("study.calib").resolve())}
    sys.modules.pop("weekly_model", None)


def test_posterior_writes_the_draws_of_the_python_call(ran):
    found, draws = (
        command("posterior", "draws.csv", "-n", "50"),
        calib.load("study.calib").posterior(50),
    )
    pd.testing.assert_frame_equal(pd.read_csv("draws.csv"), draws)
    assert found["parameters"]["b"]["median"] == pytest.approx(draws["b"].median())
    assert found["reliable"] == ran["reliable"] is not None
    assert "--overwrite" in command("posterior", "draws.csv", code=2)["error"]


def test_forecast_follows_the_study_file_and_reaches_the_report(ran):
    found = command("forecast", "bands.xlsx", "--hub", "hub.csv", "--score", "later.csv")
    last = pd.DataFrame(found["bands"]).groupby(["output", "scenario"])["median"].last()
    assert set(last.index.levels[0]) == {"cases", "total"}
    assert last["cases"].to_dict() == pytest.approx({"as is": 55, "flat": 20, "halved": 37}, abs=2)
    scores = pd.DataFrame(found["scores"]).set_index("scenario")
    assert scores["coverage_90"].to_dict() == {"as is": 1, "flat": 0, "halved": 0}
    assert len(pd.read_csv("hub.csv")) == 3 * 2 * 23 and len(pd.read_excel("bands.xlsx")) == 3 * 9
    assert "halved" in Path(command("report")["file"]).read_text("utf-8")
    CASES.to_csv("cases.csv", index=False)
    assert "have changed" in command("forecast")["notes"][-1]


def test_status_repeats_what_run_found_and_never_fits_a_posterior(ran, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Inference, "__init__", lambda *_: pytest.fail("a posterior was fitted"))
        assert command("status") == ran
    moved = shutil.copy("study.calib", "moved.calib")
    assert command("status", moved) == ran | {"store": str(Path(moved).resolve())}
    fit = calib.load("study.calib")
    ranges, observed = {"a": (0, 50), "b": (0, 20)}, {"cases": CASES.set_index("date")["cases"]}
    with calib.Study(ranges, observed, budget=30, store=fit.store) as study:
        study.result()
    monkeypatch.setattr(Inference, "__init__", lambda *_: pytest.fail("a posterior was fitted"))
    assert command("status")["reliable"] is None


def test_a_rule_that_is_a_function_serves_the_posterior_and_the_forecast(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("ruled_model.py").write_text(f"{MODEL}\ndef rule(params):\n    return params['b'] < 4.9\n")
    study = STUDY.replace("weekly_model", "ruled_model").replace(
        "b = [0, 20]", 'b = [0, 20], c = { type = "choice", values = [1, 2] }'
    )
    Path("study.toml").write_text(f'where = "ruled_model.py:rule"{study}')
    CASES[:6].to_csv("cases.csv", index=False)
    command("run")
    found = command("posterior", "draws.csv", "-n", "50")
    assert (pd.read_csv("draws.csv")["b"] < 4.9).all()
    assert found["parameters"].keys() == {"a", "b"}
    assert sum(row["probability"] for row in found["choices"]) == pytest.approx(1)
    assert command("forecast", "-n", "2")["draws"] == 2
    assert "There is no posterior" not in Path(command("report")["file"]).read_text()
    assert "calib.load" in command("posterior", "study.calib", code=2)["error"]
