import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from surrogates import expected_improvement


@pytest.mark.parametrize(("mean", "std"), [(0, 1), (3, 0.5), (-2, 4), (9, 1)])
def test_equals_the_integral_that_defines_it(mean, std):
    integral, _ = integrate.quad(
        lambda y: (1 - y) * stats.norm.pdf(y, mean, std), -60, 1, epsabs=0, epsrel=1e-10
    )
    assert expected_improvement(mean, std, 1.0) == pytest.approx(integral, rel=1e-7, abs=0)


@pytest.mark.filterwarnings("error")
def test_a_certain_prediction_improves_by_its_gain():
    assert expected_improvement([1, 3, 5], [[0], [1e-320]], 3)[:, [0, 2]].tolist() == [[2, 0]] * 2
    assert expected_improvement(3, 0, 3) == 0


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6))
def test_lies_between_the_gain_and_the_gain_plus_the_spread(mean, std):
    gain = max(-mean, 0)
    assert gain * (1 - 1e-12) <= expected_improvement(mean, std, 0) <= gain + 0.4 * std


def test_a_negative_spread_is_refused():
    with pytest.raises(ValueError, match=r"-1\.0"):
        expected_improvement(np.zeros(2), [1, -1], 0)
