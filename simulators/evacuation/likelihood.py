"""The joint likelihood of revealed and stated paths (Iizuka and Hato 2020, equations 4 to 10)."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from .._checks import check_choice, unknown
from .errors import DivergenceError
from .graph import Floats
from .inputs import Table, as_list, every_number, positions
from .model import RecursiveLogit
from .paths import path_table, read_paths
from .sample import Beliefs, Sample

Estimator: TypeAlias = Literal["pooled", "weighted", "conditioned"]
Models: TypeAlias = RecursiveLogit | Mapping[Any, RecursiveLogit]

SCALE = "scale (stated)"


class Likelihood:
    """A log-likelihood with its exact gradient; `estimate` describes the arguments.

    Revealed paths have the coefficients `b`. Beside them, stated paths have `scale * (b + bias)`.
    `names` lists the parameters. Calling it with a mapping of their values gives the
    log-likelihood and its gradient, at a cost that does not grow with the number of paths.
    """

    def __init__(
        self,
        model: Models,
        revealed: Table | None = None,
        stated: Table | None = None,
        *,
        survived_by: int | None = None,
        estimator: Estimator | None = None,
        bias: Sequence[str] = (),
        risk: float = 1.0,
    ) -> None:
        self.estimator = _choose(estimator, survived_by, revealed, stated)
        self.joint = revealed is not None and stated is not None
        self.samples: list[Sample] = []
        self._stated: list[bool] = []
        for is_stated, source in [(False, revealed), (True, stated)]:
            for one, table in () if source is None else _groups(model, source):
                self.samples.append(self._sample(one, table, is_stated, survived_by, risk))
                self._stated.append(is_stated and self.joint)
        self.attributes = self.samples[0].model.attributes
        if any(sample.model.attributes != self.attributes for sample in self.samples):
            raise ValueError(f"Every group's model must have the attributes {self.attributes}.")
        bias = self._checked_bias(bias)
        self.biased = [self.attributes.index(name) for name in bias]
        self.names = [*self.attributes, *(f"{name} (stated)" for name in bias)]
        self.names += [SCALE] * self.joint
        people = [person for sample in self.samples for person in sample.people.tolist()]
        self.person, _ = pd.Series(people).factorize()

    def __call__(self, coefficients: Mapping[str, float]) -> tuple[float, pd.Series]:
        """The log-likelihood and its gradient at a value for each of `names`."""
        result = self.evaluate(np.array(every_number(coefficients, self.names)))[0]
        return float(result[0]), pd.Series(result[1:], self.names)

    def evaluate(
        self, point: Floats, beliefs: Sequence[Beliefs] | None = None, by_path: bool = False
    ) -> Floats:
        """(paths or 1, 1 + parameters). Given beliefs, this is NPL's pseudo-likelihood."""
        parts = []
        for i, (sample, coefficients, jacobian) in enumerate(self._at(point)):
            part = sample.evaluate(coefficients, beliefs[i] if beliefs else None, by_path)
            parts.append(np.column_stack([part[:, 0], part[:, 1:] @ jacobian]))
        result = np.concatenate(parts) if by_path else np.sum(parts, axis=0)
        if not np.isfinite(result).all():
            raise DivergenceError("The values overflow; check the size of the coefficients.")
        return result

    def revise(self, point: Floats, beliefs: Sequence[Beliefs] | None) -> list[Beliefs]:
        """NPL's update of each sample's beliefs at these parameters."""
        return [
            sample.revise(coefficients, beliefs[i] if beliefs else None)
            for i, (sample, coefficients, _) in enumerate(self._at(point))
        ]

    def _checked_bias(self, bias: Sequence[str]) -> list[str]:
        names = list(dict.fromkeys(as_list(bias)))
        if names and not self.joint:
            raise ValueError("`bias` compares stated with revealed paths; give both, or no bias.")
        for name in names:
            if name not in self.attributes:
                raise ValueError(unknown("attribute", name, self.attributes))
        return names

    def _at(self, point: Floats) -> Iterator[tuple[Sample, Floats, Floats]]:
        """Each sample, its coefficients in units of its scale, and their derivatives."""
        for sample, stated in zip(self.samples, self._stated, strict=True):
            jacobian = np.eye(len(self.attributes), len(point)) / sample.model.scale
            if not stated:
                yield sample, jacobian @ point, jacobian
                continue
            jacobian[:, len(self.attributes) : -1] = jacobian[:, self.biased]
            unscaled = jacobian @ point
            jacobian *= point[-1]
            jacobian[:, -1] = unscaled
            yield sample, point[-1] * unscaled, jacobian

    def _sample(
        self, model: RecursiveLogit, table: pd.DataFrame, stated: bool, by: int | None, risk: float
    ) -> Sample:
        paths = read_paths(model, table)
        if by is not None:
            by = model.check_deadline("survived_by", by)
        if by is not None and not stated:
            model.check_reachable(paths.state[paths.first], model.shelters)
            in_time = np.bincount(paths.path, paths.arrived & (paths.step <= by)) > 0
            paths.refuse(
                ~in_time[paths.path],
                f"does not reach a shelter by step {by}, though the revealed paths are declared "
                "to be survivors'. Correct `survived_by` or the path.",
            )
        weights = model.risk_table(by, risk) if self.estimator == "weighted" else None
        conditioned = self.estimator == "conditioned" and not stated
        return Sample(model, paths, weights, by if conditioned else None)


def _choose(
    estimator: Estimator | None, survived_by: int | None, revealed: object, stated: object
) -> Estimator:
    if revealed is None and stated is None:
        raise ValueError("There are no paths; give `revealed`, `stated` or both.")
    if estimator is None:
        estimator = "pooled" if survived_by is None else "conditioned"
    check_choice("estimator", estimator, get_args(Estimator))
    if estimator == "conditioned" and (survived_by is None or revealed is None):
        raise ValueError(
            "Conditioning on survival needs `revealed` paths and `survived_by`, the step by which "
            "they had all reached a shelter."
        )
    return estimator


def _groups(model: Models, source: Table) -> Iterator[tuple[RecursiveLogit, pd.DataFrame]]:
    if isinstance(model, RecursiveLogit):
        yield model, path_table(source)
        return
    models = list(model.values()) if isinstance(model, Mapping) else []
    if not models or not all(isinstance(one, RecursiveLogit) for one in models):
        raise TypeError(
            f"model is {model!r}; give a RecursiveLogit, or a mapping from each group to one."
        )
    groups = pd.Index(list(model), tupleize_cols=False)
    for name, table in path_table(source, "group").groupby("group", observed=True):
        yield models[positions(groups, [name], "model for the group")[0]], table
