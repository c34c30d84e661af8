import json

import pytest
from typer.testing import CliRunner

import calib
import surrogates
from calib.cli import app
from calib.methods import Hsaga


def test_a_table_is_scored_on_a_stored_study_of_an_allocation():
    def cost(params):
        return float(params["doses"] @ [2, 1, 3]) + (params["rate"] - 0.4) ** 2

    table = surrogates.InterpolationTable(1)
    levers = {"doses": calib.Allocation(40, [30] * 3), "rate": (0, 1)}
    method = Hsaga(table, generations=3)
    result = calib.minimize(cost, levers, method=method, budget=30, store="plan.calib")
    models = ["--model", "table-1", "--model", "linear"]
    printed = CliRunner().invoke(app, ["compare", "plan.calib", *models, "--json"]).stdout
    scores = json.loads(printed)["models"]
    assert scores["table-1"]["spearman"] == pytest.approx(result.fidelity()["spearman"]["searched"])
    assert scores["linear"]["spearman"] > 0.5
