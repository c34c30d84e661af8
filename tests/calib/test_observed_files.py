"""A study file's observations meet a program's outputs as they do in Python."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import calib
from calib.cli import app
from calib.study.earlier import add_earlier

R_LAYOUT = '"","link","count"\n"1",11,5\n"2",12,6\n"3",13,7\n'


def check(written, observed, outputs='"out.csv"', more="", code=0):
    Path("written.csv").write_text(written)
    Path("obs.csv").write_text(observed)
    Path("study.toml").write_text(
        '[simulator]\ncommand = ["cp", "written.csv", "out.csv"]\njson_file = "in.json"\n'
        f'outputs = {outputs}\n[parameters]\nq = [0, 1]\n[observed]\nfile = "obs.csv"\n{more}'
    )
    done = CliRunner().invoke(app, ["check", "--json"])
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("written", "observed", "outputs", "more"),
    [
        (R_LAYOUT, "link,count\n13,7\n11,5\n12,6\n", '"out.csv"', 'index = "link"'),
        (R_LAYOUT, "Link,Count\n13,7\n11,5\n", '{ file = "out.csv", names = "count" }', ""),
        (R_LAYOUT, '"","link","count"\n"1",13,7\n"2",11,5\n', '"out.csv"', ""),
        ("n,road\n5,a\n6,b\n", "road,n,note\nb,6,wet\na,5,\n", '"out.csv"', ""),
        ("day,age,n\n1,0-4,5\n1,5+,6\n", "age,day,n\n5+,1,6\n0-4,1,5\n", '"out.csv"', ""),
        (
            "link,n\n101,5\n102,6\n103#1,7\n",
            "link,n\n102,6\n104,0\n",
            '{ file = "out.csv", text = ["link"] }',
            "absent = 0",
        ),
        ("n\n2\n1\n", "day,n\n9,2\n8,1\n", '"out.csv"', 'index = []\nnames = "n"'),
    ],
)
def test_rows_are_matched_by_their_labels(written, observed, outputs, more):
    assert check(written, observed, outputs, more)["loss"] == 0


@pytest.mark.parametrize(
    ("observed", "words", "code"),
    [
        ("date,n\n2024-03-02,2\n2024-03-01,1\n", "not in rising order", 1),
        ("day,n,rain\n1,1,3 mm\n2,2,4 mm\n", "'rain' holds '3 mm'", 2),
        ("day,n\n", "no numbers", 2),
    ],
)
def test_what_cannot_be_matched_is_refused(observed, words, code):
    assert words in check("n\n1\n2\n", observed, code=code)["error"]


def test_intervals_and_learned_errors_beside_a_file():
    more = """values.share = { type = "interval", low = [0.1, 0.3], high = [0.3, 0.5] }
[noise]
in_bed = { type = "normal", sd = { low = 0.1, high = 2 }, correlation = 0.5, below = 50 }
ill = { type = "lognormal", sd = { prior = "gamma", a = 2, scale = 0.1 } }
"""
    written = "day,in_bed,ill,share\n1,60,5,0.2\n2,70,6,0.4\n"
    found = check(written, "Day,In Bed,ill\n2,70,6\n1,60,5\n", more=more)
    assert found["loss"] == pytest.approx(0, abs=1e-12)
    assert {row["output"] for row in found["outputs"]} == {"In Bed", "ill", "share"}


def test_earlier_runs_meet_observations_that_carry_remarks():
    observed = pd.DataFrame({"day": [2, 1], "remark": ["late", "ok"], "n": [6, 5]})
    study = calib.Study({"x": (0, 1)}, observed, store=":memory:")
    add_earlier(study, pd.DataFrame({"x": [0.5], "n[1]": [5], "n[2]": [6], "n[3]": [7]}))
    assert list(study.result().runs["loss"]) == [0]


def test_sparse_observations_are_stored():
    observed = calib.Sparse({"a": 1, "b": 2}, absent=2)
    with calib.Study({"x": (0, 1)}, observed, store="s.calib") as study:
        study.tell(study.ask(), {"a": 1.0})
    assert list(calib.load("s.calib").runs["loss"]) == [0]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("surrogates", "import calib; calib.calibrate"),
        ("surrogates", "import surrogates; from calib import minimize"),
        ("simulators", "from calib.cli import app; app(['check'])"),
    ],
)
def test_a_users_module_that_hides_a_package_is_named(name, code):
    Path(f"{name}.py").write_text("")
    env = os.environ | {"PYTHONPATH": str(Path(calib.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    assert done.returncode and f"{name}.py hides the package" in done.stderr
