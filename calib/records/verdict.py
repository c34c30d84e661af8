"""The final word on what is best."""

from dataclasses import dataclass, field
from typing import Any

from calib.problem.space.parameter import Params
from calib.support.arrays import Array


@dataclass(frozen=True)
class Verdict:
    """The best point, and the evidence for it."""

    params: Params
    loss: float  # of the mean outcome
    error: float | None  # the standard error of `loss`, where replicates give one
    runs: list[int]  # the ids of the runs behind `loss`; none if the surrogate predicted it
    outcome: Array | None
    fell_back: bool = False
    tests: list[int] = field(default_factory=list)  # ids of runs that were made at posterior draws
    limits: list[dict[str, Any]] = field(default_factory=list)  # the rows of `Result.limits`
    front: list[tuple[Params, list[float]]] = field(default_factory=list)  # with predicted means
    level: int | None = None  # the place of the cheap level that it also rests on
    struck: int = 0  # how many seeds met a loss far beyond the spread of the others
    too_quiet: bool = False  # whether `runs` agree far more closely than the search's did
