"""The named policies that a study's best is compared with."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from calib.problem.space.allocation import Allocation
from calib.problem.space.choice import Choice
from calib.problem.space.parameter import Params
from calib.problem.space.space import Block, Space
from calib.support import plain
from calib.support.errors import listing, suggestion

BEST = "best"  # the winner's name in a comparison


def checked(baselines: Any, space: Space, defaults: Any = None) -> dict[str, Params]:
    """Each baseline with a value for every parameter, in the form that searched values have.

    Values may lie outside the ranges, as no vaccine at all does. One left out is taken from the
    simulator's `defaults`, if it has them.
    """
    if baselines is None:
        return {}
    if not isinstance(baselines, Mapping):
        raise ValueError(
            f"baselines is {baselines!r:.200}, but must map names to parameter values, such as "
            "{'pro rata': {'doses': doses.pro_rata()}}."
        )
    complete = {}
    for name, params in baselines.items():
        if not isinstance(name, str) or name == BEST:
            raise ValueError(f"A baseline's name must be text other than {BEST!r}, not {name!r}.")
        try:
            complete[name] = _complete(params, space, defaults)
        except ValueError as error:
            raise ValueError(f"Baseline {name!r}: {error}") from None
    return plain.copy(complete)


def _complete(params: Any, space: Space, defaults: Any) -> Params:
    if not isinstance(params, Mapping):
        raise ValueError(f"{params!r:.200} must be a dict of values for {listing(space.names)}.")
    for name, value in params.items():
        if name not in space.names:
            raise ValueError(
                f"{name!r} is not among the parameters {listing(space.names)}."
                f"{suggestion(name, space.names)}"
            )
        if name in space.fixed and not np.array_equal(value, space.fixed[name]):
            raise ValueError(
                f"{name} is {value!r}, but the study fixes it at {space.fixed[name]!r}. "
                "Leave it out, or give it a range."
            )
    values = {**(defaults if isinstance(defaults, Mapping) else {}), **params, **space.fixed}
    if missing := [name for name in space.names if name not in values]:
        raise ValueError(f"there is no value for {listing(missing)}. Give one for each.")
    for block in space.blocks:
        values |= _conformed(block, values)
    complete = {name: values[name] for name in space.names}
    if not space.obeyed_by(complete):
        raise ValueError("it breaks where, which no run may. Change it, or allow it in where.")
    return complete


def _conformed(block: Block, values: Params) -> Params:
    if isinstance(block.parameter, Allocation):
        name = str(block.key)
        return {name: block.parameter.value(block.parameter.amounts(values[name]))}
    if isinstance(block.parameter, Choice):
        return {str(block.key): block.parameter.conformed(values[str(block.key)])}
    conformed = {}
    for name, usual in block.decode(np.full(block.columns.stop, 0.5)).items():
        value = np.asarray(values[name])
        if value.shape != np.shape(usual) or value.dtype.kind not in "iuf":
            raise ValueError(f"{name} is {values[name]!r:.200}. Give a value like {usual!r:.200}.")
        conformed[name] = value if value.ndim else value.item()
    return conformed
