"""Calibrate slow, noisy simulators and optimise policies on them in few runs."""

import lazy_loader

from calib.support.clashes import refuse_clash as _refuse_clash

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__:
        _refuse_clash("surrogates")
    return _load(name)
