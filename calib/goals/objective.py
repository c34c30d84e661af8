"""The goal of making a number small."""

from typing import Any

from calib.arrays import Array
from calib.errors import OutputMismatch
from calib.goals.goal import Goal
from calib.goals.outputs import as_output
from calib.runs import Run


class Objective(Goal):
    """Minimise the mean of the number that the simulator returns."""

    def values(self, run: Run) -> Array:
        output = as_output(run.outputs)
        if output is None or output.values.size != 1:
            raise OutputMismatch(
                f"The simulator returned {run.outputs!r:.200}, but a study without observations "
                "minimises one number. Return one, or pass observed."
            )
        return output.values.ravel()

    def loss(self, outcomes: Array) -> Array:
        return outcomes[..., 0]

    def describe(self) -> dict[str, Any]:
        return {"objective": None}
