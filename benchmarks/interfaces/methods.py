"""The toolkit's time for each run without a store. Unless stated: 5 parameters, 30 outputs."""

import logging
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

import calib
from benchmarks.interfaces.inputs import Curved, calibrate
from benchmarks.interfaces.timing import Case, Table, Work, at_two_sizes
from calib.methods import Hsaga
from surrogates import Linear

_MODEL = Curved(5, 30)
_RUNS = 20


def measure() -> Table:
    return at_two_sizes(_cases)


def _cases(factor: int) -> Iterator[Case]:
    budget = _RUNS * factor

    def case(name: str, work: Work, peer: str = "", peer_work: Work | None = None) -> Case:
        return Case(name, f"{budget} runs", work, peer, peer_work, count=budget)

    fit = partial(calibrate, _MODEL, budget, store=":memory:")
    minimize = partial(calib.minimize, budget=budget, store=":memory:", progress=False)
    tpe = "Optuna's TPE", partial(_optuna, budget)
    yield case("`calibrate`", fit, "DFO-LS", partial(_dfols, budget))
    named = partial(calibrate, Curved(5, 10_000 * factor, named=True), 6, store=":memory:")
    yield Case(
        "`calibrate`, a name for each number", "10,000 outputs", named, count=6, warm_up=False
    )
    yield case("`minimize`", partial(minimize, _MODEL.loss, _MODEL.parameters), *tpe)
    doses = {"doses": calib.Allocation(2500, [1720, 2360, 990, 970, 3860, 10_280, 1940], step=10)}
    yield case("`minimize`, an allocation", partial(minimize, _cases_left, doses))
    for method in ("bolfi-mixture", "bolfi-forest", "hsaga"):
        yield case(f"`{method}`", partial(fit, method=method), *tpe)
    # ELFI's process takes minutes for 200 runs, so here it is the parameters that grow.
    wide = partial(calibrate, Curved(5 * factor, 30), 14, method="bolfi-gp", store=":memory:")
    yield Case("`bolfi-gp`", "5 parameters, 14 runs", wide, count=14)
    yield case("`Hsaga(Linear())`", partial(minimize, _cases_left, doses, method=Hsaga(Linear())))


def _cases_left(params: dict[str, np.ndarray], seed: int) -> float:
    prevented = np.sqrt(params["doses"]) @ [2, 9, 7, 6, 2, 1, 1] / 500
    return np.random.default_rng(seed).normal(np.exp(-prevented), 0.005)


def _dfols(budget: int) -> None:
    import dfols

    seeds, ones = count(), np.ones(_MODEL.dimension)
    with warnings.catch_warnings(action="ignore"):
        dfols.solve(
            lambda x: _MODEL({"x": x}, next(seeds)) - _MODEL.observed,
            0 * ones,
            bounds=(-ones, ones),
            maxfun=budget,
            objfun_has_noise=True,
            do_logging=False,
        )


def _optuna(budget: int) -> None:
    import optuna

    def loss(trial: optuna.Trial) -> float:
        x = [trial.suggest_float(str(at), -1, 1) for at in range(_MODEL.dimension)]
        return _MODEL.loss({"x": np.array(x)}, trial.number)

    optuna.logging.set_verbosity(logging.ERROR)
    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0)).optimize(loss, budget)
