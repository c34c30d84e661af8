"""The `calib` command. Each subcommand imports what it needs when it runs."""

import typer

from calib.cli.demo import demo
from calib.cli.schedules import schedules

app = typer.Typer(no_args_is_help=True, add_completion=False, help="Calibrate slow simulators.")
app.command()(demo)
app.command()(schedules)
