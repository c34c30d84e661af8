"""Saving and loading surrogates, in the skops format: arrays and JSON in a zip, with no pickle."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile

import skops.io
from sklearn.tree import DecisionTreeRegressor


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a surrogate to `path`. An older file there survives if the writing fails."""
    if not hasattr(model, "predict"):
        raise TypeError(f"{model!r} is not a surrogate; call save(model, path).")
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        skops.io.dump(model, draft, compression=ZIP_DEFLATED)
        draft.replace(target)


def load(path: str | os.PathLike[str], trusted: Sequence[str] = ()) -> Any:
    """Read a saved surrogate.

    Only classes of this package and those that skops vouches for are built. Name any others that
    you trust in `trusted`, as `"module.Class"`.
    """
    trusted = [trusted] if isinstance(trusted, str) else trusted
    allowed = {*trusted, _tree_type()}
    try:
        names = skops.io.get_untrusted_types(file=path)
    except (BadZipFile, KeyError) as error:
        raise ValueError(f"{path} is damaged, or was not written by surrogates.save.") from error
    foreign = [name for name in names if name not in allowed and not _is_ours(name)]
    if foreign:
        raise ValueError(
            f"{path} needs code from outside this package: {', '.join(foreign)}. If you trust "
            f"the file, call load(path, trusted={[*trusted, *foreign]})."
        )
    return skops.io.load(path, trusted=names)


def _tree_type() -> str:
    """What scikit-learn's forests are made of. The class has no public name, so a tree is asked."""
    kind = type(DecisionTreeRegressor().fit([[0]], [0]).tree_)
    return f"{kind.__module__}.{kind.__name__}"


def _is_ours(name: str) -> bool:
    """Whether `name` is a class defined in this package, and not merely imported by it."""
    module, _, attribute = name.rpartition(".")
    if not module.startswith(f"{__package__}."):
        return False
    try:
        found = getattr(import_module(module), attribute)
    except (ImportError, AttributeError):
        return False
    return isinstance(found, type) and found.__module__ == module
