"""Values, flows and samples against published tables, enumeration and plain recursions."""

from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp, softmax

from benchmarks.evacuation.toy import differences
from simulators.evacuation import (
    DivergenceError,
    Likelihood,
    Network,
    RecursiveLogit,
    UnreachableError,
    grid_links,
)

STEPS, SHELTER = 4, 2
COEFFICIENTS = {"cost": -0.8, "stay": 0.6, "turn": -0.5}


class Town:
    """A random network of four nodes with parallel links, and its paths listed one by one."""

    def __init__(self, seed, turning, deadline, discount, scale):
        rng = np.random.default_rng(seed)
        ends = [(0, 1), (1, 2), (1, 3), *rng.integers(4, size=(4, 2)).tolist()]
        ends = [(a, b) for a, b in ends if a != b] + [(n, n) for n in range(4)]
        self.links = pd.DataFrame(ends, columns=["from", "to"])
        stays = self.links["from"] == self.links["to"]
        self.links["cost"] = rng.uniform(0, 2, len(ends)) * ~stays
        self.links["stay"] = rng.normal(size=len(ends)) * stays
        self.ends, self.deadline, self.discount, self.scale = ends, deadline, discount, scale
        pairs = [(k, a) for k, x in enumerate(ends) for a, y in enumerate(ends) if x[1] == y[0]]
        self.turns = {pair: rng.normal() for pair in pairs} if turning else {}
        turns = pd.DataFrame(pairs, columns=["from_link", "to_link"]) if turning else None
        if turning:
            turns["turn"] = list(self.turns.values())
        else:
            self.links["turn"] = 0.0
        self.model = RecursiveLogit(
            Network(self.links, turns=turns),
            list(COEFFICIENTS),
            steps=STEPS,
            shelters=SHELTER,
            deadline=deadline,
            discount=discount,
            scale=scale,
        )
        self.own = (-0.8 * self.links["cost"] + 0.6 * self.links["stay"]).tolist()
        self.value = cache(self._value)
        paths = [()]
        for _ in range(STEPS):
            paths = [longer for path in paths for longer in self.longer(path)]
        self.paths = [path for path in paths if np.isfinite(self.value(path))]

    def longer(self, path):
        node = self.ends[path[-1]][1] if path else 0
        return [(*path, link) for link, (tail, _) in enumerate(self.ends) if tail == node]

    def utility(self, path):
        """Of the last move."""
        return self.own[path[-1]] - 0.5 * self.turns.get(path[-2:], 0.0)

    def arrives(self, path, by):
        return any(self.ends[link][1] == SHELTER for link in path[:by])

    def worth(self, path):
        return self.utility(path) + self.discount * self.value(path)

    def _value(self, path):
        if len(path) == STEPS:
            return 0.0 if not self.deadline or self.arrives(path, self.deadline) else -np.inf
        worths = [self.worth(longer) / self.scale for longer in self.longer(path)]
        return self.scale * np.logaddexp.reduce(worths)

    def chances(self):
        steps = range(STEPS)
        logs = [sum(self.worth(p[: t + 1]) - self.value(p[:t]) for t in steps) for p in self.paths]
        return np.exp(np.array(logs) / self.scale)

    def table(self, paths):
        rows = [(i, 0, 0, None) for i in range(len(paths))]
        for i, path in enumerate(paths):
            rows += [(i, t + 1, self.ends[link][1], link) for t, link in enumerate(path)]
        return pd.DataFrame(rows, columns=["person", "step", "node", "link"])


def towns(discounts=(0.3, 0.7, 1.0)):
    return st.builds(
        Town,
        st.integers(0, 10_000),
        st.booleans(),
        st.sampled_from([None, 2, 3, 4]),
        st.sampled_from(discounts),
        st.sampled_from([0.5, 1.0, 2.0]),
    )


def test_published_toy_networks(data):
    found = differences(data / "rl-toy-networks")
    assert found.pop("tutorial flows") < 0.01  # the tables have two and four decimals
    assert len(found) == 4
    assert (found < 1e-4).all()


@given(towns(discounts=[1.0]))
def test_without_discount_the_model_is_a_logit_over_whole_paths(town):
    totals = [sum(town.utility(p[: t + 1]) for t in range(STEPS)) / town.scale for p in town.paths]
    value = town.model.solve(COEFFICIENTS).values()["value"][0]
    assert value == pytest.approx(town.scale * logsumexp(totals))
    assert town.chances() == pytest.approx(softmax(totals))


