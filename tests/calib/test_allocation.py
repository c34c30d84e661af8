from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import calib
from calib.problem.space.space import Space

CAPS = {"young": 30, "middle": 50, "old": 100}


@st.composite
def allocations(draw):
    step = draw(st.sampled_from([1, 7, 10_000]))
    top = draw(st.sampled_from([3, 1000, 10**10]))
    caps = draw(st.lists(st.integers(0, top * step), min_size=1, max_size=9))
    caps.append(step)
    return calib.Allocation(step * draw(st.integers(1, sum(c // step for c in caps))), caps, step)


def is_feasible(value, allocation):
    amounts = allocation.amounts(value)
    within = (amounts >= 0).all() and (amounts <= allocation.caps).all()
    whole = amounts.dtype.kind == "i" and not (amounts % allocation.step).any()
    return within and whole and amounts.sum() == allocation.total


@given(allocations(), st.integers(0, 100))
def test_rounding_never_breaks_the_sum_or_a_cap(allocation, seed):
    space, rng = Space({"x": allocation}), np.random.default_rng(seed)
    corners = rng.integers(2, size=(5, allocation.width)).astype(float)
    centre = np.full(allocation.width, 0.5)
    for point in [centre, space.origin, *corners, *rng.random((5, allocation.width))]:
        value = space.decode(point)["x"]
        assert is_feasible(value, allocation)
        assert space.contains(space.encode({"x": value}))
        assert (space.decode(space.encode({"x": value}))["x"] == value).all()
    assert space.contains(space.sample(rng, 10)).all()


def test_the_nearest_allocation_is_that_of_a_full_search():
    allocation = calib.Allocation(9, [2, 5, 4, 7])
    every = np.array([x for x in product(*map(range, (3, 6, 5, 8))) if sum(x) == 9])
    wishes = np.random.default_rng(0).uniform(-2, 9, (200, 4))
    least = ((wishes[:, None] - every) ** 2).sum(axis=2).min(axis=1)
    assert ((allocation.nearest(wishes) - wishes) ** 2).sum(axis=1) == pytest.approx(least)


@pytest.mark.parametrize("method", ["auto", "hsaga", "bolfi-forest"])
def test_every_point_sent_is_feasible_although_the_centre_is_not(method):
    allocation, sent = calib.Allocation(70, [33, 9, 500, 0, 26], step=5), []

    def simulator(params):
        sent.append(params["x"])
        return float((params["x"] - 10) ** 2 @ np.arange(5))

    result = calib.minimize(
        simulator, {"x": allocation}, budget=25, method=method, store=":memory:"
    )
    assert all(is_feasible(value, allocation) for value in [*sent, result.best["x"]])


def test_calibration_recovers_an_allocation():
    parameters = {"x": calib.Allocation(60, [30, 50, 100], 5)}
    fit = calib.calibrate(
        lambda p: p["x"] * 2.0, parameters, [20, 70, 30], budget=25, store=":memory:"
    )
    assert fit.best["x"].tolist() == [10, 35, 15]


@pytest.mark.parametrize("caps", [CAPS, pd.Series(CAPS)])
def test_named_caps_give_a_mapping(caps):
    assert calib.Allocation(90, caps).pro_rata() == {"young": 15, "middle": 25, "old": 50}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((200, CAPS), "hold 180"),
        ((20, [15, 9], 10), "hold 10 in steps of 10"),
        ((25, CAPS, 10), "no multiple"),
        ((2.5, CAPS), "whole number"),
        ((0, CAPS), "at least 1"),
        ((5, CAPS, 0), "step is 0"),
        ((5, 10), "caps is 10"),
        ((5, [9, -1]), "group 1 is -1"),
        ((5, {"a": 9, "b": np.nan}), "group 'b' is nan"),
        ((5, [9, "9"]), "group 1 is '9'"),
        ((5, pd.Series(9, pd.interval_range(0, 2))), "cannot be stored"),
        ((10**13, [np.inf] * 2), "past the limit"),
    ],
)
def test_an_empty_or_malformed_region_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        calib.Allocation(*arguments)


def test_runs_of_another_total_inform_the_search_but_are_never_best():
    def simulator(params):
        return -float(np.sqrt(params["x"]) @ [1, 2, 2])

    calib.minimize(simulator, {"x": calib.Allocation(120, [99] * 3)}, budget=12, store="s")
    result = calib.minimize(simulator, {"x": calib.Allocation(90, [99] * 3)}, budget=32, store="s")
    assert len(result.history) == 32
    assert result.best["x"].sum() == 90
    assert result.best["x"] == pytest.approx([10, 40, 40], abs=2)


def harm(params):
    return 1000 - 3 * params["x"]["young"] - params["x"]["old"]


def test_grey_levels_follow_the_papers_equations():
    result = calib.minimize(
        harm, {"x": calib.Allocation(60, CAPS, 10)}, budget=12, store=":memory:"
    )
    volume, ratio = (calib.allocation_shades(result, scheme) for scheme in ("volume", "ratio"))
    assert volume["loss"].is_monotonic_decreasing
    assert volume["amount"].tail(3).tolist() == [30, 0, 30]
    assert volume["grey"].tail(3).tolist() == [127.5, 255, 127.5]
    assert ratio["grey"].tail(3).tolist() == pytest.approx([0, 255, 178.5])
    drawn = calib.plot_allocations(result, "ratio").images[0].get_array()
    assert drawn[:, -1].tolist() == pytest.approx([1, 0, 0.3])
    with pytest.raises(ValueError, match="scheme is 'grey'"):
        calib.allocation_shades(result, "grey")


def test_dose_response_gives_each_group_its_doses_alone():
    table = calib.dose_response(harm, {"x": calib.Allocation(60, CAPS, 5)}, levels=2, replicates=2)
    means = table.groupby(["group", "amount"])["objective"].mean()
    assert means["young"].to_dict() == {0: 1000, 15: 955, 30: 910}
    assert means["old"].to_dict() == {0: 1000, 30: 970, 60: 940}
    assert table["seed"].nunique() == 2
    assert calib.plot_dose_response(table).lines[0].get_ydata().tolist() == [1000, 955, 910]
    silent = calib.dose_response(lambda params: None, {"x": calib.Allocation(60, CAPS)}, levels=1)
    with pytest.raises(ValueError, match="gave: The simulator returned None"):
        calib.plot_dose_response(silent)
    with pytest.raises(ValueError, match="None of the parameters"):
        calib.dose_response(harm, {"x": (0, 1)})
