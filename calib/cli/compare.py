"""`calib compare`: how faithfully each surrogate predicts a table of runs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import calib
import surrogates
from calib.cli import output
from calib.support.errors import listing, suggestion

if TYPE_CHECKING:
    import pandas as pd

_MODELS: dict[str, Callable[[], Any]] = {
    "linear": lambda: surrogates.Linear(),
    "gaussian-process": lambda: surrogates.GaussianProcess(),
    "forest": lambda: surrogates.ForestMixture(random_state=0),
    "network": lambda: surrogates.EluNetwork(),
    "table-1": lambda: surrogates.InterpolationTable(order=1),
    "table-2": lambda: surrogates.InterpolationTable(order=2),
}
_USUAL = ["linear", "gaussian-process", "forest", "network"]  # tables need runs of their own design
_SHOWN = ["spearman", "spearman_best_tenth", "rmse", "max_abs_error", "coverage", "fit_seconds"]


def compare(
    runs: Annotated[Path, typer.Argument(help="A table with a row for each run, or a store.")],
    outputs: Annotated[
        list[str] | None,
        typer.Option("--output", help="A column to predict. By default loss, or else the last."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", help="A column to predict from. By default all parameters."),
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", help=f"Of {', '.join(_MODELS)}. By default the first four."),
    ] = None,
    test: Annotated[Path | None, typer.Option(help="Runs to score on, in place of folds.")] = None,
    folds: Annotated[int, typer.Option(min=2, help="Folds of cross-validation.")] = 5,
    as_json: output.AsJson = False,
) -> None:
    """Score surrogates on runs that they were not fitted on. Name options again for several."""
    with output.explained(as_json):
        chosen = {name: _model(name) for name in models or _USUAL}
        table = _read(runs, [*(inputs or []), *(outputs or [])])
        y = _named(table, outputs) if outputs else _usual_outputs(table)
        x = _named(table, inputs) if inputs else _usual_inputs(table, y)
        if not x or set(x) & set(y):
            raise ValueError(
                f"The inputs are {listing(x)} and the outputs {listing(y)}. Choose different "
                "columns for the two with --input and --output."
            )
        train = _usable(table, x, y, runs)
        held_out = None if test is None else _usable(_read(test, _bases(x + y)), x, y, test)
        scores = surrogates.compare(chosen, *train, test=held_out, folds=folds)
        if (store := output.store_of(runs)).suffix == ".calib" and not inputs and test is None:
            _score_tables_as_searched(scores, chosen, store, table.loc[:, ["id", *y]])
        found = {"inputs": x, "outputs": y, "runs": len(train[0])}
        found |= {"left_out": len(table) - len(train[0]), "models": scores.to_dict("index")}
        output.show(_text(found, scores), found, as_json)


def _score_tables_as_searched(
    scores: pd.DataFrame, models: dict[str, Any], store: Path, outputs: pd.DataFrame
) -> None:
    """A study lays a table's design out in coordinates of its own, which its store knows."""
    import numpy as np

    from calib.analysis.fidelity import is_table
    from calib.methods.hsaga.table_design import StudiedTable

    if names := [name for name, model in models.items() if is_table(model)]:
        history = calib.load(store).history
        y = outputs.set_index("id").loc[history.ids].to_numpy(float)
        rows = history.inside & np.isfinite(y).all(axis=1)
        tables = {name: StudiedTable(models[name], history) for name in names}
        scores.loc[names] = surrogates.compare(tables, history.points[rows], y[rows])


def _model(name: str) -> Any:
    if name not in _MODELS:
        raise ValueError(
            f"The model {name!r} is not one of {listing(_MODELS)}.{suggestion(name, _MODELS)}"
        )
    return _MODELS[name]()


def _read(path: Path, names: list[str]) -> pd.DataFrame:
    from calib.analysis.run_table import run_table
    from calib.cli.study_file import data, schema

    if (store := output.store_of(path)) != path:
        return run_table(calib.load(store))
    return data.runs(schema.Table(file=str(path)), _bases(names))


def _bases(columns: Any) -> list[str]:
    from calib.analysis.run_table import split

    return [split(column)[0] for column in columns]


def _named(table: pd.DataFrame, names: list[str]) -> list[str]:
    """The columns of these names. A vector's name stands for all of its entries."""
    bases = dict(zip(table, _bases(table), strict=True))
    for name in names:
        if name not in (*bases, *bases.values()):
            known = dict.fromkeys(bases.values())
            raise ValueError(
                f"There is no column {name!r}.{suggestion(name, known)} There are {listing(known)}."
            )
    return [column for column, base in bases.items() if column in names or base in names]


def _usual_outputs(table: pd.DataFrame) -> list[str]:
    if "loss" in table:
        return ["loss"]
    return _named(table, _bases(table.select_dtypes("number").columns[-1:]))


def _usual_inputs(table: pd.DataFrame, outputs: list[str]) -> list[str]:
    from calib.analysis.run_table import BOOKKEEPING

    if "run_kind" in table:  # in an export, only outputs follow it
        table = table.loc[:, :"run_kind"]
    return [name for name in table.select_dtypes("number") if name not in (*outputs, *BOOKKEEPING)]


def _usable(table: pd.DataFrame, x: list[str], y: list[str], path: Path) -> tuple[Any, Any]:
    import numpy as np

    _named(table, x + y)
    for name in table[x + y].select_dtypes(exclude=["number", "bool"]):
        raise ValueError(f"In {path}, the column {name!r} does not hold numbers. Choose another.")
    table = table[np.isfinite(table[x + y].astype(float)).all(axis="columns")]
    if len(table) < 3 or not y:
        raise ValueError(f"{path} has {len(table)} complete runs, but at least 3 are needed.")
    return table[x].to_numpy(float), table[y].to_numpy(float)


def _text(found: dict[str, Any], scores: pd.DataFrame) -> str:
    left_out = f" ({found['left_out']} incomplete ones left out)" if found["left_out"] else ""
    shown = scores[_SHOWN].rename_axis(None).rename(columns={"max_abs_error": "max_error_%"})
    table = shown.to_string(float_format="{:.3g}".format, na_rep="-")
    lines = [
        f"Predicting {listing(found['outputs'])} from {listing(found['inputs'])}",
        f"{found['runs']} runs{left_out}\n\n{table}",
    ]
    lines += [f"{name} failed: {why}" for name, why in scores["failure"].items() if why]
    return "\n".join(lines)
