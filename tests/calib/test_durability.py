"""No finished run is lost, overwritten or made again, and none is wasted."""

import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis.extra import numpy as npst
from typer.testing import CliRunner

import calib
from calib.cli import app, results
from calib.methods.base import Method, Proposal
from calib.records import locking, receipts, schema
from calib.records.store import Store
from calib.support import plain

RANGES, TIMES = {"a": (0, 5)}, np.arange(10.0)
OBSERVED = {"y": 2 * TIMES}


class Scatter(Method):
    def propose(self, history, state, rng):
        return Proposal(rng.random(history.space.dimension))


class Line:
    """It fails on the calls in `down`, and returns `extra` numbers that are not observed."""

    def __init__(self, down=(), extra=0):
        self.down, self.extra, self.seeds = down, extra, []

    def __call__(self, params, seed):
        self.seeds.append(seed)
        if len(self.seeds) - 1 in self.down:
            raise OSError("the licence server is down")
        return {"y": params["a"] * TIMES, "agents": np.full(self.extra, params["a"])}


def calibrate(simulator, budget, **options):
    options = {"budget": budget, "store": "s.calib", "method": Scatter()} | options
    return calib.calibrate(simulator, RANGES, OBSERVED, **options)


def statuses(store="s.calib"):
    return calib.load(store).runs["status"].tolist()


def interrupted_with_a_run_under_way():
    """The run ends after its driver has gone."""
    release, began = threading.Event(), threading.Event()

    class Interrupted(Scatter):
        def propose(self, history, state, rng):
            if history.asked and began.wait(30):
                raise KeyboardInterrupt
            return super().propose(history, state, rng)

    def slow(params, seed):
        began.set()
        release.wait(30)
        return Line()(params, seed)

    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(KeyboardInterrupt):
            calibrate(slow, 4, executor=pool, method=Interrupted())
        assert statuses() == ["pending"]
        release.set()


def test_a_run_that_ends_after_its_driver_is_collected():
    interrupted_with_a_run_under_way()
    assert statuses() == ["ok"]
    fit = calibrate(simulator := Line(), 4, same_simulator=True)
    assert simulator.seeds == fit.runs["seed"].tolist()[1:]
    assert [path.name for path in Path().glob("s.*")] == ["s.calib"]


def test_a_collected_run_is_checked_and_never_goes_to_another_study():
    def other(params):
        return params["a"] * TIMES + 1

    interrupted_with_a_run_under_way()
    with pytest.raises(calib.StoreError, match="simulator has changed"):
        calibrate(other, 4)
    Path("s.calib").unlink()
    assert calibrate(other, 1).outputs[0][0] == 1


@given(npst.arrays(npst.floating_dtypes() | npst.datetime64_dtypes(), (2, 300)))
def test_large_arrays_come_back_exactly_from_their_bytes(array):
    data = plain.encode({"a": array.T, "b": [array, "\0"]})
    assert isinstance(data, bytes) and len(data) < 2 * array.nbytes + 200
    np.testing.assert_array_equal(plain.loads(data)["a"], array.T, strict=True)
    np.testing.assert_array_equal(plain.loads(data)["b"][0], array, strict=True)


def test_a_receipt_that_was_cut_off_is_ignored():
    receipts.write(path := Path("receipt"), [1.0, 2.0], 3.0)
    whole = path.read_bytes()
    assert receipts.read(path) == ([1.0, 2.0], 3.0)
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        assert receipts.read(path) is None


