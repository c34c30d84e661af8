"""`calib posterior`: draws from a stored calibration."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from calib.cli import output
from calib.cli.output import TABLES, file_may_come_first

_MOST_LISTED = 40


def posterior(
    store: output.StorePath = output.STUDY,
    to: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A table to write the draws to.")
    ] = None,
    draws: Annotated[int, typer.Option("--draws", "-n", min=1, help="How many.")] = 2000,
    seed: Annotated[int | None, typer.Option(min=0, help="By default the study's.")] = None,
    overwrite: output.Overwrite = False,
    as_json: output.AsJson = False,
) -> None:
    """Show each parameter's median and 90% interval, and whether real runs bore them out."""
    with output.explained(as_json):
        from calib.analysis.tables import probabilities
        from calib.support.flattening import flatten

        store, to = file_may_come_first(store, to, TABLES)
        output.check_table(to, TABLES, overwrite)
        fit = output.load(store)
        table = fit.inference.table(draws, seed)
        choices = fit.history.space.choices
        fixed = [label for label, _ in flatten(fit.history.space.fixed)]
        ends = table.drop(columns=[*choices, *fixed]).quantile([0.05, 0.5, 0.95]).T
        ends.columns = ["low", "median", "high"]
        shown = ends.rename(columns={"low": "5%", "high": "95%"})
        lines = [shown.to_string(float_format="{:.5g}".format, max_rows=_MOST_LISTED)] * bool(
            len(ends)
        )
        chances = probabilities(fit.history.space, fit.inference.points(draws, seed))
        lines += [chances.to_string(index=False, float_format="{:.3f}".format)] * bool(choices)
        lines.append(str(fit.reliability))
        if to is not None:
            output.write(table, to)
            lines.append(f"Wrote {len(table)} draws to {to}")
        found = {"draws": len(table), "parameters": ends.to_dict("index"), "file": to}
        found["choices"] = chances.to_dict("records")
        output.show("\n".join(lines), output.trust(fit.reliability) | found, as_json)
