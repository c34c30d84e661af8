"""Draws in ArviZ's format."""

from typing import Any

import numpy as np

from calib.inference.inference import Inference

_CHAINS = 4


def to_arviz(inference: Inference, n: int, seed: int | None) -> Any:
    try:
        import arviz
    except ImportError as error:
        raise ImportError(
            "to_arviz needs ArviZ. Install it with: pip install 'calib-toolkit[arviz]'"
        ) from error
    space, goal = inference.history.space, inference.goal
    # Each chain is a population of its own, so that R-hat can tell when they disagree.
    seeds = np.random.default_rng(inference.seed if seed is None else seed).integers(
        2**31, size=_CHAINS
    )
    draws = [inference.draws(n, int(one)) for one in seeds]
    chains = [[space.decode(point) for point in points] for points, _ in draws]
    posterior = {
        name: np.array([[_numbers(draw[name]) for draw in chain] for chain in chains])
        for name in space.names
        if name not in space.fixed
    }
    for name, (columns, choice) in space.choices.items():  # ArviZ's statistics need numbers
        posterior[name] = np.array([choice.places(points[:, columns]) for points, _ in draws])
    settings = np.array([values for _, values in draws])
    posterior |= {label: settings[..., at] for at, label in enumerate(inference.errors.labels)}
    observed = {name: output.values for name, output in goal.outputs.items()}
    groups: Any = {"posterior": posterior, "observed_data": observed}
    takes_keywords = arviz.__version__.startswith("0.")
    return arviz.from_dict(**groups) if takes_keywords else arviz.from_dict(groups)


def _numbers(value: Any) -> Any:
    return list(value.values()) if isinstance(value, dict) else value
