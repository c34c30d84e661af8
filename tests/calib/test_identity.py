"""Which changes to a Python simulator keep a store from resuming."""

import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import Mock

import pytest

import calib

PRELUDE = """
import collections, dataclasses, datetime, functools, logging, os, pathlib, sys
import tempfile, time, types, weakref
import numpy as np, pandas as pd
"""
SETTINGS = {
    "global": "N = {}\ndef simulate(p): return p['x'] * N",
    "comprehension": "N = {}\ndef simulate(p): return sum([p['x'] * N for _ in 'a'])",
    "closure": "simulate = (lambda n: lambda p: p['x'] * n)({})",
    "default": "N = {}\ndef simulate(p, n=N): return p['x'] * n",
    "keyword": "N = {}\ndef simulate(p, *, n=N): return p['x'] * n",
    "partial": "simulate = functools.partial(lambda p, n: p['x'] * n[0], n=[{}])",
    "text": "NAME = 'a' * {}\ndef simulate(p): return p['x'] * len(NAME)",
    "array": "T = np.ones(5000)\nT[2500] = {}\ndef simulate(p): return p['x'] * T[2500]",
    "table": "T = pd.DataFrame(dict(n=[{}], s=['a']))\ndef simulate(p): return p['x'] * T.n[0]",
    "pairs": "C = dict([((0, 1), {})])\ndef simulate(p): return p['x'] * C[0, 1]",
    "beside a counter": "C = dict(n={}, calls=0)\n"
    "def simulate(p):\n C['calls'] += 1\n return p['x'] * C['n']",
    "helper's value": "N = {}\ndef size(): return N\nsimulate = lambda p: p['x'] * size()",
    "helper": "@functools.cache\ndef size(): return {}\nsimulate = lambda p: p['x'] * size()",
    "library function": "f = [0, np.sin, np.cos][{}]\ndef simulate(p): return f(p['x'])",
    "namespace": "args = types.SimpleNamespace(n={})\ndef simulate(p): return p['x'] * args.n",
    "attribute": "@dataclasses.dataclass(slots=True)\nclass Model:\n n: int\n"
    " def __call__(self, p): return p['x'] * self.n\nsimulate = Model({})",
    "method": "class Model:\n def run(self, p): return p['x'] * self.size\n"
    " @property\n def size(self): return self.n\nm = Model()\nm.n = {}\nsimulate = m.run",
    "wrapped": "import simulators\nm = simulators.Outbreak(people=100 * {})\n"
    "simulate = lambda p, seed: m(dict(), seed)['in_bed'].sum()",
    "own sleep": "N = {}\ndef simulate(p):\n agent = types.SimpleNamespace(sleep=abs)\n"
    " agent.sleep(N)\n return p['x']",
    "entry": "C = dict(n={})\ndef simulate(p): return p['x'] * C.get('n', 1)",
    "new entry": "C = dict.fromkeys('mn'[:{}], 2)\ndef simulate(p): return p['x'] * C.get('n', 1)",
    "whole dict": "C = dict(n={}, m=1)\ndef simulate(p): return p['x'] * C['m'] * sum(C.values())",
    "named tuple": "C = collections.namedtuple('C', 'n')({})\ndef simulate(p): return p['x'] * C.n",
    "model's budget": "BUDGET = 5 * {}\ndef simulate(p): return p['x'] * BUDGET",
    "today": "DAY = time.strftime('%Y-%m-%d.csv') * {}\ndef simulate(p): return p['x'] * len(DAY)",
    "past time": "T = datetime.datetime(2020, 1, {}, 9)\ndef simulate(p): return p['x'] * T.day",
    "variable set": "E = dict(os.environ, SIZE='{}')\ndef simulate(p): return E and p['x']",
    "early return": "N = {}\ndef simulate(p):\n if N > 1:\n  if p: return 0\n  raise KeyError\n"
    " return p['x']",
}
NOT_SETTINGS = {
    "unread": "args = types.SimpleNamespace(n=1, budget={})\n"
    "def simulate(p): return p['x'] * args.n",
    "namesake": "real = {}\ndef simulate(p): return p['x'].real",
    "counter": "n = {}\ndef simulate(p):\n global n\n n += 1\n return p['x']",
    "log": "log = [{}]\ndef simulate(p):\n log.append(p)\n return p['x']",
    "bound log": "simulate = functools.partial(lambda p, log: log.append(1) or p['x'], log=[{}])",
    "limit": "N = {}\ndef simulate(p):\n if p['x'] > N: raise ValueError\n return p['x']",
    "chatter": "N = {}\ndef simulate(p):\n if N > 5: print(N)\n time.sleep(N / 1e6)\n"
    " return p['x']",
    "scratch": "D = pathlib.Path.cwd() / 'scratch{}'\ndef simulate(p): return D and p['x']",
    "objects": "L = [object() for _ in range({})][-1:]\ndef simulate(p): return L and p['x']",
    "cycle": "L = [{}]\nL.append(L)\ndef simulate(p): return L and p['x']",
    "unread entry": "C = dict(n=1, workers={})\ndef simulate(p): return p['x'] * C['n']",
    "generator": "R = np.random.default_rng({})\ndef simulate(p): return p['x'] + R.normal()",
    "start": "T = time.time()\ndef simulate(p): return T and p['x']",
    "start date": "T = datetime.datetime.now()\ndef simulate(p): return T and p['x']",
    "elapsed": "T = time.perf_counter()\ndef simulate(p):\n s = time.perf_counter() - T\n"
    " return p['x']",
    "stamp": "D = time.strftime('out/%Y%m%d-%H%M%S-{}')\ndef simulate(p): return D and p['x']",
    "day's folder": "D = time.strftime('{}_%Y-%m-%d')\nos.mkdir(D)\n"
    "def simulate(p): return D and p['x']",
    "stamped log": "F = pathlib.Path('%d-{}.log' % time.time()).resolve()\nF.touch()\n"
    "def simulate(p): return F and p['x']",
    "scratch file": "h, F = tempfile.mkstemp(dir='.')\nos.close(h)\n"
    "def simulate(p): return F and p['x']",
    "logged": "N, log = {}, logging.getLogger()\ndef simulate(p):\n log.info(N)\n"
    " print(N, file=sys.stderr)\n return p['x']",
    "environment": "os.environ['JOB'] = '{}'\nE = dict(os.environ)\n"
    "def simulate(p): return E and p['x']",
    "password": "DB_PASSWORD = 'a{}'\ndef simulate(p): return DB_PASSWORD and p['x']",
    "oddities": "A, B = weakref.proxy(set()), 10**5000\ndef simulate(p): return [A, B] and p['x']",
    "comment": "def size():\n return 1  # {}\nsimulate = lambda p: p['x'] * size()",
}


