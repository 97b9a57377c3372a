"""Banded matrices applied along one axis of an array: the Gaussian from any nodes to any others, and a spline.

Arrays are seen as (outer, nodes, inner), so the innermost loop runs along contiguous rows and vectorises.
"""

import math

import numpy as np
from numpy.typing import NDArray

from outlierbench.density.arrays import Array, in_spans
from outlierbench.density.axes import Nodes
from outlierbench.lanes.compiling import cached_dispatcher, inlined, kernel

REACH = 5  # Standard deviations beyond which a kernel, then below 4e-6 of its peak, is dropped.
ROOT_TWO_PI = math.sqrt(2 * math.pi)
CUBIC_VARIANCE = 1 / 3  # In squared cells, wherever between nodes the spline is read.

Taps = tuple[float, float, float, float]


@inlined
def gaussian_taps(start: float, step: float, height: float, taps: Array) -> None:
    """Fill `taps` with height · exp(−u²/2) at u = start, start + step, ..., all within ±37.

    The ratio of neighbours is itself geometric, which saves most exponentials. Restarts keep rounding small.
    """
    if len(taps) <= 3:
        for j in range(len(taps)):
            taps[j] = height * math.exp(-((start + j * step) ** 2) / 2)
        return
    decay = math.exp(-step * step)
    for restart in range(0, len(taps), 32):
        u = start + restart * step
        tap, ratio = math.exp(-u * u / 2), math.exp(-step * (u + step / 2))
        run = taps[restart : restart + 32]
        for j in range(len(run)):
            run[j] = height * tap
            tap *= ratio
            ratio *= decay


@inlined
def band_width(sigma: float) -> int:
    """Taps enough for a Gaussian of `sigma` cells, in whole groups of four."""
    return 4 * math.ceil(REACH * sigma / 2)


@kernel
def gaussian_band(
    start: float, step: float, sigma: float, height: float, firsts: NDArray[np.intp], taps: Array
) -> None:
    """Row i weighs the nodes from `firsts[i]` on by their distance from `start + i * step`. All are in cells."""
    for i in range(len(firsts)):
        place = min(max(start + i * step, -1e15), 1e15)
        firsts[i] = math.floor(place) + 1 - taps.shape[1] // 2
        gaussian_taps((firsts[i] - place) / sigma, 1 / sigma, height, taps[i])


@inlined
def _blend(rows: Array, first: int, taps: Taps, out: Array, overwrite: bool) -> None:
    """Add four rows, weighted, to `out`. One past the end must have weight 0."""
    last = len(rows) - 1
    a, b, c, d = rows[first], rows[min(first + 1, last)], rows[min(first + 2, last)], rows[min(first + 3, last)]
    for j in range(len(out)):
        out[j] = (0.0 if overwrite else out[j]) + taps[0] * a[j] + taps[1] * b[j] + taps[2] * c[j] + taps[3] * d[j]


def _apply_band(source: Array, firsts: NDArray[np.intp], taps: Array, target: Array, begin: int, end: int) -> None:
    """target[o, i] = Σₖ taps[i, k] · source[o, firsts[i] + k], for i from `begin` to `end`.

    The source is 0 beyond its ends. One row of `taps` may stand for all.
    """
    _, size, inner = source.shape
    for i in range(begin, end):
        first, stop = max(firsts[i], 0), min(firsts[i] + taps.shape[1], size)
        if stop <= first:
            for o in range(len(source)):
                for j in range(inner):
                    target[o, i, j] = 0.0
            continue
        row = taps[min(i, len(taps) - 1)][first - firsts[i] : stop - firsts[i]]
        count = len(row)
        if inner == 1:
            lines = source.reshape(len(source), size)
            for o in range(len(source)):
                total = 0.0
                for k in range(count):
                    total += row[k] * lines[o, np.uint64(first + k)]
                target[o, i, 0] = total
            continue
        for k in range(0, count, 4):
            group = (
                row[k],
                row[k + 1] if k + 1 < count else 0.0,
                row[k + 2] if k + 2 < count else 0.0,
                row[k + 3] if k + 3 < count else 0.0,
            )
            for o in range(len(source)):
                _blend(source[o], first + k, group, target[o, i], k == 0)


apply_band = cached_dispatcher(_apply_band, "density", nogil=True, fastmath={"contract", "reassoc"})


@inlined
def _cubic(place: float) -> tuple[int, Taps]:
    first = int(place)
    t = place - first
    s = 1 - t
    return first, (s * s * s * (1 / 6), 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t * (1 / 6))


def _apply_cubic(source: Array, step: float, target: Array, begin: int, end: int) -> None:
    """Read the cubic B-spline on `source` at 1 + i · step cells, for i from `begin` to `end`."""
    for o in range(len(source)):
        rows, out = source[o], target[o]
        if source.shape[2] > 1:
            for i in range(begin, end):
                first, taps = _cubic(i * step)
                _blend(rows, first, taps, out[i], True)
            continue
        line, values = rows.reshape(len(rows)), out.reshape(len(out))
        for i in range(max(begin, 0), end):
            first, taps = _cubic(i * step)
            total = 0.0
            for k in range(4):
                total += taps[k] * line[np.uint64(first + k)]
            values[i] = total


apply_cubic = cached_dispatcher(_apply_cubic, "density", nogil=True, fastmath={"contract"})


def _resized(array: Array, k: int, size: int) -> tuple[Array, Array, Array]:
    """A new array with `size` nodes on axis `k`, then the old and the new as (outer, nodes, inner)."""
    before, after = array.shape[:k], array.shape[k + 1 :]
    result, outer = np.empty((*before, size, *after)), math.prod(before)
    return result, array.reshape(outer, array.shape[k], -1), result.reshape(outer, size, -1)


def gaussian_along(array: Array, k: int, old: Nodes, new: Nodes, sigma: float, scale: float, jobs: int | None) -> Array:
    """At `new` nodes on axis `k`, the sum of normal densities on the `old`, weighted by `scale` times `array`."""
    cells = sigma / old.step
    firsts, taps = np.empty(new.size, np.intp), np.empty((new.size, band_width(cells)))
    start, step = (new.start - old.start) / old.step, new.step / old.step
    gaussian_band(start, step, cells, scale / (sigma * ROOT_TWO_PI), firsts, taps)
    result, source, target = _resized(array, k, new.size)
    if len(source) > 1:
        in_spans(
            lambda o: apply_band(source[o], firsts, taps, target[o], 0, new.size), len(source), 4 * result.size, jobs
        )
    else:
        in_spans(lambda i: apply_band(source, firsts, taps, target, i.start, i.stop), new.size, 3 * result.size, jobs)
    return result


def knots_for(nodes: Nodes, step: float) -> Nodes:
    """Knots `step` apart from which `cubic_along` reaches every one of `nodes`."""
    return Nodes(nodes.start - step, step, int((nodes.size - 1) * (nodes.step / step)) + 4)


def cubic_along(array: Array, k: int, knots: Nodes, new: Nodes, jobs: int | None) -> Array:
    """The cubic B-spline with coefficients `array` at `new` nodes on axis `k`."""
    result, source, target = _resized(array, k, new.size)
    step = new.step / knots.step
    in_spans(lambda i: apply_cubic(source, step, target, i.start, i.stop), new.size, result.size, jobs)
    return result
