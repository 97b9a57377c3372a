"""Finding the highest point of a density."""

from collections.abc import Callable, Sequence

import numpy as np

from outlierbench.density.arrays import Array
from outlierbench.density.axes import Axis

CLIMBS = 12
PROBE = 0.01  # Bandwidths between the points that give a slope.


def climb(density: Callable[[Array], Array], starts: Array, bandwidths: Array, lows: Array, highs: Array) -> Array:
    """The highest summit of `density` within the box, from the best of `starts`, (m, d)."""
    from scipy.optimize import minimize

    heights = density(starts)
    if heights.max() == 0:
        return starts[0]
    dimensions = len(bandwidths)
    probes = PROBE * np.vstack([np.zeros(dimensions), np.eye(dimensions), -np.eye(dimensions)])

    def depth(move: Array, start: Array) -> tuple[float, Array]:
        depths = -density(start + (move + probes) * bandwidths) / heights.max()
        return depths[0], (depths[1 : dimensions + 1] - depths[dimensions + 1 :]) / (2 * PROBE)

    summits: list[tuple[float, Array]] = []
    while len(summits) < CLIMBS and len(starts):
        start = starts[heights.argmax()]
        box = np.column_stack([lows - start, highs - start]) / bandwidths[:, None]
        found = minimize(depth, np.zeros(dimensions), (start,), "L-BFGS-B", jac=True, bounds=box, tol=1e-12)
        summits.append((found.fun * heights.max(), np.clip(start + found.x * bandwidths, lows, highs)))
        # Spend the other climbs on other hills.
        others = (abs(starts - start) > bandwidths).any(axis=1) & (heights > -0.3 * min(s[0] for s in summits))
        starts, heights = starts[others], heights[others]
    return min(summits, key=lambda summit: summit[0])[1]


def refine_highest_node(values: Array, axes: Sequence[Axis]) -> Array:
    """The highest node, moved along each axis to the top of the parabola through it and its neighbours."""
    peak = np.unravel_index(values.argmax(), values.shape)
    mode = np.empty(len(axes))
    for k, axis in enumerate(axes):
        line, i, shift = values[(*peak[:k], slice(None), *peak[k + 1 :])], int(peak[k]), 0.0
        if axis.ends == "periodic" or 0 < i < axis.size - 1:
            # The first and last nodes of a periodic axis are one point.
            before, after = line[i - 1 if i else -2], line[i + 1 if i < axis.size - 1 else 1]
            curvature = before - 2 * line[i] + after
            shift = (before - after) / (2 * curvature) if curvature < 0 else 0.0
        mode[k] = axis.low + (i + shift) * axis.step
    return mode
