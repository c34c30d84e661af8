"""A progress bar for terminals and notebooks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from calib.study.study import Study


@contextmanager
def progress_bar(study: Study, *, shown: bool) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each run. In a pipe nothing is written."""
    console = Console(stderr=True)
    if not shown or not (console.is_jupyter or console.file.isatty()):
        yield lambda: None
        return
    if study.store is not None:
        console.print(
            f"Saving runs to {study.store}", markup=False, highlight=False, soft_wrap=True
        )
    bar = Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("runs  {task.description}"),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        speed_estimate_period=float("inf"),  # the default forgets runs slower than 30 s
        redirect_stdout=Console().is_terminal,  # a simulator's piped output stays in its pipe
    )
    done, status = _standing(study)
    task = bar.add_task(status, total=study.budget, completed=done)

    def update() -> None:
        done, status = _standing(study)
        bar.update(task, completed=done, description=status)

    if console.is_jupyter:
        yield _in_cell(bar, update)
        return
    with bar:
        yield update


def _in_cell(bar: Progress, update: Callable[[], None]) -> Callable[[], None]:
    """Rich's own live display needs ipywidgets, and is gone when the notebook is saved."""
    from IPython.display import display

    shown = display(bar, display_id=True)

    def redraw() -> None:
        update()
        shown.update(bar)

    return redraw


def _standing(study: Study) -> tuple[int, str]:
    history = study.history()
    status = f"best loss {history.losses.min():.4g}" if len(history) else "no loss yet"
    if len(history.failed):
        status += f", {len(history.failed)} failed"
    return history.spent - len(history.pending), status
