"""Spreading samples over the nodes of a lattice, and reading a lattice back at a point.

Both weigh the nodes around a point by a B-spline. The kernels take the lattice as a tuple with an entry per axis,
and the spline as a tuple with an entry per tap: Numba knows a tuple's length, so their loops unroll.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from outlierbench.density.arrays import Array, accumulate, require_memory
from outlierbench.density.axes import Axis, Nodes
from outlierbench.density.samples import Samples, weight_of
from outlierbench.lanes.compiling import cached_dispatcher, inlined

Spline = tuple[int, ...]

SIMPLE: Spline = (0,)
LINEAR: Spline = (0, 1)
QUADRATIC: Spline = (0, 1, 2)
BINNINGS = {"simple": SIMPLE, "linear": LINEAR}


Ruler = tuple[float, float, float, float, int]
"""An axis as (low, high, cells per unit, offset, nodes): it takes points from low, `offset` cells in, to high."""
Rulers = Sequence[Ruler]


@inlined
def ruler_over(low: float, high: float, step: float, offset: float) -> Ruler:
    """The shortest ruler that holds every stencil, for an `offset` of at least 1/2."""
    return low, high, 1 / step, offset, int((high - low) * (1 / step) + offset + 0.5 + 1e-6) + 2


@inlined
def stencil(place: float, spline: Spline) -> tuple[int, tuple[float, float, float]]:
    """The first node that `spline` touches around `place`, and the weights from there on."""
    shifted = place + 1 - len(spline) / 2
    first = int(shifted)
    t = shifted - first
    if len(spline) == 1:
        return first, (1.0, 0.0, 0.0)
    if len(spline) == 2:
        return first, (1 - t, t, 0.0)
    last = t * t / 2
    return first, (0.5 - t + last, 0.5 + t - t * t, last)


@inlined
def _locate(points: Array, i: int, rulers: Rulers, k: int, spline: Spline) -> tuple[int, int, int, tuple[float, ...]]:
    """Point i on the k-th of four axes: first node, taps, nodes and weights. Leading axes are padding."""
    axis = k + len(rulers) - 4
    if axis < 0:
        return 0, 1, 1, (1.0, 0.0, 0.0)
    low, _, cells_per_unit, offset, size = rulers[axis]
    first, weights = stencil((points[i, axis] - low) * cells_per_unit + offset, spline)
    return first, len(spline), size, weights


@inlined
def within(points: Array, i: int, rulers: Rulers) -> bool:
    inside = True
    for axis in range(len(rulers)):
        inside &= (points[i, axis] >= rulers[axis][0]) & (points[i, axis] <= rulers[axis][1])
    return inside


@inlined
def exchange(points: Array, i: int, rulers: Rulers, spline: Spline, lattice: Array, mass: float | None) -> float:
    """Add `mass` to the flat `lattice` around point i; or, given None, return the lattice's value there."""
    first0, taps0, _, weights0 = _locate(points, i, rulers, 0, spline)
    first1, taps1, size1, weights1 = _locate(points, i, rulers, 1, spline)
    first2, taps2, size2, weights2 = _locate(points, i, rulers, 2, spline)
    first3, taps3, size3, weights3 = _locate(points, i, rulers, 3, spline)
    corner = ((first0 * size1 + first1) * size2 + first2) * size3 + first3
    value = 0.0
    for a in range(taps0):
        for b in range(taps1):
            for c in range(taps2):
                row = corner + ((a * size1 + b) * size2 + c) * size3
                share = weights0[a] * weights1[b] * weights2[c]
                for d in range(taps3):
                    node = np.uint64(row + d)  # Unsigned, or Numba tests for an index from the end.
                    if mass is None:
                        value += share * weights3[d] * lattice[node]
                    else:
                        lattice[node] += mass * share * weights3[d]
    return value


@inlined
def deposit(points: Array, weights: Array | None, rulers: Rulers, spline: Spline, counts: Array) -> None:
    """Add the points, (n, d), that lie within the rulers to the flat array `counts`."""
    for i in range(len(points)):
        if within(points, i, rulers):
            exchange(points, i, rulers, spline, counts, weight_of(weights, i))


@inlined
def interpolate(points: Array, rulers: Rulers, spline: Spline, values: Array, out: Array) -> None:
    """Read the flat array `values` at the points, (n, d), into `out`: NaN for a point outside the rulers."""
    for i in range(len(points)):
        out[i] = exchange(points, i, rulers, spline, values, None) if within(points, i, rulers) else np.nan


_deposit = cached_dispatcher(deposit, "density", nogil=True, fastmath={"contract"})


class Lattice(NamedTuple):
    """One axis of the counts. Its nodes lie `first`, `first + 1`, ... steps from the axis's lower bound."""

    nodes: Nodes
    first: int
    ruler: Ruler


def lattice_over(axis: Axis, step: float, low: float, high: float, reach: float) -> Lattice:
    """The lattice for the samples from `low` to `high` that lie within `reach` of the bounds."""
    low = min(max(low, axis.low - reach), axis.high)
    high = max(min(high, axis.high + reach), low)
    cells = (low - axis.low) / step
    first = math.floor(cells) - 1
    offset = 1 + cells % 1
    ruler = ruler_over(low, high, step, offset)
    return Lattice(Nodes(low - offset * step, step, ruler[4]), first, ruler)


def bin_samples(samples: Samples, lattices: Sequence[Lattice], spline: Spline, jobs: int | None) -> Array:
    """The weight that `spline` gives each node."""
    rulers = tuple([lattice.ruler for lattice in lattices])
    shape = [ruler[4] for ruler in rulers]
    require_memory("grid, with the samples in reach of it", shape)
    count = len(samples.points)

    def add(span: slice, counts: Array) -> None:
        _deposit(samples.points[span], samples.weights_in(span), rulers, spline, counts)

    return accumulate(add, count, shape, count * binning_nanoseconds(spline, len(shape)), jobs)


def binning_nanoseconds(spline: Spline, dimensions: int) -> float:
    """The rough cost of one sample."""
    return 1 + 0.45 * len(spline) ** dimensions


def unfold(counts: Array, k: int, axis: Axis, lattice: Lattice, reach: float) -> tuple[Array, Lattice]:
    """Add the images that the ends of axis `k` make of `counts`, so that smoothers see only open axes."""
    start, step, size = lattice.nodes
    span, margin = round((axis.high - axis.low) / step), math.ceil(reach / step) + 1
    starts = [
        (sign, shift * span + (lattice.first if sign > 0 else 1 - lattice.first - size))
        for sign, shift in axis.images(reach + 2 * step)
    ]
    starts = [(sign, at) for sign, at in starts if -margin < at + size and at <= span + margin]
    first = max(min(at for _, at in starts), -margin)
    stop = min(max(at for _, at in starts) + size, span + margin + 3)
    shape = (*counts.shape[:k], stop - first, *counts.shape[k + 1 :])
    require_memory("grid, with the images that its boundary makes", shape)
    unfolded = np.zeros(shape)
    source, target = counts.swapaxes(0, k), unfolded.swapaxes(0, k)
    for sign, at in starts:
        begin, end = max(at, first), min(at + size, stop)
        target[begin - first : end - first] += source[::sign][begin - at : end - at]
    return unfolded, lattice._replace(nodes=Nodes(start + (first - lattice.first) * step, step, shape[k]), first=first)
