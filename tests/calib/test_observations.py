import numpy as np
import pandas as pd
import pytest

import calib

DATES = pd.date_range("2024-01-01", periods=4)


def loss(outputs, observed, **options):
    study = calib.Study({"x": (0, 1)}, observed, store=":memory:", **options)
    study.tell(study.ask(), outputs)
    return study.result().runs["loss"][0]


def test_each_output_counts_by_the_size_of_its_own_observations():
    observed = {"cases": [3000, 4000], "deaths": [1, 7]}
    outputs = {"cases": [3000, 5000], "deaths": [3, 7], "unobserved": np.nan}
    assert loss(outputs, observed) == pytest.approx(np.sqrt((1e6 / 12.5e6 + 4 / 25) / 4))
    assert loss(outputs, observed, scale=2) == pytest.approx(np.sqrt((500**2 + 1) / 4))
    by_output = loss(outputs, observed, scale={"cases": [1, 500]})
    assert by_output == pytest.approx(np.sqrt((4 + 4 / 25) / 4))


@pytest.mark.parametrize(
    ("outputs", "observed"),
    [
        (pd.Series([1, 2, 3, 4], DATES), pd.Series([4, 2], DATES[[3, 1]])),
        (pd.Series([1, 2, 3, 4], DATES), pd.Series([3], ["2024-01-03"])),
        (pd.Series([1, 2, 3, 4], DATES), pd.Series([3], [DATES[2].date()])),
        (pd.Series([1, 2, 3, 4], DATES), pd.Series([1, 2, 3, 4])),
        (pd.Series([1, 2, 3, 4], DATES), [1, 2, 3, 4]),
        (pd.Series([1, 2, 3]), pd.Series([3, 3, np.nan], [2, 2, 99])),
        (pd.Series([1, 2, 3], np.cumsum([0.1] * 3)), pd.Series([3], [0.3])),
        (pd.Series({"old": 1, "young": 2}), pd.Series({"young": 2, "old": 1})),
        (pd.Series({"old": 1, "young": 2}), {"young": 2, "old": 1}),
        ({"old": 1, "young": 2}, pd.Series({"young": 2, "old": 1})),
        (pd.DataFrame({"n": [1, 2, 3, 4]}, DATES), pd.DataFrame({"date": DATES[2:], "n": [3, 4]})),
        (pd.DataFrame({"day": [0, 1, 2], "n": [5, 6, 7]}), pd.DataFrame({"Day": [2], "n": [7]})),
        ({"north": {"cases": [1, 2]}}, {"north": {"cases": [None, 2]}}),
        ({"y": np.eye(2)}, [[1, np.nan], [0, 1]]),
        ([1, 2], np.ma.array([1, -999], mask=[False, True])),
        (2.5, {"only": [2.5]}),
    ],
)
def test_outputs_are_matched_by_name_and_index(outputs, observed):
    assert loss(outputs, observed) == 0


@pytest.mark.parametrize(
    ("outputs", "observed", "words"),
    [
        (pd.Series([1, 2], [1, 2]), pd.Series([1, 2], [2, 3]), "no value at 3"),
        (pd.Series([1, 2, 3]), pd.Series([1, 2]), "3 values.*2 values"),
        (pd.Series([1, 2], [1, 1]), pd.Series([1], [1]), "more than one value at 1"),
        (pd.Series([1, 2, 3, 4], DATES), pd.Series([1], ["01/02/2024"]), "not dates"),
    ],
)
def test_an_index_that_cannot_be_matched_is_named(outputs, observed, words):
    with pytest.raises(calib.OutputMismatch, match=words):
        loss(outputs, observed)


def test_a_trial_is_told_once():
    study = calib.Study({"x": (0, 1)}, [1.0], store=":memory:")
    trial = study.ask()
    study.fail(trial, "node lost")
    with pytest.raises(ValueError, match="already finished"):
        study.tell(trial, [1.0])
    with pytest.raises(ValueError, match="no best point"):
        study.result().best  # noqa: B018
