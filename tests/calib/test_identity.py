"""A store never mixes the runs of two simulators, and never refuses its own."""

import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import stats

import calib
from calib.methods.base import Method, Proposal
from calib.records.reproducing import Reference, differences, examine
from simulators import Command

TIMES = np.arange(10.0)
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses sh")


class Sweep(Method):
    """A replicate, which shows whether there is noise, and then points that close in on 2."""

    def propose(self, history, state, rng):
        return Proposal(np.array([0.4 + 0.3 * (-0.5) ** max(history.asked - 1, 0)]))


class Line:
    """`noise` is None, "seeded" or "unseeded". After `switch_at` calls it is another simulator."""

    def __init__(self, factor=1.0, noise=None, switch_at=None):
        self.factor, self.noise, self.switch_at, self.calls = factor, noise, switch_at, 0

    def __call__(self, params, seed):
        self.calls += 1
        factor = self.factor * (2 if self.calls > (self.switch_at or np.inf) else 1)
        stream = seed if self.noise == "seeded" else [seed, self.calls]
        noise = np.random.default_rng(stream).normal(0, 0.3 * bool(self.noise), 10)
        return {"y": factor * params["a"] * TIMES + noise}


def calibrate(simulator, budget, **options):
    options = {"budget": budget, "store": "s.calib", "method": Sweep()} | options
    return calib.calibrate(simulator, {"a": (0, 5)}, {"y": 2 * TIMES}, **options)


def define(text):
    file = Path(f"model{len(list(Path().iterdir()))}.py").resolve()
    file.write_text(f"import numpy as np, pathlib, uuid\nT = np.arange(10.0)\n{text}\n")
    module = ModuleType("model")
    exec(compile(file.read_text(), file, "exec"), vars(module))
    return module.simulate


HARMFUL = {
    "source": "def simulate(p): return p['a'] * T * {}",
    "object": "class C: k = {}\nsimulate = lambda p, c=[C()]: p['a'] * T * c[0].k",
    "file": "pathlib.Path('k').write_text('{}')\nsimulate = lambda p: p['a'] * T * np.loadtxt('k')",
    "slight": "simulate = lambda p: p['a'] * T * (1 + {} / 1e5)",
    "unobserved": "simulate = lambda p: dict(y=p['a'] * T, peak=p['a'] * {})",
    "renamed": "simulate = lambda p: {{' yz'[{}]: p['a'] * T}}",
    "shorter": "simulate = lambda p: p['a'] * T[:11 - {}]",
    "broken": "simulate = lambda p: p['a'] * T + 0 % (2 - {})",
    "own fingerprint": "simulate = lambda p: p['a'] * T * {}\nsimulate.fingerprint = dict",
}
HARMLESS = {
    "comment": ("def simulate(p): return p['a'] * T  # {}", False),
    "scratch": ("RUN = uuid.uuid4()\ndef simulate(p): return RUN and p['a'] * T", False),
    "rounding": ("K = 1 + {}e-13\ndef simulate(p): return p['a'] * T * K", False),
    "text": ("K = '{}'\ndef simulate(p): return dict(y=p['a'] * T, version=K)", False),
    "docstring": ("def simulate(p):\n 'Version {}'\n return p['a'] * T", True),
    "helper": ("def k(): return {} ** 0\ndef simulate(p): return p['a'] * T * k()", True),
    "new output": ("def simulate(p): return dict.fromkeys('yz'[:{}], p['a'] * T)", True),
}


@pytest.mark.parametrize("budget", [4, 6])
@pytest.mark.parametrize("edit", HARMFUL)
def test_an_edit_that_changes_the_outputs_is_refused_and_nothing_is_written(edit, budget):
    calibrate(define(HARMFUL[edit].format(1)), 4)
    before = Path("s.calib").read_bytes()
    with pytest.raises(calib.StoreError, match="simulator has changed"):
        calibrate(define(HARMFUL[edit].format(2)), budget)
    assert Path("s.calib").read_bytes() == before


@pytest.mark.parametrize("edit", HARMLESS)
def test_an_edit_that_leaves_them_alone_goes_on_with_a_note_if_it_is_in_the_source(edit):
    text, noted = HARMLESS[edit]
    calibrate(define(text.format(1)), 4)
    assert calibrate(define(text.format(2)), 6).runs["status"].tolist() == ["ok"] * 6
    assert any("gave the same outputs" in note for note in calib.load("s.calib").notes) == noted


