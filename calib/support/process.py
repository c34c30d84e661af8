"""Two things that a study needs of its process for a moment."""

import functools
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


@contextmanager
def uninterrupted() -> Iterator[list[Any]]:
    """Hold Ctrl-C back until the block ends. The list that it yields is empty until one comes."""
    held: list[tuple[Any, ...]] = []
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield held
        return
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield held
    finally:
        signal.signal(signal.SIGINT, previous)
        if held:
            previous(*held[0])


def one_thread() -> AbstractContextManager[Any]:
    """BLAS on one thread: quicker on small matrices, and the other cores are the simulator's."""
    return _controller().limit(limits=1, user_api="blas")


@functools.cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads its BLAS, so that the controller finds it)

    return ThreadpoolController()
