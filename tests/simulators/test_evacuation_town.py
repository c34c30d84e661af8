"""Travel times, centroids, shelters that fill, people's whereabouts and network files."""

import json
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulators import Evacuation
from simulators.evacuation import (
    Likelihood,
    Network,
    PathError,
    RecursiveLogit,
    UnreachableError,
    estimate,
    from_networkx,
    grid_links,
    path_counts,
    read_gmns,
    read_tntp,
    whereabouts,
)

COEFFICIENTS = {"minutes": -0.4, "sheltered": 1.5}


def slow_links(seed):
    links = grid_links(3, 2).drop(columns="link_cost")
    return links.assign(minutes=np.random.default_rng(seed).integers(1, 4, len(links)))


def timed(links, shelters=(5,), steps=9, centroids=(), turns=None, **settings):
    network = Network(links, stays={"sheltered": shelters}, centroids=centroids, turns=turns)
    return RecursiveLogit(
        network,
        list(COEFFICIENTS),
        steps=steps,
        shelters=shelters,
        travel_time="minutes",
        **settings,
    )


def every_path(links, steps, discount, deadline):
    """Each path from node 0 as (step, node) pairs, with its chance, by the plain recursion."""
    moves = [*links.itertuples(index=False), *((node, node, 0) for node in range(6))]

    def onward(step, node, arrived):
        if deadline and not arrived and step >= deadline:
            return -np.inf, []
        if step >= steps:
            return 0.0, [([], 1.0)]
        options = []
        for _, head, minutes in (move for move in moves if move[0] == node):
            end = step + max(minutes, 1)
            value, rests = onward(end, head, arrived or (head == 5 and end <= (deadline or end)))
            utility = -0.4 * minutes + 1.5 * (node == head == 5)
            options.append((utility + discount ** (end - step) * value, (end, head), rests))
        total = np.logaddexp.reduce([option[0] for option in options])
        return total, [
            ([row, *rest], np.exp(worth - total) * chance)
            for worth, row, rests in options
            for rest, chance in rests
        ]

    return onward(0, 0, False)


@given(
    st.integers(0, 10_000), st.sampled_from([0.7, 1.0]), st.sampled_from([None, 6]), st.booleans()
)
def test_travel_times_match_enumeration(seed, discount, deadline, turning):
    links = slow_links(seed)
    links.loc[(links["to"] - links["from"]).isin([1, 3]), "minutes"] %= 2  # 6 steps are enough
    links["minutes"] += 1
    turns = pd.DataFrame({"from_link": [0], "to_link": [1]}) if turning else None
    model = timed(links, steps=7, discount=discount, deadline=deadline, turns=turns)
    value, paths = every_path(links, 7, discount, deadline)
    chances = np.array([chance for _, chance in paths])
    arrival = np.array([min([t for t, node in path if node == 5], default=99) for path, _ in paths])
    solution = model.solve(COEFFICIENTS)
    assert solution.values()["value"][0] == pytest.approx(value)
    assert solution.arrivals({0: 1}).tolist() == pytest.approx(
        [chances @ (arrival <= step) for step in range(8)]
    )
    present = solution.occupancy({0: 1}).query("step == 4").set_index("node")["people"]
    assert present.sort_index().tolist() == pytest.approx(
        [chances @ [(4, node) in path for path, _ in paths] for node in range(6)]
    )
    survivors = np.flatnonzero(arrival <= 6)
    rows = [(i, *row) for i in survivors for row in [(0, 0), *paths[i][0]]]
    table = pd.DataFrame(rows, columns=["person", "step", "node"])
    expected = np.log(chances[survivors] / chances[survivors].sum()).sum()
    for form in (table, table.drop(columns="step")):
        assert Likelihood(model, form, survived_by=6)(COEFFICIENTS)[0] == pytest.approx(expected)


