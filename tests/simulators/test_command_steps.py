"""Several commands in turn, XML outputs, and a run's folder written out."""

import os
import sys
from pathlib import Path

import pytest

from simulators import Command, CommandError

posix = pytest.mark.skipif(os.name != "posix", reason="uses the POSIX shell")
EDGES = """<?xml version="1.0" encoding="ISO-8859-1"?>
<meandata xmlns="http://example.org/x">
  <interval begin="0.00" id="all"><edge id="007" left="100" arrived="1"/></interval>
  <interval begin="300.00" id="all">
    <edge id="007" left="3" arrived="1"/><edge id="7" left="10" arrived="0"/>
  </interval>
  <interval begin="600.00" id="all"><edge id="007" left="5" arrived="2"/></interval>
</meandata>"""


def python(source, *arguments):
    return [sys.executable, "-S", "-c", source, *arguments]


def read(text, file="out.xml", **settings):
    from simulators.command.outputs import Output

    Path(file).write_text(text)
    return Output({"file": file, **settings}, Path()).read(Path())


def test_commands_run_in_turn_in_one_folder_and_keep_their_logs():
    first = python("import sys; open('half', 'w').write(sys.argv[1]); print(99)", "{x}")
    model = Command(commands=[first, python("print(2 * float(open('half').read()))")], keep=True)
    assert model({"x": 1.5}) == 3.0
    (folder,) = Path("calib-runs/folders").iterdir()
    assert (folder / "1.stdout.log").read_text().strip() == "99"


def test_a_failed_command_is_named_and_the_rest_do_not_run():
    steps = [python("pass"), python("raise SystemExit('no mesh')"), python("open('ran', 'w')")]
    with pytest.raises(CommandError, match=r"(?s)Command 2, .*status 1.*no mesh") as caught:
        Command(commands=steps)({})
    assert not (caught.value.folder / "ran").exists()


@posix
def test_one_timeout_covers_all_commands():
    with pytest.raises(CommandError, match="timeout"):
        Command(commands=["sleep 0.3"] * 3 + ["echo 1"], shell=True, timeout=0.7)({})


@pytest.mark.parametrize(
    "settings",
    [{"command": "a", "commands": ["b"]}, {"commands": "a"}, {"command": [["a"], ["b"]]}],
)
def test_several_commands_have_one_spelling(settings):
    with pytest.raises(ValueError, match="commands"):
        Command(**settings)


def test_a_written_folder_is_a_runs_and_is_never_copied_into_itself():
    Path("in.tpl").write_text("x = {x}, seed = {seed}")
    Path("grid").write_text("grid")
    for x in (1.0, 2.0):
        model = Command(python("pass", "{x}"), templates={"in": "in.tpl"}, copy=["."])
        commands = model.write({"x": x}, "best", seed=4)
    assert Path("best/in").read_text() == "x = 2.0, seed = 4"
    assert sorted(path.name for path in Path("best").iterdir()) == ["grid", "in", "in.tpl"]
    assert commands[0][-1] == "2.0"


def test_xml_rows_are_selected_by_what_is_around_them_and_summed():
    found = read(
        EDGES,
        element="edge",
        index="id",
        where={"begin": [300, 600]},
        sum={"count": ["left", "arrived"], "through": "left"},
    )
    assert found["count"].to_dict() == {"007": 11, "7": 10}
    assert found["through"].to_dict() == {"007": 8, "7": 10}
    assert read(EDGES, element="edge", where={"interval.id": "all"}, sum={"n": "left"}) == {
        "n": 118
    }
    series = read(EDGES, element="edge", index="begin", where={"id": "007"}, names="left")["left"]
    assert series.to_dict() == {0: 100, 300: 3, 600: 5}


def test_xml_children_and_text_are_columns():
    text = "<r><day><t>1</t><n>4</n></day><day><t>2</t><n>6.5</n></day><peak>7</peak></r>"
    assert read(text, element="day")["n"].to_dict() == {1: 4, 2: 6.5}
    assert read(text, element="peak") == {"peak": 7}


def test_a_tables_rows_are_selected_and_summed_too():
    text = "zone,mode,trips\n1,car,3\n1,bus,9\n2,car,4\n1,car,5\n"
    found = read(text, "out.csv", index="zone", where={"mode": "car"}, sum={"cars": "trips"})
    assert found["cars"].to_dict() == {1: 8, 2: 4}


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (EDGES[:-30], {}, "broken or cut off"),
        (EDGES, {"element": "lane"}, "no <lane>"),
        (EDGES, {"sum": {"n": "lefd"}}, "Did you mean 'left'"),
        (EDGES, {"where": {"begin": 5}}, "no row that meets"),
        (EDGES, {"where": {"begin": "300"}}, "Text needs quotes"),
        (EDGES, {"where": {"begin": [1, 2, 3]}}, "a value or a range"),
        (EDGES, {"sum": {}}, "in several rows"),
        (EDGES.replace('left="3"', 'left="x"'), {}, "not a number"),
        (EDGES.replace('left="3"', ""), {}, "is nan at 007"),
    ],
)
def test_xml_that_does_not_hold_what_was_asked_is_explained(text, settings, message):
    with pytest.raises(ValueError, match=message):
        read(text, **{"element": "edge", "index": "id", "sum": {"n": "left"}} | settings)


def test_xml_without_rows_is_empty_where_gaps_are_normal():
    assert read("<a/>", element="edge", index="id", sum={"n": "left"}, gaps=True)["n"].empty
