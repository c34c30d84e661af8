import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import calib
from calib.cli import app
from calib.cli.study_file.recipe import opened
from calib.cli.study_file.schema import Table

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = """
def simulate(params, seed, days=3):
    print("chatter")
    return {"in_bed": [params["a"] + params["b"] * day for day in range(days)]}

def broken(params):
    raise KeyError("oops")

class Scaled:
    def __init__(self, factor):
        self.line = __import__("numpy").poly1d([factor, 0])

    def __call__(self, params):
        return {"in_bed": self.line([params["a"], params["b"], 1])}

def last(outputs):
    return (outputs["in_bed"][-1] - 1) ** 2
"""
SIMULATOR = '[simulator]\nfunction = "tiny_model.py:simulate"\n'
PARAMETERS = "[parameters]\na = [0, 1]\nb = [0, 1]\n"
OBSERVED = "[observed.values]\nin_bed = [0.3, 0.9, 1.5]\n"
STUDY = "budget = 12\n" + SIMULATOR + PARAMETERS + OBSERVED


@pytest.fixture(autouse=True)
def model(scratch_directory, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("tiny_model.py").write_text(MODEL)
    yield
    sys.modules.pop("tiny_model", None)


def command(*arguments, study=None, code=0):
    if study is not None:
        Path("study.toml").write_text(study)
    result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


def test_help_imports_nothing_heavy():
    code = "import sys, calib.cli; print(*{'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_starter_study_runs_from_another_folder_and_is_never_replaced():
    command("init", "new")
    found = command("check", "new/study.toml")
    assert [row["index"] for row in found["outputs"]] == list(range(1, 11))
    assert found["outputs"][0]["observed"] == 22 and not Path("new/study.calib").exists()
    assert "left as it is" in command("init", "new", code=2)["error"]


def test_run_resumes_and_its_exports_seed_other_studies():
    first = command("run", study=STUDY)
    assert (first["state"], first["ok"]) == ("finished", 12)
    assert first["best"] == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.01)
    before = calib.load("study.calib").runs
    assert command("run", "--budget", "14") == command("status")
    assert calib.load("study.calib").runs[:12].equals(before)
    for name in ("runs.csv", "runs.json", "runs.xlsx"):
        assert command("export", "study.calib", name)["runs"] == 14
        with opened(Path("study.toml"), earlier=Table(file=name)) as recipe:
            assert recipe.earlier["in_bed[2]"].tolist() == [
                outputs["in_bed"][2] for outputs in calib.load("study.calib").outputs
            ]
    seeded = command("run", "--earlier", "runs.json", "--store", "b.calib", "--budget", "1")
    assert (seeded["earlier"], seeded["done"]) == (14, 1)
    assert "--overwrite" in command("export", code=2)["error"]
    assert command("export", "other.csv") == {"file": "other.csv", "runs": 14}
    scores = command("compare", "runs.csv", "--output", "In Bed", "--model", "linear")
    assert scores["inputs"] == ["a", "b"] and scores["models"]["linear"]["rmse"] < 1e-6

    assert "in_bed" in Path(command("report")["file"]).read_text("utf-8")

    Path("tiny_model.py").write_text(MODEL.replace("* day", "* day * 2.0"))
    sys.modules.pop("tiny_model")
    assert "--same-simulator" in command("run", code=3)["error"]
    assert "will not resume" in command("check")["notes"][0]


def test_json_is_alone_on_standard_output_whatever_the_simulator_prints():
    Path("study.toml").write_text(STUDY)
    done = subprocess.run([sys.executable, "-m", "calib", "check", "--json"], capture_output=True)
    assert [row["simulated"] for row in json.loads(done.stdout)["outputs"]] == [0.5, 1, 1.5]
    assert b"chatter" in done.stderr


def test_status_reads_a_study_while_it_runs_and_a_second_driver_is_refused():
    Path("study.toml").write_text(STUDY)
    ranges = {"a": (0, 1), "b": (0, 1)}
    with calib.Study(ranges, {"in_bed": [1, 2, 3]}, budget=12, store="study.calib") as study:
        study.tell(study.ask(), {"in_bed": [1, 2, 4]})
        study.ask()
        found = command("status")
        assert (found["state"], found["done"], found["pending"]) == ("running", 1, 1)
        assert "in use" in command("run", code=3)["error"]
        glance = [sys.executable, "-X", "importtime", "-m", "calib", "status"]
        shown = subprocess.run(glance, capture_output=True, text=True)
        assert "a = 0.5" in shown.stdout and not {"pandas", "scipy"} & set(shown.stderr.split())
    assert command("status")["state"] == "stopped"


def test_observations_as_a_spreadsheet_saves_them_cost_no_run():
    Path("ward.csv").write_text("\ufeffWard 4\n\nDay; In Bed \n0;0,3\n1;\n2;1,5\n", "utf-8")
    study = 'observed = "ward.csv"\nbudget = 12\n' + SIMULATOR + PARAMETERS
    found = command("run", study=study + '[noise]\nin_bed = { type = "normal", sd = 0.01 }')
    assert found["ok"] == 12 and found["best"] == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.01)
    assert list(calib.load("study.calib").history.scale) == [0.01, 0.01]


def test_a_study_file_minimises_a_function_of_the_outputs_against_a_baseline():
    goal = '[minimize]\nfunction = "tiny_model.py:last"\nbaselines.none = { a = 0, b = 0 }\n'
    study = "budget = 16\n" + SIMULATOR + "settings = { days = 2 }\n" + PARAMETERS + goal
    found = command("run", study=study.replace("a = [0, 1]", "a = [0, 3]"))
    runs = calib.load("study.calib").runs
    assert set(runs["loss"][runs["run_kind"] == "baseline"]) == {1}
    assert found["loss"] == pytest.approx((sum(found["best"].values()) - 1) ** 2)
    assert found["loss"] < 0.1


