"""A PEtab problem without pre-equilibration, run by libRoadRunner."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import Array

_TRANSFORMS = {"lin": lambda values: values, "log": np.log, "log10": np.log10}
_OVERRIDES = ("observableParameters", "noiseParameters")
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-8, 1e-12
_MOST_STEPS = 5_000  # between two measurements; a run that needs more has failed


class PetabModel:
    """`model(x)` gives each observable at its measurements, on the scale of its normal errors.

    `x` holds the estimated parameters, `names`, without those that only size the errors.
    `observed` and `sd` are on the same scale, with `sd` taken at the published `estimate`.
    """

    def __init__(self, folder: Path) -> None:
        import petab.v1 as petab

        with warnings.catch_warnings(action="ignore"):
            problem = petab.Problem.from_yaml(folder / f"{folder.name}.yaml")
        table, self._rows = problem.parameter_df, problem.measurement_df
        self._observables = problem.observable_df
        self._nominal = table["nominalValue"].astype(float).to_dict()
        self._load(problem.sbml_document)
        self._conditions = [
            (
                problem.condition_df.loc[name].drop("conditionName", errors="ignore").to_dict(),
                np.union1d(rows["time"], [0.0]),
                rows,
            )
            for name, rows in self._rows.groupby("simulationConditionId")
        ]
        self._outputs = self._formulas("observable")
        used = set(self._settable)
        used |= {value for settings, *_ in self._conditions for value in settings.values()}
        used |= {name for formulas in self._outputs for *_, names in formulas for name in names}
        self.names = [name for name in table.index[table["estimate"] == 1] if name in used]
        self.estimate = np.array([self._nominal[name] for name in self.names])
        self._places = self._rows.groupby("observableId").indices
        kinds = self._observables.get("observableTransformation", {})
        self._transforms = {
            name: _TRANSFORMS[kind if isinstance(kind := kinds.get(name), str) else "lin"]
            for name in self._places
        }
        self.observed = self._transformed(self._rows["measurement"].to_numpy(float))
        sd = self._evaluate(self.estimate, self._formulas("noise"))
        self.sd = {name: sd[places] for name, places in self._places.items()}

    def __call__(self, x: Array) -> dict[str, Array]:
        return self._transformed(self.simulate(x))

    def simulate(self, x: Array) -> Array:
        """A value for each row of the measurement table, or NaN if the solver fails."""
        return self._evaluate(x, self._outputs)

    def _transformed(self, values: Array) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            return {name: self._transforms[name](values[at]) for name, at in self._places.items()}

    def _load(self, document: Any) -> None:
        """libRoadRunner does not redo initial assignments, so they are taken out and done here."""
        import libsbml
        import roadrunner

        sbml, self._initial = document.getModel(), []
        while sbml.getNumInitialAssignments():
            assignment = sbml.removeInitialAssignment(0)
            formula = libsbml.formulaToL3String(assignment.getMath())
            self._initial.append((assignment.getSymbol(), *_compiled(formula)))
        self._selector = {
            one.getId(): one.getId() if one.getHasOnlySubstanceUnits() else f"[{one.getId()}]"
            for one in sbml.getListOfSpecies()
        }
        self._settable = {
            one.getId() for one in sbml.getListOfParameters() if not sbml.getRule(one.getId())
        }
        self._known = {*self._selector, *(one.getId() for one in sbml.getListOfParameters())}
        roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
        self._runner = roadrunner.RoadRunner(libsbml.writeSBMLToString(document))
        self._runner.integrator.relative_tolerance = _RELATIVE_TOLERANCE
        self._runner.integrator.absolute_tolerance = _ABSOLUTE_TOLERANCE
        self._runner.integrator.maximum_num_steps = _MOST_STEPS
        self._selected: list[str] = []

    def _formulas(self, kind: str) -> list[list[tuple[Array, Array, Callable, list[str]]]]:
        """By condition: rows, their times' places, and the function of names that gives them."""
        formulas = []
        for _, times, rows in self._conditions:
            filled = rows.reindex(columns=["observableId", *_OVERRIDES]).map(str)
            formulas.append([])
            for (name, *overrides), group in rows.groupby([filled[key] for key in filled]):
                text = str(self._observables.loc[name, f"{kind}Formula"])
                for column, override in zip(_OVERRIDES, overrides, strict=True):
                    for number, value in enumerate(override.split(";"), 1):
                        text = text.replace(f"{column[:-1]}{number}_{name}", f"({value})")
                function, names = _compiled(text)
                self._selected += sorted(self._known.intersection(names) - {*self._selected})
                places = np.searchsorted(times, group["time"])
                formulas[-1].append((group.index.to_numpy(), places, function, names))
        self._runner.timeCourseSelections = [self._selector.get(n, n) for n in self._selected]
        return formulas

    def _evaluate(self, x: Array, formulas: list) -> Array:
        values = self._nominal | dict(zip(self.names, x.tolist(), strict=True))
        result = np.empty(len(self._rows))
        for (settings, times, _), parts in zip(self._conditions, formulas, strict=True):
            given = values | {name: values.get(v, v) for name, v in settings.items()}
            try:
                course = self._integrate(given, times)
            except RuntimeError:
                return np.full(len(result), np.nan)
            for rows, places, function, names in parts:
                known = given | dict(zip(self._selected, course[places].T, strict=True))
                with np.errstate(all="ignore"):
                    result[rows] = function(*(known[name] for name in names))
        return result

    def _integrate(self, given: dict[str, Any], times: Array) -> Array:
        runner, selector = self._runner, self._selector
        runner.reset()
        state = runner.model
        for name in self._settable.intersection(given):
            state.setValue(name, float(given[name]))
        for target, function, names in self._initial:
            value = function(*(state.getValue(selector.get(name, name)) for name in names))
            state.setValue(selector.get(target, target), float(value))
        return np.array(runner.simulate(times=times))


def _compiled(formula: str) -> tuple[Callable, list[str]]:
    import sympy
    from petab.v1.math import sympify_petab

    expression = sympify_petab(formula)
    symbols = sorted(expression.free_symbols, key=str)
    return sympy.lambdify(symbols, expression, "math"), list(map(str, symbols))
