"""Existing projects on the command line: PEST control files, long tables, and `calib best`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from typer.testing import CliRunner

import calib
from calib.cli import app
from calib.cli.study_file.recipe import opened
from calib.problem.space.bounded import BoundedNormal
from calib.problem.space.space import Space
from simulators import Project

EXAMPLES = Path(__file__).parents[2] / "examples"
# Linear in log10(k) and h, so that the posterior's mode has a closed form.
MODEL = """
from math import log10
k, half, h, top = map(float, open("model.in").read().split())
h = (1 - h) / 2
print(log10(k) + h, log10(2 * half) - h, top + h, 3 * h, file=open("model.out", "w"))
"""
CONTROL = f"""pcf
* control data
restart estimation
4 4 1 1 2
1 1 single point
* parameter data
k log factor 10 0.01 100 g 1 0
half tied factor 5 0.01 100 g 1 0
h none relative 1 -3 5 g -2 1
top fixed factor 7 7 7 g 1 0
half k
* observation data
a 1.0 2 heads
b 0.2 3 heads
c 7.1 1 heads
later 0 0 flows
* model command line
"{sys.executable}" -S model.py
* model input/output
model.tpl model.in
model.ins model.out
* prior information
pi 1.0 * log(k) + 1.0 * h = 1.5 1.5 regul
++forecasts(later) ies_num_reals(50)
"""


def command(*arguments, code=0):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


@pytest.fixture
def pst():
    Path("site").mkdir()
    fields = " ".join(f"~{name:<22}~" for name in ("k", "half", "h", "top"))
    files = {"pst": CONTROL, "py": MODEL, "tpl": f"ptf ~\n{fields}\n"}
    for suffix, text in (files | {"ins": "pif @\nl1 !a! !b! !c! !later!\n"}).items():
        Path(f"site/model.{suffix}").write_text(text)
    return Path("site/model.pst")


def test_a_pest_project_is_run_reported_written_and_converted(pst):
    rows = np.array([[1, 1], [1, -1], [0, 1], [1, 1], [1, 0], [0, 1]])
    weights, seen = np.array([2, 3, 1, 1.5, 1, 0.5]), np.array([1, 0.2, 0.1, 1.5, 1, 1])
    mode = np.linalg.lstsq(rows * weights[:, None], seen * weights)[0]
    squares = (weights * (rows @ mode - seen)) ** 2

    checked, stated = command("check", pst), Project.from_pest(pst).parameters
    assert checked["phi"] == pytest.approx(4 + 0.36 + 0.81 + 0.5625)
    assert "ies_num_reals" in checked["notes"][0]
    ran = command("run", pst, "--budget", 16)
    assert [np.log10(ran["best"]["k"]), ran["best"]["h"]] == pytest.approx(mode, abs=0.01)
    assert ran["phi"] == pytest.approx(squares[:4].sum(), abs=0.02)
    assert ran["forecasts"] == {"later": pytest.approx(3 * ran["best"]["h"])}
    assert command("status", pst) == ran
    assert [band["output"] for band in command("forecast", pst, "-n", 3)["bands"]] == ["later"]
    page = Path(command("report", pst)["file"]).read_text("utf-8")
    assert all(text in page for text in ("Forecasts at the best", "ies_num_reals", "Phi, the"))

    written = command("best", pst, "--write", "fitted")
    subprocess.run(written["commands"][0], cwd="fitted", check=True)
    assert np.loadtxt("fitted/model.out")[3] == ran["forecasts"]["later"]
    par = pd.read_csv("fitted/model.par", sep=r"\s+", skiprows=1, header=None, index_col=0)
    assert par.loc["half"].tolist() == pytest.approx([ran["best"]["k"] / 2, 1, 0])
    assert par.loc["h"].tolist() == pytest.approx([ran["best"]["h"], -2, 1])
    assert pd.read_csv("fitted/best_parameters.csv")["name"].tolist() == ["k", "half", "h", "top"]
    assert "--overwrite" in command("best", pst, "--write", "fitted", code=2)["error"]

    command("init", "own", "--from", pst)
    assert "ties, scales" in command("ask", pst, code=2)["error"]
    pst.unlink()
    shutil.copy("site/model.calib", "own/study.calib")  # it resumes only on the same model
    again = command("run", "own/study.toml", "--budget", 16)
    assert all(again[key] == ran[key] for key in ("best", "phi", "forecasts"))
    with opened(Path("own/study.toml")) as recipe:
        assert recipe.study["parameters"] == stated


def test_a_study_file_may_name_a_control_file_and_change_its_parts(pst):
    Path("study.toml").write_text(
        'timeout = 9\n[simulator]\npest = "site/model.pst"\n'
        '[parameters]\nh = 0.5\n[noise]\nheads = { type = "student t", sd = 1 }\n'
    )
    with opened(Path("study.toml")) as recipe:
        assert (recipe.study["parameters"]["h"], recipe.study["parameters"]["k"]["sd"]) == (0.5, 1)
        assert [one["type"] for one in recipe.study["noise"].values()] == ["student t", "normal"]
        assert (recipe.simulator.simulator.timeout, recipe.timeout) == (9, None)


TABLED = """budget = 14
[simulator]
function = "tabled_model.py:simulate"
[parameter_table]
file = "pairs.csv"
columns = { name = ["from", "to"] }
low = 0
high = 10
[parameters]
back = { tied = "a_b", ratio = 2 }
[observation_table]
file = "counts.csv"
columns = { name = "link", value = "n" }
absent = 0
"""


@pytest.fixture
def tabled(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("tabled_model.py").write_text(
        "def simulate(p):\n    return {'01': p['a_b'] + p['a_c'], '1': p['back']}\n"
    )
    Path("pairs.csv").write_text("from,to,edge\na,b,1\na,c,2\n")
    Path("counts.csv").write_text("link,n,group\n01,7,road\n1,6,road\n2,0,road\n")
    yield
    sys.modules.pop("tabled_model", None)


def test_long_tables_and_ties_in_a_study_file(tabled):
    Path("study.toml").write_text(TABLED)
    assert command("run")["best"] == pytest.approx({"a_b": 3, "a_c": 4}, abs=0.01)
    assert calib.load("study.calib").fit_table()["index"].tolist() == ["01", "1", "2"]
    for source, names in (("study.toml", ["a_b", "a_c", "back"]), ("study.calib", ["a_b", "a_c"])):
        (table,) = command("best", source, "--write", "out", "--overwrite")["tables"]
        assert pd.read_csv(table)["name"].tolist() == names


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('tied = "a_b"', 'tied = "a_bb"', "Did you mean 'a_b'"),
        ("ratio", "factor", "write a tie like"),
        ("low = 0\n", "", "needs both low and high"),
        ('name = "link", ', "", "counts.csv: There is no column of names"),
        (', value = "n"', "", "no column of values"),
        ("absent = 0", "[observed]\nvalues = 1", "either [observed] or"),
    ],
)
def test_mistakes_with_tables_are_explained(tabled, old, new, message):
    Path("study.toml").write_text(TABLED.replace(old, new))
    assert message in command("check", code=2)["error"]


@given(st.floats(0, 1), st.floats(0.3, 0.7), st.booleans(), st.floats(0.05, 50))
def test_a_bounded_normal_stays_inside_and_maps_back(share, coordinate, log, sd):
    prior = BoundedNormal(1, 9, start=1 + 8 * share, sd=sd, log=log)
    value = prior.decode(np.array([coordinate]))
    assert 1 <= value <= 9
    assert prior.decode(prior.encode(value)) == pytest.approx(value, rel=1e-9)
    assert np.isnan(prior.encode(20 + sd)).all()
    assert Space(Space({"a": prior}).describe()).decode(np.array([coordinate])) == {"a": value}


def test_a_bounded_normal_is_the_normal_clipped_to_within_an_eighth_of_its_sd():
    prior, scores = BoundedNormal(0.1, 1000, start=3, log=True), np.linspace(-5, 5, 201)
    values = np.log10([prior.decode(prior.at_scores(np.array([score]))) for score in scores])
    clipped = stats.norm(np.log10(3), 1).ppf(stats.norm.cdf(scores)).clip(-1, 3)
    assert abs(values - clipped).max() < 0.125
    assert values[abs(scores) < 0.9] == pytest.approx(clipped[abs(scores) < 0.9])
    assert prior.decode(prior.origin()) == 3


def test_a_fit_that_presses_on_a_bound_finds_the_constrained_mode_and_says_so():
    table = pd.DataFrame({"name": ["a", "b"], "value": 0, "low": -2, "high": 2, "sd": 1})
    seen = pd.DataFrame({"name": ["sum", "first"], "value": [2.5, 3], "weight": 3})
    model = Project(lambda p: {"sum": p["a"] + p["b"], "first": p["a"]}, table, seen)
    fit = calib.calibrate(
        model, model.parameters, model.observed, noise=model.noise, budget=30, store=":memory:"
    )
    mode = optimize.lsq_linear([[3, 3], [3, 0], [1, 0], [0, 1]], [7.5, 9, 0, 0], (-2, 2)).x
    assert list(fit.best.values()) == pytest.approx(mode, abs=0.1)
    assert any("end of the range for “a”" in note for note in fit.notes)


def copied(data, folder, program):
    if not shutil.which(program):
        pytest.skip(f"needs {program} on the PATH")
    for path in (data / folder).iterdir():
        shutil.copyfile(path, path.name)


def test_the_freyberg_project_starts_at_the_phi_that_pestpp_finds(data):
    copied(data, "freyberg-pest", "mf6")
    assert command("check", "freyberg6_run_glm.pst")["phi"] == pytest.approx(381.8, abs=0.1)


def test_the_sumo_example_counts_the_trips_that_pass_each_link(data):
    copied(data, "bo4mob-traffic/2corridor", "sumo")
    shutil.copytree(EXAMPLES / "sumo_corridor", ".", dirs_exist_ok=True)
    assert len(Path("study.toml").read_text().splitlines()) <= 30
    routes = pd.read_csv("routes_single.csv").set_index(["fromTaz", "toTaz"])["route_edges"]
    with opened(Path("study.toml")) as recipe:
        assert list(recipe.study["parameters"]) == ["_".join(pair) for pair in routes.index]
        counts = recipe.simulator(dict.fromkeys(recipe.study["parameters"], 60.0))
    for link in ("687721986", "867204830-AddedOffRampEdge", "861059531"):
        passing = 60 * sum(link in edges.split() for edges in routes)
        assert 0.9 * passing <= counts["interval_nVehContrib"][link] <= passing
