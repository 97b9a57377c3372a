"""Finding the highest point of a density."""

from collections.abc import Callable, Sequence

import numpy as np

from outlierbench.density.arrays import Array
from outlierbench.density.axes import Axis

CLIMBS = 12
HOPELESS = 0.3  # A start below this fraction of the best summit is not climbed from.
INSET = 0.01  # Bandwidths from a wall at which a climb begins.


def climb(
    with_slope: Callable[[Array], Array], starts: Array, heights: Array, bandwidths: Array, lows: Array, highs: Array
) -> Array:
    """The highest summit within the box, from the best of `starts`, (m, d), where the density is `heights`.

    `with_slope(point)` gives the density, then its slope per bandwidth along each axis.
    """
    from scipy.optimize import minimize

    unit = heights.max()
    if unit == 0:
        return starts[0]

    def depth(move: Array, start: Array) -> tuple[float, Array]:
        found = -with_slope(start + move * bandwidths) / unit
        return found[0], found[1:]

    summits: list[Array] = []
    tops: list[float] = []
    while len(summits) < CLIMBS and len(starts):
        start = starts[heights.argmax()]
        box = np.column_stack([lows - start, highs - start]) / bandwidths[:, None]
        # The slope at a wall is zero even where the density is least, so begin just inside.
        inside = np.clip(0, box[:, 0] + INSET, box[:, 1] - INSET)
        found = minimize(depth, inside, (start,), "L-BFGS-B", jac=True, bounds=box, tol=1e-10)
        summits.append(np.clip(start + found.x * bandwidths, lows, highs))
        tops.append(-found.fun * unit)
        # Spend the other climbs on other hills.
        others = (abs(starts - start) > bandwidths).any(axis=1) & (heights > HOPELESS * max(tops))
        starts, heights = starts[others], heights[others]
    return summits[np.argmax(tops)]


def refine_highest_node(values: Array, axes: Sequence[Axis]) -> Array:
    """The highest node, moved along each axis to the top of the parabola through it and its neighbours."""
    peak = np.unravel_index(values.argmax(), values.shape)
    mode = np.empty(len(axes))
    for k, axis in enumerate(axes):
        line, i, shift = np.moveaxis(values, k, -1)[peak[:k] + peak[k + 1 :]], int(peak[k]), 0.0
        if axis.ends == "periodic" or 0 < i < axis.size - 1:
            # The first and last nodes of a periodic axis are one point.
            before, after = line[i - 1 if i else -2], line[i + 1 if i < axis.size - 1 else 1]
            curvature = before - 2 * line[i] + after
            shift = (before - after) / (2 * curvature) if curvature < 0 else 0.0
        mode[k] = axis.low + (i + shift) * axis.step
    return mode
