"""Giving each copy of a simulator its own noise."""

import gc
import random
import sys

import numpy as np


def separate() -> None:
    """Seed afresh every random generator that this process holds.

    One that lives outside the simulator's function arrives in each worker in the same state, and
    all would draw the same noise. Those that a run makes or seeds itself are not affected.
    """
    for held in gc.get_objects():
        if issubclass(kind := type(held), np.random.BitGenerator):
            held.state = kind().state
        elif issubclass(kind, random.Random):
            held.seed()
    if torch := sys.modules.get("torch"):
        torch.seed()
