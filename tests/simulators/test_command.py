import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from simulators import Command, CommandError

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals or the POSIX shell")
SHOW_ARGUMENTS = "import sys, json; json.dump(sys.argv[1:], open('seen', 'w')); print(0)"


def program(source, *arguments, **settings):
    Path("model.py").write_text(source)
    return Command([sys.executable, "-S", "model.py", *arguments], **settings)


def folders():
    return list(Path("calib-runs/folders").iterdir())


def left(name):
    (folder,) = folders()
    return (folder / name).read_bytes()


def test_arguments_keep_every_digit_and_meet_no_shell():
    arguments = ["--x={x}", "{v}", "{doses[old]}", "{label}", "{seed}", "{{x}}", "${x}"]
    params = {
        "x": np.float64(0.1) + 0.2,
        "v": np.array([1e-300, 2.0]),
        "doses": {"old": np.int64(7)},
        "label": "a b; $(touch hit) {x}",
    }
    program(SHOW_ARGUMENTS, *arguments, keep=True)(params, 12)
    assert json.loads(left("seen")) == [
        *("--x=0.30000000000000004", "1e-300", "2.0", "7"),
        *("a b; $(touch hit) {x}", "12", "{x}", "${x}"),
    ]


def test_templates_json_environment_and_standard_input():
    Path("in.tpl").write_bytes(b'caf\xe9 {"a":{"b":{x}}}\r\n')
    model = program(
        "import os, sys; print(os.environ['X'], len(sys.stdin.buffer.read()))",
        templates={"sub/in.txt": "in.tpl"},
        json_file="p.json",
        stdin="sub/in.txt",
        env={"X": "{x}"},
        keep=True,
    )
    assert list(model({"x": 1 / 3, "v": np.arange(2)}, 5)) == [1 / 3, len(left("sub/in.txt"))]
    assert left("sub/in.txt") == b'caf\xe9 {"a":{"b":0.3333333333333333}}\r\n'
    assert json.loads(left("p.json")) == {"x": 1 / 3, "v": [0, 1], "seed": 5}


def test_a_dakota_driver():
    driver = """
import sys
rows = [line.split() for line in open(sys.argv[1])]
x = {label: float(value) for value, label in rows[1 : 1 + int(rows[0][0])]}
print(x['a'] * x['b'], 'product', x['a'], file=open(sys.argv[2], 'w'))
"""
    results = {"file": "r.out", "format": "dakota", "names": ["product", "same"]}
    model = program(driver, "p.in", "r.out", dakota_file="p.in", outputs=results, keep=True)
    assert model({"a": 1 / 3, "b": 2}, 9) == {"product": 2 / 3, "same": 1 / 3}
    assert left("p.in").decode().split() == [
        *("2", "variables", "0.3333333333333333", "a", "2", "b"),
        *("2", "functions", "1", "ASV_1:product", "1", "ASV_2:same"),
        *("2", "derivative_variables", "1", "DVV_1:a", "2", "DVV_2:b"),
        *("0", "analysis_components", "9", "eval_id", "0", "metadata"),
    ]


def test_the_value_recorded_is_the_one_that_the_program_got():
    Path("a.tpl").write_text("ptf ~\n~BETA        ~ ~beta ~ ~v[1] ~\n")
    model = program(
        "import sys; print(open('a').read(), *sys.argv[1:])",
        "{beta}",
        "{v[0]}",
        templates={"a": "a.tpl"},
    )
    params = {"beta": 2 / 3, "v": np.array([1 / 7, 10 / 7])}
    received = model.received(params)
    assert received["beta"] == 0.666667
    assert received["v"].tolist() == [1 / 7, 1.42857]
    assert params["v"][1] == 10 / 7
    assert list(model(params, 0)) == [0.666667, 0.666667, 1.42857, 0.666667, 1 / 7]
    assert program("", "{beta}").received({"beta": 2 / 3}) == {"beta": 2 / 3}


