"""Read the American Time Use Survey as the Bureau of Labor Statistics publishes it."""

import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from .codes import ACTIVITIES, LOCATIONS, SOURCES, SURVEY_COLUMNS, first_valid, plain_people
from .days import Days, offsets_of
from .diaries import Diaries

FILE_NAME = re.compile(r"atus(act|resp|rost|sum|cps)[_-](\d{4})\.(dat|zip)", re.IGNORECASE)
# In order of preference: multi-year, 2003-05 by the later method, single-year, and 2020's own.
WEIGHTS = ("TUFNWGTP", "TU06FWGT", "TUFINLWGT", "TU20FWGT")
EPISODE = ("TUCASEID", "TUACTIVITY_N", "TUACTDUR24", "TEWHERE")
FIRST_TIER = ("TUTIER1CODE", "TRTIER1P")
PERSON = {"TUCASEID", "TULINENO", "HRYEAR4", *WEIGHTS, *map(str.upper, SURVEY_COLUMNS)}


def read_atus(*paths: str | PathLike[str]) -> Diaries:
    """The diaries in the survey's files, or in folders of them; several years are pooled.

    Each release needs its Activity and Respondent files. Age and sex come from the Roster or the
    Summary file, and state and family income from the ATUS-CPS file, where those are present.
    """
    releases = [_read_release(years, files) for years, files in _find_releases(paths).items()]
    people = pd.concat([people for people, _ in releases])
    episodes = pd.concat([episodes for _, episodes in releases])
    if len(releases) > 1:  # a multi-year release repeats the single years
        people = people[~people.index.duplicated()]
        episodes = episodes.drop_duplicates(["TUCASEID", "TUACTIVITY_N"])
    people = people.sort_index().rename_axis("person")
    weights = first_valid(people[[name for name in WEIGHTS if name in people]]).to_numpy()
    features = plain_people(people)
    features = features[[name for name in SOURCES if name in features]]
    kept = weights != 0
    episodes = episodes[~episodes["TUCASEID"].isin(people.index[~kept])]
    return Diaries(features[kept], _days(episodes, people.index[kept]), weights[kept])


def _find_releases(paths: Collection[str | PathLike[str]]) -> dict[str, dict[str, Path]]:
    releases: dict[str, dict[str, Path]] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}.")
        # Unzipping leaves each file in a folder of its own.
        for file in sorted([*path.glob("*"), *path.glob("[aA][tT][uU][sS]*/*")]) or [path]:
            if match := FILE_NAME.fullmatch(file.name):
                releases.setdefault(match[2], {}).setdefault(match[1].lower(), file)
    if not releases:
        raise FileNotFoundError(
            f"Found no survey files in {', '.join(map(str, paths))}. Expected names such as "
            "atusact_2014.zip, atusresp-0323.zip or atusrost_2014.dat, from www.bls.gov/tus."
        )
    return dict(sorted(releases.items()))


def _read_release(years: str, files: dict[str, Path]) -> tuple[pd.DataFrame, pd.DataFrame]:
    for kind in {"act", "resp"} - set(files):
        raise FileNotFoundError(
            f"atus{kind}_{years}.zip (or .dat) is missing beside {next(iter(files.values()))}. "
            "Each release needs its Activity and Respondent files."
        )
    people = _read_people(files["resp"], [WEIGHTS])
    for kind in ("rost" if "rost" in files else "sum", "cps"):
        if kind in files:
            more = _read_people(files[kind], [])
            people = people.join(more[more.columns.difference(people.columns)])
    if {"HRYEAR4", "HEFAMINC"} <= set(people):  # before 2010 the income is in HUFAMINC
        people["HEFAMINC"] = people["HEFAMINC"].mask(people["HRYEAR4"] < 2010)
    required = [*((name,) for name in EPISODE), FIRST_TIER]
    episodes = _read_columns(files["act"], {*EPISODE, *FIRST_TIER}, required)
    return people, episodes.rename(columns={"TRTIER1P": "TUTIER1CODE"})


def _read_people(path: Path, required: list[tuple[str, ...]]) -> pd.DataFrame:
    table = _read_columns(path, PERSON, [("TUCASEID",), *required])
    if "TULINENO" in table:
        table = table[table.pop("TULINENO") == 1]
    return table.set_index("TUCASEID")


def _read_columns(
    path: Path, wanted: Collection[str], required: list[tuple[str, ...]]
) -> pd.DataFrame:
    """The wanted columns that the file has; it must have one of each tuple in `required`."""
    try:
        with _open(path) as stream:
            header = stream.readline().decode("utf-8-sig").upper()
            names = [name.strip().strip('"') for name in header.split(",")]
            for choices in required:
                if not set(choices) & set(names):
                    raise ValueError(f"it has no column {' or '.join(choices)}")
            types = {n: pa.float64() if n in WEIGHTS else pa.int64() for n in names if n in wanted}
            options = csv.ConvertOptions(include_columns=list(types), column_types=types)
            table = csv.read_csv(stream, csv.ReadOptions(column_names=names), None, options)
    except (ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"Cannot read {path}: {error}. Use the file as published.") from error
    return table.to_pandas()


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() == ".dat":
        with path.open("rb") as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.lower().endswith(".dat")]
        if not members:
            raise ValueError("it holds no .dat file")
        with archive.open(members[0]) as stream:
            yield stream


def _days(episodes: pd.DataFrame, ids: pd.Index) -> Days:
    person = ids.get_indexer(episodes["TUCASEID"])
    for case in episodes["TUCASEID"][person < 0][:1]:
        raise ValueError(f"Diary {case} is not in the Respondent file. Use files of one release.")
    order = np.lexsort((episodes["TUACTIVITY_N"], person))
    tier = episodes["TUTIER1CODE"].replace(17, 18).to_numpy()[order]  # travel's earliest code
    activity = pd.Index(list(ACTIVITIES)).get_indexer(tier)
    for code in tier[activity < 0][:1]:
        raise ValueError(f"{code} is not a first-tier activity; expected {list(ACTIVITIES)}.")
    where = episodes["TEWHERE"].to_numpy()[order]
    where[(tier == 1) & (where == -1)] = 1  # nobody is asked where they slept or washed
    return Days(
        offsets_of(np.bincount(person, minlength=len(ids))),
        activity.astype(np.int16),
        pd.Index(list(LOCATIONS)).get_indexer(where).astype(np.int16),
        episodes["TUACTDUR24"].to_numpy(np.int16)[order],
        tuple(ACTIVITIES.values()),
        tuple(LOCATIONS.values()),
    )
