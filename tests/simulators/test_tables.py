import csv
import zipfile
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from simulators import TableError, match_columns, read_table, read_table_chunks, write_table
from simulators.tables import delimited, reading
from simulators.tables.header import is_comment

CLEAN = "date,in_bed,rain\n2024-01-09,3,1250.5\n2024-01-13,8,-0.25\n"
EXPECTED = pd.DataFrame(
    {
        "date": np.array(["2024-01-09", "2024-01-13"], "datetime64[us]"),
        "in_bed": [3, 8],
        "rain": [1250.5, -0.25],
    }
)


def saved(text, name="table.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def with_dates(first, second):
    return CLEAN.replace("2024-01-09", first).replace("2024-01-13", second)


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark in mid-file": CLEAN.replace("\n2024", "\n\ufeff2024"),
    "joined files": "\ufeff" + CLEAN.replace("2024-01-13", "\ufeffdate,in_bed,rain\n2024-01-13"),
    "a separator after each row": CLEAN.replace("5\n", "5,\n"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "thousands spaces": CLEAN.replace("1250", "1\u00a0250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "fortran": CLEAN.replace("1250.5", "1.2505D+03").replace("-0.25", "-2.5000-001"),
    "typographic minus": CLEAN.replace("-0.25", "\u22120.25"),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace("1250.5", ' "1250.5" '),
    "comments": "# a, b, c\n#note\n" + CLEAN.replace("\n2024-01-13", "\n# 1,2,3\n2024-01-13"),
    "long preamble": "# note\n" * 500 + CLEAN,
    "commented header": "# " + CLEAN,
    "title": "Ward report,,\n,,\n" + CLEAN,
    "title with commas": "Flu, ward 3, winter\n\n" + CLEAN,
    "details": "Station:,Alta\nLatitude,69.97\n" + CLEAN,
    "group headings": "When,What,\n" + CLEAN,
    "rule": CLEAN.replace("rain", "rain\n-,-,---"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.split()),
    "day first": with_dates("09/01/2024", "13/01/2024"),
    "month first": with_dates("1/9/24", "1/13/24"),
    "dots": with_dates("9.1.2024", "13.01.2024"),
    "month names": with_dates("9-Jan-24", '"January 13th, 2024"'),
    "compact dates": with_dates("20240109", "20240113"),
    "midnights": with_dates("2024/01/09 12:00 AM", "2024-01-13T00:00:00"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    assert_frame_equal(read_table(saved(text)), EXPECTED, check_exact=True)


def test_columns_lined_up_with_spaces():
    text = "# " + CLEAN.replace(",", "   ").replace("\n", "\n  ")
    assert_frame_equal(read_table(saved(text, "model.out")), EXPECTED)


REFUSED = [
    ("d,x\n01/02/2024,1\n", r"Line 2.*'01/02/2024'.*2024-02-01 or 2024-01-02.*dayfirst=True"),
    ("d;x\n1;5\n2;1.234\n", r"Line 3.*'x'.*'1.234'.*1.234 or 1234.*decimal="),
    ("d;x\n# was;0,5\n1;1.234\n", r"Line 3.*could be"),
    ('d,x\n1,"1,234"\n', r"Line 2.*'1,234'.*decimal="),
    ("d;x\n1;1.5\n2;2,5\n", r"Line 3.*'2,5' is not a number"),
    ('note,x\n"a\nb",1\n\nc,#DIV/0!\nd,3\n', r"Line 5, column 'x': '#DIV/0!'"),
    ("x\n1\n#REF!\n3\n", r"Line 3.*#REF!"),
    ("d,x\n2024-01-31,1\n2024-02-30,2\n", r"Line 3.*'2024-02-30' is not a date"),
    ("d,x\n2024-01-01 10:00Z,1\n2024-01-01 11:00,2\n", r"Line 3.*no time zone"),
    ("date,x\n45300,1\n", r"Line 2.*count of days.*dates=\['date'\]"),
    ("day,rain\nd,mm\n1,2\n2,3\n", r"Line 2.*skip_lines=\[2\]"),
    ("age,n\nyoung,1\nold,2\nTotal,3\n", r"Line 4.*totals"),
    ("day,x\n1,2\n2,2,5\n", r"Line 3 has 3 cell"),
    ("age,n\nyoung,1\nold,2\nSource: a census\n", r"Line 4 has 1 cell"),
    ('a,b\n1,"x\n2,y\n', r"Line 2 opens a quote"),
    ("x\n1\n\n3\n", r"Line 3 is empty.*NA"),
    ("1,2\n3,4\n", r"Line 1 holds values"),
    ("a,2\nb,4\n", r"Line 1 holds values.*header_line=1"),
    ("x\n1,5\n2,5\n", r"separator=';'"),
    ("a,a\n1,2\n", r"2 columns are named 'a'"),
    ("\n\n", r"table.csv: It is empty"),
    ("x," * 50_001, r"limit is 50,000"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=range(len(REFUSED)))
def test_doubt_is_refused_with_its_place_and_remedy(text, message):
    with pytest.raises(TableError, match=message):
        read_table(saved(text))


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("x\n01/02/2024\n", {"dayfirst": True}, [datetime(2024, 2, 1)]),
        ("x\n01/02/2024\n", {"dayfirst": False}, [datetime(2024, 1, 2)]),
        ("x,y\n01/02/2024,01/13/2024\n", {}, [datetime(2024, 1, 2)]),
        ("x\n01.02.2024\n", {}, [datetime(2024, 2, 1)]),
        ("x\n45322.5\n", {"dates": ["X"]}, [datetime(2024, 1, 31, 12)]),
        ("x\n2024-01-01 05:30+05:30\n", {}, [pd.Timestamp("2024-01-01", tz="UTC")]),
        ("d;x\n1;1.234\n", {"decimal": ","}, [1234]),
        ("d;x\n1;1.234\n", {"decimal": "."}, [1.234]),
        ("d;x\n0,5;1.234\n", {}, [1234]),
        ("d,x\n1,1.234\n", {}, [1.234]),
        ("x\n1,5\n2,5\n", {"separator": ";"}, [1.5, 2.5]),
        ("x\n007\n8\n9+\n", {"text": ["x"]}, ["007", "8", "9+"]),
        ("x,y\nd,mm\n1,2\n", {"skip_lines": [2]}, [1]),
        ("a,b\nx,y\n1,2\n", {"header_line": 2}, [1]),
        ("x,y\nNA,1\nNO,2\n", {}, ["NA", "NO"]),
        ("x,y\n#1,1\n#2,2\n", {}, ["#1", "#2"]),
        ("x,y\nZoe\u0308,1\n", {}, ["Zo\u00eb"]),
        ("x\na\nb\nc\n4\n", {}, ["a", "b", "c", "4"]),
        ("x,Na\n1,2\n", {}, [1]),
        ("x,y\n\na,NA\nb,1\n", {}, ["a", "b"]),
        ("x,0,5,10\na,1,2,7\n", {}, ["a"]),
        ("x,1990,1991\na,1,2\n", {}, ["a"]),
        (",x,y\na,NA,NA\nb,1,2\n", {}, [None, 1]),
        ("x,y\n9007199254740993,1\n,2\n", {}, [9007199254740993, None]),
        ("x,y\nTRUE,1\n,2\nfalse,3\n", {}, [True, None, False]),
        ("y,x\n1,n/a\n2\t,\n3,-\n4,5\n", {}, [None, None, None, 5]),
        ("x,y\n", {}, []),
    ],
)
def test_values(text, options, values):
    column = read_table(saved(text), **options)["x"]
    assert [None if pd.isna(value) else value for value in column] == values


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_not_guessed(encoding):
    path = saved("ville,n\nOrléans,1\n", encoding=encoding)
    with pytest.raises(TableError, match=f"encoding='{encoding}'"):
        read_table(path)
    assert read_table(path, encoding=encoding)["ville"][0] == "Orléans"
    with pytest.raises(TableError, match="no encoding 'windows'"):
        read_table(path, encoding="windows")


def test_wanted_columns_are_matched_ordered_and_alone_checked():
    path = saved("Day ,Notes,In Bed\n1,5,3\n2,see above,8\n")
    frame = read_table(path, ["in_bed", "day"], optional=["deaths"])
    assert frame.to_dict("list") == {"in_bed": [3, 8], "day": [1, 2]}
    assert list(frame) == ["in_bed", "day"]
    with pytest.raises(TableError, match=r"no column 'in_beds'. Did you mean 'In Bed'"):
        read_table(path, ["in_beds"])


def test_names_that_differ_in_case_alone():
    assert match_columns(["K", "k"], ["k", "K"]) == {"k": "k", "K": "K"}
    assert match_columns(["1-14", "11-4"], ["11-4"], ["114"]) == {"11-4": "11-4"}
    with pytest.raises(TableError, match="could each be 'rate'"):
        match_columns(["Rate", "RATE"], ["rate"])
    with pytest.raises(TableError, match="no column 'K'"):
        match_columns(["k"], ["k", "K"])


def test_published_catchment_and_pelts(data):
    catchment = read_table(data / "hymod-catchment/hymod_input.csv")
    assert list(catchment["Date"]) == list(pd.date_range("2012-01-01", "2016-12-31"))
    assert catchment["Discharge[ls-1]"].isna().sum() == 366
    assert catchment["rainfall[mm]"][366:].sum() / 4 == pytest.approx(523, abs=0.5)
    pelts = read_table(data / "lynx-hare/hudson-bay-lynx-hare.csv", ["year", "hare", "lynx"])
    assert list(pelts["year"]) == list(range(1900, 1921))
    assert list(pelts.iloc[0]) == [1900, 30.0, 4.0]


def test_chunks_share_types_that_only_late_rows_reveal(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 9)
    monkeypatch.setattr(delimited, "TOP", 2)
    text = "day;x;n\n" + "".join(f"{d}/01/2024;1.{d:03};{d}\n" for d in range(1, 14))
    path = saved(text + "14/01/2024;0,5;\n")
    chunks = list(read_table_chunks(path, rows=4))
    assert [len(chunk) for chunk in chunks] == [4, 4, 4, 2]
    assert list(chunks[0].iloc[1]) == [datetime(2024, 1, 2), 1002, 2]
    assert chunks[0]["n"].dtype == float
    assert_frame_equal(pd.concat(chunks), read_table(path))
    with pytest.raises(TableError, match="Line 15"):
        next(read_table_chunks(saved(text + "14/01/2024;0,5;oops\n"), rows=4))


CELLS = [
    "1",
    "-2",
    "0.5",
    "NA",
    "",
    " 3 ",
    "a",
    "#b",
    "# c",
    '"4"',
    ' "5"',
    '"d,e"',
    '"f\ng"',
    'h"',
    '"',
]
LINES = st.lists(st.sampled_from(CELLS), min_size=3, max_size=3).map(",".join)
ODD_LINES = st.sampled_from(["", ",,", "# note", "1,2", "1,2,3,4"])


@given(st.lists(LINES | ODD_LINES, max_size=5), st.sampled_from([1, 1000]), st.booleans())
def test_rows_are_those_of_the_csv_module_in_blocks_of_any_size(lines, characters, skip):
    text = "\n".join(["a,b,c", "7,8,9", *lines, "7,8,9"])
    reader = csv.reader([*f"{text}\n".splitlines(True), "end"], skipinitialspace=True)
    starts, rows = zip(
        *((reader.line_num + 1, [c.strip() for c in row]) for row in reader), strict=True
    )
    kept = [row for line, row in zip(starts, rows[1:-1], strict=False) if (line, skip) != (3, True)]
    kept = [row for row in kept if any(row) and not is_comment(row)]
    sound = rows[-1] == ["end"] and all(len(row) > 1 and not any(row[3:]) for row in kept)
    with (
        pytest.MonkeyPatch.context() as patch,
        nullcontext() if sound else pytest.raises(TableError),
    ):
        patch.setattr(delimited, "_BLOCK_CHARACTERS", characters)
        frame = read_table(saved(text), text=["a", "b", "c"], header_line=1, skip_lines=[3] * skip)
        assert frame.fillna("").to_numpy().tolist() == [[*row, ""][:3] for row in kept]


@pytest.mark.parametrize("characters", [1, 1000])
def test_text_that_only_late_rows_reveal_is_kept_as_written(monkeypatch, characters):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", characters)
    monkeypatch.setattr(delimited, "TOP", 2)
    path = saved("id,land,n\n007,NO,1\nx,NA,9007199254740993\ny,SE,\nz,,2\n")
    frame = read_table(path).astype(object).fillna("")
    assert frame.to_dict("list") == {
        "id": ["007", "x", "y", "z"],
        "land": ["NO", "NA", "SE", ""],
        "n": [1, 9007199254740993, "", 2],
    }


@pytest.mark.parametrize("settings", [[], ["beta"], ["beta", "gamma", "people"]])
def test_a_table_below_a_table_of_settings(settings):
    names = ["[run number]", *settings, "[step]", "count sick"]
    rows = [["BehaviorSpace results (NetLogo 6.4.0)", "Table version 2.0"], ["flu.nlogo"], ["fit"]]
    rows += [["03/14/2025 10:11:12:131 +0100"], ["min-x", "max-x", "min-y", "max-y"], [-9, 9] * 2]
    rows += [names, *([1, *[0.5] * len(settings), day, 3 * day] for day in range(4))]
    text = "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)
    frame = read_table(saved(text))
    assert (list(frame), list(frame["count sick"])) == (names, [0, 3, 6, 9])
    with pytest.raises(TableError, match="pass header_line=7"):  # from any other program
        read_table(saved(text.replace("[run number]", "run")))
    assert list(read_table("table.csv", header_line=7)["count sick"]) == [0, 3, 6, 9]


def test_a_long_table_is_judged_as_a_whole(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 5000)
    text = "group;x\n" + "a;0,5\nTotal;1,5\n" * 1000
    assert read_table(saved(text))["x"].sum() == 2000
    with pytest.raises(TableError, match=r"Line 2002, column 'x': '2.5' is not a number"):
        read_table(saved(text + "a;2.5\n"))
    with pytest.raises(TableError, match=r"Line 2002.*totals"):
        read_table(saved(text + "Grand total;2000\n"))


def test_a_file_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 10)
    with pytest.raises(TableError, match=r"limit is 10.*read_table_chunks"):
        read_table(saved('not,"a table'))
    monkeypatch.setattr("simulators.tables.workbook.MAX_BYTES", 5000)
    with zipfile.ZipFile("packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 10_000)
    with pytest.raises(TableError, match="10,000 bytes when unpacked"):
        next(read_table_chunks("packed.xlsx"))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.xls"])
def test_a_file_of_another_kind_is_refused(name):
    with pytest.raises(TableError, match=name):
        read_table(saved(CLEAN, name))


def test_workbook_with_notes_a_title_and_an_offset():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["Ward report"], [], [None, *EXPECTED], [None, datetime(2024, 1, 9), 3, 1250.5]):
        sheet.append(row)
    sheet.append([None, "13 Jan 2024", "8", -0.25])
    book.save("book.xlsx")
    assert_frame_equal(read_table("book.xlsx"), EXPECTED)
    with pytest.raises(TableError, match="Did you mean 'Data'"):
        read_table("book.xlsx", sheet="Dta")
    sheet["C5"] = "=C4+5"
    book.save("book.xlsx")
    with pytest.raises(TableError, match="C5 holds a formula without its result"):
        read_table("book.xlsx")


SUFFIXES = ["csv", "tsv", "xlsx", "parquet"]
ROWS = st.tuples(
    st.floats(),
    st.integers(-(2**62), 2**62),
    st.datetimes(datetime(1901, 1, 1), datetime(2200, 1, 1)).map(
        lambda t: t.replace(microsecond=0)
    ),
    st.text("=+-@#'\",;\t\né ", max_size=5).map(lambda text: f"{text.lstrip()}z"),
)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(rows=st.lists(ROWS, min_size=1, max_size=5))
def test_what_is_written_reads_back_exactly(suffix, rows):
    frame = pd.DataFrame(rows, columns=["# x", "=n", "when", "name"])
    frame["when"] = frame["when"].astype("datetime64[us]")
    write_table(frame, f"table.{suffix}")
    back = read_table(f"table.{suffix}")
    assert_frame_equal(back, frame, check_exact=True, check_dtype=suffix != "xlsx")


def test_every_type_of_column_is_written_as_pandas_writes_it():
    frame = pd.DataFrame(
        {
            "float": [1.0, np.nan, -2.5e30],
            "single": np.float32([0.1, 1, np.nan]),
            "small": np.uint8([0, 1, 255]),
            "masked": pd.array([-(2**60), None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "label": pd.Categorical(['a "b"', None, "c,d"]),
            "mixed": [1, True, [2, 3]],
            "day": pd.to_datetime(["2024-01-31", None, "2024-02-01"]),
            "moment": pd.to_datetime(["2024-01-31 10:30"] * 3, utc=True),
            "span": pd.to_timedelta([1, None, 30], "h"),
            "none": [None] * 3,
        }
    )
    write_table(frame, "t.csv")
    assert Path("t.csv").read_text() == frame.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_big_endian_and_list_columns_are_written(suffix):
    lists = pd.array([[1, 2], None], pd.ArrowDtype(pa.list_(pa.int64())))
    frame = pd.DataFrame(
        {"x": np.array([0.5, 2], ">f8"), "n": np.array([1, 256], ">i4"), "l": lists}
    )
    write_table(frame, f"t.{suffix}")
    back = read_table(f"t.{suffix}")
    assert back[["x", "n"]].to_dict("list") == {"x": [0.5, 2], "n": [1, 256]}
    assert str(np.array(back["l"][0]).tolist()) == "[1, 2]"
    assert pd.isna(back["l"][1])
    assert frame["x"].dtype == ">f8"


def test_text_is_never_a_formula_and_numbers_stay_numbers():
    frame = pd.DataFrame({"=a": ["=1+1", "@x", "-y", "ok"], "b": [-1.5, -2, "+z", 1]})
    write_table(frame, "t.csv")
    with Path("t.csv").open(newline="") as file:
        assert list(zip(*csv.reader(file), strict=True)) == [
            ("'=a", "'=1+1", "'@x", "'-y", "ok"),
            ("b", "-1.5", "-2", "'+z", "1"),
        ]
    write_table(frame, "t.xlsx")
    sheet = openpyxl.load_workbook("t.xlsx").active
    assert [cell.data_type for cell in sheet["A"]] == ["s"] * 5
    assert sheet["B2"].value == -1.5


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_writing_chunks_an_index_and_gaps(suffix):
    path = f"table.{suffix}"
    write_table((EXPECTED[at : at + 1].set_index("date") for at in range(2)), path)
    assert_frame_equal(read_table(path), EXPECTED)
    for column in ([1.5, np.nan, 2.5], ["a;b", "c;d"]):
        write_table(pd.DataFrame({"x": column}), path)
        assert_frame_equal(read_table(path), pd.DataFrame({"x": column}))


def test_a_failed_write_keeps_the_old_file():
    write_table(EXPECTED, "t.csv")
    with pytest.raises(TableError, match="A chunk has the columns"):
        write_table([EXPECTED[:1], EXPECTED[["rain"]]], "t.csv")
    assert_frame_equal(read_table("t.csv"), EXPECTED)
    assert [path.name for path in Path().iterdir() if path.is_file()] == ["t.csv"]