def test_a_bundled_simulator_brings_its_ranges_and_data():
    found = command("check", study='[simulator]\nbundled = "outbreak"\nsettings.people = 100')
    assert list(found["params"]) == ["beta", "gamma", "first"]
    assert found["outputs"][5]["observed"] == 298
    assert max(row["simulated"] for row in found["outputs"]) <= 100


def test_a_class_built_with_other_settings_does_not_resume():
    def study(factor):
        text = f'store = "s.db"\n{SIMULATOR}settings.factor = {factor}\n{PARAMETERS}{OBSERVED}'
        return text.replace(":simulate", ":Scaled")

    command("run", "--budget", "3", study=study(1))
    assert "was 1 and is now 2" in command("run", study=study(2), code=3)["error"]
    assert command("compare", "study.toml", "--model", "linear", "--folds", "3")["runs"] == 3


def test_priors_and_fixed_vectors():
    lines = 'a = { prior = "norm", loc = 7, scale = 2 }\nb = { type = "fixed", value = [1, 2] }\n'
    Path("study.toml").write_text(SIMULATOR + "[parameters]\n" + lines + OBSERVED)
    with opened(Path("study.toml")) as recipe:
        params = calib.Study(**recipe.study, store=":memory:").ask().params
    assert params["a"] == pytest.approx(7) and params["b"].tolist() == [1, 2]


def test_a_failing_simulator_and_a_mismatch_exit_with_1():
    failing = command("check", study=STUDY.replace(":simulate", ":broken"), code=1)
    assert "KeyError: 'oops'" in failing["error"]
    wrong = command("check", study='condition = "tiny_model.py:broken"\n' + STUDY, code=1)
    assert "in broken" in wrong["error"]
    assert "3 values" in command("run", study=STUDY.replace(", 1.5", ""), code=1)["error"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget", "budgt", "no key 'budgt'. Did you mean 'budget'?"),
        ("function", "Function", "[simulator]: There is no key 'Function'. Did you mean"),
        ("budget = 12", 'budget = "12"', "budget is '12', but should be a valid integer"),
        ("budget = 12", "budget = 12 runs", "line 1"),
        ("[parameters]", "workers = 2\n[parameters]", "top of the file"),
        ("[parameters]", 'command = "x"\n[parameters]', "exactly one of"),
        ("[parameters]", "shell = true\n[parameters]", "does not go with function"),
        ("[parameters]", "settings.dais = 1\n[parameters]", "Did you mean 'days'?"),
        (":simulate", ":simulat", "Did you mean 'simulate'?"),
        ("tiny_model.py", "absent.py", "absent.py. Paths start"),
        ("a = [0, 1]", "a = { low = 0, hihg = 1 }", "Did you mean 'high'?"),
        ("a = [0, 1]", 'a = { prior = "gama" }', "Did you mean 'gamma'?"),
        ("a = [0, 1]", 'a = { prior = "rv_continuous" }', "no distribution"),
        ("budget = 12", 'store = ":memory:"', "Name a file"),
        ("budget = 12", 'method = "atuo"', "Did you mean 'auto'?"),
        ("budget = 12", 'noise = "poison"', "Did you mean 'poisson'?"),
        (OBSERVED, "", "nothing to aim at"),
        (OBSERVED, OBSERVED + "[minimize]", "Remove either"),
        (OBSERVED, '[observed]\nfile = "absent.csv"', "no file"),
        (SIMULATOR, "", "simulator is missing"),
    ],
)
def test_a_mistake_in_the_study_file_is_named_before_any_run(old, new, message):
    assert message in command("run", study=STUDY.replace(old, new), code=2)["error"]
    assert not Path("study.calib").exists()


def test_no_column_of_observations_is_passed_over():
    study = 'observed = "ward.csv"\n' + SIMULATOR + PARAMETERS
    Path("study.toml").write_text(study)
    Path("ward.csv").write_text("in_bed,date\n5,2024-01-14\n3,2024-01-13\n")
    with opened(Path("study.toml")) as recipe:
        assert recipe.study["observed"]["in_bed"]["2024-01-13"] == 3
    Path("ward.csv").write_text("day,in_bed,rain\n0,1,12 mm\n1,2,3 mm\n")
    assert "12 mm" in command("run", study=study, code=2)["error"]


def test_compare_ranks_a_curved_model_above_a_line_and_counts_incomplete_runs():
    x = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    runs = pd.DataFrame(x, columns=["p", "q"]).assign(cost=(x**2).sum(axis=1))
    runs.loc[3, "cost"] = np.nan
    runs.to_csv("runs.csv", index=False)
    found = command("compare", "runs.csv", "--model", "linear", "--model", "gaussian-process")
    assert (found["inputs"], found["outputs"], found["left_out"]) == (["p", "q"], ["cost"], 1)
    assert found["models"]["gaussian-process"]["spearman"] > 0.9
    assert found["models"]["linear"]["spearman"] < 0.5


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_example_passes_its_check():
    shutil.copytree(EXAMPLES / "c_program", "c")
    subprocess.run(["cc", "-o", "outbreak", "outbreak.c", "-lm"], cwd="c", check=True)
    found = command("check", "c/study.toml")
    assert {row["output"] for row in found["outputs"]} == {"cases", "admissions"}
    assert len(found["outputs"]) == 28