@pytest.mark.parametrize("algorithm", ["nfxp", "npl"])
def test_paths_over_slow_links_give_back_their_coefficients(algorithm):
    model = timed(slow_links(1), discount=0.8)
    solution = model.solve(COEFFICIENTS)
    paths = solution.sample({0: 3000}, seed=0)
    fit = estimate(model, paths, algorithm=algorithm).table
    assert (abs(fit["estimate"] - pd.Series(COEFFICIENTS)) < 4 * fit["standard_error"]).all()
    counts = path_counts(model, paths).merge(solution.flows({0: 3000}), on=["step", "from", "to"])
    assert (abs(counts["paths"] - counts["flow"]) < 5 * np.sqrt(counts["flow"]) + 2).all()
    assert set(counts["until"] - counts["step"]) == {1, 2, 3}


def test_times_are_rounded_to_steps_and_a_path_must_keep_them():
    links = pd.DataFrame(
        {"from": [0, 1, 2, 3], "to": [1, 2, 3, 5], "minutes": [0, 0.7, 1.3, 1e300]}
    )
    model = timed(links, step_length=0.5)
    assert model.link_steps[:4].tolist() == [1, 1, 3, 10]
    with pytest.raises(PathError, match="takes 2 steps over a move that takes 3"):
        Likelihood(model, pd.DataFrame({"person": 1, "step": [0, 2], "node": [2, 3]}))
    with pytest.raises(ValueError, match="Row 1 of the links has -1 for 'minutes'"):
        timed(links.assign(minutes=-1))


SHORTCUT = pd.DataFrame({"from": [0, 9, 0, 9], "to": [9, 5, 5, 0], "minutes": [1, 1, 4, 1]})


def test_no_trip_passes_through_a_centroid():
    model = RecursiveLogit(Network(SHORTCUT, centroids=9), ["minutes"])
    assert model.solve({"minutes": -1}, 5).flows({0: 1})["flow"].tolist() == [0, 0, 1, 0]
    assert model.solve({"minutes": -1}, 9).values()["value"].tolist()[0] == pytest.approx(-1)
    from_zone = model.solve({"minutes": -1}, 5).flows({9: 1})["flow"]
    assert from_zone[1] == pytest.approx(1 / (1 + np.exp(-4)))
    trips = pd.DataFrame({"person": [1, 1, 2, 2], "node": [0, 9, 9, 5]})
    assert Likelihood(model, trips)({"minutes": -1})[0] == pytest.approx(np.log(from_zone[1]))
    with_time = timed(SHORTCUT, centroids=[9, 5])
    assert with_time.solve(COEFFICIENTS).arrivals({0: 1}).ne(0).idxmax() == 4
    for one in (model, with_time):
        with pytest.raises(PathError, match="enters a centroid"):
            Likelihood(one, pd.DataFrame({"person": 1, "node": [0, 9, 5]}))


def street(deadline=None, people=100, **settings):
    """Home, a near shelter two steps on, and a far one three steps after that."""
    links = pd.DataFrame({"from": ["home", "near"], "to": ["near", "far"], "minutes": [2, 3]})
    model = timed(links, ("near", "far"), 12, deadline=deadline)
    coefficients = {"minutes": 0.0, "sheltered": 40.0}
    return Evacuation({"home": people}, model=model, coefficients=coefficients, **settings)


@pytest.mark.parametrize("deadline", [None, 10])
@pytest.mark.parametrize(
    ("capacities", "by_two", "by_five"),
    [
        ({"near": 30, "far": 50}, 30, 80),
        ({"far": 200}, 0, 100),
        ({"near": 100}, 100, 100),
        ({}, 0, 0),
    ],
)
def test_those_who_find_a_shelter_full_go_on(deadline, capacities, by_two, by_five):
    town = street(deadline, capacities={"near": 200, "far": 200})
    for run in (town({"capacities": capacities}, 0), town.expected({"capacities": capacities})):
        assert run["arrivals"].tolist() == pytest.approx([0, 0] + [by_two] * 3 + [by_five] * 8)
        assert run["admitted"].tolist() == pytest.approx([by_two, by_five - by_two])
        assert run["safe"] == pytest.approx(by_five / 100)