def test_where_locks_do_not_reach_no_run_is_overwritten_or_lost(monkeypatch):
    monkeypatch.setattr(locking, "acquire", lambda *_, **__: sqlite3.connect(":memory:"))
    with calib.Study(RANGES, OBSERVED, store="s.calib") as one:
        trials = one.ask(), one.ask()
        with calib.Study(RANGES, OBSERVED, store="s.calib") as other:
            other.tell(other.ask(), TIMES)
            for trial in trials:
                with pytest.raises(calib.StoreError, match="Another study has written"):
                    one.tell(trial, 3 * TIMES)
            with pytest.raises(calib.StoreError, match="Another study has written"):
                one.ask()
    assert [outputs[1] for outputs in calib.load("s.calib").outputs] == [1, 3]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_that_outlives_its_driver_holds_no_lock():
    script = (
        "import os, sys, pathlib; from calib.records import locking\n"
        "lock = locking.acquire(pathlib.Path('s.calib'), 0); print(flush=True); input()\n"
        "os._exit(0) if os.fork() else sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as driver:
        driver.stdout.readline()
        assert locking.in_use(Path("s.calib"))
        driver.stdin.write(b"\n")
        driver.wait(30)
        assert not locking.in_use(Path("s.calib"))


@pytest.mark.parametrize("extra", [3000, 30_000])  # held in memory, and left on disk
def test_a_store_that_was_cut_off_says_why_and_gives_up_what_is_whole(extra):
    whole = calibrate(Line(extra=extra), 6).runs
    Path("copy.calib").write_bytes(Path("s.calib").read_bytes()[: -3 * 4096])
    copy = calib.load("copy.calib")
    assert copy.runs["status"].tolist() == ["ok"] * 5 + ["pending"]
    assert "copy.calib-journal" in copy.notes[0] and "5 finished runs" in copy.notes[0]
    resumed = calibrate(simulator := Line(extra=extra), 6, store="copy.calib")
    assert len(simulator.seeds) == 1 + 1 and resumed.runs.equals(whole)
    assert statuses("copy.calib") == ["ok"] * 6 and list(Path().glob("copy.calib-damaged-*"))
    Path("stump.calib").write_bytes(Path("s.calib").read_bytes()[:4096])
    with pytest.raises(calib.StoreError, match=r"stump\.calib-journal"):
        calib.load("stump.calib")


@pytest.mark.parametrize("spilled", [False, True])
def test_a_copy_made_at_any_moment_of_a_write_keeps_the_runs_before(spilled):
    """SQLite writes its pages in order, but may have put new ones at the end beforehand."""
    with calib.Study(RANGES, OBSERVED, store="s.calib", method=Scatter()) as study:
        for _ in range(5):
            trial, before = study.ask(), Path("s.calib").read_bytes()
            study.tell(trial, Line(extra=9000)(trial.params, 0))
    after = Path("s.calib").read_bytes()
    changed = [at for at in range(0, len(after), 4096) if after[at:][:4096] != before[at:][:4096]]
    for end in changed:
        rest = (before + after[len(before) :] * spilled)[end:]
        Path("copy.calib").write_bytes(after[:end] + rest)
        with closing(Store("copy.calib", writing=False)) as store:
            runs = store.read()[1]
        whole = [run for run in runs if run.status == "ok"]
        assert len(runs) == 5 and len(whole) >= 4
        assert all((run.outputs["agents"] == run.params["a"]).all() for run in whole)


def test_large_outputs_are_stored_as_bytes_and_stay_on_disk(monkeypatch):
    monkeypatch.setattr(schema, "_BYTES_IN_A_PART", 300_000)
    calibrate(Line(), 2, store=":memory:")  # so that imports are not counted
    each = 8 * 100_000
    tracemalloc.start()
    try:
        fits = [calibrate(Line(extra=100_000), budget) for budget in (20, 30)]
        fits.append(calib.load("s.calib"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * each and Path("s.calib").stat().st_size < 1.05 * 30 * each
    pickled = pickle.dumps(fits[0].records)
    for fit in fits:
        assert [outputs["agents"][-1] for outputs in fit.outputs] == fit.runs["a"].tolist()
    Path("s.calib").unlink()
    assert len(pickle.loads(pickled)[0].outputs["agents"]) == 100_000
    with pytest.raises(calib.StoreError, match="moved or changed"):
        _ = fits[0].records[0].outputs


def test_many_observed_outputs_give_the_history_that_memory_does():
    def simulator(params, seed):
        return {"y": np.linspace(0, params["a"], 20_000), "zero": np.full(3, params["a"] - 2)}

    observed = simulator({"a": 2.0}, 0)  # all zeros, so the scale follows the first runs
    stored, held = (
        calib.calibrate(
            simulator, RANGES, observed, budget=8, method=Scatter(), store=store
        ).history
        for store in ("s.calib", ":memory:")
    )
    np.testing.assert_array_equal(stored.outcomes, held.outcomes)
    assert stored.deterministic is held.deterministic is True


def test_the_status_of_a_large_store_reads_no_outputs(monkeypatch):
    def status():
        return CliRunner().invoke(app, ["status", "s.calib"], catch_exceptions=False).output

    monkeypatch.setattr(results, "_MOST_BYTES_READ", 0)
    monkeypatch.setattr(schema, "read_runs", None)
    with calib.Study(RANGES, OBSERVED, budget=6, store="s.calib", method=Scatter()) as study:
        assert "Running: 0 of 6" in status()
        for trial in study:
            if trial.id == 3:
                assert f"Loss {study.history().losses.min():.4g} (not yet" in status()
            study.tell(trial, trial.params["a"] * TIMES)
        fit = study.result()
    assert f"Finished: 6 of 6 runs done\nLoss {fit.loss:.4g} (confirmed)" in status()
    assert f"a = {fit.best['a']}" in status()


@pytest.mark.parametrize("name", ["format-1", "0.1.0-calibration", "0.1.0-policy"])
def test_format_1_is_read_in_place_and_migrated_whole_by_the_first_write(name):

    def content(store):
        facts, runs = store.read()
        return plain.dumps([facts, runs])

    path = Path(shutil.copy(Path(__file__).parent / f"stores/{name}.calib", "old.calib"))
    original = path.read_bytes()
    with closing(Store(path)) as store:
        before = content(store)
        assert path.read_bytes() == original
        store.write()
    with closing(Store(path, writing=False)) as store, closing(sqlite3.connect(path)) as database:
        assert content(store) == before and schema.pragma(database, "user_version") == 2


def test_a_typo_that_failed_every_run_costs_none_once_it_is_mended():
    for _ in range(2):
        with pytest.raises(calib.SimulatorError, match="KeyError"):
            calibrate(lambda params: params["A"], 10)
    assert calibrate(simulator := Line(), 10).runs["status"].tolist() == ["ok"] * 10
    assert len(simulator.seeds) == 10


def test_so_does_a_misnamed_output():
    with pytest.raises(calib.OutputMismatch):
        calibrate(lambda params: {"z": TIMES}, 4)
    assert calibrate(Line(), 4).runs["status"].tolist() == ["ok"] * 4


@pytest.mark.parametrize("down", [range(3, 9), range(6, 12)])
def test_the_runs_of_an_outage_are_made_again_once_it_is_over(down):
    before = calibrate(Line(down), 12).runs
    with pytest.raises(calib.SimulatorError, match="cannot run just now"):
        calibrate(Line(range(99)), 12)
    after = calibrate(simulator := Line(), 12).runs
    assert after["status"].tolist() == ["ok"] * 12 and len(simulator.seeds) == 1 + 6
    assert after[["a", "seed"]].equals(before[["a", "seed"]])


def test_failures_of_the_runs_own_are_tried_once_more_or_on_request():
    failing = set(calibrate(Line([1, *range(4, 10)]), 12).runs.query("status != 'ok'")["seed"])
    calls = []

    def simulator(params, seed):
        calls.append(seed)
        return None if seed in failing else Line()(params, seed)

    for total in (2, 3):  # a check each time, and the streak's last run once
        calibrate(simulator, 12)
        assert len(calls) == total and statuses().count("failed") == 7
    calibrate(Line(), 12, retry_failed=True)
    assert statuses() == ["ok"] * 12


def test_runs_that_were_cut_off_near_the_end_start_together():
    together = threading.Barrier(3, timeout=20)

    def simulator(params, seed):
        together.wait()
        return Line()(params, seed)

    with calib.Study(RANGES, OBSERVED, budget=3, store="s.calib") as study:
        list(study)
    with ThreadPoolExecutor(3) as pool:
        assert calibrate(simulator, 3, executor=pool).runs["status"].tolist() == ["ok"] * 3


@pytest.mark.parametrize("labelled", [False, True])
def test_a_first_run_that_ends_early_only_fails(labelled):

    observed = pd.Series([6.0, 18], [3, 9]) if labelled else 2 * TIMES

    def simulator(params):
        series = pd.Series(params["a"] * TIMES, TIMES)[: 6 if params["a"] > 2.4 else None]
        return series if labelled else series.to_numpy()

    fit = calib.calibrate(simulator, RANGES, observed, budget=14, store=":memory:")
    assert fit.runs["status"][0] == "failed" and fit.best["a"] == pytest.approx(2, rel=0.01)


def test_outputs_that_are_always_short_are_refused_and_kept():
    with pytest.raises(calib.OutputMismatch, match="9 values"):
        calibrate(lambda params: TIMES[:9], 50)
    assert len(calib.load("s.calib").outputs) == 8


class Stubborn(Method):
    def propose(self, history, state, rng):
        return Proposal(history.space.origin)


@pytest.mark.parametrize("method", ["auto", Stubborn()])
@pytest.mark.parametrize(
    ("parameters", "points"),
    [
        ({"i": calib.Integer(1, 2), "j": calib.Integer(1, 3)}, 6),
        ({"i": calib.Integer(1, 9, log=True)}, 9),
        ({"i": calib.Allocation(2, [2, 2, 2])}, 6),
    ],
)
def test_a_deterministic_search_ends_when_every_point_is_tried(method, parameters, points):
    def simulator(params):
        return (
            np.sqrt(np.hstack(list(params.values())) + 0.5) @ np.ones((width, 3)) * weights(params)
        )

    def weights(params):
        return np.arange(1, 4) + np.sum(params["i"] * np.arange(1, 1 + np.size(params["i"]))) / 7

    width = sum(parameter.width for parameter in parameters.values())
    fit = calib.calibrate(simulator, parameters, [3, 6, 9], method=method, store=":memory:")
    assert len(np.unique(fit.history.points, axis=0)) == points
    assert len(fit.runs) <= points + 3 and fit.loss == fit.runs["loss"].min()
