"""`calib schedules`: give every person in a table a day's activities."""

import warnings
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    import pandas as pd

    from simulators.schedules import Diaries, Generator


def schedules(
    people: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="A row a person: CSV, xlsx or Parquet."),
    ],
    output: Annotated[
        Path, typer.Argument(dir_okay=False, help="The .parquet or .csv file to write.")
    ],
    diaries: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            help="A folder of American Time Use Survey files, or a table of your own diaries. "
            "Without it, bundled tables are used, which know only the day of the week.",
        ),
    ] = None,
    generator: Annotated[
        str | None,
        typer.Option(help="The generator to fit to the diaries; by default regression-forest."),
    ] = None,
    id_column: Annotated[
        str | None,
        typer.Option("--id", help="The column of ids; by default person, person_id or id."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    chunk: Annotated[int, typer.Option(min=1, help="People in memory at a time.")] = 100_000,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUTPUT.")] = False,
) -> None:
    """Write a 24-hour activity schedule for each person in a table."""
    from simulators.schedules.population import read_people, write_schedules

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    try:
        _check_output(output, overwrite)
        with bar, warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: console.print(f"Warning: {message}")
            task = bar.add_task("Reading the diaries and checking the table of people")
            model, known = _choose(diaries, generator)
            features = ["day", *(known.people if known else [])]
            tables = read_people(people, output, id_column, chunk, features)
            first = next(tables)
            bar.update(task, description="Fitting the generator")
            _fit(model, known, first, seed, console)

            def report(done: int) -> None:
                bar.update(task, description=f"{done:,} people")
                if not console.is_terminal and done % (10 * chunk) == 0:
                    console.print(f"{done:,} people")

            everyone = chain([first], tables)
            count = write_schedules(
                model,
                everyone,
                output,
                id_column=id_column,
                seed=seed,
                chunk=chunk,
                progress=report,
            )
    except (ValueError, OSError) as error:
        console.print(f"Error: {error}")
        raise typer.Exit(1) from error
    console.print(f"Wrote the schedules of {count:,} people to {output}")


def _check_output(output: Path, overwrite: bool) -> None:
    """Refuse now what would otherwise fail only after the fit."""
    if output.suffix.lower() not in (".parquet", ".pq", ".csv", ".tsv"):
        raise ValueError(f"The output is {output}; expected a name ending in .parquet or .csv.")
    if not output.parent.is_dir():
        raise ValueError(f"There is no folder {output.parent}. Create it first.")
    if output.exists() and not overwrite:
        raise ValueError(f"{output} exists. Choose another name, or pass --overwrite.")


def _choose(path: Path | None, name: str | None) -> tuple["Generator", "Diaries | None"]:
    from simulators import schedules as library

    if path is not None:
        return library.make_generator(name or library.DEFAULT), library.read_diaries(path)
    if name not in (None, "clock-chain"):
        raise ValueError(f"The generator {name!r} has to be fitted. Pass --diaries as well.")
    return library.ClockChain().load(), None


def _fit(
    model: "Generator",
    diaries: "Diaries | None",
    people: "pd.DataFrame",
    seed: int,
    console: Console,
) -> None:
    from simulators.schedules.codes import plain_people

    if diaries is None:
        console.print(
            "Using the bundled 2014 tables, which follow only the day of the week. "
            "Pass --diaries to match people on age, sex, employment and the rest."
        )
        return
    given = plain_people(people)
    shared = [feature for feature in diaries.people if feature in given]
    console.print(f"{len(diaries):,} diaries. Features of these people: {_listed(shared)}.")
    console.print(f"Only in the diaries: {_listed(f for f in diaries.people if f not in given)}.")
    # A feature that nobody has would only be guessed, so it is better left out of the fit.
    model.fit(diaries if getattr(model, "by_state", False) else diaries.select(shared), seed)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"
