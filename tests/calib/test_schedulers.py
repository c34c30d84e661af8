"""Batch jobs on a stand-in scheduler of three shell scripts. test_slurm.py has the real one."""

import json
import os
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import calib
from calib.cli import app
from calib.execution import on_scheduler, threads
from calib.execution.choosing import make_runner
from calib.execution.schedulers import job_id

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="jobs are bash scripts")
RANGES, OBSERVED = {"a": (0, 1), "b": (0, 1)}, [0.3, 0.9, 1.5]
COMMANDS = {
    "submit": """
        if [ -e full ]; then echo "too many jobs" >&2; exit 1; fi
        echo x >> submitted; id=$(($(wc -l < submitted))); : > queue/$id
        (
            while [ -e hold ] && [ -e queue/$id ]; do sleep 0.05; done
            [ -e queue/$id ] || exit
            NCPUS=3 "$1" & echo $! > queue/$id; wait; rm -f queue/$id
        ) &
        echo "Welcome to cluster 7"; echo "Job <$id> is submitted"
    """,
    "status": "if [ -e down ]; then echo x >> down; exit 1; fi; echo JOBID; ls queue",
    "cancel": 'pid=$(cat queue/$1); if [ -n "$pid" ]; then kill $pid; else rm queue/$1; fi',
}


@pytest.fixture(autouse=True)
def stand_in(scratch_directory, monkeypatch):
    Path("queue").mkdir()
    for name, text in COMMANDS.items():
        Path(f"{name}.sh").write_text(text)
    monkeypatch.setattr(on_scheduler, "_QUEUE_PACE", (0.05, 0.05, 0))
    monkeypatch.setattr(on_scheduler, "_FILE_PACE", (0.02, 0.02, 0))
    monkeypatch.setattr(calib.Scheduler, "seconds_to_appear", 0.01)
    monkeypatch.setattr(sys, "path", list(sys.path))
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])
    sys.modules.pop("batch_model", None)
    drain()


def scheduler(**options):
    return calib.Scheduler("sh submit.sh {script}", "sh status.sh", "sh cancel.sh", **options)


def line(params, seed):
    factor = float(Path("factor").read_text()) if Path("factor").exists() else 1
    return [factor * (params["a"] + params["b"] * x) for x in range(3)]


def calibrate(simulator=line, budget=2, detach=False, **options):
    options = {"store": "s.calib", "workers": 2, "executor": scheduler(detach=detach)} | options
    return calib.calibrate(simulator, RANGES, OBSERVED, budget=budget, **options)


def detach(simulator=line, **options):
    with pytest.raises(calib.Detached) as raised:
        calibrate(simulator, detach=True, **options)
    return str(raised.value)


def until(test):
    deadline = time.monotonic() + 60
    while not test():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def queued():
    return sorted(path.name for path in Path("queue").iterdir())


def drain():
    Path("hold").unlink(missing_ok=True)
    until(lambda: not queued())


def submitted():
    return len(Path("submitted").read_text().split()) if Path("submitted").exists() else 0


def statuses():
    return list(calib.load("s.calib").runs["status"])


def test_every_end_of_a_run_is_recorded_by_its_job(monkeypatch):
    def varied(params, seed):
        print("chatter")
        match params["end"]:
            case "raise":
                raise KeyError("oops")
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                time.sleep(600)
            case "return":
                return os.environ["OMP_NUM_THREADS"], os.environ["MKL_NUM_THREADS"]
        return None

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    executor, ended = scheduler(setup="export MKL_NUM_THREADS=2"), {}
    with closing(make_runner(varied, executor=executor, timeout=1)) as runner:
        for end in ["return", "raise", "crash", "hang", "none"]:
            runner.submit(calib.Trial(0, {"end": end}, 0))
        while len(ended) < 5:
            runner.wait()
            ended |= {one.trial.params["end"]: one for one in runner.collect()}
    assert ended["return"].outputs == ("3", "2")
    assert "KeyError: 'oops'" in ended["raise"].failure and "chatter" in ended["raise"].failure
    assert "exit status -9" in ended["crash"].failure
    assert ended["hang"].failure.endswith("timeout of 1 s.")
    assert "returned None" in ended["none"].failure
    assert (submitted(), queued(), list(Path("calib-runs").iterdir())) == (5, [], [])