@given(towns())
def test_values_flows_and_arrivals_match_enumeration(town):
    solution, chances = town.model.solve(COEFFICIENTS), town.chances()
    assert solution.values()["value"][0] == pytest.approx(town.value(()))
    flows, present = np.zeros((STEPS, len(town.ends))), np.zeros((STEPS + 1, 4))
    for path, chance in zip(town.paths, chances, strict=True):
        flows[range(STEPS), path] += 10 * chance
        present[range(STEPS + 1), [0, *(town.ends[link][1] for link in path)]] += 10 * chance
    assert solution.flows({0: 10})["flow"].to_numpy() == pytest.approx(flows.ravel())
    occupancy = solution.occupancy({0: 10}).pivot(index="step", columns="node", values="people")
    assert occupancy.to_numpy() == pytest.approx(present)
    arrivals = [chances @ [town.arrives(p, by) for p in town.paths] for by in range(STEPS + 1)]
    assert solution.arrivals({0: 1}).tolist() == pytest.approx(arrivals)


@given(towns())
def test_likelihoods_and_gradients_match_enumeration(town):
    in_time = np.array([town.arrives(path, 3) for path in town.paths])
    survivors = [path for path, safe in zip(town.paths, in_time, strict=True) if safe]
    chances = town.chances()[in_time]
    for options, expected in [({}, chances), ({"survived_by": 3}, chances / chances.sum())]:
        likelihood = Likelihood(town.model, town.table(survivors), **options)
        value, gradient = likelihood(COEFFICIENTS)
        assert value == pytest.approx(np.log(expected).sum(), abs=1e-9)
        for name, b in COEFFICIENTS.items():
            low, high = (likelihood(COEFFICIENTS | {name: b + h})[0] for h in (-1e-5, 1e-5))
            assert gradient[name] == pytest.approx((high - low) / 2e-5, abs=1e-5)


@pytest.mark.parametrize(("turning", "deadline"), [(False, None), (True, 3)])
def test_sampled_paths_follow_the_enumerated_distribution(turning, deadline):
    town = Town(1, turning, deadline, discount=0.7, scale=2.0)

    def p_value(coefficients):
        paths = town.model.solve(coefficients).sample({0: 50_000}, seed=0)
        drawn = Counter(
            map(tuple, paths["link"].dropna().to_numpy(int).reshape(-1, STEPS).tolist())
        )
        return stats.chisquare([drawn[path] for path in town.paths], 50_000 * town.chances()).pvalue

    assert p_value(COEFFICIENTS) > 1e-4
    assert p_value(COEFFICIENTS | {"stay": 0.9}) < 1e-4


@given(st.integers(0, 10_000), st.sampled_from([0.6, 1.0]), st.sampled_from([2.0, 500.0]))
def test_untimed_values_are_the_limit_of_value_iteration(seed, discount, cost):
    links = grid_links(3, 3)
    links["link_cost"] = np.random.default_rng(seed).uniform(0.9, 1.1, len(links))
    model = RecursiveLogit(Network(links), ["link_cost"], discount=discount)
    utility = np.full((9, 9), -np.inf)
    utility[links["from"], links["to"]] = -cost * links["link_cost"]
    stop = values = np.where(np.arange(9) == 8, 0.0, -np.inf)
    for _ in range(100):
        values = np.logaddexp(stop, np.logaddexp.reduce(utility + discount * values, axis=1))
    found = model.solve({"link_cost": -cost}, 8).values().sort_values("node")["value"]
    assert found.to_numpy() == pytest.approx(values, abs=1e-9)


def test_untimed_samples_average_to_the_exact_flows():
    solution = RecursiveLogit(Network(grid_links(3, 2)), "link_cost").solve({"link_cost": -1.3}, 5)
    paths = solution.sample({0: 5000}, seed=0)
    assert (paths.groupby("person")["node"].last() == 5).all()
    uses = paths.groupby(["person", "link"]).size().unstack(fill_value=0)
    assert (abs(uses.mean() - solution.flows({0: 1})["flow"]) < 4.5 * uses.sem()).all()


