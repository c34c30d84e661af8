"""A study file's long tables and tied parameters, which put a `Project` around its simulator."""

from typing import Any

import pandas as pd

from calib.cli.study_file import data, schema
from calib.problem.goals.stating import is_family
from simulators import Project
from simulators.project import columns


def applied(file: schema.StudyFile, simulator: Any) -> tuple[schema.StudyFile, Any]:
    """The file with the tables' parameters and errors filled in, and the simulator to run.

    An entry of `[parameters]` or `[noise]` takes the place of the table's of that name.
    """
    inline = file.parameters or {}
    ties = {name: one for name, one in inline.items() if isinstance(one, dict) and "tied" in one}
    inline = {name: one for name, one in inline.items() if name not in ties}
    is_pest = file.simulator is not None and file.simulator.pest is not None
    if ties or file.parameter_table or file.observation_table:
        if is_pest:
            raise ValueError(
                "A PEST project has its own tables and ties. To change those, write them out with "
                "`calib init --from`."
            )
        simulator = _project(file, simulator, ties)
    elif not is_pest:
        return file, simulator
    changes: dict[str, Any] = {}
    if is_pest or file.parameter_table or ties:
        changes["parameters"] = simulator.parameters | inline
    simulator.check(changes.get("parameters") or inline or simulator.parameters or ())
    if simulator.noise and file.observed is None and (not file.noise or not is_family(file.noise)):
        changes["noise"] = simulator.noise | (file.noise or {})
    return file.model_copy(update=changes), simulator


def _project(file: schema.StudyFile, simulator: Any, ties: dict[str, Any]) -> Project:
    rows = [_tie(name, one) for name, one in ties.items()]
    parameters = columns.load(pd.DataFrame(rows), columns.PARAMETERS) if rows else None
    if (section := file.parameter_table) is not None:
        table = _table(section, columns.PARAMETERS)
        table = table.fillna(section.model_dump(include={"low", "high"}, exclude_none=True))
        if section.log:
            table.loc[(table["log"] == "") & (table["transform"] == ""), "log"] = "true"
        parameters = pd.concat([table[~table["name"].isin(ties)], parameters], ignore_index=True)
    if (seen := file.observation_table) is None:
        return Project(simulator, parameters)
    observations = _table(seen, columns.OBSERVATIONS)
    return Project(
        simulator, parameters, observations, forecasts=seen.forecasts, absent=seen.absent
    )


def _tie(name: str, given: dict[str, Any]) -> dict[str, Any]:
    if given.keys() - {"tied", "ratio"}:
        raise ValueError(f"Parameter {name!r}: write a tie like {{ tied = 'k1', ratio = 0.1 }}.")
    return {"name": name, "ratio": 1.0, **given}


def _table(section: schema.LongTable, kinds: columns.Kinds) -> pd.DataFrame:
    own = type(section).model_fields.keys() - schema.Table.model_fields.keys()
    path = data.existing(section.file)
    with columns.within(path, ""):
        return columns.load(path, kinds, section.columns, **section.stated("file", *own))
