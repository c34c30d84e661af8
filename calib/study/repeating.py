"""Making one of a study's stored runs again, outside the budget."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from calib.execution.call import Finished
from calib.execution.choosing import Venue
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.records.ledger import Ledger
from calib.records.reproducing import Reference, differences
from calib.records.runs import Run, Trial
from calib.support import plain
from calib.support.arrays import Array
from calib.support.errors import SimulatorChanged
from calib.support.flattening import flatten

_CANDIDATES = 100  # of the best runs
_NEIGHBOURS = 10
_MOST_REPLICATES = 10
_ATTEMPTS = 3  # as a node may be lost under any run


@contextmanager
def repeater(venue: Venue, trial: Trial, made: list[Finished]) -> Iterator[Callable[[], Any]]:
    """Yields a function that makes the run again and gives its outputs. `made` collects them."""

    def again() -> Any:
        for _ in range(_ATTEMPTS):
            finished = runner.run(replace(trial, params=copy.deepcopy(trial.params)))
            if finished.outputs is not None:
                made.append(replace(finished, outputs=plain.copy(finished.outputs)))
                return made[-1].outputs
        raise SimulatorChanged(
            f"The simulator has changed, or cannot run just now: run {trial.id} succeeded once, "
            f"but has now failed {_ATTEMPTS} times with the same values and seed. No run is lost. "
            f"Mend it, then repeat the call. It gave:\n{finished.failure or 'None'}"
        )

    with closing(venue.runner()) as runner:
        yield again


def telling_row(history: History, runs: list[Run], rows: Array) -> int:
    """The run that is likeliest to show a change that matters.

    It is a good one, with few zeros among its outputs and no parameter at zero or a bound, where
    part of a model may be switched off. Replicates show what noise to allow for.
    """
    rows = rows[np.argsort(history.losses[rows], kind="stable")[:_CANDIDATES]]
    restored = (history.goal.restore(history.outcomes[row], history.scale) for row in rows)
    filled = np.array([np.count_nonzero(values) for values in restored])
    repeats = np.minimum(np.bincount(history.sites)[history.sites[rows]], 4)
    inner = [
        (abs(history.points[row] - 0.5) < 0.499).all()
        and not any(np.array_equal(v, 0) for _, v in flatten(runs[history.ids[row]].params))
        for row in rows
    ]
    keys = -repeats, np.logical_not(inner), -repeats * (history.deterministic is False)
    return int(rows[np.lexsort([*keys, 2 * filled < filled.max()])[0]])


def reference(ledger: Ledger, history: History, row: int, rows: Array) -> Reference:
    """The run in `row`, with what the runs in `rows` show around it."""
    run = ledger.runs[history.ids[row]]
    columns = slice(1 if isinstance(history.goal, Objective) else None)

    def measure(outputs: Any) -> Array | None:
        values = ledger.judge(run.but(outputs=outputs, objective=None))[1]
        return None if values is None else ((values - history.goal.offset) / history.scale)[columns]

    rows = rows[rows != row]
    shared = history.sites[rows] == history.sites[row]
    others = rows[~shared]
    nearest = others[np.argsort(distances(history, others, history.points[row]))[:_NEIGHBOURS]]
    replicates, neighbours = (
        [history.outcomes[one, columns] for one in some]
        for some in (rows[shared][-_MOST_REPLICATES:], nearest)
    )
    return Reference(run.outputs, measure, replicates, neighbours)


def varying_outputs(history: History, runs: list[Run], rows: Array) -> set[str]:
    """The outputs that have differed between replicates, by the last few of those."""
    repeated = rows[(history.sites[rows] != rows) & np.isin(history.sites[rows], rows)][-3:]
    pairs = (
        [runs[history.ids[at]].outputs for at in (row, history.sites[row])] for row in repeated
    )
    return {name for pair in pairs for name in differences(*pair)}


def distances(history: History, rows: Array, point: Array) -> Array:
    return np.linalg.norm(history.points[rows] - point, axis=1)
