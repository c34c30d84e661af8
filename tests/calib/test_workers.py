import ctypes
import importlib.util
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path

import cloudpickle
import numpy as np
import psutil
import pytest

import calib
from calib.execution import guard, workers
from calib.execution.choosing import make_runner

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses signals and sh")
RANGES, OBSERVED = {"a": (0, 1), "b": (0, 1)}, [0.3, 0.9, 1.5]
STUBBORN = ["sh", "-c", "trap '' TERM; echo $$ >> pids; exec sleep 600"]


@pytest.fixture(autouse=True)
def by_value():
    """So that no worker spends a second on importing this file."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def line(params, seed):
    return [params["a"] + params["b"] * x for x in range(3)]


def calibrate(simulator, **options):
    options = {"store": ":memory:", "until": "budget"} | options  # the data can be matched exactly
    return calib.calibrate(simulator, RANGES, OBSERVED, **options)


def run_each(simulator, values, **options):
    """One run after another on the same runner, each with a value for `x`."""
    ended = []
    with closing(make_runner(simulator, **{"workers": 1} | options)) as runner:
        for number, value in enumerate(values):
            runner.submit(calib.Trial(number, {"x": value}, number))
            runner.wait()
            ended += runner.collect()
    return ended


def note(file, text):
    with Path(file).open("a") as log:
        log.write(f"{text}\n")


def noted(file):
    return [int(word) for word in Path(file).read_text().split()] if Path(file).exists() else []


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pids):
    def alive(pid):
        try:
            return guard.alive(psutil.Process(pid))
        except psutil.NoSuchProcess:
            return False

    until(lambda: not any(map(alive, pids)), 20)
    return len(pids) > 0


def test_budget_37_on_eight_workers_is_37_different_calls_all_in_the_result():
    def logged(params, seed):
        note("seeds", seed)
        note("pids", os.getpid())
        until(lambda: len(noted("seeds")) >= 8)  # passes only if eight run at once
        return line(params, seed)

    fit = calibrate(logged, budget=37, workers=8)
    assert sorted(noted("seeds")) == sorted(set(fit.runs["seed"]))
    assert list(fit.runs["status"]) == ["ok"] * 37
    first = fit.runs[["a", "b"]].to_numpy()[:8]
    assert min(np.linalg.norm(p - q) for i, p in enumerate(first) for q in first[:i]) > 0.01
    assert fit.best == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.01)
    assert len(set(noted("pids"))) == 8 and gone(noted("pids"))


def test_a_slow_run_holds_up_no_other_and_has_no_timeout_unless_one_is_set():
    def first_is_slow(params, seed):
        if params == {"a": 0.5, "b": 0.5}:
            until(lambda: len(noted("seeds")) >= 8)
        note("seeds", seed)
        return line(params, seed)

    fit = calibrate(first_is_slow, budget=12, workers=2)
    assert set(fit.runs["status"]) == {"ok"}
    assert noted("seeds").index(fit.runs["seed"][0]) >= 8


def test_a_worker_and_an_executor_give_the_runs_of_this_process():
    def noisy(params, seed):
        return line(params, seed) + np.random.default_rng(seed).normal(0, 0.01, 3)

    here = calibrate(noisy, budget=8).runs
    assert calibrate(noisy, budget=8, workers=1).runs.equals(here)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert calibrate(noisy, budget=8, executor=pool).runs.equals(here)


@posix
def test_each_kind_of_crash_costs_one_run_and_gives_its_exit_status():
    def fragile(params):
        if params["x"] == "exit":
            note("pids", subprocess.Popen(["sleep", "600"], close_fds=False).pid)
            os._exit(7)
        if params["x"] == "segfault":
            ctypes.string_at(0)
        if params["x"] == "while sending":
            Connection._send = lambda pipe, data: os.write(pipe.fileno(), data[:8]) and os._exit(5)
            return 1
        return 1 / params["x"]

    ended = run_each(fragile, ["exit", "segfault", 0, 2, "while sending"])
    assert "exit status 7" in ended[0].failure
    assert f"exit status {-signal.SIGSEGV}" in ended[1].failure
    assert "ZeroDivisionError" in ended[2].failure and "in fragile" in ended[2].failure
    assert (ended[3].outputs, ended[3].failure) == (0.5, None)
    assert "exit status 5" in ended[4].failure
    assert gone(noted("pids"))


@posix
def test_a_timeout_ends_the_whole_tree_and_spares_the_time_to_load():
    class Hanging:
        def __reduce__(self):
            return lambda: time.sleep(1.1) or hanging, ()

        def __call__(self, params): ...

    def hanging(params):
        if params["x"]:
            note("pids", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
            subprocess.run(["sh", "-c", "sleep 600 & echo $! >> pids"])  # an orphan
            subprocess.run(STUBBORN)
        return 1.0

    quick, hung = run_each(Hanging(), [False, True], timeout=1)
    assert quick.outputs == 1.0
    assert "timeout of 1 s" in hung.failure
    assert len(noted("pids")) == 3 and gone(noted("pids"))


def test_a_worker_that_dies_between_runs_costs_none():
    with closing(make_runner(lambda params: os.getpid(), workers=1)) as runner:
        for number in range(2):
            runner.submit(calib.Trial(number, {}, 0))
            runner.wait()
            (finished,) = runner.collect()
            assert finished.failure is None
            psutil.Process(finished.outputs).kill()
            until(lambda pid=finished.outputs: not psutil.pid_exists(pid))


def test_a_worker_that_keeps_growing_is_replaced(monkeypatch):
    monkeypatch.setattr(workers, "GROWTH_ALLOWED", 100_000_000)
    kept = []

    def leaky(params):
        kept.append(b"x" * params["x"])
        return os.getpid()

    pids = [run.outputs for run in run_each(leaky, [0, 0, 60_000_000, 60_000_000, 0])]
    assert len(set(pids[:4])) == 1 and pids[4] != pids[0] and gone(pids)


def test_threads_are_limited_to_the_workers_share(monkeypatch):
    def threads(params):
        from threadpoolctl import threadpool_info

        np.ones((2, 2)) @ np.ones(2)
        return [pool["num_threads"] for pool in threadpool_info()], dict(os.environ)

    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    monkeypatch.setenv("MKL_NUM_THREADS", "2")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert set(run_each(threads, [0], workers=8)[0].outputs[0]) == {1}
    limits = run_each(threads, [0], workers=2)[0].outputs[1]
    assert (limits["OMP_NUM_THREADS"], limits["MKL_NUM_THREADS"]) == ("4", "2")


def test_a_function_from_a_file_outside_the_path_travels(monkeypatch):
    Path("elsewhere").mkdir()
    Path("elsewhere/far.py").write_text("def half(x): return x / 2\nrun = lambda p: half(p['x'])")
    spec = importlib.util.spec_from_file_location("far", "elsewhere/far.py")
    monkeypatch.setitem(sys.modules, "far", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    assert run_each(module.run, [3])[0].outputs == 1.5


def test_outputs_that_cannot_be_pickled_still_arrive():
    (ended,) = run_each(lambda params: {"y": 2.0, "lock": threading.Lock()}, [0])
    assert ended.outputs["y"] == 2.0


def test_a_simulator_that_cannot_travel_is_refused_and_burns_no_run():
    lock = threading.Lock()
    with pytest.raises(calib.SimulatorError, match="cannot be sent to a worker"):
        calibrate(lambda params: lock, workers=2)

    class Unloadable:
        def __reduce__(self):
            return __import__, ("not_installed_there",)

        def __call__(self, params): ...

    with pytest.raises(calib.SimulatorError, match=r"cannot load.*not_installed_there"):
        calibrate(Unloadable(), workers=1, store="s.calib")
    assert list(calib.load("s.calib").runs["status"]) == ["pending"]


@pytest.mark.parametrize(
    "options",
    [
        *({"workers": count} for count in (0, 1.5, 10**6)),
        *({"timeout": seconds} for seconds in (0, "1", float("nan"))),
        *({"executor": executor} for executor in ("dask", ThreadPoolExecutor)),
    ],
)
def test_bad_arguments_are_refused_before_a_store_is_made(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is"):
        calibrate(line, store="s.calib", **options)
    assert not Path("s.calib").exists()


SCRIPT = """
import ctypes, os, signal, subprocess, calib

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits 'ignore'

