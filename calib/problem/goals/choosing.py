"""Which goal a study's arguments, or its store, describe."""

from typing import Any

from calib.problem.goals.goal import Goal
from calib.problem.goals.objective import Objective, ObjectiveSpec, StoredObjective
from calib.problem.goals.observations import Observations
from calib.problem.goals.stating import is_built_in


def from_arguments(
    observed: Any, scale: Any, noise: Any, objective: ObjectiveSpec, limits: Any = None
) -> Goal:
    if observed is not None:
        if limits is not None:
            raise ValueError("limits are for minimising. Drop them, or drop observed.")
        if objective is not None:
            raise ValueError("A study fits observed or minimises objective, not both. Drop one.")
        return Observations(observed, scale, noise)
    if scale is not None or noise is not None:
        raise ValueError("scale and noise describe observations. Pass observed too, or drop them.")
    return Objective(objective, limits)


def from_description(description: dict[str, Any]) -> Goal:
    if "observed" not in description:
        return StoredObjective(**description)
    stored = description.get("noise", {})
    noise = {name: family for name, family in stored.items() if is_built_in(family)}
    goal = Observations(description["observed"], description["scale"], noise)
    goal.keeps_order = True
    return goal
