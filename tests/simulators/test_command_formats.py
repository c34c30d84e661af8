import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from simulators.command import pest_templates
from simulators.command.outputs import Output
from simulators.command.printed import OutputError


def read(text, file="model.out", instructions=None, **settings):
    Path(file).write_text(text)
    if instructions:
        Path("model.ins").write_text(f"pif @\n{instructions}\n")
        settings["instructions"] = "model.ins"
    outputs = Output({"file": file, **settings}, Path()).read(Path())
    return {
        name: value.to_dict() if hasattr(value, "index") else np.array(value).tolist()
        for name, value in outputs.items()
    }


@settings(max_examples=300)
@given(st.floats(-1e300, 1e300), st.integers(8, 25))
@example(0.99999999999, 8)
@example(-1.2345678901234567e-300, 24)
@example(1e22, 8)
def test_a_pest_field_is_at_least_as_exact_as_printf(value, width):
    text = pest_templates.fit(value, width)
    assert len(text) <= width
    assert "." in text
    rivals = [f"{value:#.{digits}{style}}" for digits in range(25) for style in "ef"]
    errors = [abs(float(rival) - value) for rival in rivals if len(rival) <= width]
    assert abs(float(text) - value) <= min(errors, default=math.inf)
    assert float(pest_templates.fit(float(text), width)) == float(text)
    assert width < 24 or float(text) == value


def test_pest_fields_keep_their_width_and_share_the_narrowest_text():
    template = pest_templates.Template("ptf $\r\n$K       $|$ k  $|$n $\r\n", "a.tpl")
    texts = pest_templates.fitted([template], {"k": 1234.5678, "n": 12})
    assert template.fill(texts) == "    1234.6|1234.6|  12\r\n"
    with pytest.raises(ValueError, match=r"n is 12345.*4 characters in a.tpl"):
        pest_templates.fitted([template], {"k": 1.0, "n": 12345})
    with pytest.raises(ValueError, match=r"field 'n'. There is no parameter"):
        pest_templates.fitted([template], {"k": 1.0})
    with pytest.raises(ValueError, match=r"a.tpl, line 3"):
        pest_templates.Template("ptf $\n$k $\n$k\n", "a.tpl")


LISTING = """\
STEP 10 (3 ITERATIONS) HEADS
  1.5  2.5
STEP 10 (FINAL) FLOWS
  1.0D+03 -0.25-101, 7
1234.5678765.000-12.500
WET=21.5% DRY= *******
"""


@pytest.mark.parametrize(
    ("instructions", "expected"),
    [
        ("l2 !a! !b!", {"a": 1.5, "b": 2.5}),
        ("l2 w w !b!", {"b": 2.5}),
        ("L2 !DUM!\n& !b!", {"b": 2.5}),
        ("l1 !dum! !step!", {"step": 10}),
        ("l2 t5 !b!", {"b": 2.5}),
        ("l2 (a)4:4 (b)6:8", {"a": 1.5, "b": 2.5}),
        ("@STEP 10@ @FLOWS@\nl1 !q! !q! !q!", {"q": [1000, -0.25e-101, 7]}),
        ("@STEP@\n@STEP@ !step!", {"step": 10}),
        ("l5 [a]1:8 [b]9:16 [c]17:23", {"a": 1234.567, "b": 8765, "c": -12.5}),
        ("l5 [a]1:8 [b]9:16 (c)17:20", {"a": 1234.567, "b": 8765, "c": -12.5}),
        ("@WET=@ !wet! @%@", {"wet": 21.5}),
    ],
)
def test_pest_instructions(instructions, expected):
    assert read(LISTING, instructions=instructions) == expected


@pytest.mark.parametrize(
    ("instructions", "message"),
    [
        ("@DRY=@ !dry!", r"model.out, line 6, output 'dry': '\*+' is not a number. Fortran"),
        ("l6\nl1 !late!", r"model.out, line 7, output 'late': the file has only 6 lines"),
        ("@FLOWS@\n@HEADS@\nl1 !h!", r"line 4, output 'h': no line from here on holds 'HEADS'"),
        ("l2 !a! !b! !c!", r"line 2, output 'c'"),
        ("l2 (a)6:7", r"line 2, output 'a'"),
        ("l2 (a)3:5 (b)5:10", r"output 'b'.*starts before the end of the previous number"),
        ("l2 !a! (b)1:10", r"output 'b'.*previous number"),
        ("l2 [a]1:10", r"'1.5  2.5' is not a number"),
        ("l1 @FLOWS@ !a!", r"line 1, output 'a'"),
        ("l1 [a]9:3", r"model.ins, line 2: '\[a\]9:3' is no instruction"),
        ("l1 @open !a!", r"'@' is no instruction"),
        ("!a!", r"model.ins, line 2 must start with"),
    ],
)
def test_pest_instructions_that_fail(instructions, message):
    with pytest.raises(ValueError, match=message):
        read(LISTING, instructions=instructions)