def test_detached_calls_adopt_collect_and_come_to_rest():
    Path("hold").touch()
    assert detach(budget=3) == detach(budget=3) == "2 jobs are on the cluster."
    assert submitted() == 2
    drain()
    assert detach(budget=3) == "1 job is on the cluster."
    drain()
    assert "to check that the simulator" in detach(budget=3)
    drain()
    fit = calibrate(budget=3, detach=True)
    assert fit.outputs == [line(run.params, 0) for run in fit.records]
    assert calibrate(budget=3, detach=True).best == fit.best
    assert submitted() == 4 and not Path("s.calib-inbox").exists()

    Path("factor").write_text("2")  # unseen by the fingerprint, but the study has been at rest
    assert "to check that the simulator" in detach(budget=5)
    drain()
    while True:
        with pytest.raises((calib.Detached, calib.StoreError)) as raised:
            calibrate(budget=5, detach=True)
        if raised.type is not calib.Detached:
            break
        drain()
    assert "has changed" in str(raised.value) and statuses() == ["ok"] * 3
    Path("factor").unlink()  # the refusal's answers must not be used again
    assert "to check that the simulator" in detach(budget=5)
    drain()
    assert "to check" not in detach(budget=5)


def test_a_detached_study_stops_at_a_loss_and_stays_at_rest():
    def exact(params, seed):
        return [value + 0.01 for value in line(params, seed)]

    options = {"simulator": exact, "budget": 50, "until": 10.0, "workers": 1}  # reached at once
    for _ in range(4):  # the search, two confirmations (it is not known to be exact), and a check
        with suppress(calib.Detached):
            calibrate(detach=True, **options)
        drain()
    fit, jobs = calibrate(detach=True, **options), submitted()
    assert fit.stopped == "loss" and len(fit.runs) + 1 == jobs <= 4
    assert calibrate(detach=True, **options).stopped == "loss" and submitted() == jobs


def test_a_time_limit_runs_on_between_detached_calls(monkeypatch):
    clock = SimpleNamespace(time=lambda: 1e9)
    monkeypatch.setattr("calib.study.stopping.time", clock)
    options = {"budget": 50, "until": "1 hour"}
    Path("hold").touch()
    detach(**options)
    clock.time = lambda: 1e9 + 3601
    assert detach(**options) == "2 jobs are on the cluster."  # they are not cut off
    drain()
    for _ in range(2):
        fit = calibrate(detach=True, **options)
        assert (fit.stopped, statuses(), submitted()) == ("time", ["ok", "ok"], 2)


def test_an_edit_between_detached_calls_is_checked():
    def edited(params, seed):
        return line(params, seed)

    detach(budget=4)
    drain()
    assert "to check that the simulator" in detach(edited, budget=4)
    drain()
    assert "to check" not in detach(edited, budget=4)
    assert "gave the same outputs" in " ".join(calib.load("s.calib").notes)


def test_a_noisy_simulators_file_that_is_edited_between_detached_calls_mixes_no_runs():
    def noisy(params, seed):
        return [value + seed % 7 / 100 for value in line(params, seed)]

    def to_the_end():
        while True:
            drain()
            with suppress(calib.Detached):
                return calibrate(noisy, budget=3, detach=True)

    detach(noisy, budget=3)
    drain()
    Path("factor").write_text("1.01")
    with pytest.raises(calib.StoreError, match="has changed"):
        to_the_end()
    assert "do not trust this result" in str(calib.load("s.calib"))
    Path("factor").unlink()
    fit = to_the_end()
    assert fit.outputs == [noisy(run.params, run.seed) for run in fit.records]
    assert "do not trust" not in str(fit)


def test_a_broken_simulator_does_not_spend_a_detached_budget(monkeypatch):
    monkeypatch.setattr("calib.study.loop.PATIENCE_AT_FIRST", 3)
    Path("factor").write_text("typo")
    for _ in range(2):
        detach(budget=50)
        drain()
    with pytest.raises(calib.SimulatorError, match=r"(?s)4 runs in a row.*typo"):
        calibrate(budget=50, detach=True)
    assert statuses() == ["failed"] * 4


def test_a_job_that_is_ended_is_run_again_until_that_looks_like_its_runs_doing(monkeypatch):
    def pre_empted(params, seed):
        if params["a"] == 0.5 or not Path("once").exists():
            Path("once").touch() if params["a"] != 0.5 else None
            os.kill(os.getppid(), signal.SIGTERM)
            raise RuntimeError("as when the signal reaches a program first")
        return line(params, seed)

    monkeypatch.setattr(on_scheduler, "MOST_ATTEMPTS", 2)
    first, second = calibrate(pre_empted).records
    assert first.failure.endswith("The run's job was lost or cancelled 2 times.")
    assert second.status == "ok" and submitted() == 4


