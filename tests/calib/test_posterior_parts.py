import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from calib.inference.sampling import sample
from calib.problem.space.space import Space
from surrogates.component_process import Basis, ComponentProcess
from surrogates.gaussian_process.kernel import Kernel


@pytest.mark.parametrize("hinted", [False, True])
def test_the_sampler_weighs_modes_whatever_the_hints(hinted):
    rng = np.random.default_rng(0)
    modes = [
        stats.multivariate_normal([0.2, 0.3], 1e-4),
        stats.multivariate_normal([0.8, 0.6], 1e-3),
    ]

    def log_likelihood(points):
        return np.logaddexp(
            np.log(0.3) + modes[0].logpdf(points), np.log(0.7) + modes[1].logpdf(points)
        )

    hints = [modes[0].rvs(100, rng)] if hinted else []
    draws = sample(Space({"a": (0, 1), "b": (0, 1)}), log_likelihood, 3000, rng, hints)
    first = draws[:, 0] < 0.5
    assert first.mean() == pytest.approx(0.3, abs=4 * np.sqrt(0.21 / 1000))
    assert draws[first].std(axis=0) == pytest.approx(0.01, rel=4 / np.sqrt(2 * 300))


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 3))
def test_each_component_is_a_plain_gaussian_process(seed, dimension):
    rng = np.random.default_rng(seed)
    inputs, queries = rng.normal(size=(12, dimension)), rng.normal(size=(3, dimension))
    outputs = np.sin(inputs[:, :1]) * [1, 0] + 0.1 * rng.normal(size=(12, 2))
    kernel, nugget = Kernel(np.ones(dimension), np.ones(dimension)), rng.uniform(0.1, 1, 12)
    process = ComponentProcess(Basis(kernel, inputs, nugget), outputs)
    mean, variance = process.predict(queries)
    for column, ratio in enumerate(process.ratios):
        matrix, cross = kernel(inputs, inputs) + np.diag(ratio * nugget), kernel(queries, inputs)
        centred = outputs[:, column] - process.level[column]
        expected = process.level[column] + cross @ np.linalg.solve(matrix, centred)
        doubt = (kernel(queries, queries) - cross @ np.linalg.solve(matrix, cross.T)).diagonal()
        held_out = centred[0] - matrix[0, 1:] @ np.linalg.solve(matrix[1:, 1:], centred[1:])
        assert mean[:, column] == pytest.approx(expected, abs=1e-6)
        assert variance[:, column] == pytest.approx(process.amplitudes[column] * doubt, rel=1e-4)
        assert process.held_out_errors()[0, column] == pytest.approx(held_out, abs=1e-6)
    plain = cross @ np.linalg.solve(kernel(inputs, inputs) + np.diag(nugget), cross.T)
    doubt = (kernel(queries, queries) - plain).diagonal()
    assert process.basis.doubt(queries) == pytest.approx(doubt, rel=1e-4)
