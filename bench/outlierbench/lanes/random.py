"""Random numbers that depend only on the seed, the run and the step, never on threads or neighbours.

The generator is SplitMix64, whose k-th output is a hash of its state and k. So a stream can be forked
for each run, step and purpose, and every point of a sweep sees the same draws.
"""

import functools
import math

import numpy as np

from outlierbench.lanes.bits import consecutive_states, one_to_two, scramble, skip
from outlierbench.lanes.compiling import inlined
from outlierbench.lanes.maths import sincos_of_quarter_turns
from outlierbench.lanes.pack import Pack, anywhere, where
from outlierbench.lanes.record import Packs1


@functools.lru_cache(256)
def root_key(seed: int, purpose: str) -> int:
    """The key from which all runs' streams for one purpose derive."""
    return int(
        np.random.SeedSequence(seed, spawn_key=tuple(purpose.encode())).generate_state(1, np.uint64).view(np.int64)[0]
    )


@inlined
def as_key(root: int) -> float:
    """A root key in the form that the other functions take: the same bits, in a float."""
    return np.int64(root).view(np.float64)


@inlined
def forks(key: float, first: int) -> Pack:
    """`fork(key, first)`, `fork(key, first + 1)`, … side by side."""
    return scramble(consecutive_states(key, first + 1))


@inlined
def fork(key: Pack, index: int) -> Pack:
    """The key of an independent stream: the `index`-th output of this one."""
    return scramble(skip(key, index + 1))


@inlined
def uniform(key: Pack, index: int) -> Pack:
    """The stream's `index`-th draw, strictly between 0 and 1."""
    return one_to_two(fork(key, index)) - (1 - 2.0**-53)


@inlined
def normal_pair(key: Pack, index: int) -> tuple[Pack, Pack]:
    """The stream's `index`-th pair of standard normals, by Box–Muller."""
    radius = np.sqrt(-2 * np.log(uniform(key, 2 * index)))
    turned = 4 * uniform(key, 2 * index + 1)
    quarters = np.rint(turned)
    sin, cos = sincos_of_quarter_turns(quarters, (turned - quarters) * (math.pi / 2))
    return radius * cos, radius * sin


@inlined
def fill_normal(key: Pack, out: Packs1) -> None:
    """Fill `out` with the stream's first standard normals."""
    for pair in range((len(out) + 1) // 2):
        first, second = normal_pair(key, pair)
        out[min(2 * pair + 1, len(out) - 1)] = second
        out[2 * pair] = first


@inlined
def gamma(key: Pack, shape: float) -> Pack:
    """A Gamma(shape, 1) draw by Marsaglia and Tsang's method. It takes a whole stream, for its retries."""
    d = (shape + 1 if shape < 1 else shape) - 1 / 3
    draw = 0 * uniform(key, 0) - 1
    for attempt in range(1, 200):
        x = normal_pair(key, 2 * attempt)[0]
        root = 1 + x / math.sqrt(9 * d)
        cube = where(root > 0, root * root * root, 1.0)
        accepted = (root > 0) & (np.log(uniform(key, 4 * attempt + 2)) < 0.5 * x * x + d * (1 - cube + np.log(cube)))
        draw = where((draw < 0) & accepted, d * cube, draw)
        if not anywhere(draw < 0):
            break
    return draw * np.exp(np.log(uniform(key, 0)) / shape) if shape < 1 else draw
