"""Methods by name."""

from collections.abc import Callable

from calib import methods
from calib.methods.base import Method
from calib.problem.goals.goal import Goal
from calib.problem.goals.objective import Objective
from calib.support.errors import listing, suggestion

_BY_NAME: dict[str, Callable[[Goal], Method]] = {
    "auto": lambda goal: methods.Bayesian() if isinstance(goal, Objective) else methods.Auto(),
    "bolfi-mixture": lambda goal: methods.BolfiMixture(),
    "bolfi-forest": lambda goal: methods.BolfiForest(),
    "bolfi-gp": lambda goal: methods.BolfiGP(),
    "hsaga": lambda goal: methods.Hsaga(),
}


def resolve(method: str | Method, goal: Goal) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method in _BY_NAME:
        return _BY_NAME[method](goal)
    raise ValueError(
        f"method is {method!r}, but must be one of {listing(_BY_NAME)} or an object from "
        f"calib.methods.{suggestion(method, _BY_NAME)}"
    )