@given(st.integers(0, 10_000), st.integers(0, 12), st.sampled_from([None, 8]))
def test_a_large_crowd_follows_its_limit_and_never_overfills(seed, warning, deadline):
    model = timed(slow_links(seed), (2, 4, 5), deadline=deadline, centroids=[2], discount=0.9)
    sizes = dict(
        zip((2, 4, 5), np.random.default_rng(seed).choice([0, 9000, 30_000], 3), strict=True)
    )
    town = Evacuation(
        {0: 15_000, 3: 5000}, model=model, coefficients=COEFFICIENTS, capacities=sizes
    )
    run, limit = town({"warning": warning}, seed), town.expected({"warning": warning})
    assert (run["admitted"] <= pd.Series(sizes)[run["admitted"].index]).all()
    assert run["occupancy"].sum(axis=1).max() == 20_000
    assert abs(run["arrivals"] - limit["arrivals"]).max() < 5 * np.sqrt(20_000 / 4)


def test_places_are_an_allocation_that_starts_in_proportion():
    town = street(capacities={"near": 100, "far": 50}, places=91)
    caps = {"near": 100, "far": 50}
    assert town.policies["capacities"] == {"type": "allocation", "total": 91, "caps": caps}
    assert town({}, 0)["admitted"].to_dict() == {"near": 61, "far": 30}
    assert json.loads(json.dumps(town.fingerprint())) == town.fingerprint()
    assert town.fingerprint() != street(capacities=caps, places=90).fingerprint()
    with pytest.raises(ValueError, match="151 places cannot be shared"):
        street(capacities=caps, places=151)
    with pytest.raises(ValueError, match="no shelter 'home'"):
        town({"capacities": {"home": 5}})


def test_a_warning_too_late_for_the_deadline_is_an_outcome():
    town = street(deadline=6)
    for run in (town, lambda params: town.expected(params)):
        assert run({"warning": 4})["safe"] == pytest.approx(1)
        late = run({"warning": 5})
        assert late["safe"] == 0
        assert late["arrivals"][7] == pytest.approx(100)
        assert run({"warning": 500})["arrivals"].sum() == 0
    assert street(deadline=1)({})["safe"] == 0
    with pytest.raises(UnreachableError, match="no chain of links"):
        Evacuation({5: 1}, model=timed(SHORTCUT, (0,)), coefficients=COEFFICIENTS)


DAYS = pd.DataFrame(
    [
        ("ann", "asleep", "04:00"),
        ("ann", "home", "07:00"),
        ("ann", "car", "08:00"),
        ("ann", "workplace", "08:30"),
        ("ann", "home", "00:30"),
        *((child, "home", "04:00") for child in "bcd"),
        *((child, "school", "8:15") for child in "bcd"),
    ],
    columns=["person", "location", "start"],
)


@pytest.mark.parametrize(
    ("time", "people"),
    [
        ("05:00", {1: 1, 2: 3}),
        ("08:20", {1: 1, 7: 2, 8: 1}),
        ("23:59", {5: 1, 7: 2, 8: 1}),
        ("00:30", {1: 1, 7: 2, 8: 1}),
    ],
)
def test_people_are_where_their_day_has_taken_them(time, people):
    places = {"home": 2, "school": {7: 200, 8: 100}}
    addresses = pd.DataFrame({"person": ["ann", "b"], "home": [1, None], "workplace": [5, None]})
    assert whereabouts(DAYS, time, places, addresses) == people
    DAYS.to_csv("days.csv", index=False)
    addresses.to_csv("addresses.csv", index=False)
    assert whereabouts("days.csv", time, places, "addresses.csv") == people


@pytest.mark.parametrize(
    ("days", "time", "places", "message"),
    [
        (DAYS, "25:00", {"home": 1}, "time is '25:00'"),
        (DAYS, "09:00", {"scool": 1}, "Did you mean 'school'"),
        (DAYS, "09:00", {"school": 1}, "Person 'ann' is only ever at"),
        (DAYS, "09:00", {"home": {1: 0}}, "positive size"),
        (DAYS.iloc[[0, 2, 1]], "09:00", {"home": 1}, "out of order"),
    ],
)
def test_bad_whereabouts_are_refused(days, time, places, message):
    with pytest.raises(ValueError, match=message):
        whereabouts(days, time, places)


