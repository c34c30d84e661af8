import importlib

import cloudpickle
import elfi
import numpy as np
import pytest
from elfi.examples import ma2
from scipy import stats

import calib
from calib.methods import BolfiMixture
from calib.problem.goals.observations import Observations
from calib.problem.space.space import Space
from surrogates import ForestMixture

QUIET = {"store": ":memory:", "progress": False}
SMALL = BolfiMixture(n_initial=4, surrogate=ForestMixture(20))


def echo(*values, batch_size=1, random_state=None):
    return np.column_stack(values)


def model_of(priors, observed, simulator=echo):
    model = elfi.ElfiModel()
    elfi.Simulator(simulator, *priors(model), observed=np.array([observed]), name="out")
    return model


@pytest.fixture(scope="module")
def moving_average():
    return ma2.get_model(n_obs=5_000, seed_obs=1)


def test_ma2_is_calibrated_in_one_call(moving_average):
    fit = calib.from_elfi(moving_average, budget=40, **QUIET)
    # The two autocovariances have standard errors near 0.03, and their slopes are near one.
    assert fit.best == pytest.approx({"t1": 0.6, "t2": 0.2}, abs=0.12)
    assert (fit.runs.t2 >= abs(fit.runs.t1) - 1).all() and (fit.runs.t2 <= 1).all()


def test_ma2s_dependent_prior_is_uniform_on_its_triangle(moving_average):
    space = Space(calib.ElfiSimulator(moving_average).parameters)
    for point in np.random.default_rng(0).random((20, 2)):
        t1, t2 = (space.decode(point)[name] for name in ("t1", "t2"))
        exact = stats.triang.cdf(t1, 0.5, -2, 4), (t2 + 1 - abs(t1)) / (2 - abs(t1))
        # Kolmogorov's bound for 20,000 draws at the 0.1% level.
        assert exact == pytest.approx(point, abs=1.95 / np.sqrt(20_000))
        assert space.encode({"t1": t1, "t2": t2}) == pytest.approx(point, abs=1e-9)


@pytest.mark.parametrize("name", ["ar1", "arch", "bignk", "gauss", "gnk", "mg1", "ricker"])
def test_elfis_examples_run_and_keep_their_distance(name):
    model = importlib.import_module(f"elfi.examples.{name}").get_model(
        **{"seed" if "gnk" in name else "seed_obs": 1}
    )
    fit = calib.from_elfi(model, method=SMALL, budget=6, **QUIET)
    assert set(fit.best) == set(model.parameter_names)
    assert (fit.runs.status == "ok").all()
    history, run = fit.history, fit.records[0]
    values = {name: np.array([value]) for name, value in run.params.items()}
    theirs = model.generate(1, ["d"], values, seed=run.seed)["d"].item()
    ours = fit.method.evidence(history).discrepancies[0]
    if fit.method.discrepancy is None:
        ours *= np.sqrt(history.outcomes.shape[1])
    assert ours == pytest.approx(theirs)


def test_scipy_priors_are_exact_and_vectors_are_named_by_entry():
    def priors(model):
        return [
            elfi.Prior("gamma", 2, 0, 3, model=model, name="a"),
            elfi.Prior(stats.beta(2, 5), model=model, name="b"),
            elfi.Prior("poisson", 4, size=2, model=model, name="counts"),
            elfi.Prior(
                stats.multivariate_normal, [1, 2], [[1, 0.5], [0.5, 1]], model=model, name="v"
            ),
        ]

    simulator = cloudpickle.loads(
        cloudpickle.dumps(calib.ElfiSimulator(model_of(priors, [1.0] * 6)))
    )
    space = Space(simulator.parameters)
    middle = space.decode(space.origin)
    assert list(middle) == ["a", "b", "counts[0]", "counts[1]", "v[0]", "v[1]"]
    medians = [stats.gamma(2, 0, 3).median(), stats.beta(2, 5).median(), 4, 4, 1, 2]
    assert simulator(middle, 0)["out"] == pytest.approx(medians)


def test_a_prior_may_depend_on_a_function_of_another():
    def priors(model):
        spread = elfi.Operation(
            lambda z: np.exp(z)[:, None], elfi.Prior("norm", 0, 1, model=model, name="z")
        )
        return [elfi.Prior("uniform", 0, spread, size=2, name="a")]

    space = Space(calib.ElfiSimulator(model_of(priors, [1.0, 1.0])).parameters)
    values = space.decode(np.array([0.9, 0.25, 0.75]))
    shares = stats.norm.cdf(values["z"]), *(values[f"a[{i}]"] / np.exp(values["z"]) for i in (0, 1))
    assert shares == pytest.approx((0.9, 0.25, 0.75), abs=1.95 / np.sqrt(20_000))


def test_a_rebuilt_model_resumes_and_a_changed_one_is_refused():
    def build(power):
        model = model_of(lambda m: [elfi.Prior("uniform", 0, 1, model=m, name="x")], [0.5])
        elfi.Summary(lambda out, power: out**power, model["out"], power, name="s")
        return model

    options = {"method": SMALL, "store": "study.calib", "progress": False}
    first = calib.from_elfi(build(2), budget=3, **options)
    assert calib.from_elfi(build(2), budget=5, **options).runs.x[:3].equals(first.runs.x)
    with pytest.raises(calib.StoreError, match="'s' was"):
        calib.from_elfi(build(3), budget=6, **options)


def test_one_of_several_distances_is_chosen_by_its_node():
    model = model_of(lambda m: [elfi.Prior("uniform", 0, 1, model=m, name="x")], [0.5])
    elfi.Distance("euclidean", model["out"], name="plain")
    weighted = elfi.Distance("euclidean", model["out"], w=[4.0], name="weighted")
    with pytest.raises(ValueError, match="'plain', 'weighted'"):
        calib.from_elfi(model)
    simulator = calib.ElfiSimulator(elfi.Operation(np.log, weighted))
    assert Observations(simulator.observed, simulator.scale).scale([]) == [0.5]


def test_models_that_cannot_be_calibrated_say_why():
    model = elfi.ElfiModel()
    with pytest.raises(ValueError, match="no parameters"):
        calib.from_elfi(model)
    x = elfi.Prior("uniform", 0, 1, model=model, name="x")
    with pytest.raises(ValueError, match="no simulator"):
        calib.from_elfi(model)
    elfi.Simulator(echo, x, name="out")
    with pytest.raises(ValueError, match="no observed data"):
        calib.from_elfi(model)
    elfi.Prior("binom", 5, x, name="k")
    with pytest.raises(ValueError, match="'k' is discrete"):
        calib.from_elfi(model)
    with pytest.raises(ValueError, match=r"must be an elfi\.ElfiModel"):
        calib.from_elfi(echo)
