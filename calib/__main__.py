"""`python -m calib`, for where the `calib` command is not on the PATH."""

from calib.cli import app

app(prog_name="calib")
