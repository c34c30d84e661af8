"""Daily activity schedules for whole populations, learned from time-use diaries (after Liu)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
