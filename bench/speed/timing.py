"""Timing, and printing a measurement beside its target."""

import time
from collections.abc import Callable, Sequence

from tabulate import tabulate


def seconds(call: Callable[[], object], budget: float = 0.6, warm_up: bool = True) -> float:
    """The least time of as many calls as fit in `budget` seconds, after one that may compile."""
    if warm_up:
        call()
    times: list[float] = []
    while sum(times) < budget:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A Markdown table, with numbers to three figures."""
    cells = [[f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    print(f"\n### {title}\n\n{tabulate(cells, header, 'pipe', disable_numparse=True)}", flush=True)


def at_least(value: float, target: float) -> str:
    """A ratio and its verdict."""
    return f"{value:.1f} (target ≥ {target:g}: {'met' if value >= target else 'MISSED'})"


def at_most(value: float, target: float) -> str:
    """A ratio and its verdict."""
    return f"{value:.2f} (target ≤ {target:g}: {'met' if value <= target else 'MISSED'})"