TNTP = """<NUMBER OF ZONES> 2
<FIRST THRU NODE> 3\t\t
<NUMBER OF LINKS> 4
<ORIGINAL HEADER>~ Init node Term node ;
<END OF METADATA>

~\tInit node\tTerm node\tCapacity\tLength\tFree Flow Time\t;
\t1\t3\t900\t5\t1.5\t0.15\t4\t0\t0\t1\t;
\t3\t2\t900\t5\t2\t0.15\t4\t0\t0\t1;
  3 3 900 5 2 0.15 4 0 0 1 ; ~ a loop
\t2\t4\t900\t5\t1e1\t0.15\t4\t0\t0\t1
"""


def test_a_tntp_file():
    Path("town_net.tntp").write_text(TNTP, "utf-8-sig", newline="\r\n")
    network = read_tntp("town_net.tntp")
    found = network.links[["from", "to", "free_flow_time"]].to_numpy().tolist()
    assert found == [[1, 3, 1.5], [3, 2, 2], [2, 4, 10]]
    assert sorted(network.nodes[network.centroids]) == [1, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("LINKS> 4", "LINKS> 5", "has 4 links, but"),
        ("1.5", "1,5", "Line 8 of"),
        ("900\t5\t2", "900\t2", "Line 9 of"),
        ("<NUMBER OF LINKS>", "<TOTAL OD FLOW>", "no TNTP network"),
    ],
)
def test_a_broken_tntp_file_is_refused(old, new, message):
    Path("town_net.tntp").write_text(TNTP.replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_tntp("town_net.tntp")


def test_a_gmns_folder():
    Path("link.csv").write_text(
        "link_id,from_node_id,to_node_id,directed,length,free_speed,grade,allowed_uses\n"
        '1,10,20,FALSE,500,30,2,"walk, auto"\n2,20,30,TRUE,1000,30,0,\n3,20,40,TRUE,1,30,0,walk\n'
    )
    Path("node.csv").write_text("node_id,node_type\n10,Centroid\n20,\n30,signal\n99,centroid\n")
    with pytest.raises(ValueError, match="units of `length` and `free_speed`"):
        read_gmns(".")
    Path("config.csv").write_text("dataset_name,long_length,speed\ntown,meter,kph\n")
    Path("movement.csv").write_text("mvmt_id,node_id,ib_link_id,ob_link_id\n1,20,1,2\n")
    network = read_gmns(".", uses="auto")
    assert network.links[["link", "from", "to", "grade"]].to_numpy().tolist() == [
        [1, 10, 20, 2],
        [2, 20, 30, 0],
        ["1 (reverse)", 20, 10, -2],
    ]
    assert network.links["free_flow_time"].tolist() == pytest.approx([1, 2, 1])
    assert network.nodes[network.centroids].tolist() == [10]
    model = RecursiveLogit(network, ["free_flow_time"])
    assert model.solve({"free_flow_time": -1}, 30).flows({10: 1})["flow"].tolist() == [1, 1, 0]
    assert network.turns[["from_link", "to_link"]].to_numpy().tolist() == [[1, "1 (reverse)"]]
    miles = read_gmns(".", units=("mile", "mph")).links["free_flow_time"]
    assert miles.tolist() == pytest.approx([1000, 2000, 2, 1000])


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_the_likeliest_route_of_a_networkx_graph_is_its_shortest(kind):
    graph, rng = kind(nx.grid_2d_graph(3, 3)), np.random.default_rng(0)
    graph.add_edge((1, 1), (1, 1))
    for *_, attributes in graph.edges(data=True):
        attributes["length"] = rng.uniform(1, 2)
    graph.nodes[1, 1]["centroid"] = True
    model = RecursiveLogit(from_networkx(graph), ["length"])
    flows = model.solve({"length": -1000}, [(0, 0)]).flows({(2, 2): 1}).query("flow > 0.5")
    graph.remove_node((1, 1))
    shortest = nx.shortest_path(graph, (2, 2), (0, 0), "length")
    assert set(zip(flows["from"], flows["to"], strict=True)) == set(pairwise(shortest))
