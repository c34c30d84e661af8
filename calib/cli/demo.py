"""`calib demo`: the toolkit at work."""

from pathlib import Path
from typing import Annotated

import typer

import calib

_PEOPLE, _DOSES = 110_600, 12_500  # Taiwan and its 2.5 million doses, at 1 in 200


def demo(
    folder: Annotated[Path, typer.Option(help="Where to write the results.")] = Path("calib-demo"),
) -> None:
    """Calibrate an epidemic model to the 1978 boarding-school outbreak, then allocate vaccine."""
    import matplotlib

    matplotlib.use("Agg")
    folder.mkdir(parents=True, exist_ok=True)
    fit = _calibrate()
    fit.plot()[0].figure.savefig(folder / "fit.png", dpi=130)
    typer.echo(f"\nThe fit is drawn in {folder / 'fit.png'}\n")
    plan = _allocate()
    calib.plot_allocations(plan, "ratio").figure.savefig(folder / "allocations.png", dpi=130)
    typer.echo(f"\nThe allocations that were tried are drawn in {folder / 'allocations.png'}")


def _calibrate() -> "calib.Result":
    import simulators

    model = simulators.Outbreak()
    typer.echo("Influenza in a boarding school, 1978: a stochastic SIR model, 14 daily counts.\n")
    fit = calib.calibrate(model, model.parameters, model.observed, budget=40, store=":memory:")
    typer.echo(fit)
    return fit


def _allocate() -> "calib.Result":
    import simulators

    typer.echo(f"The fewest cases of influenza among {_PEOPLE:,} agents, with {_DOSES:,} doses.\n")
    model = simulators.Influenza(_PEOPLE)
    doses = calib.Allocation(_DOSES, model.group_sizes, step=50)
    baselines = {"pro rata": {"doses": doses.pro_rata()}, "no vaccine": {"doses": {}}}
    plan = calib.minimize(
        model, {"doses": doses}, "cases", budget=45, baselines=baselines, store=":memory:"
    )
    typer.echo(plan)
    return plan
