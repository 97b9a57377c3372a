"""The `rng` that noise laws draw from: the common methods of NumPy's `Generator`, on a run's own stream."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from outlierbench.lanes.access import with_methods
from outlierbench.lanes.bits import skip
from outlierbench.lanes.compiling import inlined
from outlierbench.lanes.pack import Pack
from outlierbench.lanes.random import fork, gamma, normal_pair, uniform
from outlierbench.lanes.record import Packs0, Record


@inlined
def _uniform(key: Pack, shape: float) -> Pack:
    return uniform(key, 0)


@inlined
def _normal(key: Pack, shape: float) -> Pack:
    return normal_pair(key, 0)[0]


@inlined
def _exponential(key: Pack, shape: float) -> Pack:
    return -np.log(uniform(key, 0))


@inlined
def _laplace(key: Pack, shape: float) -> Pack:
    return np.log(uniform(key, 0) / uniform(key, 1))


@inlined
def _student(key: Pack, dof: float) -> Pack:
    return normal_pair(key, 0)[0] / np.sqrt(gamma(fork(key, 2), dof / 2) * (2 / dof))


@inlined
def _cauchy(key: Pack, shape: float) -> Pack:
    return np.tan(math.pi * (uniform(key, 0) - 0.5))


@inlined
def _next_key(rng: Any) -> Pack:
    key = rng.key
    rng.key = skip(key, 1)
    return fork(key, 0)


@register_jitable(forceinline=True)
def _draw(distribution: Any, rng: Any, shape: float, size: int | None) -> Pack:
    if size is None:
        return distribution(_next_key(rng), shape)
    draws = np.empty(size)
    for i in range(draws.size):
        draws.flat[i] = distribution(_next_key(rng), shape)
    return draws


@with_methods
class Generator(Record):
    """Each method takes NumPy's arguments. A `size` makes an array, which only works lane by lane."""

    key: Packs0

    def random(self, size: int | None = None) -> Pack:
        return _draw(_uniform, self, 0.0, size)

    def uniform(self, low: Pack = 0.0, high: Pack = 1.0, size: int | None = None) -> Pack:
        return low + (high - low) * _draw(_uniform, self, 0.0, size)

    def standard_normal(self, size: int | None = None) -> Pack:
        return _draw(_normal, self, 0.0, size)

    def normal(self, loc: Pack = 0.0, scale: Pack = 1.0, size: int | None = None) -> Pack:
        return loc + scale * _draw(_normal, self, 0.0, size)

    def exponential(self, scale: Pack = 1.0, size: int | None = None) -> Pack:
        return scale * _draw(_exponential, self, 0.0, size)

    def laplace(self, loc: Pack = 0.0, scale: Pack = 1.0, size: int | None = None) -> Pack:
        return loc + scale * _draw(_laplace, self, 0.0, size)

    def gamma(self, shape: float, scale: Pack = 1.0, size: int | None = None) -> Pack:
        return scale * _draw(gamma, self, shape, size)

    def chisquare(self, df: float, size: int | None = None) -> Pack:
        return 2 * _draw(gamma, self, df / 2, size)

    def standard_t(self, df: float, size: int | None = None) -> Pack:
        return _draw(_student, self, df, size)

    def standard_cauchy(self, size: int | None = None) -> Pack:
        return _draw(_cauchy, self, 0.0, size)
