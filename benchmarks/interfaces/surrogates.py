"""A fit to a smooth function of seven inputs, and 2,000 predictions. The remark is the
held-out RMSE over the noise, so 1 is perfect."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor

import surrogates
from benchmarks.interfaces.timing import Case, Table, at_two_sizes
from calib.support.arrays import Array

_NOISE, _POINTS, _INPUTS, _HELD_OUT = 0.02, 50, 7, 2000


def measure() -> Table:
    with warnings.catch_warnings(action="ignore"):  # the peers warn of their convergence
        return at_two_sizes(_cases)


def _sample(X: Array, seed: int) -> tuple[Array, Array]:
    decay = X[:, :7] @ [0.1, 0.5, 0.3, 0.3, 0.05, 0.05, 0.02] + 0.8 * X[:, 1] * X[:, 2]
    smooth = 12 * np.exp(-decay) + 0.5 * np.sin(3 * X[:, 3] + X[:, 0])
    return X, np.random.default_rng(seed).normal(smooth, _NOISE)


def _cases(factor: int) -> Iterator[Case]:
    rng = np.random.default_rng(1)
    train = _sample(rng.random((_POINTS * factor, _INPUTS)), 2)
    test = _sample(rng.random((_HELD_OUT, _INPUTS)), 3)
    kernel = ConstantKernel() * Matern(np.ones(_INPUTS), nu=2.5) + WhiteKernel(0.01)
    forest = RandomForestRegressor(500, max_features=1 / 3, min_samples_split=5, random_state=0)
    for model, peer in [
        (surrogates.Linear(), LinearRegression()),
        (surrogates.GaussianProcess(), GaussianProcessRegressor(kernel, normalize_y=True)),
        (surrogates.ForestMixture(random_state=0), forest),
        (surrogates.EluNetwork(), MLPRegressor(hidden_layer_sizes=(127,) * 3, random_state=0)),
    ]:
        yield _case(model, train, test, peer)
    many = _sample(rng.random((6 * _POINTS * factor, _INPUTS)), 5)
    yield replace(_case(surrogates.EluNetwork(), many, test), name="`EluNetwork`, more data")
    table = surrogates.InterpolationTable()
    design = table.design(upper=np.ones(_INPUTS), pair_levels=5 if factor == 1 else 18)
    yield _case(table, _sample(design, 4), test)
    models = {"linear": surrogates.Linear(), "process": surrogates.GaussianProcess()}
    size = f"{len(train[0])} points"
    yield Case(
        "`compare`, `Linear` and `GaussianProcess`",
        size,
        partial(surrogates.compare, models, *train),
    )


def _case(
    model: Any, train: tuple[Array, Array], test: tuple[Array, Array], peer: Any = None
) -> Case:
    def use(one: Any) -> None:
        one.fit(*train).predict(test[0])

    def error(one: Any) -> str:
        return f"{np.sqrt(np.mean((one.predict(test[0]) - test[1]) ** 2)) / _NOISE:.1f}"

    name, size = f"`{type(model).__name__}`", f"{len(train[0])} points"
    if peer is None:
        return Case(name, size, partial(use, model), remark=partial(error, model))
    return Case(
        name,
        size,
        partial(use, model),
        f"`{type(peer).__name__}`",
        partial(use, peer),
        remark=lambda: f"{error(model)} (peer {error(peer)})",
    )
