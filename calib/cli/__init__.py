"""The `calib` command. Each subcommand imports what it needs when it runs."""

import typer

from calib.cli import asking, best, check, compare, forecast, init, jobs, posterior, results, run
from calib.cli.demo import demo
from calib.cli.schedules import schedules

app = typer.Typer(no_args_is_help=True, add_completion=False, help="Calibrate slow simulators.")
app.command()(init.init)
app.command()(check.check)
app.command()(run.run)
app.command()(jobs.cancel)
app.command()(asking.ask)
app.command()(asking.tell)
app.command()(results.status)
app.command()(best.best)
app.command()(results.export)
app.command()(results.report)
app.command()(posterior.posterior)
app.command()(forecast.forecast)
app.command()(compare.compare)
app.command()(demo)
app.command()(schedules)
