"""Search methods. Pass one as `method=`, by name or as an object with its settings."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