def test_runs_at_once_have_fresh_folders_and_leave_none():
    source = "import os, sys; print(len(os.listdir()), sys.argv[1]); open('litter', 'w')"
    model = pickle.loads(pickle.dumps(program(source, "{x}")))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda x: list(model({"x": x}, 1)), range(4)))
    assert results == [[2, x] for x in range(4)]  # the two logs
    assert folders() == []


def test_a_failure_names_folder_status_and_the_end_of_stderr():
    model = program("import sys; print('noise\\n' * 9999, 'no grid', file=sys.stderr); sys.exit(3)")
    with pytest.raises(CommandError, match=r"(?s)exit status 3.*no grid") as caught:
        model({}, 1)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, str(error.folder) in str(error)) == (3, True)
    assert len(str(error)) < 1000
    assert (error.folder / "stderr.log").read_text().count("noise") == 9999


@posix
def test_a_crash_names_its_signal():
    with pytest.raises(CommandError, match=r"exit status -9 \(Killed"):
        program("import os; print(1, flush=True); os.kill(os.getpid(), 9)")({}, 1)


@pytest.mark.parametrize("copy", [[], ["."], ["out"], ["out/r.csv"]])
def test_an_earlier_output_is_never_read_as_new(copy):
    Path("out").mkdir()
    Path("out/r.csv").write_text("day,cases\n1,2\n")
    model = program("", "./out/r.csv", copy=copy, outputs="out/r.csv")
    with pytest.raises(CommandError, match=r"out/r.csv, the program did not write"):
        model({}, 1)
    assert Path("out/r.csv").exists()


def test_indexed_outputs_come_back_as_series():
    source = "print('date,cases\\n2024-01-01,1.0D+03\\n2024-01-02,5', file=open('o.csv', 'w'))"
    cases = program(source, outputs="o.csv")({}, 1)["cases"]
    assert cases.to_dict() == {pd.Timestamp("2024-01-01"): 1000, pd.Timestamp("2024-01-02"): 5}


def test_files_are_found_from_the_directory_and_never_changed(monkeypatch):
    Path("home").mkdir()
    Path("home/helper.py").write_text("FACTOR = 2")
    Path("home/data.txt").write_text("21")
    Path("home/model.py").write_text(
        "import sys, helper; print(helper.FACTOR * int(open(sys.argv[1]).read()));"
        "open(sys.argv[1], 'w')"
    )
    model = Command([sys.executable, "-S", "model.py", "data.txt"], directory="home")
    monkeypatch.chdir("home")
    assert [model({}, seed) for seed in (1, 2)] == [42, 42]


def test_the_fingerprint_follows_program_and_templates_but_not_the_place():
    def fingerprint(directory="a", argument="-x"):
        command = [sys.executable, "m.py", argument]
        outputs = {"file": "out", "instructions": "ins"}
        model = Command(
            command, templates={"in": "tpl"}, copy=["data"], outputs=outputs, directory=directory
        )
        return json.dumps(model.fingerprint())

    Path("a").mkdir()
    texts = {"m.py": "pass", "tpl": "{x}", "data": "1", "ins": "pif @\nl1 !y!"}
    for name, text in texts.items():
        Path("a", name).write_text(text)
    assert fingerprint(shutil.copytree("a", "b")) == fingerprint()
    seen = {fingerprint(), fingerprint(argument="-y")}
    for name, text in texts.items():
        Path("a", name).write_text(f"{text} w")
        seen.add(fingerprint())
    assert len(seen) == 6


@posix
def test_a_shell_only_on_request_and_no_text_for_it_to_run():
    Path("data").write_text("5\n")
    model = Command("echo {x} | cat - data", shell=True)
    assert list(model({"x": -1.5}, 0)) == [-1.5, 5]
    with pytest.raises(ValueError, match="shell would not take"):
        model({"x": "1; touch hit"}, 0)
    with pytest.raises(CommandError, match="none of its 1 lines"):
        Command("echo {x} | cat")({"x": 1}, 0)


