"""`calib demo`: the toolkit at work on real data."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    folder: Annotated[Path, typer.Option(help="Where to write the results.")] = Path("calib-demo"),
) -> None:
    """Calibrate an epidemic model to the 1978 boarding-school outbreak and draw the fit."""
    import matplotlib

    import calib
    import simulators

    matplotlib.use("Agg")
    folder.mkdir(parents=True, exist_ok=True)
    model = simulators.Outbreak()
    typer.echo("Influenza in a boarding school, 1978: a stochastic SIR model, 14 daily counts.\n")
    fit = calib.calibrate(model, model.parameters, model.observed, budget=40, store=":memory:")
    typer.echo(fit)
    fit.plot()[0].figure.savefig(folder / "fit.png", dpi=130)
    typer.echo(f"\nThe fit is drawn in {folder / 'fit.png'}")
