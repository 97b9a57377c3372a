"""From a call's arguments and its samples to the axes of the estimate."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from outlierbench.density.arrays import require_memory
from outlierbench.density.axes import BOUNDARIES, Axis, wrap
from outlierbench.density.bandwidth import RULES, Column
from outlierbench.density.samples import LARGEST, Samples, read_samples
from outlierbench.errors import InputError, unknown

Bounds = tuple[float, float]

DEFAULT_NODES = {1: 1024, 2: 128, 3: 64, 4: 32}
MARGIN = 4  # Bandwidths between the samples and default bounds.
FLAT = 2.5  # A kernel this many times wider than a closed axis leaves it uniform to 13 digits.

_REAL = (float, int, np.floating, np.integer)


def _is_sequence(value: object) -> bool:
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0


def _per_axis(what: str, value: Any, dimensions: int) -> Sequence[Any]:
    if not _is_sequence(value):
        return [value] * dimensions
    if len(value) != dimensions:
        raise InputError(f"{what}: expected one value, or one for each of the {dimensions} axes, got {len(value)}")
    return list(value)


def _read_bounds(bounds: Any, dimensions: int) -> list[Bounds | None]:
    if _is_sequence(bounds) and len(bounds) == 2 and isinstance(next(iter(bounds)), _REAL):
        bounds = [bounds] * dimensions
    return [None if pair is None else _read_pair(pair) for pair in _per_axis("bounds", bounds, dimensions)]


def _read_pair(pair: Any) -> Bounds:
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError, OverflowError):
        low = high = math.nan
    if not -LARGEST <= low < high <= LARGEST:
        raise InputError(f"bounds: expected finite (low, high) with low < high, got {pair!r}")
    return low, high


def _check_boundary(samples: Samples, k: int, boundary: Any, bounds: Bounds | None) -> Samples:
    """`samples`, with axis `k` wrapped between its bounds if it is periodic."""
    if boundary not in BOUNDARIES:
        raise unknown("boundary", boundary, BOUNDARIES)
    if boundary == "reflecting":
        wall = bounds[0] if bounds else 0.0
        if samples.lows[k] < wall:
            raise InputError(f"samples: axis {k} reflects at {wall:g}, but a sample lies below, at {samples.lows[k]:g}")
    elif bounds is None:
        raise InputError(f"bounds: axis {k} is periodic, so give its period, such as (-pi, pi) or (0, 360)")
    elif samples.lows[k] < bounds[0] or samples.highs[k] > bounds[1]:
        points = samples.points.copy()
        points[:, k] = wrap(points[:, k], *bounds)
        return read_samples(points, samples.weights, 1)
    return samples


def _column(samples: Samples, k: int, period: Bounds | None = None) -> Column:
    values, shares = samples.points[:, k], samples.shares()
    if period:  # Cut the circle opposite its mean, so that the seam does not split a cluster.
        length = period[1] - period[0]
        mean = np.angle((shares * np.exp(2j * np.pi / length * values)).sum()) * length / (2 * np.pi)
        values = wrap(values, mean - length / 2, mean + length / 2)
    return Column(values, None if samples.weights is None else shares)


def _bandwidth(samples: Samples, k: int, choice: Any, period: Bounds | None) -> float:
    if isinstance(choice, _REAL) and 1 / LARGEST <= float(choice) <= LARGEST:
        return float(choice)
    if not isinstance(choice, str):
        raise InputError(f"bandwidth: expected a positive, finite number or a rule's name, got {choice!r}")
    if choice not in RULES:
        raise unknown("bandwidth rule", choice, RULES)
    bandwidth = RULES[choice](_column(samples, k, period), len(samples.lows))
    if bandwidth < 1 / LARGEST:
        raise InputError(f"bandwidth: the samples have no spread on axis {k} for '{choice}' to use; give a number")
    return bandwidth


def _default_bounds(samples: Samples, k: int, bandwidth: float, size: int, reflecting: bool) -> Bounds:
    low, high, margin = samples.lows[k], samples.highs[k], MARGIN * bandwidth
    if high - low > bandwidth * size:  # The grid would step over kernels, so do not spend it on strays.
        column = _column(samples, k)
        first, last = column.values[np.searchsorted(column.below[1:-1], [0.025, 0.975])]
        fence = 5 * (last - first) + margin
        bulk = column.values[(column.values >= first - fence) & (column.values <= last + fence)]
        low, high = float(bulk[0]), float(bulk[-1])
    return 0.0 if reflecting else low - margin, high + margin


def lay_out(
    samples: Samples, bandwidth: Any, grid: Any, bounds: Any, boundary: Any
) -> tuple[Samples, list[Axis], list[float], list[Bounds | None]]:
    """The samples with periodic axes wrapped, the axes, the bandwidths, and the bounds that were given."""
    dimensions = len(samples.lows)
    sizes = _per_axis("grid", DEFAULT_NODES[dimensions] if grid is None else grid, dimensions)
    for size in sizes:
        if not isinstance(size, (int, np.integer)) or size < 2:
            raise InputError(f"grid: expected a whole number of nodes, at least 2, got {size!r}")
    sizes = list(map(int, sizes))
    require_memory("grid", sizes)
    given = _read_bounds(bounds, dimensions)
    choices, boundaries = _per_axis("bandwidth", bandwidth, dimensions), _per_axis("boundary", boundary, dimensions)

    axes, bandwidths = [], []
    for k, ends in enumerate(boundaries):
        if ends != "open":
            samples = _check_boundary(samples, k, ends, given[k])
        h = _bandwidth(samples, k, choices[k], given[k] if ends == "periodic" else None)
        bandwidths.append(h)
        low, high = given[k] or _default_bounds(samples, k, h, sizes[k], ends == "reflecting")
        if high - low < (sizes[k] - 1) * math.ulp(max(-low, high)):
            raise InputError(f"grid: float64 cannot tell {sizes[k]} nodes apart from {low!r} to {high!r} on axis {k}")
        if ends == "reflecting":
            ends = "walls" if given[k] and samples.highs[k] <= high else "wall"
        if ends in ("periodic", "walls"):
            h = min(h, FLAT * (high - low))
        axes.append(Axis(low, high, sizes[k], h, ends))
    if not 1e-250 < math.prod(bandwidths) < 1e250:
        raise InputError(f"bandwidth: a density with bandwidths {bandwidths} is beyond float64; rescale the samples")
    return samples, axes, bandwidths, given
