import math

import numpy as np
import pytest
from scipy import special

import outlierbench as ob
from outlierbench.lanes.callback import Rows, apply, bind
from outlierbench.lanes.maths import sinc_and_cos
from outlierbench.lanes.pack import LANES
from outlierbench.lanes.record import packs

RNG = np.random.default_rng(0)
EDGES = np.array(
    [0, 5e-324, 1e-310, 1e-300, 1e-9, 0.785, np.pi / 4, 1, np.pi, 709.7, 745, 1e6, 1e22, 1.7e308, np.inf, np.nan]
)
WIDE = np.r_[
    EDGES,
    RNG.uniform(0, 0.7, 512),
    RNG.uniform(0, 30, 2000),
    10 ** RNG.uniform(-20, 8, 2000),
    10 ** RNG.uniform(-320, 308, 2000),
]
VALUES = np.r_[WIDE, -WIDE]


def on_packs(function, *columns):
    rows = math.ceil(len(columns[0]) / LANES)
    arguments, out = {name: packs(rows) for name in "xy"}, packs(rows, 1)
    for array, column in zip(arguments.values(), columns, strict=False):
        array.flat[: len(column)] = column
    callback = bind(function, {name: Rows(array) for name, array in arguments.items()}, [Rows(out)])
    assert not callback.by_lane
    apply(callback, rows)
    return np.array(out).ravel()[: len(columns[0])]


UNARY = {
    "sin": (lambda x: np.sin(x), np.sin),
    "cos": (lambda x: math.cos(x), np.cos),
    "exp": (lambda x: np.exp(x), np.exp),
    "log": (lambda x: np.log(x), np.log),
    "arctan": (lambda x: np.arctan(x), np.arctan),
    "tanh": (lambda x: np.tanh(x), np.tanh),
    "erf": (lambda x: math.erf(x), special.erf),
    "square": (lambda x: x**2, np.square),
    "sign": (lambda x: np.sign(x), np.sign),
    "clip": (lambda x: np.clip(x, -1, 2.5), lambda x: np.clip(x, -1, 2.5)),
    "where": (
        lambda x: np.where((x > 1) | ~np.isfinite(x), 1, -x),
        lambda x: np.where((x > 1) | ~np.isfinite(x), 1, -x),
    ),
    "sigmoid": (lambda x: ob.sigmoid(x), lambda x: 1 / (1 + np.exp(-x))),
}
BINARY = {
    "arctan2": (lambda x, y: np.arctan2(x, y), np.arctan2),
    "hypot": (lambda x, y: np.hypot(x, y), np.hypot),
    "power": (lambda x, y: x**y, np.power),
    "minimum": (lambda x, y: np.minimum(x, y), np.minimum),
    "maximum": (lambda x, y: np.maximum(x, y), np.maximum),
    "mod": (lambda x, y: x % y, np.mod),
}


@pytest.mark.parametrize("name", UNARY)
def test_unary_functions_match_numpy_everywhere(name):
    function, reference = UNARY[name]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(on_packs(function, VALUES), reference(VALUES), rtol=1e-15, atol=1e-323)


@pytest.mark.parametrize("name", BINARY)
def test_binary_functions_match_numpy_everywhere(name):
    function, reference = BINARY[name]
    edge_x, edge_y = (grid.ravel() for grid in np.meshgrid(np.r_[EDGES, -EDGES], np.r_[EDGES, -EDGES]))
    x, y = np.r_[edge_x, VALUES, RNG.normal(size=4000)], np.r_[edge_y, RNG.permutation(VALUES), RNG.normal(size=4000)]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(on_packs(function, x, y), reference(x, y), rtol=1e-15, atol=1e-323)


def test_sinc_and_cos_match_numpy():
    x = VALUES[VALUES != 0]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(on_packs(lambda x: sinc_and_cos(x)[0], x), np.sin(x) / x, rtol=1e-15, atol=1e-323)
        np.testing.assert_allclose(on_packs(lambda x: sinc_and_cos(x)[1], x), np.cos(x), rtol=0, atol=1e-15)
    assert on_packs(lambda x: sinc_and_cos(x)[0], np.zeros(1)) == 1


def test_digamma_matches_scipy():
    x = WIDE[~(WIDE < 1e-300)]
    np.testing.assert_allclose(on_packs(lambda x: ob.digamma(x), x), special.digamma(x), rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize("name", ["sin", "cos", "log", "arctan"])
def test_a_lane_keeps_its_bits_whatever_its_neighbours_hold(name):
    order = RNG.permutation(len(VALUES))
    np.testing.assert_array_equal(on_packs(UNARY[name][0], VALUES)[order], on_packs(UNARY[name][0], VALUES[order]))
