"""Real runs at draws of the posterior."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from calib.execution.call import Finished
from calib.execution.choosing import Venue
from calib.inference.inference import Inference
from calib.problem.goals.outputs import as_output, by_name
from calib.problem.space.parameter import Params
from calib.records.runs import Trial, run_seed
from calib.study.extra_runs import ExtraRuns
from calib.support.errors import SimulatorError

Scenario = Mapping[str, Any] | Callable[[Params], Mapping[str, Any]]
_Entry = tuple[str | None, Any, float, str | None]

_FIRST_REPLICATE = 2**30  # beyond any run of a study, so that the seeds are unused
_COLUMNS = ["scenario", "draw", "seed", "output", "index", "value", "failure"]


def simulate(
    inference: Inference,
    extra: ExtraRuns,
    venue: Venue,
    n: int,
    scenarios: Mapping[Any, Scenario] | None,
    seed: int | None,
) -> pd.DataFrame:
    scenarios = _checked(scenarios)
    draws = [inference.history.space.decode(point) for point in inference.points(n, seed)]
    plan = [(name, draw) for draw in range(len(draws)) for name in scenarios]
    trials = [
        Trial(
            number,
            _changed(draws[draw], name, scenarios[name]),
            run_seed(inference.seed if seed is None else seed, _FIRST_REPLICATE + draw),
        )
        for number, (name, draw) in enumerate(plan)
    ]
    count = len(scenarios)
    ended = extra.make(venue, {name: trials[at::count] for at, name in enumerate(scenarios)})
    table = pd.DataFrame(
        [
            (name, draw, finished.trial.seed, *entry)
            for (name, draw), finished in zip(plan, ended, strict=True)
            for entry in _entries(finished)
        ],
        columns=_COLUMNS,
    )
    if table["failure"].notna().all():
        raise SimulatorError(f"All {len(plan)} runs failed. The first gave:\n{table['failure'][0]}")
    return table


def _checked(scenarios: Any) -> Mapping[Any, Scenario]:
    if scenarios is None:
        return {"as fitted": {}}
    named = isinstance(scenarios, Mapping) and scenarios
    if not named or not all(isinstance(s, Mapping) or callable(s) for s in scenarios.values()):
        raise ValueError(
            f"scenarios is {scenarios!r:.200}, but must map each scenario's name to the values "
            "that it changes, such as {'as is': {}, 'closure': {'contacts': 0.5}}."
        )
    return scenarios


def _changed(draw: Params, name: Any, scenario: Scenario) -> Params:
    params = copy.deepcopy(draw)
    changes = scenario(params) if callable(scenario) else copy.deepcopy(scenario)
    if not isinstance(changes, Mapping):
        raise ValueError(
            f"Scenario {name!r} returned {changes!r:.200}, but must return the values that it "
            "changes, as in lambda params: {'beta': params['beta'] / 2}."
        )
    return params | dict(changes)


def _entries(finished: Finished) -> list[_Entry]:
    """`(output, index, value, failure)` for each number that a run returned."""
    entries = list(_numbers(finished.outputs)) if finished.outputs is not None else []
    failure = finished.failure or "The simulator returned no numbers."
    return entries or [(None, None, np.nan, failure)]


def _numbers(outputs: Any) -> Iterator[_Entry]:
    for name, value in by_name(outputs).items():
        if (output := as_output(value)) is not None:
            labels = range(output.values.size) if output.index is None else output.index
            for label, number in zip(labels, output.values.ravel().tolist(), strict=True):
                yield name, label, number, None
