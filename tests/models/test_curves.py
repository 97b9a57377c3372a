import numpy as np
import pytest
from scipy import stats

import outlierbench as ob


def simulate(name="curves", **overrides):
    data = ob.simulate(ob.load(name, {"runs": 600, **overrides}))
    return data.times, data.states[..., 0], data.states[..., 1]


def assert_uniform(samples, low, high):
    assert stats.kstest(samples.ravel(), stats.uniform(low, high - low).cdf).pvalue > 0.001


@pytest.mark.parametrize(("name", "rates"), [("curves", (0.02, 0.045)), ("curves-printed", (0.05, 0.085))])
def test_exponentials_follow_equation_11(name, rates):
    t, values, _ = simulate(name, **{"truth.family": "exponential"})
    rate = np.log1p(values[:, -1:]) / t[-1]
    np.testing.assert_allclose(values, np.expm1(rate * t), rtol=1e-9)
    assert_uniform(rate, *rates)


def test_sigmoids_follow_equation_12():
    t, values, _ = simulate(**{"truth.family": "sigmoid"})
    height = 2 * values[:, t == 60]
    np.testing.assert_allclose(values, height / (1 + np.exp(-0.15 * (t - 60))), rtol=1e-9)
    assert_uniform(height, 0, 100)


def test_sines_follow_equation_13():
    t, values, _ = simulate(**{"truth.family": "sine"})
    frequency = np.arccos(values[:, 1:2] / values[:, :1] / 2)
    amplitude = values[:, :1] / np.sin(frequency)
    np.testing.assert_allclose(values, amplitude * np.sin(frequency * t), atol=1e-7)
    assert_uniform(frequency, 0.04, 0.1)
    assert_uniform(amplitude, 0, 100)


def test_families_are_equally_likely_and_the_slope_is_the_derivative():
    t, values, slopes = simulate(**{"model.dt": 0.1, "steps": 1000})
    np.testing.assert_allclose(np.gradient(values, t, axis=1)[:, 1:-1], slopes[:, 1:-1], atol=1e-3)
    is_sine, is_exponential = (slopes < 0).any(axis=1), (np.diff(slopes) > 0).all(axis=1)
    assert stats.chisquare([is_sine.sum(), is_exponential.sum(), (~is_sine & ~is_exponential).sum()]).pvalue > 0.001


@pytest.mark.parametrize("bounds", [[1.0], [2.0, 1.0]])
def test_a_range_needs_a_low_and_a_high(bounds):
    with pytest.raises(ValueError, match=r"model.height: expected \[low, high\]"):
        ob.Model("curves", height=bounds)
