"""A study file's `[executor]`: a batch scheduler, or a Dask cluster."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calib.cli.study_file import code
from calib.execution.executors import FromHere
from calib.execution.schedulers import Scheduler, Slurm
from calib.support.errors import SimulatorError, listing, suggestion

_TYPES = ("slurm", "scheduler", "dask")
_DASK_SOURCES = ("address", "scheduler_file", "cluster")


@dataclass(frozen=True)
class Dask:
    """A cluster to join by its `address` or `scheduler_file`, or a `cluster` to start."""

    address: str | None = None
    scheduler_file: str | None = None
    cluster: str | None = None
    settings: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        sources = [value for name in _DASK_SOURCES if (value := getattr(self, name)) is not None]
        if len(sources) != 1 or not isinstance(sources[0], str):
            raise ValueError(f"For Dask, give exactly one of {listing(_DASK_SOURCES)}, as text.")
        if self.settings is not None and not (self.cluster and isinstance(self.settings, dict)):
            raise ValueError("settings is a table of arguments for cluster, and needs that key.")

    def connect(self, stack: ExitStack) -> FromHere:
        try:
            from distributed import Client
        except ImportError:
            raise ImportError("Dask is not installed. Install calib-toolkit[dask].") from None
        where: Any = self.address
        if self.cluster is not None:
            try:
                where = stack.enter_context(code.function(self.cluster)(**self.settings or {}))
            except TypeError as error:
                raise ValueError(f"{self.cluster} gave no Dask cluster: {error}.") from error
        # Dask would wait for the file for ever.
        if self.scheduler_file is not None and not Path(self.scheduler_file).is_file():
            raise FileNotFoundError(
                f"There is no {Path(self.scheduler_file).resolve()}. Start Dask's scheduler first."
            )
        try:
            client = Client(where, scheduler_file=self.scheduler_file, set_as_default=False)
        except OSError as error:
            raise SimulatorError(f"Dask's scheduler does not answer: {error}") from error
        return FromHere(stack.enter_context(client))


def read(section: Any) -> Scheduler | Dask | None:
    """Nothing is started or contacted yet. `executor = "slurm"` is short for its `type`."""
    if section is None:
        return None
    keys = dict(section) if isinstance(section, dict) else {"type": section}
    kind = keys.pop("type", "scheduler" if "submit" in keys else None)
    if str(kind).lower() not in _TYPES:
        raise ValueError(
            f"The type of [executor] is {kind!r}, but must be one of {listing(_TYPES)}."
            f"{suggestion(kind, _TYPES)}"
        )
    build: Any = dict(zip(_TYPES, (Slurm, Scheduler, Dask), strict=True))[kind.lower()]
    known = inspect.signature(build).parameters
    for key in keys.keys() & {"workers", "timeout", "budget"}:
        raise ValueError(f"Move {key!r} from [executor] to the top of the file, above any section.")
    for key in () if build is Slurm else keys.keys() - known.keys():
        hint = suggestion(key, known) or f" The keys are {listing(known)}."
        raise ValueError(f"[executor] has no key {key!r}.{hint}")
    for key in {"submit", "status", "cancel"} - keys.keys() if build is Scheduler else ():
        raise ValueError(f"[executor] needs the command {key!r}. Add it.")
    return build(**keys)


def scheduler(executor: Scheduler | Dask | None, purpose: str) -> Scheduler:
    if not isinstance(executor, Scheduler):
        raise ValueError(
            f"{purpose} is for batch jobs, and the study file names no scheduler. Add, above its "
            'first section, executor = "slurm".'
        )
    return executor


@contextmanager
def started(executor: Scheduler | Dask | None) -> Iterator[Any]:
    """What `executor=` takes."""
    with ExitStack() as stack:
        yield executor.connect(stack) if isinstance(executor, Dask) else executor
