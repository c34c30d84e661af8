"""Eight published ODE models with their real measurements (Hass et al. 2019).

Error sizes are held at their published values, and every other estimated parameter is free. Each
has a log range a factor of 25 wide, with the published estimate at a uniform place in the middle
80% of it, and starts at the centre. The target is 1.2 times the published estimate's loss.
"""

from functools import cache

import numpy as np

import calib
from benchmarks.common import data_folder
from benchmarks.outside.case import Case, generator
from benchmarks.outside.petab_model import PetabModel

_WIDTH = 25.0
_PLACES = (0.1, 0.9)
_TOLERANCE = 1.2


def names() -> list[str]:
    return ["Boehm", "Bruno", "Elowitz", "Fiedler", "Giordano", "Okuonghae", "Rahman", "Raia"]


@cache
def model(name: str) -> PetabModel:
    [folder] = (data_folder() / "published-models").glob(f"{name}_*")
    return PetabModel(folder)


def case(name: str, seed: int) -> Case:
    ode = model(name)
    lows = ode.estimate / _WIDTH ** generator(name, seed).uniform(*_PLACES, len(ode.names))
    fitted = ode(ode.estimate)
    residuals = np.concatenate([(fitted[key] - ode.observed[key]) / ode.sd[key] for key in fitted])
    loss = float(np.sqrt(np.mean(residuals**2)))
    return Case(
        group="published",
        name=name,
        seed=seed,
        parameters={
            label: calib.Real(low, low * _WIDTH, log=True, start=low * _WIDTH**0.5)
            for label, low in zip(ode.names, lows.tolist(), strict=True)
        },
        mean=ode,
        observed=ode.observed,
        scale=ode.sd,
        solution=dict(zip(ode.names, ode.estimate.tolist(), strict=True)),
        best_loss=loss,
        targets={"within 20%": _TOLERANCE * loss},
    )
