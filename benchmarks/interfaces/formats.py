"""Other files. Those of a `Command` are timed with its whole run, which only copies a file."""

import json
import time
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import data_folder
from benchmarks.evacuation import table2
from benchmarks.interfaces.timing import Case, Table, at_two_sizes
from simulators import Command, schedules, write_table
from simulators.evacuation import Likelihood, Network, grid_links


def measure() -> Table:
    return [row for cases in (_programs, _diaries, _evacuation) for row in at_two_sizes(cases)]


def _programs(factor: int) -> Iterator[Case]:
    numbers = np.random.default_rng(0).normal(size=1000 * factor).tolist()
    values = {f"v{at}": number for at, number in enumerate(numbers)}

    def saved(name: str, line: str, first: str = "") -> str:
        lines = (line.format(name=key, value=value) for key, value in values.items())
        Path(name).write_text(first + "\n".join(lines) + "\n")
        return name

    def writing(name: str, **settings: Any) -> Case:
        run = partial(Command(["echo", "1"], **settings), values)
        return Case(name, "1,000 parameters", run, clock=time.perf_counter)

    def reading(name: str, file: str, **settings: Any) -> Case:
        command = Command(
            ["cp", f"{{directory}}/{file}", "out"], outputs={"file": "out", **settings}
        )
        return Case(name, "1,000 outputs", partial(command, {}), clock=time.perf_counter)

    yield writing("Template", templates={"in": saved("a.tpl", "{name} = {{{name}}}")})
    yield writing("PEST template", templates={"in": saved("b.tpl", "~{name:12}~", "ptf ~\n")})
    yield writing("Dakota parameters", dakota_file="in")
    text = saved("printed", "{name} = {value}")
    yield reading("`name = value` lines", text, names=list(values))
    instructions = saved("ins", "l1 @=@ !{name}!", "pif @\n")
    yield reading("PEST instructions", text, instructions=instructions)
    results = saved("results", "{value} {name}")
    yield reading("Dakota results", results, format="dakota", names=list(values))
    Path("document").write_text(json.dumps(values))
    yield reading("JSON", "document", format="json")
    yield reading("A table", saved("table", "{name},{value}", "site,level\n"), format="table")


def _diaries(factor: int) -> Iterator[Case]:
    folder = Path(f"atus-{factor}")
    folder.mkdir()
    for kind in ("act", "resp", "rost"):
        with zipfile.ZipFile(data_folder() / f"atus-2014/atus{kind}_2014.zip") as archive:
            content = archive.read(f"atus{kind}_2014.dat")
        for year in range(
            2014, 2014 + factor
        ):  # each line starts with an id, and that with the year
            (folder / f"atus{kind}_{year}.dat").write_bytes(
                content.replace(b"\n2014", b"\n%d" % year)
            )
    read = partial(schedules.read_atus, folder)
    yield Case("`read_atus`", "1 year", read)

    write_table(schedules.ClockChain().load().generate(1000 * factor, 0).to_frame(), "days.csv")
    yield Case("`read_diaries`", "1,000 diaries", partial(schedules.read_diaries, "days.csv"))


def _evacuation(factor: int) -> Iterator[Case]:
    write_table(grid_links(50, 50 * factor), "links.csv")
    yield Case("`Network`, from a file", "2,500 nodes", partial(Network, "links.csv"))
    write_table(table2.survey(0, 3 * factor)[0], "paths.csv")
    yield Case(
        "`Likelihood`, from a file", "900 paths", partial(Likelihood, table2.MODEL, "paths.csv")
    )