def note(file, text):
    with open(file, "a") as log:
        log.write(f"{{text}}\\n")

def simulate(params, seed):
    if os.path.exists("hang") and len(open("seeds").readlines()) >= 4:
        note("pids", os.getpid())
        subprocess.Popen({stubborn})
        ctypes.PyDLL(None).sleep(600)  # holds the interpreter's lock
    note("seeds", seed)
    return [params["a"], params["a"] + params["b"], params["a"] + 2 * params["b"]]

note("mains", os.getpid())
calib.calibrate(lambda params, seed: simulate(params, seed), {ranges}, {observed},
                budget=30, until="budget", workers=4, store="s.calib")
"""


@posix
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_script_without_a_main_guard_stopped_with_four_runs_pending(stop):
    Path("script.py").write_text(SCRIPT.format(stubborn=STUBBORN, ranges=RANGES, observed=OBSERVED))
    Path("hang").touch()
    Path("seeds").touch()
    with subprocess.Popen([sys.executable, "script.py"], start_new_session=True) as driver:
        try:
            until(lambda: len(noted("pids")) == 8)
            family = [child.pid for child in psutil.Process(driver.pid).children(recursive=True)]
            os.killpg(driver.pid, stop)
            driver.wait(60)
        finally:
            driver.kill()
    assert gone(family) and len(noted("mains")) == 1
    before = calib.load("s.calib").runs
    assert (before["status"] == "pending").sum() == 4
    assert set(before["seed"][before["status"] == "ok"]) == set(noted("seeds"))

    def resumed(params, seed):
        note("seeds", seed)
        return line(params, seed)

    after = calibrate(resumed, budget=30, store="s.calib", same_simulator=True).runs
    assert after[["seed", "a", "b"]][: len(before)].equals(before[["seed", "a", "b"]])
    assert sorted(noted("seeds")) == sorted(after["seed"])


def test_ctrl_c_during_a_proposal_keeps_the_run_that_ended_meanwhile():
    release = threading.Event()

    class Interrupted(calib.methods.Method):
        def propose(self, history, state, rng):
            if history.asked:
                release.set()
                pool.shutdown()
                raise KeyboardInterrupt
            return calib.methods.base.Proposal(history.space.origin)

    def waiting(params, seed):
        release.wait()
        return line(params, seed)

    with ThreadPoolExecutor(2) as pool, pytest.raises(KeyboardInterrupt):
        calibrate(waiting, executor=pool, method=Interrupted(), store="s.calib")
    assert list(calib.load("s.calib").runs["status"]) == ["ok"]


@pytest.mark.parametrize("where", ["workers", "executor"])
def test_a_run_that_ends_during_a_proposal_is_stored_before_the_proposal_ends(where):
    class Slow(calib.methods.Method):
        def propose(self, history, state, rng):
            if history.asked == 1:
                Path("thinking").touch()
                until(lambda: calib.load("s.calib").records[0].status == "ok", 30)
                assert len(history) == 0  # the method's view stays as it was
            return calib.methods.base.Proposal(rng.random(2))

    def waiting(params, seed):
        until(Path("thinking").exists)
        return line(params, seed)

    with ThreadPoolExecutor(2) as pool:
        options = {"workers": 2} if where == "workers" else {"executor": pool}
        fit = calibrate(waiting, method=Slow(), budget=2, store="s.calib", **options)
    assert list(fit.runs["status"]) == ["ok"] * 2


def test_threads_may_share_a_study():
    def work(study):
        for trial in study:
            study.tell(trial, line(trial.params, trial.seed))

    with calib.Study(RANGES, OBSERVED, budget=16, store="s.calib") as study:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, [study] * 4))
        runs = study.result().runs
    assert list(runs["status"]) == ["ok"] * 16 and runs.equals(calib.load("s.calib").runs)


def test_a_reused_array_does_not_change_the_runs_before():
    buffer = np.zeros(1)

    def filling(params):
        buffer[:] = params["x"]
        return buffer

    assert [run.outputs[0] for run in run_each(filling, [1, 2], workers=None)] == [1, 2]


def test_quick_failures_do_not_stop_a_study_whose_slow_runs_succeed():
    calls = iter(range(100))

    def uneven(params, seed):
        call = next(calls)
        if call == 0:
            until(lambda: (calib.load("s.calib").runs["status"] == "failed").sum() >= 8)
        return None if 1 <= call <= 8 else line(params, seed)

    with ThreadPoolExecutor(2) as pool:
        fit = calibrate(uneven, budget=14, executor=pool, store="s.calib")
    assert (fit.runs["status"] == "ok").sum() == 6


def test_a_broken_simulator_stops_the_study_early():
    with ThreadPoolExecutor(4) as pool, pytest.raises(calib.SimulatorError, match="ZeroDivision"):
        calibrate(lambda params: 1 / 0, executor=pool, store="s.calib")
    assert 8 <= len(calib.load("s.calib").runs) <= 11


def test_a_pool_that_breaks_leaves_its_runs_pending():
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        pytest.raises(calib.SimulatorError, match="executor has stopped"),
    ):
        calibrate(lambda params: os._exit(1), executor=pool, store="s.calib")
    assert list(calib.load("s.calib").runs["status"]) == ["pending"]


def test_dask_survives_a_killed_worker_and_times_out_a_run():
    distributed = pytest.importorskip("distributed")

    def once_fatal(params, seed):
        note("pids", os.getpid())
        if len(noted("pids")) >= 6 and not noted("victim"):
            note("victim", seed)
            psutil.Process().parent().kill()
            time.sleep(600)
        return line(params, seed)

    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        distributed.Client(cluster) as client,
    ):  # fmt: skip
        fit = calibrate(once_fatal, budget=20, executor=client)
        assert list(fit.runs["status"]) == ["ok"] * 20
        assert noted("victim")[0] in set(fit.runs["seed"])
        assert len(set(noted("pids"))) >= 2 and os.getpid() not in noted("pids")
        (parent,) = run_each(lambda params: os.getppid(), [0], executor=client.get_executor())
        assert parent.outputs in client.run(os.getpid).values()  # so it cannot hold their GIL
        assert make_runner(line, executor=client.get_executor()).capacity() == sum(
            client.nthreads().values()
        )
        (hung,) = run_each(lambda params: time.sleep(600), [0], executor=client, timeout=0.2)
        assert "timeout of 0.2 s" in hung.failure
        assert client.submit(abs, -1).result() == 1


@posix
def test_a_short_soak(tmp_path):
    from benchmarks.parallel.soak import soak

    found = soak(tmp_path, runs=36, kills=2)
    assert (found["runs"], found["kills"]) == (36, 2) and found["crashed"] > 0
    faults = ["wrong", "lost", "finished runs made again", "drivers that left a process"]
    assert [found[fault] for fault in faults] == [0] * 4


@posix
def test_a_full_disk_is_explained_and_the_study_resumes(tmp_path):
    from benchmarks.parallel.soak import fill_disk

    found = fill_disk(tmp_path, runs=32)
    assert "Earlier runs are safe. Check that the disk has room" in found["error"]
    assert 0 < found["runs when full"] < found["runs after resuming"] == 32
    assert not found["lost"] and not found["left a process"]


@posix
def test_a_worker_that_is_writing_a_receipt_outlives_its_killed_driver():
    Path("script.py").write_text(
        textwrap.dedent(f"""
            import os, time, numpy, calib
            class Slow:
                def __array__(self, *_, **__):
                    os.kill(os.getppid(), 9)
                    time.sleep(1)
                    return numpy.array({OBSERVED})
            calib.calibrate(lambda p: Slow(), {RANGES}, {OBSERVED}, workers=1, store="s.calib")
        """)
    )
    # The pipe ends once every process that inherited it has.
    assert subprocess.run([sys.executable, "script.py"], capture_output=True).returncode == -9
    assert list(calib.load("s.calib").runs["status"]) == ["ok"]


def test_a_worker_that_is_lost_after_its_run_has_returned_costs_none():
    def fatal_to_send(params, seed):
        Connection._send = lambda pipe, data: os._exit(5)
        return line(params, seed)

    fit = calibrate(fatal_to_send, budget=1, workers=1, store="s.calib")
    assert list(fit.runs["status"]) == ["ok"]


@posix
@pytest.mark.parametrize("when", ["starting", "running", "in a program"])
def test_ctrl_c_that_reaches_a_worker_too_leaves_its_run_pending(when):
    """As on Windows, or before a worker has left the terminal's process group."""

    def running(params):
        raise KeyboardInterrupt

    def die():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)

    class Starting:
        def __reduce__(self):
            return die, ()

        def __call__(self, params): ...

    def in_a_program(params):
        os.kill(os.getppid(), signal.SIGINT)
        raise RuntimeError("The program ended with exit status 130.")

    simulator = {"starting": Starting(), "running": running, "in a program": in_a_program}[when]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            calibrate(simulator, workers=1, store="s.calib")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert list(calib.load("s.calib").runs["status"]) == ["pending"]


@pytest.mark.parametrize("where", ["workers", "executor"])
def test_generators_outside_the_simulator_give_each_copy_its_own_noise(where, monkeypatch):
    Path("seeded_on_import.py").write_text(
        "import random, numpy\nrandom.seed(0)\nnumpy.random.seed(0)\n"
        "def draws(): return [random.random(), numpy.random.random()]"
    )
    monkeypatch.syspath_prepend(".")
    draws = importlib.import_module("seeded_on_import").draws
    held = {"deep": [np.random.default_rng(0)]}

    def noisy(params, seed):
        return [*draws(), held["deep"][0].random()]

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        options = {"workers": 2} if where == "workers" else {"workers": 2, "executor": pool}
        noise = np.array(calibrate(noisy, budget=3, **options).outputs)
    assert [len(set(column)) for column in noise.T] == [3, 3, 3]


@posix
def test_submitit_jobs_are_runs():
    submitit = pytest.importorskip("submitit")
    executor = submitit.AutoExecutor("jobs", cluster="local")
    assert list(calibrate(line, budget=2, executor=executor).runs["status"]) == ["ok"] * 2
