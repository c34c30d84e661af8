"""Tables 1, 2, 3 and 5 of Jian et al. (2017), and the surrogates' fidelity on held-out points.

As in the paper, `P_t` is the table's design, `P_h` the points that HSAGA visited on the simulator
and `P_q` those with three groups vaccinated. A point's value is the mean of five runs.
"""

import time
from collections.abc import Callable
from functools import cache, partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import calib
import surrogates
from benchmarks.common import cached
from benchmarks.vaccine.scenarios import NATION
from calib.methods.hsaga.evolution import Settings, evolve
from calib.problem.space.space import Space
from calib.support.arrays import Array
from simulators import Influenza

SCALE = 200
MODEL = Influenza(NATION // SCALE)
SIZES = np.array(list(MODEL.group_sizes.values()))
DOSES = calib.Allocation(2_500_000 // SCALE, SIZES, 10_000 // SCALE)

_UPPER = np.minimum(SIZES, DOSES.total)
_SEEDS, _OTHER_SEEDS, _JUDGING_SEEDS = range(5), range(5, 10), range(10, 110)
_ERRORS = ["mean_abs", "max_abs", "mean", "sd", "q1", "median", "q3", "iqr"]
_PANELS = {"a": ("t", "t"), "b": ("t", "h"), "c": ("t", "q"), "d": ("th", "h")}
_PANELS |= {"e": ("tq", "q"), "f": ("thq", "thq")}  # sets trained on, and tested on
_SHARES = (20, 40, 60, 80)  # per cent trained on; the paper's text has lost its own


@cache
def _cases(doses: tuple[float, ...], seeds: range) -> float:
    return float(np.mean([MODEL({"doses": doses}, seed)["cases"] for seed in seeds]))


def simulate(allocations: Array, seeds: range = _SEEDS) -> Array:
    return np.array([_cases(tuple(doses), seeds) for doses in allocations])


def search(cases: Callable[[Array], Array]) -> dict[str, Any]:
    """HSAGA with its published settings: the best allocation and every one that it visited."""
    visited: dict[tuple[float, ...], float] = {}

    def loss(points: Array) -> Array:
        allocations = np.rint(points * DOSES.unit) * DOSES.step
        values = cases(allocations)
        visited.update(zip(map(tuple, allocations), values, strict=True))
        return values

    space, rng = Space({"doses": DOSES}), np.random.default_rng(0)
    end = evolve(loss, space, np.empty((0, len(SIZES))), Settings(), rng)
    runs = [[*doses, value] for doses, value in visited.items()]
    best = DOSES.decode(end.candidates[0])
    judged = float(simulate(best[None], _JUDGING_SEEDS)[0])
    return {"best": best.tolist(), "generations": end.generation, "runs": runs, "cases": judged}


@cache
def point_sets() -> pd.DataFrame:
    """A row for each point: its doses by group, its `cases` and its `set`."""

    def measured(allocations: Array) -> list[list[float]]:
        return np.column_stack([allocations, simulate(allocations)]).tolist()

    design = np.rint(surrogates.InterpolationTable().design(_UPPER))
    sets = {
        "t": cached("vaccine/tables/P_t", partial(measured, design)),
        "h": cached("vaccine/tables/P_h", partial(search, simulate))["runs"],
        "q": cached("vaccine/tables/P_q", partial(measured, _triples())),
    }
    columns = [*MODEL.groups, "cases"]
    frames = [pd.DataFrame(rows, columns=columns).assign(set=name) for name, rows in sets.items()]
    return pd.concat(frames, ignore_index=True)


def _triples() -> Array:
    """Three groups at quarters of the most that each may get, with at most 4 million doses."""
    points = []
    for groups in combinations(range(len(SIZES)), 3):
        for quarters in product(range(1, 5), repeat=3):
            points.append(np.zeros(len(SIZES)))
            points[-1][list(groups)] = np.rint(_UPPER[list(groups)] * np.array(quarters) / 4)
    return np.array([point for point in points if point.sum() <= 4_000_000 / SCALE])


def _rows(selection: str | int) -> Array:
    """Which points are in some sets, or in a random per cent of all distinct points."""
    points = point_sets()
    if isinstance(selection, str):
        return points["set"].isin(list(selection)).to_numpy()
    number = points.groupby(list(MODEL.groups)).ngroup().to_numpy()
    return np.random.default_rng(0).random(number.max() + 1)[number] < selection / 100


@cache
def _fitted(name: str, selection: str | int) -> tuple[Any, float]:
    """A model and the CPU seconds of its fit. The tables are always filled from their design."""
    points = point_sets()[_rows("t" if "table" in name else selection)]
    if name == "table 1":
        points = points[(points[list(MODEL.groups)] > 0).sum(axis=1) <= 1]
    model = _MODELS[name]()
    start = time.process_time()
    model.fit(points[list(MODEL.groups)].to_numpy(), points["cases"].to_numpy())
    return model, time.process_time() - start


_MODELS: dict[str, Callable[[], Any]] = {
    "linear": surrogates.Linear,
    "network": surrogates.EluNetwork,
    "table 1": partial(surrogates.InterpolationTable, order=1),
    "table 2": partial(surrogates.InterpolationTable, order=2),
    "Gaussian process": surrogates.GaussianProcess,
}


def predictions(selection: str | int) -> pd.DataFrame:
    """Each model's prediction of every point, after training on a selection."""

    def predict() -> dict[str, Any]:
        inputs = point_sets()[list(MODEL.groups)].to_numpy()
        fits = {name: _fitted(name, selection) for name in _MODELS}
        predicted = {name: model.predict(inputs).tolist() for name, (model, _) in fits.items()}
        return {"predicted": predicted, "network seconds": fits["network"][1]}

    found = cached(f"vaccine/tables/trained on {selection}", predict)
    table = pd.DataFrame(found["predicted"])
    table.attrs["network seconds"] = found["network seconds"]
    return table


def tidy(selection: str | int, tested: Array) -> pd.DataFrame:
    """Predictions in the form that `score_predictions` and `plot_errors` take."""
    table = predictions(selection).assign(actual=point_sets()["cases"])[tested]
    table = table.melt("actual", var_name="model", value_name="predicted")
    error = 100 * (table["predicted"] / table["actual"] - 1)
    return table.assign(output=0, std=np.nan, relative_error=error)


def _errors(panels: dict[str, pd.DataFrame]) -> pd.DataFrame:
    scores = pd.concat({name: surrogates.score_predictions(one) for name, one in panels.items()})
    return scores[[f"{name}_error" for name in _ERRORS]].set_axis(_ERRORS, axis=1)


def table_1() -> pd.DataFrame:
    return _errors(
        {
            f"({p}) {train} -> {test}": tidy(train, _rows(test))
            for p, (train, test) in _PANELS.items()
        }
    )


def table_2() -> pd.DataFrame:
    return _errors({f"{share}:{100 - share}": tidy(share, ~_rows(share)) for share in _SHARES})


def table_3() -> pd.DataFrame:
    """In millions of the nation's people. Cases are the simulator's, on 100 fresh seeds."""

    def on_surrogate(name: str) -> dict[str, Any]:
        return search(_fitted(name, "thq")[0].predict)

    searches = {"simulator": cached("vaccine/tables/P_h", partial(search, simulate))}
    for name in ("network", "table 2"):
        searches[name] = cached(f"vaccine/tables/search on {name}", partial(on_surrogate, name))
    rows = {
        name: [end["cases"] * SCALE / 1e6, end["generations"], len(end["runs"])]
        + [doses * SCALE / 1e6 for doses in end["best"]]
        for name, end in searches.items()
    }
    columns = ["cases", "generations", "allocations", *MODEL.groups]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def table_5() -> pd.DataFrame:
    scores = {
        f"P_{name}": surrogates.score_predictions(tidy("thq", _rows(sets)))["spearman"]
        for name, sets in {"t": "t", "h": "h", "q": "q", "a": "thq"}.items()
    }
    return pd.DataFrame(scores).T


def held_out() -> pd.DataFrame:
    """The fifth of the points that the last split leaves out, also run on five other seeds.

    A set of seeds moves all points alike, so that mean shift is taken out. The noise is then the
    spread of one set's values, and the replicates' row shows how well one set predicts the other.
    """
    points = point_sets()[~_rows(_SHARES[-1])]
    inputs = points[list(MODEL.groups)].to_numpy()
    again = cached("vaccine/tables/again", lambda: simulate(inputs, _OTHER_SEEDS).tolist())
    table = predictions(_SHARES[-1]).loc[points.index, ["network", "Gaussian process"]]
    table = table.assign(replicates=points["cases"], again=again)
    rows = {}
    for name, part in {"all": table, "visited": table[points["set"] == "h"]}.items():
        same, other = part["replicates"], part["again"]
        other = other / (other / same).mean()
        noise = _error(same, other) / 2**0.5
        for model in table.columns[:-1]:
            rows[f"{name} {len(part)}", model] = {
                "Spearman": spearmanr(part[model], same).statistic,
                "error/noise": _error(part[model], same) / noise,
                "Spearman, other seeds": spearmanr(part[model], other).statistic,
                "error/noise, other seeds": _error(part[model], other) / noise,
                "noise %": 100 * noise,
            }
    return pd.DataFrame(rows).T


def _error(predicted: pd.Series, actual: pd.Series) -> float:
    return float(np.sqrt(((predicted / actual - 1) ** 2).mean()))