@pytest.fixture
def define(monkeypatch):
    monkeypatch.setenv("JOB", "0")  # so that it is restored

    def define(text, value):
        file = Path(f"model{len(list(Path().iterdir()))}.py").resolve()
        file.write_text(PRELUDE + text.format(value) + "\n")
        monkeypatch.setitem(sys.modules, "model", module := ModuleType("model"))
        module.__file__ = str(file)
        exec(compile(file.read_text(), file, "exec"), vars(module))
        return module.simulate

    return define


def calibrate(simulator, budget):
    fit = calib.calibrate(simulator, {"x": (0, 1)}, 0.3, budget=budget, store="s.calib")
    assert fit.runs["status"].tolist() == ["ok"] * budget


@pytest.mark.parametrize("case", SETTINGS)
def test_a_changed_setting_is_refused_and_an_unchanged_one_is_not(define, case):
    calibrate(define(SETTINGS[case], 1), 1)
    with pytest.raises(calib.StoreError, match="simulator has changed"):
        calibrate(define(SETTINGS[case], 2), 2)
    calibrate(define(SETTINGS[case], 1), 2)


@pytest.mark.parametrize("case", NOT_SETTINGS)
def test_what_leaves_the_outputs_alone_does_not_prevent_resuming(define, case):
    calibrate(define(NOT_SETTINGS[case], 1), 1)
    calibrate(define(NOT_SETTINGS[case], 2), 1)  # makes no run
    calibrate(define(NOT_SETTINGS[case], 3), 2)


def test_the_studys_budget_may_lie_among_the_simulators_settings(define):
    text = "C = dict(n=1, BUDGET={})\ndef simulate(p): return (lambda c: p['x'] * c['n'])(C)"
    calibrate(define(text, 1), 1)
    calibrate(define(text, 2), 2)


def test_the_refusal_names_the_value_but_no_text_is_stored(define):
    text = "PEOPLE, KEY = {}, 'hunter2'\ndef simulate(p): return p['x'] * PEOPLE * len(KEY)"
    calibrate(define(text, 100), 1)
    with pytest.raises(calib.StoreError, match="PEOPLE was 100 and is now 200"):
        calibrate(define(text, 200), 2)
    assert b"hunter2" not in Path("s.calib").read_bytes()


def test_a_log_that_starts_late_is_excused_too():
    calls, late = [], []

    def simulator(params):
        (late if calls else calls).append(params)
        return params["x"]

    calibrate(simulator, 2)
    calibrate(simulator, 3)


def test_attributes_of_the_users_own_are_not_taken_for_hooks():
    simulator = Mock(side_effect=lambda params: params["x"], received=[], fingerprint="abc")
    calibrate(simulator, 2)


def test_the_order_of_a_set_or_a_dict_plays_no_part(define):
    text = "S = set([0, 8][::{}])\nD = dict.fromkeys(S, 1)\nsimulate = lambda p: S and D and p['x']"
    one, other = define(text, 1), define(text, -1)
    assert list(one.__globals__["S"]) != list(other.__globals__["S"])
    calibrate(one, 1)
    calibrate(other, 2)