@pytest.mark.parametrize("banned", ["banned", "Banned"])
def test_a_banned_turn_carries_no_flow(banned):
    links = pd.DataFrame({"from": list("abbc"), "to": list("bdcd"), "cost": 1})
    turns = pd.DataFrame({"from_link": [0], "to_link": [1], banned: [True]})
    solution = RecursiveLogit(Network(links, turns=turns), ["cost"]).solve({"cost": -1}, "d")
    assert solution.flows({"a": 1})["flow"].tolist() == pytest.approx([1, 0, 1, 1])


@pytest.mark.parametrize("nodes", [("1", "2", "hill"), ("1.1", "1.10", "1.2"), ("1", "01", "2")])
def test_the_names_in_a_file_stay_as_they_are_written(nodes):
    first, second, third = nodes
    Path("links.csv").write_text(f"from,to,cost\n{first},{second},1\n{second},{third},2\n")
    solution = RecursiveLogit(Network("links.csv"), ["cost"]).solve({"cost": -1}, third)
    values = solution.values().set_index("node")["value"]
    assert values.to_dict() == pytest.approx({first: -3, second: -2, third: 0})


def test_a_node_is_the_same_as_a_number_and_as_text():
    links = pd.DataFrame({"from": [1, 2], "to": ["2", "hill"], "cost": 1})  # as pandas reads it
    solution = RecursiveLogit(Network(links), ["cost"]).solve({"cost": -1}, "hill")
    assert solution.flows({1: 5})["flow"].tolist() == pytest.approx([5, 5])


def test_values_diverge_exactly_when_a_cycle_is_free():
    links = pd.DataFrame({"from": list("abb"), "to": list("bac"), "cost": [1, 1, 0]})
    model = RecursiveLogit(Network(links), ["cost"], shelters="c")
    value = model.solve({"cost": -1e-3}).values().set_index("node")["value"]["b"]
    assert value == pytest.approx(-np.log1p(-np.exp(-2e-3)))
    for coefficient in (0.0, 1e-3, 1000.0):
        with pytest.raises(DivergenceError, match="cycle"):
            model.solve({"cost": coefficient})


def test_a_free_cycle_that_leads_nowhere_is_harmless():
    links = pd.DataFrame({"from": list("aaxy"), "to": list("bxyx"), "cost": [1, 1, 0, 0]})
    values = RecursiveLogit(Network(links), ["cost"]).solve({"cost": -1}, "b").values()
    assert values.set_index("node")["value"].to_dict() == pytest.approx(
        {"a": -1, "b": 0, "x": -np.inf, "y": -np.inf}
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shelters": "z"}, "'z' cannot be reached from 'a': no chain"),
        ({"shelters": "z", "steps": 3}, "'z' cannot be reached from 'a': no chain"),
        ({"shelters": "c", "steps": 3, "deadline": 1}, "takes 2 steps and the deadline leaves 1"),
    ],
)
def test_an_unreachable_shelter_is_named(settings, message):
    links = pd.DataFrame({"from": list("abz"), "to": list("bca"), "cost": 1})
    solution = RecursiveLogit(Network(links), ["cost"], **settings).solve({"cost": -1})
    for ask in (solution.flows, solution.sample):
        with pytest.raises(UnreachableError, match=message):
            ask({"a": 5})


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"cost": [1, np.nan]}, {}, "Row 2 of the links has nan for 'cost'"),
        ({"cost": ["far", 1]}, {}, "Row 1 of the links has 'far'"),
        ({"to": ["b", None]}, {}, "Row 2 of the links has no 'to'"),
        ({"link": ["x", "x"]}, {}, "'x' is repeated"),
        ({}, {"attributes": ["costs"]}, "Did you mean 'cost'"),
        ({}, {"shelters": "bb"}, "no node 'bb'. Did you mean 'b'"),
        ({}, {"discount": 1.5}, "discount is 1.5"),
        ({}, {"scale": 0}, "scale is 0"),
        ({}, {"steps": 10**9}, "steps is 1000000000"),
        ({}, {"steps": 3, "deadline": 2}, "`shelters`"),
        ({}, {"steps": 3, "deadline": 4, "shelters": "c"}, "from 1 to 3"),
    ],
)
def test_bad_descriptions_are_refused(columns, settings, message):
    links = pd.DataFrame({"from": ["a", "b"], "to": ["b", "c"], "cost": 1} | columns)
    with pytest.raises(ValueError, match=message):
        RecursiveLogit(Network(links), **{"attributes": ["cost"]} | settings)
