"""Runs saved on problems that other people wrote: Moré-Wild, and eight published ODE models."""

from benchmarks.outside.case import Case
from benchmarks.outside.contest import SETS, best_peer, cases, peer_runs, play

__all__ = ["SETS", "Case", "best_peer", "cases", "peer_runs", "play"]
