import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

from surrogates import InterpolationTable, Linear, compare, plot_errors, score_predictions

X = np.random.default_rng(0).random((60, 2))
Y = 5 + X @ [1, 2]


class Echo:
    """Predicts its input, so that a test decides the predictions."""

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0]


def scores(actual, predicted, **options):
    test = np.reshape(predicted, (-1, 1)), actual
    return compare({"echo": Echo()}, [[-999]], [0], test=test, **options).loc["echo"]


def test_scores_match_a_calculation_by_hand_with_ties():
    row = scores([100, 200, 200, 400], [110, 180, 220, 400])
    expected = {
        "spearman": 4.5 / np.sqrt(4.5 * 5),
        "kendall": 5 / np.sqrt(5 * 6),
        "mean_abs_error": 7.5,
        "max_abs_error": 10,
        "mean_error": 2.5,
        "sd_error": np.sqrt(275 / 3),
        "median_error": 5,
        "iqr_error": 12.5,
        "rmse": 15,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert np.isnan(row.coverage)


def test_the_best_tenth_shows_what_the_whole_hides():
    actual = np.arange(100.0)
    predicted = np.r_[actual[9::-1], actual[10:]]
    assert scores(actual, predicted).spearman > 0.99
    assert scores(actual, predicted).spearman_best_tenth == pytest.approx(-1)
    assert scores(actual, predicted, maximize=True).spearman_best_tenth == pytest.approx(1)
    assert scores(actual, predicted).max_abs_error == 700  # the true zero is skipped


@given(st.lists(st.integers(0, 6), min_size=2).filter(lambda p: len(set(p)) > 1), st.integers(2, 9))
def test_each_run_is_held_out_once_and_never_apart_from_its_replicates(points, folds):
    inputs, models = np.reshape(points, (-1, 1)), {"nearest": KNeighborsRegressor(1)}
    _, predictions = compare(models, inputs, points, folds=folds, return_predictions=True)
    assert sorted(predictions.row) == list(range(len(points)))
    assert (predictions.actual == inputs[predictions.row, 0]).all()
    assert (predictions.predicted != predictions.actual).all()


def test_coverage_of_a_true_model_is_nominal_inside_a_pipeline():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((2000, 2)), rng.permutation(2000), ["a", "b"])
    model = make_pipeline(make_column_transformer(("passthrough", ["a"])), Linear())
    table = compare({"linear": model}, frame, rng.normal(frame.a))
    assert table.coverage.item() == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / 2000))


@pytest.mark.filterwarnings("error")
def test_a_failing_model_costs_only_its_own_row():
    models = {"table": InterpolationTable(), "linear": Linear(), "text": "not a model"}
    table = compare(models, X, Y)
    assert list(table.index) == list(models)
    assert table.spearman.tolist() == pytest.approx([np.nan, 1, np.nan], nan_ok=True)
    assert "not the design" in table.failure["table"]
    assert table.failure["linear"] == ""
    assert not hasattr(models["linear"], "coef_")
    assert compare({"table": InterpolationTable()}, X, Y).spearman.isna().all()


@pytest.mark.filterwarnings("error")
def test_several_outputs_are_scored_each_or_through_an_objective():
    parts, models = np.column_stack([Y, -X[:, 0], np.zeros(60)]), {"l": Linear(), "svr": SVR()}
    assert (compare(models, X, parts).spearman > 0.95).all()
    _, predictions = compare(
        models, X, parts, objective=lambda y: y.sum(1), return_predictions=True
    )
    linear = predictions[predictions.model == "l"].sort_values("row")
    np.testing.assert_allclose(linear.predicted, 5 + 2 * X[:, 1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("order", [1, 2])
def test_a_table_is_filled_from_its_design_and_scored_on_the_rest(order):
    scattered = np.random.default_rng(0).random((20, 3))
    design = InterpolationTable(2).design([1, 1, 1], levels=3, pair_levels=2)
    points = np.vstack([scattered, design])
    models = {"table": InterpolationTable(order)}
    values = points[:, 0] + points[:, 1] * points[:, 2]
    table, held_out = compare(models, points, values, return_predictions=True)
    assert held_out["row"].tolist() == np.flatnonzero((points > 0).sum(axis=1) > order).tolist()
    rows = points[held_out["row"]]
    expected = rows[:, 0] + (order == 2) * rows[:, 1] * rows[:, 2]
    np.testing.assert_allclose(held_out["predicted"], expected, atol=1e-12)
    assert table.spearman.item() > 0.5
    assert "Add others" in compare({"t": InterpolationTable()}, design, values[20:]).failure.item()


def test_predictions_give_the_table_and_the_plot():
    models = {"mean": DummyRegressor(), "$linear^$": Linear()}
    table, predictions = compare(
        models, X[:30], Y[:30], test=(X[30:], Y[30:]), return_predictions=True
    )
    assert table.spearman["mean"] == 0
    pd.testing.assert_frame_equal(score_predictions(predictions), table.iloc[:, :-2])
    ax = plot_errors(predictions, Figure().subplots())
    ax.figure.savefig("errors.png")
    assert [label.get_text() for label in ax.get_xticklabels()] == list(models)
    heights = np.concatenate([line.get_ydata() for line in ax.lines])
    for quartile in table.loc["mean", ["q1_error", "median_error", "q3_error"]]:
        assert np.isclose(heights, quartile).any()


@pytest.mark.parametrize("function", [plot_errors, score_predictions])
def test_scores_are_not_taken_for_predictions(function):
    with pytest.raises(ValueError, match="return_predictions=True"):
        function(compare({"linear": Linear()}, X, Y))


def test_a_test_set_that_was_trained_on_is_called_out():
    with pytest.warns(UserWarning, match="10 of 30 test runs"):
        compare({"linear": Linear()}, X[:40], Y[:40], test=(X[30:], Y[30:]))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"models": [Linear()]}, "give names and models"),
        ({"models": {"linear": Linear}}, r"give Linear\(\)"),
        ({"objective": lambda y: np.where(y > 6, y, np.nan)}, "objective gave nan"),
        ({"y": Y[:5]}, "60 rows and y has 5"),
        ({"y": Y * np.nan}, "y contains NaN"),
        ({"X": X * 0}, "same inputs"),
        ({"folds": 1}, "folds"),
        ({"test": X}, "give the pair"),
        ({"test": (X[:, :1], Y)}, "inputs and outputs"),
        ({"objective": np.sum}, "a number for each"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"models": {"linear": Linear()}, "X": X, "y": Y, **change})