DAKOTA = {"format": "dakota", "names": ["f", "g"]}
CSV, JSON = {"file": "o.csv"}, {"file": "o.json"}


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("Starting run 3\n1.0D+03\n", {}, {"": 1000}),
        ("[1] 1 2\n[3] 3\n", {"names": "y"}, {"y": [1, 2, 3]}),
        ("*****\ntook: 3 s\npeak = 4\ny: 1, 2\ny: 3\n", {}, {"peak": 4, "y": [1, 2, 3]}),
        ("12\npeak 4\nother = 5\n", {"names": ["peak"]}, {"peak": 4}),
        ("1 2\n3 4\n5 6\n", {"names": ["a", "b"]}, {"a": [1, 3, 5], "b": [2, 4, 6]}),
        ("1\n2\n", {"names": ["a", "b"]}, {"a": 1, "b": 2}),
        ('hello\n{"y": [1, 2]}\n', {}, {"y": [1, 2]}),
        ('{"y": {"1": 5, "2": 6}, "z": 1, "state": "done"}', JSON, {"y": {1: 5, 2: 6}, "z": 1}),
        ("1.5 f\n2d0\n[ 1 2 ]\n", DAKOTA, {"f": 1.5, "g": 2}),
        ("1.5\nf\n2\n  g\n", DAKOTA, {"f": 1.5, "g": 2}),
        ("y = 1,234 12,345,678.5\n", {"decimal": "."}, {"y": [1234, 12345678.5]}),
        ("y = 0,75; 1.234,5e-1\n", {"decimal": ","}, {"y": [0.75, 123.45]}),
        ("y = 100,200\n", {"separator": ","}, {"y": [100, 200]}),
        ("y = 1,2\ny = 3.5,4\n", {}, {"y": [1, 2, 3.5, 4]}),
        ("1,2\n3,4\n5,6\n", {"names": ["a", "b"]}, {"a": [1, 3, 5], "b": [2, 4, 6]}),
        ("warnings: none\n-\ny = 1\n", {}, {"y": 1}),
        ('"",link,y\n1,b,5\n2,a,6\n', {**CSV, "names": "y"}, {"y": {"b": 5, "a": 6}}),
        ('"",link,y\n1,12,5\n2,11,6\n', {**CSV, "names": "y"}, {"y": {12: 5, 11: 6}}),
        ("link,y\n", {**CSV, "index": "link", "gaps": True}, {"y": {}}),
        ("Day,y,note\n3,5,a\n4,6,b\n", CSV, {"y": {3: 5, 4: 6}}),
        ("a,b\n1,2\n3,4\n", CSV, {"a": [1, 3], "b": [2, 4]}),
        ("a,b\n1,2\n", CSV, {"a": 1, "b": 2}),
        ("X,Y,z\n1,2,3\n", {**CSV, "index": "x", "names": ["y"]}, {"y": {1: 2}}),
        ("day,age,y\n1,old,2\n", {**CSV, "index": ["day", "age"]}, {"y": {(1, "old"): 2}}),
        (" t   y\n 1   2.0D+00\n 2   3\n", {"format": "table"}, {"y": {1: 2, 2: 3}}),
    ],
)
def test_outputs(text, settings, expected):
    assert read(text, **settings) == expected


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", {}, "none of its 0 lines"),
        ("1\n*****\n3\n", {}, "model.out, line 2.*asterisks"),
        ("a = 1\nb = ******\n", {}, "line 2, output 'b'.*asterisks"),
        ("a = 1\n", {"names": ["a", "b"]}, "like 'b = 1.5'"),
        ("a = 1\n2\n", {}, "line 2 holds bare numbers"),
        ("1 2\n3\n", {"names": ["a", "b"]}, "line 2 has 1 numbers"),
        ("y = 1 -nan\n", {}, "output 'y' is nan at entry 2"),
        ('{"y":\n***}', JSON, "o.json, line 2"),
        ('{"y": null}', JSON, "output 'y' is nan"),
        ("cases = 1,234\n", {}, "line 1, output 'cases': '1,234' could be one number or several"),
        ("cases: 12,345,678\n", {}, "could be one number"),
        ("0,75\n", {}, "could be one number"),
        ("0,75\n1,5\n", {"names": ["a", "b"]}, "could be one number"),
        ("1 2\n3 NA\n5 6\n", {}, "nan at entry 4.*gaps"),
        ("10\n-\n30\n", {}, "nan at entry 2"),
        ("1 2\n3 failed\n5 6\n", {}, "line 2: 'failed' is not a number"),
        ("y = 5\ny = 7 (capped)\ny = 9\n", {}, "line 2, output 'y'.*capped"),
        ("1\ng\n2\nf\n", DAKOTA, "labelled 'g', but should be 'f'"),
        ("FAIL: no mesh\n", DAKOTA, "reports a failure"),
        ("1 f\n", DAKOTA, "none for 'g'"),
        ("1 f\n**** g\n", DAKOTA, "line 2, output 'g'.*asterisks"),
        ("1 g\n2 f\n", DAKOTA, "labelled 'g', but should be 'f'"),
        ("day,y\n1,2\n2,****\n", CSV, r"o.csv: Line 3, column 'y': '\*+'"),
        ("day,y,z\n1,****,1\n2,****,1\n", CSV, r"o.csv: Line 2, column 'y'"),
        ("day,y\n1,2\n2,\n", CSV, "output 'y' is nan at 2"),
        ("day,y\n1,2\n1,3\n", CSV, "is 1 in several rows"),
        ("day,y\n", CSV, "no rows"),
    ],
)
def test_bad_outputs_name_file_line_and_output(text, settings, message):
    with pytest.raises(OutputError, match=message):
        read(text, **settings)


