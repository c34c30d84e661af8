"""Evacuation schedules and route choice by recursive logit, estimated free of survivor bias."""

from .errors import (
    ConvergenceError,
    DivergenceError,
    IdentificationError,
    PathError,
    UnreachableError,
)
from .estimation import Estimates, estimate
from .formats import from_networkx, read_gmns, read_tntp
from .likelihood import Likelihood
from .model import RecursiveLogit
from .network import Network
from .plots import path_counts, plot_paths, plot_risk_weights
from .scenario import REVEALED, STATED, Evacuation, grid_links, small_town
from .solution import Solution
from .whereabouts import whereabouts

__all__ = [
    "REVEALED",
    "STATED",
    "ConvergenceError",
    "DivergenceError",
    "Estimates",
    "Evacuation",
    "IdentificationError",
    "Likelihood",
    "Network",
    "PathError",
    "RecursiveLogit",
    "Solution",
    "UnreachableError",
    "estimate",
    "from_networkx",
    "grid_links",
    "path_counts",
    "plot_paths",
    "plot_risk_weights",
    "read_gmns",
    "read_tntp",
    "small_town",
    "whereabouts",
]
