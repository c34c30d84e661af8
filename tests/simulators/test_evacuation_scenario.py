import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from simulators import Evacuation
from simulators.evacuation import (
    REVEALED,
    Network,
    RecursiveLogit,
    path_counts,
    plot_paths,
    plot_risk_weights,
    small_town,
)


@pytest.mark.parametrize("params", [{}, {"warning": 7, "link_cost": -1.0}])
def test_counts_are_binomial_about_the_exact_expectation(params):
    people = 100_000
    simulator = Evacuation(people)
    run, mean = simulator(params, 0), simulator.expected(params)
    for name in ("arrivals", "occupancy"):
        error = np.sqrt((mean[name] * (1 - mean[name] / people)).clip(lower=0))
        assert (abs(run[name] - mean[name]) <= 5 * error + 2).all(axis=None)
    assert (run["occupancy"].sum(axis=1) == people).all()
    assert run["safe"] == run["arrivals"][25] / people


def test_a_later_warning_saves_fewer():
    simulator = Evacuation()
    safe = [simulator.expected({"warning": step})["safe"] for step in range(0, 26, 5)]
    assert (np.diff(safe) < 0).all()
    assert safe[-1] == 0
    assert (simulator({"warning": 30}, 0)["occupancy"][0] == 1000).all()


def test_a_seed_repeats_its_run_after_pickling():
    simulator = Evacuation()
    again = pickle.loads(pickle.dumps(simulator))
    assert simulator({}, 1)["occupancy"].equals(again({}, 1)["occupancy"])
    assert simulator({})["occupancy"].equals(simulator({}, 0)["occupancy"])
    assert not simulator({}, 1)["occupancy"].equals(simulator({}, 2)["occupancy"])
    assert json.loads(json.dumps(simulator.fingerprint())) == again.fingerprint()


def test_the_ranges_hold_the_defaults():
    ranges = Evacuation(coefficients={"link_cost": -3}).parameters
    assert ranges == Evacuation().parameters | {"link_cost": (-6, 0)}


def test_a_network_of_ones_own():
    def simulator(length):
        links = pd.DataFrame({"from": ["home"], "to": ["hill"], "length": length})
        model = RecursiveLogit(Network(links), ["length"], steps=1, shelters="hill")
        return Evacuation({"home": 9}, model=model, coefficients={"length": -1})

    assert simulator(2).expected({})["safe"] == pytest.approx(1 / (1 + np.exp(2)))
    assert simulator(2).parameters == {"length": (-2, 0)}
    assert simulator(2).fingerprint() != simulator(3).fingerprint()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"linkcost": 1}, "Did you mean 'link_cost'"),
        ({"link_cost": np.nan}, "'link_cost' is nan"),
        ({"link_cost": 1e300}, "too large"),
        ({"warning": 2.5}, "warning is 2.5"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        Evacuation()(params, 0)


def test_plots_draw_their_tables():
    model = small_town()
    paths = model.solve(REVEALED).sample({0: 20}, seed=0)
    counts = path_counts(model, paths)
    assert (counts.groupby("step")["paths"].sum() == 20).all()
    weights = model.risk_weights(25).set_index(["step", "node"])["weight"]
    assert weights[21, 0] == 1 + 5 / (25 - 20)
    ax = plot_paths(model, paths, plot_risk_weights(model, 25))
    mesh, lines = ax.collections
    assert mesh.get_array()[0].tolist() == weights[:, 0].tolist()
    assert len(lines.get_segments()) == len(counts)
    top = max(ax.get_yticklabels(), key=lambda label: label.get_position()[1])
    assert top.get_text() == "11 (shelter)"
    plt.close(ax.figure)
