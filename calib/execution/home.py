"""The driver's folder and modules, for a run on another machine that shares its disk."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Home:
    """`path` leaves out the interpreter's own places, since the run may be given another."""

    folder: str
    path: list[str]

    @classmethod
    def here(cls) -> Self:
        standard = Path(os.__file__).parent
        own = [
            str(place)
            for place in (Path(entry).absolute() for entry in sys.path)
            if place.is_dir()
            and not place.is_relative_to(standard)
            and place.name not in ("site-packages", "dist-packages")
        ]
        return cls(str(Path.cwd()), own)

    def enter(self) -> None:
        if Path(self.folder).is_dir():  # a Dask worker may have a disk of its own
            os.chdir(self.folder)
        sys.path[:0] = self.path