def test_the_refusal_names_the_output_the_place_and_both_values():
    def series(last):
        return lambda params: {"y": 2 * TIMES, "beds": pd.Series([1, last], ["May", "June"])}

    calibrate(series(3.5), 3)
    with pytest.raises(calib.StoreError, match=r"'beds' at June was 3\.5 and is now 4\.5"):
        calibrate(series(4.5), 4)


@pytest.mark.parametrize("noise", [None, "seeded", "unseeded"])
def test_a_resume_costs_one_run_and_none_if_the_simulator_is_vouched_for(noise):
    calibrate(Line(noise=noise), 8)
    for budget, more in [(8, 0), (12, 4), (16, 4)]:
        simulator = Line(noise=noise)
        simulator.calls = start = 100 * budget
        assert len(calibrate(simulator, budget).runs) == budget
        assert simulator.calls - start == 1 + more
    calibrate(simulator := Line(noise=noise), 18, same_simulator=True)
    assert simulator.calls == 2


def test_a_resume_during_confirmation_costs_one_run_though_the_seed_is_ignored():
    calls = []

    def simulator(params, seed):
        if len(calls) == 37 and calls[-1] != "stopped":
            calls.append("stopped")
            raise KeyboardInterrupt
        calls.append(seed)
        return np.random.default_rng(len(calls)).normal(params["a"] * TIMES, 0.1)

    options = {"budget": 40, "store": "s.calib", "progress": False}
    with pytest.raises(KeyboardInterrupt):
        calib.calibrate(simulator, {"a": (0, 2)}, TIMES, **options)
    assert calib.load("s.calib").records[-1].kind == "confirmation"
    fit = calib.calibrate(simulator, {"a": (0, 2)}, TIMES, **options)
    assert len(fit.runs) == 40 and len(fit.verdict.runs) >= 3
    assert len(calls) - calls.count("stopped") == 40 + 1


@pytest.mark.parametrize(("noise", "factor"), [("seeded", 1.001), ("unseeded", 1.5)])
def test_a_noisy_simulator_is_held_to_its_seed_or_else_to_its_noise(noise, factor):
    calibrate(Line(noise=noise), 8)
    with pytest.raises(calib.StoreError, match=r"'y' at \d was"):
        calibrate(Line(factor, noise), 12)


def test_an_output_that_never_repeats_is_excused_but_the_others_are_not():
    rng = np.random.default_rng(0)

    def timed(factor):
        return lambda params: {"y": factor * params["a"] * TIMES, "clock": rng.random()}

    calibrate(timed(1), 4)
    calibrate(timed(1), 6)
    with pytest.raises(calib.StoreError, match="'y'"):
        calibrate(timed(1.01), 8)


def test_a_change_that_was_vouched_for_is_not_raised_again():
    calibrate(Line(), 4)
    calibrate(Line(2), 8, same_simulator=True)
    calibrate(Line(2), 10)
    with pytest.raises(calib.StoreError):
        calibrate(Line(), 12)


def test_a_study_whose_loop_is_the_users_checks_a_simulator_that_it_is_given():
    calibrate(Line(), 4)
    arguments = {"a": (0, 5)}, {"y": 2 * TIMES}
    calib.Study(*arguments, store="s.calib").close()
    calib.Study(*arguments, store="s.calib", simulator=Line()).close()
    with pytest.raises(calib.StoreError, match="simulator has changed"):
        calib.Study(*arguments, store="s.calib", simulator=Line(2))


@pytest.mark.parametrize("switch_at", [9, 13])  # in the search, and for the confirming run
def test_a_run_that_contradicts_the_stored_ones_stops_the_study(switch_at):
    with pytest.raises(calib.SimulatorError, match=f"Run {switch_at}, with loss .*contradicts"):
        calibrate(Line(switch_at=switch_at), 14)
    assert "do not trust this result" in calib.load("s.calib").notes[0]
    with pytest.raises(calib.StoreError, match="simulator has changed"):
        calibrate(Line(2), 14)
    fit = calibrate(Line(), 14)
    for a, outputs in zip(fit.runs["a"], fit.outputs, strict=True):
        np.testing.assert_allclose(outputs["y"], a * TIMES)
    assert len(fit.runs) == 14 and "simulator" not in str(fit.notes)


