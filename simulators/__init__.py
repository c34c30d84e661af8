"""Bundled simulators, each a callable `(params, seed) -> outputs`, and the table reader."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
