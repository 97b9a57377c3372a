"""Large arrays: whether they fit, and filling them on threads without changing a bit of the result."""

import math
import os
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from outlierbench.errors import InputError
from outlierbench.threads import share, thread_count

Array = NDArray[np.float64]

MAX_CELLS = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 16  # Two arrays of float64 fill the memory.
TASK_NANOSECONDS = 150_000  # Less work than this is done before another thread has woken.
MAX_SPANS = 32
MAX_PARTS = 8
MAX_PARTIAL_CELLS = 2**24


def require_memory(what: str, shape: Sequence[int]) -> None:
    """Refuse a shape of which two arrays would not fit in this machine's memory."""
    if math.prod(shape) > MAX_CELLS:
        size = " × ".join(map(str, shape))
        raise InputError(f"{what}: {size} values are too large for memory, which has room for {MAX_CELLS:,}")


def spans(count: int, parts: int) -> list[slice]:
    """`range(count)` in `parts` slices of nearly equal length."""
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def in_spans(work: Callable[[slice], object], count: int, nanoseconds: float, jobs: int | None) -> None:
    """Do `work` on slices that cover `range(count)`, which takes one thread about `nanoseconds`."""
    if nanoseconds < 2 * TASK_NANOSECONDS:
        work(slice(0, count))
    else:
        share(work, spans(count, min(count, MAX_SPANS, int(nanoseconds / TASK_NANOSECONDS))), thread_count(jobs))


def accumulate(
    add: Callable[[slice, Array], object], count: int, shape: Sequence[int], nanoseconds: float, jobs: int | None
) -> Array:
    """The array of `shape` to which `add(span, flat_array)` has added every one of `count` samples.

    Each part of the samples has its own array. The parts do not depend on `jobs`, so neither does the rounding.
    """
    cells = math.prod(shape)
    worthwhile = min(nanoseconds / (TASK_NANOSECONDS + 8 * cells), MAX_PARTIAL_CELLS / cells, MAX_PARTS)
    total = np.zeros(cells)
    if worthwhile < 2:
        add(slice(0, count), total)
    else:
        parts = 2 ** int(math.log2(worthwhile))
        partials = [total, *(np.zeros(cells) for _ in range(parts - 1))]
        share(lambda task: add(*task), zip(spans(count, parts), partials, strict=True), thread_count(jobs))
        for partial in partials[1:]:
            total += partial
    return total.reshape(shape)