def test_a_scheduler_that_is_down_or_full_costs_no_run():
    Path("hold").touch()
    detach(budget=9, workers=1)
    Path("full").touch()
    assert "too many jobs" in detach(budget=9)
    Path("full").unlink()
    Path("down").touch()
    with pytest.raises(calib.SimulatorError, match=r"status\.sh"):
        calibrate(budget=9, detach=True)
    Path("down").unlink()
    assert detach(budget=9) == "2 jobs are on the cluster."
    assert submitted() == 2


def test_a_waiting_driver_outlasts_an_outage(caplog):
    def during_outage(params, seed):
        Path("down").touch()
        until(lambda: len(Path("down").read_text().split()) > 2)
        Path("down").unlink()
        return line(params, seed)

    calibrate(during_outage, budget=1)
    assert (statuses(), submitted()) == (["ok"], 1) and "will try again" in caplog.text


def test_a_fault_of_the_set_up_stops_the_study_and_fails_no_run():
    with pytest.raises(calib.SimulatorError, match=r"(?s)before they called.*no-such-module"):
        calibrate(budget=1, executor=scheduler(setup="no-such-module load"))
    assert statuses() == ["pending"]
    Path("full").touch()
    with pytest.raises(calib.SimulatorError, match="too many jobs"):
        calibrate(budget=1)
    with pytest.raises(calib.SimulatorError, match="no-such-command did not run"):
        calibrate(budget=1, executor=calib.Scheduler("true", "no-such-command", "true"))
    Path("full").unlink()
    assert calibrate(budget=1).records[0].status == "ok"


def test_ctrl_c_leaves_jobs_to_the_next_driver(monkeypatch, caplog):
    def ctrl_c(self, *others):
        if not others:
            raise KeyboardInterrupt

    Path("hold").touch()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(on_scheduler.OnScheduler, "wait", ctrl_c)
        calibrate()
    assert "2 jobs are left on the cluster" in caplog.text and queued() == ["1", "2"]
    threading.Timer(0.3, Path("hold").absolute().unlink).start()
    calibrate()
    assert (statuses(), submitted()) == (["ok"] * 2, 2)


def test_a_study_in_memory_takes_its_jobs_with_it():
    Path("hold").touch()
    with closing(make_runner(line, executor=scheduler())) as runner:
        runner.submit(calib.Trial(0, {}, 0))
        assert queued() == ["1"]
    assert queued() == []


def test_jobs_of_an_earlier_study_at_the_same_path_are_cancelled():
    Path("hold").touch()
    detach()
    Path("s.calib").unlink()
    detach()
    assert queued() == ["3", "4"]


STUDY = """
budget = 1
simulator.function = "batch_model.py:simulate"
parameters.a = [0, 1]
observed.values.y = 0.4
"""
EXECUTOR = """
[executor]
submit = "sh submit.sh {script}"
status = "sh status.sh"
cancel = ["sh", "cancel.sh", "{id}"]
"""


def command(*arguments, study=None, code=0):
    Path("batch_model.py").write_text("def simulate(params):\n    return {'y': params['a']}\n")
    if study is not None:
        Path("study.toml").write_text(study)
    result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


def test_the_command_line_checks_detaches_and_cancels():
    assert command("check", study=STUDY + EXECUTOR)["loss"] == pytest.approx(0.25)
    Path("hold").touch()
    assert command("run", "--detach")["state"] == command("status")["state"] == "detached"
    assert command("cancel") == {"cancelled": 1} and not queued()
    assert command("status")["state"] == "stopped"
    drain()
    assert command("run")["state"] == "finished" and submitted() == 3


@pytest.mark.parametrize(
    ("executor", "words"),
    [
        ("", "names no scheduler"),
        ('executor = "slrum"', "Did you mean 'slurm'"),
        ('executor = { type = "slurm", wait = true }', "'wait'"),
        ('executor = { type = "slurm", c = 4 }', "long name"),
        ('executor = { type = "slurm", workers = 4 }', "top of the file"),
        ('executor = { type = "slurm", setup = 4 }', "must be text"),
        ('executor = { submit = "a", status = "b" }', "'cancel'"),
        ('executor = { submit = "a", status = "b {id}", cancel = "c" }', "takes no id"),
        ('executor = { submit = "a {scrip}", status = "b", cancel = "c" }', "mean 'script'"),
        ('executor = "dask"', "exactly one of"),
        ('executor = { type = "dask", adress = "x" }', "mean 'address'"),
    ],
)
def test_mistakes_in_the_executor_are_named(executor, words):
    assert words in command("run", "--detach", study=STUDY + executor, code=2)["error"]
    assert not Path("study.calib").exists()