def test_the_report_shows_a_contradiction():
    with pytest.raises(calib.SimulatorError):
        calibrate(Line(switch_at=9), 14)
    assert "do not trust this result" in calib.load("s.calib").report("r.html").read_text("utf-8")


def test_a_cliff_in_the_outputs_is_no_change():
    fit = calibrate(lambda params: params["a"] * TIMES * (1 + (1.99 < params["a"] < 2)), 14)
    assert fit.runs["loss"].iloc[-4:].max() > 0.9 and "simulator" not in str(fit.notes)


def test_without_the_simulator_a_contradiction_is_noted():
    simulator = Line(switch_at=9)
    with calib.Study(
        {"a": (0, 5)}, 2 * TIMES, budget=12, method=Sweep(), store=":memory:"
    ) as study:
        for trial in study:
            study.tell(trial, simulator(trial.params, trial.seed))
        assert "contradicts" in study.result().notes[0]


def build(factor, extra=""):
    program = f"BEGIN{{srand($2); for(i=0;i<10;i++) print {factor}*$1*i + rand()}}"
    Path("model.sh").write_text(f'#!/bin/sh\n{extra}\nawk "{program}"\n')
    Path("model.sh").chmod(0o755)


@posix
def test_a_noisy_program_rebuilt_in_mid_study_is_noticed(monkeypatch):
    monkeypatch.setattr("calib.study.watch._POLLING_SHARE", 1.0)
    build(1)
    command = ["./model.sh", "{a}", "{seed}"]
    edits = iter([None, None, lambda: build(1, "# a comment"), None, None, lambda: build(1.01)])

    def editing(outputs):
        return (next(edits, None) or bool)() or True

    with pytest.raises(calib.SimulatorError, match=r"'model\.sh' changed in mid-study"):
        calibrate(Command(command), 12, condition=editing)
    assert len(calib.load("s.calib").runs) < 8


@posix
def test_a_report_in_a_copied_folder_is_no_change_and_a_real_one_names_its_file():
    def model():
        return Command(["./model.sh", "{a}", "{seed}"], copy=["."])

    build("$(cat k.dat)")
    Path("k.dat").write_text("1")
    calibrate(model(), 3)
    Path("report.html").touch()
    assert not [note for note in calibrate(model(), 4).notes if "simulator" in note]
    Path("k.dat").write_text("2")
    with pytest.raises(calib.StoreError, match=r"differs in 'k\.dat'\."):
        calibrate(model(), 5)


def test_attributes_of_the_users_own_are_not_taken_for_hooks():
    simulator = Mock(side_effect=lambda params: params["a"] * TIMES, received=[], fingerprint="abc")
    assert calibrate(simulator, 2).runs["status"].tolist() == ["ok"] * 2


NOISES = {
    "one number": lambda rng: rng.normal(size=1),
    "white": lambda rng: rng.normal(size=30),
    "random walk": lambda rng: rng.normal(size=30).cumsum(),
    "small counts": lambda rng: rng.poisson(0.7, 2).astype(float),
    "die-outs": lambda rng: rng.poisson(100 * (rng.random() < 0.5), 20).astype(float),
}


@pytest.mark.parametrize("noise", NOISES)
def test_noise_that_ignores_the_seed_is_seldom_refused_and_a_large_shift_mostly_is(noise):
    rng, trials = np.random.default_rng(0), 200
    draw = NOISES[noise]

    def refused(shift):
        known = [draw(rng) for _ in range(8)]
        reference = Reference(known[0], np.asarray, known[1:3], known[3:])
        return examine(reference, lambda: draw(rng) + shift).change is not None

    assert sum(refused(0) for _ in range(trials)) <= stats.binom.ppf(0.999, trials, 0.005)
    assert sum(refused(1000) for _ in range(20)) >= 18


@given(npst.arrays(float, npst.array_shapes(max_dims=2)), st.data())
def test_outputs_differ_exactly_when_an_entry_does(values, data):
    assert not differences({"y": values}, {"y": values.copy()})
    changed, at = values.copy(), data.draw(st.integers(0, values.size - 1))
    changed.flat[at] = 1.0 if np.isnan(values.flat[at]) else np.nan
    assert list(differences({"x": 1, "y": values}, {"x": 1, "y": changed})) == ["y"]
