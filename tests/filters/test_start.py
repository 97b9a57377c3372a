"""Tracks that start from their own first measurements."""

import numpy as np
import pytest

import outlierbench as ob

UTM = np.array([5e5, 4e6, 0])
ANCHORS = UTM + np.array([[-10, -10, 2], [10, -10, 2], [10, 10, 3], [-10, 10, 2]])


def position_errors(model, track, states):
    return np.linalg.norm((track.mean - states)[..., model.groups["pos"]], axis=-1)


@pytest.mark.parametrize(
    ("name", "x0", "geometry"),
    [
        ("radar", [3000, -60, -8000, 90, 0.01], {}),
        ("bearings", [5e5 + 700, 5, 4e6 - 1500, 2], {"stations": [[5e5, 4e6], [5e5 + 2000, 4e6]]}),
        ("uwb", [5e5 + 3, 1, 4e6 - 4, 0], {"anchors": ANCHORS}),
        ("wolf-2d", [1e5, 30, -1e5, 0], {}),
    ],
)
def test_far_from_x0_and_among_outliers_it_ends_as_well_as_from_the_true_prior(name, x0, geometry):
    overrides = {f"model.{key}": value for key, value in geometry.items()}
    scenario = ob.load(name, {"runs": 40, "steps": 80, "model.x0": x0, **overrides})
    data, unaware = ob.simulate(scenario), ob.Model(scenario.model.name, **geometry)
    told = position_errors(unaware, ob.estimate(scenario.model, data.measurements), data.states)
    found = position_errors(unaware, ob.estimate(unaware, data.measurements, start="measurements"), data.states)
    assert np.median(found[:, -10:]) < 1.3 * np.median(told[:, -10:])
    assert np.quantile(found[:, 0], 0.9) < 8 * np.median(told[:, -10:])


def test_exact_readings_give_the_exact_state_whatever_the_first_one_says():
    times = np.cumsum(np.random.default_rng(0).exponential(0.5, 30))
    states = np.array([400, -7, -900, 12]) + np.outer(times - times[0], [-7, 0, 12, 0])
    model = ob.Model("constant-velocity", q=1e-9, r=1e-4)
    for first in (states[0, [0, 2]], [np.nan, np.nan], [5e4, np.nan], [1e200, -3]):
        readings = np.vstack([first, states[1:, [0, 2]]])
        track = ob.estimate(model, readings, "gate", times=times, start="measurements")
        np.testing.assert_allclose(track.mean, states, atol=1e-3)


def test_a_users_model_needs_no_hint():
    model = ob.Model("linear", F=[[1, 1], [0, 1]], H=[[1, 0]], Q=1e-4, R=1, p0=0.01, position=[0])
    truth = 5e4 + 40.0 * np.arange(60)
    track = ob.estimate(model, truth + np.random.default_rng(1).normal(size=60), start="measurements")
    assert (np.abs(track.mean[:, 0] - truth) < 4 * np.sqrt(track.cov[:, 0, 0])).all() and track.cov[:, 0, 0].max() < 1


def test_there_is_no_estimate_long_before_the_first_reading():
    scenario = ob.load("radar", {"runs": 2})
    measurements = ob.simulate(scenario).measurements
    measurements[0, :50], measurements[1] = np.nan, np.nan
    track = ob.estimate(scenario.model, measurements, start="measurements")
    assert np.isnan(track.mean[0, :47]).all() and np.isnan(track.mean[1]).all() and not track.failed.any()
    late = ob.estimate(scenario.model, measurements[0, 47:], start="measurements")
    np.testing.assert_array_equal(track.mean[0, 47:], late.mean)
    assert np.isfinite(late.mean).all()


@pytest.mark.parametrize("name", ["pf:particles=5000", "rbpf", "mine"])
def test_every_kind_of_filter_gets_the_start(name):
    ob.python_filter("mine")(lambda measurements, model: np.tile(model.x0, (len(measurements), 1)))
    readings = np.tile([700.0, -300.0], (20, 1))
    track = ob.estimate(ob.Model("constant-velocity"), readings, name, start="measurements")
    np.testing.assert_allclose(track.mean[:, [0, 2]], readings, atol=1)


@pytest.mark.parametrize("flaw", ["one anchor", "two anchors", "a stray reading"])
def test_it_waits_until_the_readings_fix_the_position(flaw):
    scenario = ob.load("uwb", {"runs": 1, "steps": 1200, "noise.ratio": 0, "model.q": 0.01, "model.x0": [3, 0, 4, 0]})
    data, step = ob.simulate(scenario), np.arange(1200)
    is_kept = {"one anchor": step % 4 == 0, "two anchors": step % 4 < 2, "a stray reading": step == 0}[flaw] | (
        step >= 800
    )
    readings, model = np.where(is_kept, data.measurements[0, :, 0], np.nan), ob.Model("range-to-anchors")
    track = ob.estimate(model, readings, start="measurements")
    assert np.isnan(track.mean[:700]).all() and position_errors(model, track, data.states[0])[900:].max() < 0.5
    online = ob.Online(model, start="measurements")
    np.testing.assert_array_equal([online.update(reading).mean for reading in readings][950:], track.mean[950:])


@pytest.mark.parametrize("component", [0, 1])
def test_it_waits_for_a_component_that_is_missing_at_first(component):
    scenario = ob.load("radar", {"runs": 30, "noise.ratio": 0, "model.x0": [4000, 10, 3000, -5, 0]})
    data = ob.simulate(scenario)
    data.measurements[:, :30, component] = np.nan
    track = ob.estimate(scenario.model, data.measurements, start="measurements")
    assert np.quantile(position_errors(scenario.model, track, data.states)[:, -1], 0.9) < 300
