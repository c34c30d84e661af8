"""`calib check`: find a study file's mistakes at the cost of one run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import calib
from calib.cli import output
from calib.support.errors import SimulatorError, StoreError

if TYPE_CHECKING:
    import pandas as pd

    from calib.cli.study_file.recipe import Recipe
    from calib.execution.call import Finished
    from calib.execution.choosing import Venue

_MOST_ROWS = 60


def check(study: output.StudyPath = output.STUDY, as_json: output.AsJson = False) -> None:
    """Check a study file, make one trial run, and show its outputs beside the observations."""
    with output.explained(as_json):
        from calib.cli.study_file.recipe import opened
        from calib.execution.choosing import Venue

        with output.stdout_reserved(), opened(study) as recipe, recipe.venue() as where:
            found = _examine(recipe, Venue(recipe.simulator, **where))
        document = found | {"outputs": found["outputs"].to_dict("records")}
        output.show(_text(found), document, as_json)


def _examine(recipe: Recipe, venue: Venue) -> dict[str, Any]:
    from calib.report import project
    from calib.study.earlier import add_earlier
    from simulators import Project

    with _study(recipe) as study:
        trial = study.ask()  # before the earlier runs, so that it is the starting point
        add_earlier(study, recipe.earlier)
        found: dict[str, Any] = {"earlier_runs": len(study.runs) - 1, "store": recipe.store}
        found["notes"] = _store_notes(recipe, study, venue)
    finished = _try(venue, trial)
    with _study(recipe) as study:
        study.tell(study.ask(), finished.outputs)
        if study.runs[0].status == "failed":
            raise _failed(trial, study.runs[0].failure)
        if not study.runs[0].condition_met:
            found["notes"].append("The trial run missed the condition, so it has no loss.")
        losses = study.history().losses
        found |= {"loss": losses[0] if len(losses) else None, "outputs": _outputs(study)}
        if isinstance(recipe.simulator, Project):
            found["notes"][:0] = recipe.simulator.notes
            for outcome in study.history().outcomes:
                found |= project.phi(study.history(), outcome)
    return {"params": trial.params, "seed": trial.seed, "seconds": finished.seconds, **found}


def _study(recipe: Recipe) -> calib.Study:
    return calib.Study(**recipe.study, simulator=recipe.simulator, store=":memory:")


def _store_notes(recipe: Recipe, study: calib.Study, venue: Venue) -> list[str]:
    from calib.records.ledger import Ledger
    from calib.study.watch import Watch

    facts, runs = recipe.stored()
    if not runs:
        return []
    history = study.history()
    watch = Watch(venue, study._trial)
    watch.take_up(facts)
    try:
        carried = study._carried(recipe.store, facts, runs, watch)
        ledger = Ledger(history.space, history.goal, recipe.study["condition"])
        ledger.extend(carried.runs)
        with carried.checking():
            watch.resume(ledger, facts, recipe.store, frugal=False)
    except StoreError as error:
        return [f"`calib run` will not resume. {output.in_terms_of_options(error)}"]
    return [
        f"`calib run` will go on from the {len(runs)} runs in {recipe.store}",
        *carried.noted([]),
    ]


def _try(venue: Venue, trial: calib.Trial) -> Finished:
    finished = venue.runner().run_once(trial)
    if finished.failure is not None:
        raise _failed(trial, finished.failure)
    return finished


def _failed(trial: calib.Trial, failure: str | None) -> SimulatorError:
    return SimulatorError(
        f"The trial run, with {trial.params!r:.500} and seed {trial.seed}, failed:\n{failure}"
    )


def _outputs(study: calib.Study) -> pd.DataFrame:
    import pandas as pd

    from calib.analysis.run_table import cells
    from calib.problem.goals.observations import Observations

    goal, run = study.history().goal, study.runs[0]
    if isinstance(goal, Observations) and run.usable:
        return goal.table().assign(simulated=goal.values(run.outputs, None))
    return pd.DataFrame(cells(run.outputs), columns=["output", "simulated"])


def _text(found: dict[str, Any]) -> str:
    from calib.analysis.run_table import label_text
    from calib.support.flattening import flatten

    values = [f"  {name} = {value}" for name, value in flatten(found["params"])]
    lines = [f"The trial run took {found['seconds']:.3g} s, with seed {found['seed']} and"]
    lines += values[:_MOST_ROWS] + ["  ..."] * (len(values) > _MOST_ROWS)
    table = found["outputs"].to_string(
        index=False,
        max_rows=_MOST_ROWS,
        formatters={"index": label_text},
        float_format="{:.6g}".format,
    )
    lines += ["", table, ""]
    if found["loss"] is not None:
        phi = f", and its phi {found['phi']:.4g}" if "phi" in found else ""
        lines.append(f"Its loss is {found['loss']:.4g}{phi}.")
    if found["earlier_runs"]:
        lines.append(f"{found['earlier_runs']} earlier runs were read.")
    lines += [f"Note: {note}" for note in found["notes"]]
    return "\n".join([*lines, "The study file is in order."])
