"""The ways a route or schedule model can fail."""


class PathError(ValueError):
    """An observed path cannot happen in the model."""


class UnreachableError(ValueError):
    """No path leads to the shelter or destination, or none does in time."""


class DivergenceError(ValueError):
    """The values are infinite at these coefficients."""


class IdentificationError(ValueError):
    """The data do not determine some coefficients."""


class ConvergenceError(ValueError):
    """The search for the estimates stopped short of a maximum."""
