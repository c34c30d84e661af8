"""Reading the survey's files and plain tables of diaries."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulators import write_table
from simulators.schedules import RandomDiary, diaries_from_table, read_atus, read_diaries

# Three invented respondents: a top-coded earner, a retired person, and one self-employed.
FILES = {
    "act": """TUCASEID,TUACTIVITY_N,TEWHERE,TUACTDUR,TUACTDUR24,TUSTOPTIME,TUTIER1CODE
        {y}01,1,-1,240,240,08:00:00,01
        {y}01,3,-1,900,720,07:00:00,01
        {y}01,2,2,480,480,16:00:00,05
        {y}02,1,1,1500,1440,05:00:00,12
        {y}03,1,12,40,40,04:40:00,18
        {y}03,2,-3,1400,1400,04:00:00,05""",
    "resp": """tucaseid,TULINENO,TELFS,TRERNWA,TTWK,TRCHILDNUM,TRNUMHOU,TUDIARYDAY,TUFINLWGT
        {y}01,1,1,288461,1,2,4,2,  300.5
        {y}02,1,5,-1,0,0,1,1,100
        {y}03,1,1,-1,0,-2,2,7,200""",
    "rost": """TUCASEID,TULINENO,TEAGE,TESEX
        {y}01,2,9,1
        {y}01,1,41,2
        {y}02,1,85,1
        {y}03,1,30,1""",
    "cps": """TUCASEID,TULINENO,GESTFIPS,HRYEAR4,HUFAMINC,HEFAMINC,HRNUMHOU
        {y}01,1,56,2010,-1,16,5
        {y}01,2,56,2010,-1,16,5
        {y}02,1,06,2009,1,-1,1
        {y}03,1,36,2009,-3,-1,2
        {y}04,1,12,2010,-1,3,1""",
}


def publish(years="2010", kinds=tuple(FILES), zipped=False, rename=(), year=None):
    for kind in kinds:
        text = "".join(f"{line.lstrip()}\r\n" for line in FILES[kind].splitlines())
        text = text.format(y=f"{year or years}01011000")
        for old, new in rename:
            text = text.replace(old, new)
        if zipped:
            with zipfile.ZipFile(f"atus{kind}-{years}.zip", "w") as archive:
                archive.writestr("info.txt", "about")
                archive.writestr(f"atus{kind}_{years}.dat", text)
        else:
            Path(f"atus{kind}_{years}.dat").write_bytes(text.encode())


MULTI_YEAR = {"years": "0316", "year": 2010}
MULTI_YEAR["rename"] = [("TUTIER1CODE", "TRTIER1P"), ("TUFINLWGT", "TUFNWGTP")]


@pytest.mark.parametrize("release", [{}, {"zipped": True}, MULTI_YEAR])
def test_codes_become_plain_values(release):
    publish(**release)
    diaries = read_atus(".")
    people = diaries.people
    assert diaries.weights.tolist() == [300.5, 100, 200]
    assert people["age"].tolist() == [41, 85, 30]
    assert people["sex"].tolist() == ["female", "male", "male"]
    assert people["state"].tolist() == ["WY", "CA", "NY"]
    assert people["day"].tolist() == ["monday", "sunday", "saturday"]
    np.testing.assert_array_equal(people["weekly_earnings"], [2884.61, 0, np.nan])
    np.testing.assert_array_equal(people["family_income"], [175_000, 2_500, np.nan])
    np.testing.assert_array_equal(people["children"], [2, 0, np.nan])
    first = diaries.days.to_frame()[:3]
    assert first["start"].tolist() == ["04:00", "08:00", "16:00"]
    assert first["minutes"].tolist() == [240, 480, 720]
    assert first["location"].tolist() == ["home", "workplace", "home"]


def test_a_refused_location_is_drawn_from_the_activity():
    publish()
    episodes = RandomDiary().fit(read_atus(".")).generate(50, 0).to_frame()
    assert set(episodes["location"][episodes["minutes"] == 1400]) == {"workplace"}


def test_years_are_pooled_once_and_the_cps_file_is_optional():
    publish(kinds=("act", "resp", "rost"))
    assert "state" not in read_atus(".").people
    publish("2011", zipped=True)
    publish(**MULTI_YEAR)
    diaries = read_atus(".")
    assert len(diaries) == 6
    assert diaries.people["state"].tolist() == ["WY", "CA", "NY"] * 2


@pytest.mark.parametrize(
    ("release", "message"),
    [
        ({"kinds": ()}, "no survey files"),
        ({"kinds": ("act",)}, "atusresp_2010"),
        ({"rename": [("TUACTDUR24", "OTHER")]}, "no column TUACTDUR24"),
        ({"rename": [(",1440,", ",1400,")]}, "lasts 1400 minutes"),
        ({"rename": [(",1440,", ",many,")]}, "atusact_2010.dat.*many"),
        ({"rename": [("300.5", "-1")]}, "weight"),
    ],
)
def test_faulty_survey_files_are_refused(release, message):
    publish(**release)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_atus(".")


def test_the_2014_survey_agrees_with_its_own_summary_file(data):
    diaries = read_atus(data / "atus-2014")
    with zipfile.ZipFile(data / "atus-2014" / "atussum_2014.zip") as archive:
        summary = pd.read_csv(archive.open("atussum_2014.dat"), index_col=0).sort_index()
    minutes = summary.filter(regex=r"^t\d{6}$").T.groupby(lambda code: code[:3]).sum().T
    np.testing.assert_array_equal(diaries.days.totals(), minutes)
    np.testing.assert_allclose(diaries.weights, summary["TUFINLWGT"])
    np.testing.assert_array_equal(diaries.people["age"], summary["TEAGE"])


def table(**columns):
    return pd.DataFrame({"Person ID": "a", "Activity": ["sleep", "work", "Sleep "], **columns})


@pytest.mark.parametrize(
    "times",
    [
        {"minutes": [300, 480, 660]},
        {"Duration": [300.0, 480.0, 660.0]},
        {"start": ["04:00", "9:00", "17:00:00"]},
        {"start": ["4:00 AM", "9:00 am", "5:00 p.m."], "end": ["09:00", "17:00", "06:30"]},
        {"start": pd.to_datetime(["2024-01-01 04:00", "2024-01-01 09:00", "2024-01-01 17:00"])},
    ],
)
def test_ways_to_give_times(times):
    days = diaries_from_table(table(**times)).days
    assert days.minutes.tolist() == [300, 480, 660]
    assert days.activities == ("sleep", "work")


def test_a_diary_from_midnight_is_wrapped_round():
    times = {"start": ["00:00", "09:00", "17:00"], "stop": ["09:00", "17:00", "24:00"]}
    episodes = diaries_from_table(table(**times)).days.to_frame()
    assert episodes["start"].tolist() == ["04:00", "09:00", "17:00", "00:00"]
    assert episodes["activity"].tolist() == ["sleep", "work", "sleep", "sleep"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no times"),
        ({"minutes": [300, 480, 600]}, "a lasts 1380"),
        ({"minutes": [300, -480, 1620]}, "-480"),
        ({"minutes": [300, None, 660]}, "whole minutes"),
        ({"start": ["04:00", "9", "17:00"]}, "'9'.*clock time"),
        ({"start": ["04:00", "99:00", "17:00"]}, "'99:00'.*clock time"),
        ({"start": ["04:00", "09:00", "09:00"]}, "Two episodes"),
        ({"start": ["04:00", "09:00", "17:00"], "minutes": [300, 400, 660]}, "stops at 15:40"),
        ({"start": ["04:00", "09:00", "17:00"], "minutes": [300, 480, 60]}, "stops at 18:00"),
        ({"minutes": [300, 480, 660], "Activity": ["a", " ", "b"]}, "Episode 2 .* no activity"),
        ({"minutes": [300, 480, 660], "weight": "heavy"}, "'weight' must hold numbers"),
        ({"minutes": [300, 480, 660], "weight": 0}, "positive weight"),
        ({"minutes": [300, 480, 660], "day": ["mon", "tue", "mon"]}, "changes within"),
    ],
)
def test_faulty_tables_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        diaries_from_table(table(**columns))


def test_people_may_come_in_a_file_of_their_own():
    Path("days.csv").write_text("id;activity;minutes\n007;rest;1440\n7;work;1440\n")
    Path("people.csv").write_text("ID,Age,Weight\n7,30,1\n007,70,3\n")
    diaries = read_diaries("days.csv", "people.csv")
    assert diaries.people["age"].to_dict() == {"007": 70, "7": 30}
    assert diaries.mean_minutes().to_dict() == {"rest": 1080, "work": 360}


@given(st.lists(st.sets(st.integers(1, 1439), max_size=6), min_size=1, max_size=4))
def test_written_schedules_read_back_the_same(cuts):
    rows = [
        (f"p{person}", "abc"[minutes % 3], "xy"[minutes % 2], minutes)
        for person, times in enumerate(cuts)
        for minutes in np.diff([0, *sorted(times), 1440])
    ]
    columns = ["person", "activity", "location", "minutes"]
    first = diaries_from_table(pd.DataFrame(rows, columns=columns))
    write_table(first.days.to_frame(first.people.index).drop(columns="minutes"), "days.csv")
    second = read_diaries("days.csv")
    assert list(second.days.to_frame(second.people.index)[columns].itertuples(index=False)) == rows
