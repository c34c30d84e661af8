"""Real runs at draws of the posterior."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from calib.analysis.forecasting import paths, scores
from calib.analysis.forecasting.forecast import AS_FITTED, Forecast, selected
from calib.execution.call import Finished
from calib.execution.choosing import Venue
from calib.inference import correction
from calib.inference.inference import Inference
from calib.problem.goals.outputs import Output, as_output, by_name
from calib.problem.space.parameter import Params
from calib.records.history import History
from calib.records.runs import Trial, run_seed
from calib.study.extra_runs import ExtraRuns, Make
from calib.support.arrays import Array
from calib.support.errors import OutputMismatch, SimulatorError, UnreliablePosterior, last_line
from calib.support.flattening import flatten

Scenario = Mapping[str, Any] | Callable[[Params], Mapping[str, Any]]
_Entry = tuple[str | None, Any, float, str | None]

_FIRST_REPLICATE = 2**30  # beyond any run of a study, so that the seeds are unused
_LEAST_DRAWS_TO_JUDGE = 10  # the bands by
_NO_NUMBERS = "The simulator returned no numbers."
_UNCHANGED = (AS_FITTED,)  # a name that no scenario of the user's has
_COLUMNS = ["scenario", "draw", "seed", "output", "index", "value", "failure"]


def _runs_at_draws(
    inference: Inference,
    extra: ExtraRuns,
    venue: Venue,
    n: int,
    scenarios: Mapping[Any, Scenario],
    seed: int | None,
) -> tuple[list[Trial], dict[Any, list[Finished]]]:
    """The draws, and by scenario the run at each. Scenarios share the draws and the seeds."""
    points = inference.points(n, seed)
    seed, space = inference.seed if seed is None else seed, inference.history.space
    draws = [
        Trial(draw, space.decode(point), run_seed(seed, _FIRST_REPLICATE + draw))
        for draw, point in enumerate(points)
    ]
    for name, scenario in scenarios.items():  # a faulty one must cost no run
        _changed(draws[0].params, name, scenario)
    runs: dict[Any, list[Finished]] = {}
    with extra.maker(venue) as make:
        if correction.needs_correction(inference):
            fitted = _corrected(inference, points, draws, make, np.random.default_rng(seed))
            runs = {name: fitted for name, scenario in scenarios.items() if scenario == {}}
            draws = [finished.trial for finished in fitted]
        names = [name for name in scenarios if name not in runs]
        groups = {
            name: [
                Trial(
                    one.id * len(names) + at, _changed(one.params, name, scenarios[name]), one.seed
                )
                for one in draws
            ]
            for at, name in enumerate(names)
        }
        ended = make(groups)
    runs |= {name: ended[at :: len(names)] for at, name in enumerate(names)}
    return draws, {name: runs[name] for name in scenarios}


def forecast(
    inference: Inference,
    extra: ExtraRuns,
    venue: Venue,
    n: int,
    scenarios: Mapping[Any, Scenario] | None,
    seed: int | None,
    outputs: Iterable[str] | None,
    condition: Callable[[Any], Any] | None,
) -> Forecast:
    """A `condition` is a fact about what happened, so it is put to the runs as fitted."""
    scenarios = _checked(scenarios)
    unchanged = next((name for name, one in scenarios.items() if one == {}), _UNCHANGED)
    needed = {**scenarios, unchanged: {}} if condition else scenarios
    draws, runs = _runs_at_draws(inference, extra, venue, n, needed, seed)
    kept, notes = list(range(len(draws))), []
    if condition:
        missed = [one.outputs is not None and not condition(one.outputs) for one in runs[unchanged]]
        kept = [draw for draw in kept if not missed[draw]]
        if not kept:
            raise SimulatorError(f"None of the {len(draws)} runs met the condition. Raise n.")
        if any(missed):
            notes.append(f"{sum(missed)} of {len(draws)} draws missed the condition: left out.")
    settings, found = inference.draws(n, seed)[1], {}
    for name in scenarios:
        usable, note = _usable(inference, name, {draw: runs[name][draw] for draw in kept})
        names = list(dict.fromkeys(output for run in usable.values() for output in run))
        gathered = {
            output: paths.gather(list(usable.values()), output)
            for output in (names if outputs is None else selected(dict.fromkeys(outputs), names))
        }
        found[name] = paths.observe(gathered, inference, settings[list(usable)], draws[0].seed)
        notes += note
    rows = [dict(flatten(draws[draw].params)) | {"seed": draws[draw].seed} for draw in kept]
    learned = pd.DataFrame(settings[kept], kept, inference.errors.labels)
    table = pd.DataFrame(rows, kept).join(learned).rename_axis("draw")
    notes += _without_effect(found)
    as_fitted = found.get(unchanged, {}) if len(kept) >= _LEAST_DRAWS_TO_JUDGE else {}
    doubt = scores.contradiction(as_fitted, inference.goal)
    if doubt is not None:
        warnings.warn(doubt, UnreliablePosterior, stacklevel=3)
    return Forecast(found, table, inference.reliability, notes, doubt)


def _without_effect(found: Mapping[Any, Mapping[str, paths.Paths]]) -> Iterator[str]:
    """A scenario may set any name, so a misspelt one shows only by changing nothing."""
    for (first, one), (second, other) in combinations(found.items(), 2):
        if one.keys() == other.keys() and all(
            np.array_equal(one[name].simulated, other[name].simulated, equal_nan=True)
            for name in one
        ):
            yield (
                f"Scenarios {first!r} and {second!r} gave the very same outputs. Check that the "
                "simulator reads the names that they change."
            )
            return


def _usable(
    inference: Inference, scenario: Any, runs: Mapping[int, Finished]
) -> tuple[dict[int, dict[str, Output]], list[str]]:
    """By draw, the numbers of each run that gave some; and a note on the others."""
    usable, failures = {}, []
    for draw, finished in runs.items():
        numbers = {} if finished.failure else paths.numbers_of(inference.goal, finished.outputs)
        if any(np.isfinite(output.values).any() for output in numbers.values()):
            usable[draw] = numbers
        else:
            failures.append(finished.failure or _NO_NUMBERS)
    if not failures:
        return usable, []
    count = f"{len(failures)} of {len(runs)} runs of {scenario!r} failed"
    if not usable:
        raise SimulatorError(f"{count}. The first gave:\n{failures[0]}")
    reason = last_line(failures[0])
    return usable, [f"{count} and are left out, which may bias the bands. One gave: {reason:.200}"]


def simulate(
    inference: Inference,
    extra: ExtraRuns,
    venue: Venue,
    n: int,
    scenarios: Mapping[Any, Scenario] | None,
    seed: int | None,
) -> pd.DataFrame:
    """A row for each number that a run returned, or for its failure."""
    runs = _runs_at_draws(inference, extra, venue, n, _checked(scenarios), seed)[1]
    rows = pd.DataFrame(
        [
            (name, draw, finished.trial.seed, *entry)
            for name, ended in runs.items()
            for draw, finished in enumerate(ended)
            for entry in _entries(finished)
        ],
        columns=_COLUMNS,
    ).sort_values("draw", kind="stable", ignore_index=True)
    if rows["failure"].notna().all():
        count = sum(map(len, runs.values()))
        raise SimulatorError(f"All {count} runs failed. The first gave:\n{rows['failure'][0]}")
    return rows


def _corrected(
    inference: Inference, points: Array, draws: list[Trial], make: Make, rng: np.random.Generator
) -> list[Finished]:
    """Each draw's closest run, after those that miss the data have been moved and run again."""
    history, points = inference.history, points.copy()
    mover = correction.Correction(inference, len(draws), rng)
    closest = latest = make({AS_FITTED: draws})
    least, numbers = np.full(len(draws), np.inf), np.arange(len(draws))
    for moves in range(correction.MOST_CORRECTIONS + 1):
        outcomes = np.array([_outcome(history, finished) for finished in latest])
        usable = np.isfinite(outcomes).all(axis=1)
        gaps = np.full(len(numbers), np.inf)
        if usable.any():
            gaps[usable] = mover.gaps(numbers[usable], outcomes[usable])
        for number, gap, finished in zip(numbers, gaps, latest, strict=True):
            if gap < least[number]:
                least[number], closest[number] = gap, finished
        far = usable & (gaps > mover.tolerance)
        if moves == correction.MOST_CORRECTIONS or not far.any():
            break
        numbers = numbers[far]
        points[numbers] = mover.moved(numbers, points[numbers], outcomes[far])
        moved = [replace(draws[at], params=history.space.decode(points[at])) for at in numbers]
        latest = make({AS_FITTED: moved})
    return closest


def _outcome(history: History, finished: Finished) -> Array:
    """NaN if the run failed or lacks an observed output."""
    goal = history.goal
    if finished.outputs is not None:
        with suppress(OutputMismatch):
            return (goal.values(finished.outputs, None) - goal.offset) / history.scale
    return np.full(np.size(goal.offset), np.nan)


def _checked(scenarios: Any) -> Mapping[Any, Scenario]:
    if scenarios is None:
        return {AS_FITTED: {}}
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
    failure = finished.failure or _NO_NUMBERS
    return entries or [(None, None, np.nan, failure)]


def _numbers(outputs: Any) -> Iterator[_Entry]:
    for name, value in by_name(outputs).items():
        if (output := as_output(value)) is not None:
            labels = range(output.values.size) if output.index is None else output.index
            for label, number in zip(labels, output.values.ravel().tolist(), strict=True):
                yield name, label, number, None