def test_dask_from_a_study_file_finds_its_model_and_gets_the_jobs_cores(monkeypatch):
    pytest.importorskip("distributed")
    Path("project").mkdir()
    Path("project/on_dask.py").write_text(
        "import distributed, os, pathlib, sys\n"
        "def cluster(**settings):\n"
        "    here, path = os.getcwd(), sys.path[:]\n"
        "    os.chdir('..'); sys.path[:] = [entry for entry in path if entry != here]\n"
        "    made = distributed.LocalCluster(**settings)  # as if started elsewhere\n"
        "    os.chdir(here); sys.path[:] = path\n"
        "    return made\n"
    )
    Path("project/threads_model.py").write_text(
        "import os\ndef simulate(params):\n"
        "    return {'y': int(os.environ['OMP_NUM_THREADS']) + int(open('data').read())}\n"
    )
    Path("project/data").write_text("10")
    Path("project/study.toml").write_text(
        STUDY.replace("batch_model", "threads_model")
        + '[executor]\ntype = "dask"\ncluster = "on_dask.py:cluster"\n[executor.settings]\n'
        + 'n_workers = 1\nthreads_per_worker = 2\nhost = "127.0.0.1"\n'
        + 'dashboard_address = "127.0.0.1:0"\nworker_dashboard_address = "127.0.0.1:0"\n'
        + "scheduler_kwargs.dashboard = false\n"
    )
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert command("run", "project/study.toml")["ok"] == 1
    assert calib.load("project/study.calib").outputs == [{"y": 14}]


@pytest.mark.parametrize(
    ("output", "option"),
    [
        ("*** JOB 487 ON vm CANCELLED AT 2027-01-02T12:59:09 DUE TO TIME LIMIT ***", "time."),
        ("Detected 1 oom_kill event in StepId=9.batch. Some of the step tasks have been", "mem."),
        ("*** JOB 486 ON vm CANCELLED AT 2027-01-02T12:57:59 DUE TO JOB REQUEUE ***", None),
        ("*** JOB 483 ON vm CANCELLED AT 2027-01-02T12:57:42 DUE TO NODE FAILURE, SEE", None),
    ],
)
def test_only_a_jobs_own_limits_fail_its_run(output, option):
    failure = calib.Slurm().limit_passed(f"slurmstepd-vm: error: {output}")
    assert (failure and failure.split()[-1]) == option


def test_detaching_needs_a_named_store():
    for store in (None, ":memory:"):
        with pytest.raises(ValueError, match="Name a file"):
            calibrate(detach=True, store=store)


def test_windows_is_told_what_to_use(monkeypatch):
    executor = scheduler()
    make_runner(line, executor=executor)  # so that nothing is imported under the other name
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="use Dask or workers"):
        patch.setattr(sys, "platform", "win32")
        make_runner(line, executor=executor)


@given(st.integers(1, 10**9))
def test_ids_are_found_in_what_schedulers_print(number):
    answers = [
        "{}\n",
        "{};cluster2\n",
        "Submitted batch job {}\n",
        "You have 12 hours left\nJob <{}> is submitted to queue <short-4>.\n",
        'Your job {} ("calib-3-77") has been submitted\n',
    ]
    assert {job_id(answer.format(number)) for answer in answers} == {str(number)}
    assert job_id(f"{number}.pbs01\n") == f"{number}.pbs01" and job_id("Denied\n") is None


@pytest.mark.parametrize(
    ("variables", "cores"),
    [
        ({}, None),
        ({"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "64"}, 4),
        ({"SLURM_CPUS_ON_NODE": "64"}, 64),
        ({"SLURM_CPUS_ON_NODE": "64", "SLURM_NTASKS": "128"}, 1),
        ({"NSLOTS": "6"}, 6),
    ],
)
def test_a_task_has_its_share_of_the_jobs_cores(variables, cores, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", variables)
        assert threads.job_cores() == cores