def test_the_java_headings_and_more_delimiters_of_pest():
    assert pest_templates.is_template("jtf ~\n~k   ~\n")
    Path("a.ins").write_text("JIF $\nl1 !dum! !a! w (b)7:8\n")
    settings = {"file": "a.out", "instructions": "a.ins", "additional_ins_delimiters": "|;"}
    Path("a.out").write_text("x|1.5;25|9\n")
    assert Output(settings, Path()).read(Path()) == {"a": 1.5, "b": 25}


def printed(value, style):
    """A number as C or Fortran would print it, and what that text stands for."""
    text = style.replace("D", "E") % value
    return text.replace("E", "D") if "D" in style else text, float(text)


STYLES = st.sampled_from(["%r", "%.3f", "%+.5e", "%g", "%.8D", "%#.0f"])
NUMBERS = st.builds(printed, st.floats(-1e9, 1e9), STYLES)
FIELDS = st.tuples(NUMBERS, st.integers(1, 4), st.sampled_from("![("))


@given(st.lists(FIELDS, min_size=1, max_size=6), st.integers(0, 3))
def test_pest_instructions_of_any_kind_read_what_was_printed(fields, above):
    line, items = "HEADS", []
    for at, ((text, _), blanks, kind) in enumerate(fields):
        start, line = len(line) + 1, line + " " * blanks + text
        spelled = {"!": f"!v{at}!", "[": f"[v{at}]{start}:{len(line)}"}
        items.append(spelled.get(kind, f"(v{at}){start}:{start + blanks}"))
    found = read("1 2 3\n" * above + line + "\n", instructions=f"@HEADS@ {' '.join(items)}")
    assert list(found.values()) == [value for (_, value), _, _ in fields]


@given(st.lists(st.tuples(NUMBERS, st.sampled_from(["", " ", "\n"])), min_size=1, max_size=6))
def test_dakota_results_are_read_wherever_their_labels_stand(responses):
    names = [f"f_{at}" for at in range(len(responses))]
    pairs = zip(names, responses, strict=True)
    text = "".join(f"{text}{gap and gap + name}\n" for name, ((text, _), gap) in pairs)
    found = read(text + "[ 1 2 ]\n", format="dakota", names=names)
    assert list(found.values()) == [value for (_, value), _ in responses]
    with pytest.raises(OutputError, match="none for 'more'"):
        read(text, format="dakota", names=[*names, "more"])


@given(
    st.lists(NUMBERS, min_size=2, max_size=6),
    st.sampled_from([" ", ", ", "; ", "\t"]),
    st.sampled_from(["y = ", "y: ", "[1] "]),
    st.integers(0, 6),
)
def test_printed_numbers_and_gaps_keep_their_places(numbers, between, start, gap):
    numbers.insert(gap, ("NA", math.nan))
    text = f"Starting run 3\n{start}{between.join(text for text, _ in numbers)}\ndone\n"
    (found,) = read(text, gaps=True).values()
    np.testing.assert_array_equal(found, [value for _, value in numbers])


@given(st.floats(-1e9, 1e9), st.integers(0, 4), st.sampled_from([",", ""]), st.sampled_from(".,"))
def test_a_number_with_commas_is_one_number_or_refused(value, digits, grouping, mark):
    text = f"{value:{grouping}.{digits}f}"
    text = text if mark == "." else text.translate(str.maketrans(".,", ",."))
    assert read(f"y = {text}\n", decimal=mark) == {"y": round(value, digits)}
    if "," in text:
        with pytest.raises(OutputError, match="could be one number"):
            read(f"y = {text}\n")


def test_gaps_on_request():
    assert math.isnan(read("day,y\n1,NA\n2,3\n", **CSV, gaps=True)["y"][1])
