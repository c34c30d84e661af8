"""The levers of `Outbreak`, `Hymod` and `Tours`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulators import Hymod, Outbreak, Tours

RAIN = np.random.default_rng(0).exponential(1, 400) * (np.arange(400) % 200 < 100)
CATCHMENT = Hymod(RAIN * 4, np.full(400, 1.0), 86_400 / 1e6)  # on which 1 mm a day is 1 l/s


@pytest.mark.parametrize("model", [Outbreak(), CATCHMENT, Tours(200)], ids=type)
def test_levers_at_zero_change_nothing_and_bad_ones_are_refused(model):
    usual, same = model({}, 3), model(dict.fromkeys(model.policies, 0), 3)
    assert all(series.equals(same[name]) for name, series in usual.items())
    assert "cost" in same.keys() - usual.keys()
    for lever in model.policies:
        with pytest.raises(ValueError, match=f"{lever} is -1"):
            model({lever: -1})


def test_distancing_throughout_is_a_lower_rate_of_contact():
    model, policy = Outbreak(), {"distancing": 0.5, "distancing_days": 60}
    distanced = model.replicates({"beta": 2.0} | policy, 0, 4000).sum(axis=1)
    slower = model.replicates({"beta": 1.0}, 1, 4000).sum(axis=1)
    assert distanced.mean() == pytest.approx(
        slower.mean(), abs=4 * slower.std() * (2 / 4000) ** 0.5
    )


def test_no_case_arises_during_full_distancing():
    policy = {"distancing": 1, "distancing_start": 2, "distancing_days": 3}
    in_bed = Outbreak().replicates({"first": 20, "gamma": 0} | policy, 0, 5)
    assert ((np.diff(in_bed[:, :6]) > 0) == [True, False, False, False, True]).all()
    run = Outbreak(100)({"first": 30, "gamma": 0, "beta": 0} | policy)
    assert (run["peak"], run["overflow"], run["cost"]) == (30, 20 * 60, 20 * 60 + 30)


@given(st.floats(0, 100), st.floats(0, 1), st.floats(0, 1))
def test_a_reservoir_makes_no_water(storage, hedging, rationing):
    run = CATCHMENT({"storage": storage, "hedging": hedging, "rationing": rationing})
    assert (run["supply"].cumsum() <= run["discharge"].cumsum() + 1e-9).all()
    assert (run["supply"] <= np.minimum(0.4, run["discharge"] + storage) + 1e-9).all()
    assert run["cost"] == pytest.approx(((1 - run["supply"] / 0.4) ** 2).mean() + storage / 1000)


def test_a_reservoir_with_no_storage_or_no_limit_has_a_closed_form():
    run = CATCHMENT({"storage": 0})
    assert run["supply"].tolist() == pytest.approx(run["discharge"].clip(upper=0.4).tolist())
    balance = (run["discharge"] - 0.4).cumsum()  # the deepest deficit is all that goes unmet
    unmet = (0.4 - CATCHMENT({"storage": 1e9})["supply"]).sum()
    assert unmet == pytest.approx(-balance.min())


def test_the_best_charges_are_the_harm_that_a_vehicle_does():
    city = Tours(5000)
    runs = [city({"cordon_charge": 3 * k, "distance_charge": 0.2 * k}) for k in (0, 0.5, 1, 1.5)]
    assert np.argmin([run["cost"] for run in runs]) == 2
    assert (np.diff([run["vehicle_km"] for run in runs]) < 0).all()
    assert runs[2]["revenue"] == pytest.approx((runs[2]["cost"] - runs[0]["cost"] / 2) * 2)
    free = city({"fare_cut": 1})
    assert free["revenue"] < 0
    assert free["tours_by_mode"]["bus"] > runs[0]["tours_by_mode"]["bus"]
