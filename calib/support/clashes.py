"""A user's own file that has the name of one of the packages installed with calib."""

import sys
from importlib.util import find_spec
from pathlib import Path

_INSTALLED_IN = Path(__file__).resolve().parents[2]


def refuse_clash(package: str) -> None:
    """Raise if importing `package` gives, or has given, something other than calib's own."""
    if package in sys.modules:
        origin = getattr(sys.modules[package], "__file__", None)
    else:
        origin = getattr(find_spec(package), "origin", None)
    if origin and Path(origin).resolve() != (_INSTALLED_IN / package / "__init__.py").resolve():
        raise ImportError(
            f"{origin} hides the package {package!r}, which is installed with calib and which it "
            f"needs. Rename yours, say to my_{package}."
        )