@pytest.mark.parametrize(
    ("settings", "params", "message"),
    [
        ({}, {"bta": 1}, r"\{beta\}. There is no parameter 'beta'. Did you mean 'bta'"),
        ({}, {"beta": 1, "gamma": 2}, "'gamma' never reaches the program"),
        ({}, {"beta": np.nan}, "beta is nan"),
        ({"outputs": {"file": "o.csv", "indx": "day"}}, {}, "Did you mean 'index'"),
        ({"outputs": {"format": "dacota"}}, {}, "Did you mean 'dakota'"),
        ({"outputs": "../o.csv"}, {}, "inside the run's folder"),
        ({"outputs": "p.json", "json_file": "p.json"}, {}, "both an input"),
        ({"timeout": 0}, {}, "positive number"),
        ({"shell": True}, {}, "one string"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(settings, params, message):
    with pytest.raises(ValueError, match=message):
        program("", "{beta}", **settings)(params, 0)
    assert not Path("calib-runs").exists()


def test_a_missing_program_is_refused_at_once():
    with pytest.raises(FileNotFoundError, match=r"no program './absent'"):
        Command(["./absent"])


def test_there_is_no_timeout_unless_one_is_set():
    model = program("import sys, time; time.sleep(float(sys.argv[1])); print(1)", "{seconds}")
    assert [model({"seconds": seconds}, 0) for seconds in (0, 0, 1.5)] == [1, 1, 1]


# A script whose child ignores TERM, and on Linux leaves its session and is orphaned as well.
FAMILY = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
script = os.getpid()
if os.fork() == 0:
    if sys.platform == "linux":
        os.setsid()
        os.fork() and os._exit(0)
    open("pids.part", "w").write(f"{script} {os.getpid()}")
    os.rename("pids.part", sys.argv[1])
    time.sleep(60)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.01)
time.sleep(float(sys.argv[2]))
print(1)
"""


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def survivors():
    alive = []
    for pid in map(int, Path("pids").read_text().split()):
        try:
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                alive.append(pid)
        except psutil.NoSuchProcess:
            pass
    return alive


@posix
def test_a_timeout_ends_the_whole_tree_though_it_ignores_term():
    with pytest.raises(CommandError, match="timeout of 2 s") as caught:
        program(FAMILY, "{directory}/pids", "60", timeout=2)({}, 0)
    assert survivors() == []
    assert caught.value.folder.is_dir()


@posix
def test_nothing_outlives_a_run_that_succeeds():
    assert program(FAMILY, "{directory}/pids", "0")({}, 0) == 1
    assert survivors() == []


@posix
def test_a_run_whose_guard_is_killed_fails_and_ends():
    source = """
import os, sys, time
open(sys.argv[1], "w").write(str(os.getpid()))
os.kill(os.getppid(), 9)
time.sleep(60)
"""
    with pytest.raises(CommandError, match="killed from outside"):
        program(source, "{directory}/pids")({}, 0)
    eventually(lambda: survivors() == [])


@posix
@pytest.mark.parametrize("how", ["kill", "kill its group", "interrupt"])
def test_nothing_outlives_the_caller(how):
    Path("model.py").write_text(FAMILY)
    source = (
        "import signal, sys, simulators; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "simulators.Command([sys.executable, 'model.py', '{directory}/pids', '60'])({}, 0)"
    )
    with subprocess.Popen([sys.executable, "-c", source], start_new_session=True) as caller:
        try:
            eventually(Path("pids").exists)
            assert len(survivors()) == 2
        finally:
            send = os.killpg if how == "kill its group" else os.kill
            send(caller.pid, signal.SIGINT if how == "interrupt" else signal.SIGKILL)
    eventually(lambda: survivors() == [])


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each run has its own guard")
def test_a_guard_serves_again_with_nothing_of_its_last_run_and_is_replaced_if_killed():
    source = "import os; print(os.getppid(), os.environ.get('X', 0))"
    guard, seen = program(source, env={"X": "7"})({}, 0)
    assert (seen, list(program(source)({}, 0))) == (7, [guard, 0])
    process = psutil.Process(int(guard))
    process.kill()
    eventually(lambda: process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1)
    assert program(source)({}, 0)[0] != guard
