"""Five ways to convolve counts with a Gaussian of `sigma` cells, or nearly so.

Each works down the columns of a (nodes, lines) array, so the lines advance side by side in vector registers.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from outlierbench.density.arrays import Array
from outlierbench.density.bands import ROOT_TWO_PI, convolve
from outlierbench.lanes.compiling import kernel

TAIL = 6  # Standard deviations of the kernel that these methods take into account.
BLOCK = 2**20  # A longer line is smoothed in place, this many nodes at a time.

# Deriche's fit: exp(−u²/2) ≈ Σ 2 Re(a exp(−b|u|)) over these (a, b).
DERICHE = ((0.84 + 1.8675j, 1.783 + 0.6318j), (-0.34015 - 0.1299j, 1.723 + 1.997j))


class Smoother(NamedTuple):
    """`apply(rows)` gives the smoothed rows but for `padding` at each end, and may overwrite its input.

    Counts more than `reach` cells from a node do not matter to it.
    """

    apply: Callable[[Array], Array]
    reach: int
    padding: int = 0


@kernel
def box_pass(rows: Array, radius: int, edge: float, sums: Array) -> None:
    """One box filter in place, with taps of 1 out to `radius` and of `edge` next to them, normalised.

    The result for row i + radius + 1 lands in row i, so 2 radius + 2 rows at the end are spent.
    `sums` is work space with an entry per line.
    """
    width = 2 * radius + 1
    scale = 1 / (width + 2 * edge)
    for j in range(len(sums)):
        sums[j] = 0.0
    for i in range(1, width + 1):
        for j in range(len(sums)):
            sums[j] += rows[i, j]
    for i in range(len(rows) - width - 1):
        before, leaving, entering = rows[i], rows[i + 1], rows[i + width + 1]
        for j in range(len(sums)):
            total, gained, lost = sums[j], entering[j], leaving[j]
            before[j] = scale * (total + edge * (before[j] + gained))
            sums[j] = total + (gained - lost)


def _boxes(shapes: list[tuple[int, float]]) -> Smoother:
    def apply(rows: Array) -> Array:
        sums = np.empty(rows.shape[1])
        for radius, edge in shapes:
            box_pass(rows, radius, edge, sums)
            rows = rows[: -2 * radius - 2]
        return rows

    reach = sum(radius + 1 for radius, _ in shapes)
    return Smoother(apply, reach, padding=reach)


def _box_radius(variance: float) -> int:
    """The radius of the widest box whose variance, r(r + 1)/3, is at most `variance`."""
    return math.floor((math.sqrt(12 * variance + 1) - 1) / 2)


def box(sigma: float, passes: int) -> Smoother:
    """Boxes of two neighbouring odd widths, mixed to come nearest to the variance."""
    radius = _box_radius(sigma**2 / passes)
    wide = round((3 * sigma**2 - passes * radius * (radius + 1)) / (2 * radius + 2))
    return _boxes([(radius, 0.0)] * (passes - wide) + [(radius + 1, 0.0)] * wide)


def extended_box(sigma: float, passes: int) -> Smoother:
    """Boxes with a fractional tap at each end, which makes the variance exact."""
    variance = sigma**2 / passes
    r = _box_radius(variance)
    edge = (2 * r + 1) * (r * (r + 1) - 3 * variance) / (6 * (variance - (r + 1) ** 2))
    return _boxes([(r, edge)] * passes)


@kernel
def add_exponential(rows: Array, gain: complex, pole: complex, backward: bool, out: Array, state: Array) -> None:
    """Add to `out` one side of the convolution of `rows` with Re(gain · pole^|k|). The forward side has the centre.

    `state`, (2, lines), is the recursion's memory of earlier rows: zeros at the start of a line.
    """
    real, imaginary = state[0], state[1]
    centre = gain.real * backward
    for step in range(len(rows)):
        i = len(rows) - 1 - step if backward else step
        row, result = rows[i], out[i]
        for j in range(len(real)):
            # The small constant keeps an empty stretch from decaying into subnormal numbers, which are slow.
            memory = pole * complex(real[j], imaginary[j]) + (row[j] + 1e-200)
            real[j], imaginary[j] = memory.real, memory.imag
            result[j] += (gain * memory).real - centre * row[j]


def deriche(sigma: float, passes: int) -> Smoother:
    """Deriche's recursive filter of order 4, as two complex first-order ones, scaled to keep the mass."""
    mass = sum((a / np.tanh(b / sigma / 2)).real for a, b in DERICHE)
    terms = [(complex(a / mass), complex(np.exp(-b / sigma))) for a, b in DERICHE]

    def sweep(block: Array, backward: bool, out: Array, states: Array) -> None:
        for (gain, pole), state in zip(terms, states, strict=True):
            add_exponential(block, gain, pole, backward, out, state)

    def apply(rows: Array) -> Array:
        blocks = [rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK)]
        from_before, *from_after = np.zeros((1 + len(blocks), len(terms), 2, rows.shape[1]))
        for i in reversed(range(1, len(blocks))):  # What each block must remember of those after it.
            from_after[i - 1][:] = from_after[i]
            sweep(blocks[i], True, np.zeros(blocks[i].shape), from_after[i - 1])
        for block, states in zip(blocks, from_after, strict=True):
            out = np.zeros(block.shape)
            sweep(block, False, out, from_before)
            sweep(block, True, out, states)
            block[:] = out
        return rows

    return Smoother(apply, math.ceil(TAIL * sigma))


def _in_blocks(smooth: Callable[[Array], Array], reach: int) -> Smoother:
    """The smoother that applies `smooth`, which makes a new array, to overlapping blocks of a long line."""
    length = max(BLOCK, 8 * reach)

    def apply(rows: Array) -> Array:
        if len(rows) <= length:
            return smooth(rows)
        before = rows[:0]
        for start in range(0, len(rows), length):
            block, skipped = rows[start : start + length], len(before)
            window = np.concatenate([before, rows[start : start + length + reach]])
            before = block[-reach:].copy()
            block[:] = smooth(window)[skipped : skipped + len(block)]
        return rows

    return Smoother(apply, reach)


def _sampled_gaussian(sigma: float, reach: int, rows: int) -> Array:
    """The taps that can join two of `rows` nodes. Uncut they would sum to 1, even for `sigma` below a cell."""
    mass = sigma * ROOT_TWO_PI if sigma > 2 else np.exp(-np.square(np.arange(-20, 21) / sigma) / 2).sum()
    radius = min(reach, rows - 1)
    return np.exp(-np.square(np.arange(-radius, radius + 1) / sigma) / 2) / mass


def binned(sigma: float, passes: int) -> Smoother:
    """Direct convolution with the sampled Gaussian."""
    reach = math.ceil(TAIL * sigma)

    def apply(rows: Array) -> Array:
        out = np.empty(rows.shape)
        convolve(rows[None], _sampled_gaussian(sigma, reach, len(rows)), out[None])
        return out

    return _in_blocks(apply, reach)


def fft(sigma: float, passes: int) -> Smoother:
    """The same convolution by SciPy's FFT."""
    from scipy.signal import fftconvolve

    reach = math.ceil(TAIL * sigma)

    def apply(rows: Array) -> Array:
        return fftconvolve(rows, _sampled_gaussian(sigma, reach, len(rows))[:, None], mode="same", axes=0)

    return _in_blocks(apply, reach)


SMOOTHERS: dict[str, Callable[[float, int], Smoother]] = {
    "binned": binned,
    "fft": fft,
    "box": box,
    "extended-box": extended_box,
    "deriche": deriche,
}
