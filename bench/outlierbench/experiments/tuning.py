"""Choosing filters' constants for least position error, with one budget for all and on runs of their own."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from outlierbench.errors import InputError
from outlierbench.experiments.runner import Trial, run_trials
from outlierbench.experiments.tracking import Cell, Tuning
from outlierbench.filters.base import Choice

_ROUNDS = ((1 / 2, 1.0), (1 / 4, 0.4), (1 / 4, 0.12))
"""Each round's share of the budget, and the width of the box that it searches about the best so far."""
_SIDE_BY_SIDE = 16
"""Candidates in a trial: few enough that a thread keeps their workers from one chunk of runs to the next."""


def free_ranges(cell: Cell, choice: Choice, tuning: Tuning) -> dict[str, tuple[float, float]]:
    """The declared ranges of the constants that the user has not chosen."""
    return {
        key: bounds for key, bounds in tuning.ranges_of(choice.part).items() if key not in cell.pinned[choice.label]
    }


def _scale(low: float, high: float) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """To and from the scale on which a range is searched evenly: log-odds, logarithm, or as it is."""
    if 0 < low < high < 1:
        return lambda p: np.log(p / (1 - p)), lambda x: 1 / (1 + np.exp(-x))
    return (np.log, np.exp) if low > 0 else (np.asarray, np.asarray)


def _value_at(share: float, bounds: tuple[float, float], default: Any) -> float | int:
    forward, back = _scale(*bounds)
    value = float(back(forward(bounds[0]) + share * (forward(bounds[1]) - forward(bounds[0]))))
    if all(isinstance(number, int) for number in (default, *bounds)):
        return round(value)
    return float(np.clip(1 - float(f"{1 - value:.3g}") if 0.9 < value < 1 else float(f"{value:.3g}"), *bounds))


def _share_of(value: float, bounds: tuple[float, float]) -> float:
    forward, _ = _scale(*bounds)
    return float((forward(np.clip(value, *bounds)) - forward(bounds[0])) / (forward(bounds[1]) - forward(bounds[0])))


def _spread(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube (count, size) in the unit cube."""
    return np.array([(rng.permutation(count) + 0.5) / count for _ in range(size)]).T


def tune(cell: Cell, choice: Choice, tuning: Tuning, threads: int, advance: Callable[[int], object]) -> dict[str, Any]:
    """The best constants found for `choice` in `cell`. The defaults are the first candidate, and win a tie."""
    ranges, rng = free_ranges(cell, choice, tuning), np.random.default_rng(0)
    best, least = {key: choice.settings[key] for key in ranges}, np.inf
    ends = np.rint(np.cumsum([share for share, _ in _ROUNDS]) * tuning.budget).astype(int)
    for (_, width), count in zip(_ROUNDS, np.diff(ends, prepend=0), strict=True):
        candidates = [best] if width == 1 else []
        corner = np.clip([_share_of(best[key], bounds) - width / 2 for key, bounds in ranges.items()], 0, 1 - width)
        for shares in corner + width * _spread(count - len(candidates), len(ranges), rng):
            pairs = zip(ranges.items(), shares, strict=True)
            candidates.append(
                {key: _value_at(share, bounds, choice.part.defaults.get(key)) for (key, bounds), share in pairs}
            )
        choices = []
        for constants in candidates:
            with contextlib.suppress(InputError):  # Constants within their ranges may still be wrong together.
                choices.append(Choice.of(choice.label, cell.model, choice.settings | constants, cell.world))
        groups = [choices[first : first + _SIDE_BY_SIDE] for first in range(0, len(choices), _SIDE_BY_SIDE)]
        trials = [Trial(cell, group, tuning.runs, "tuning") for group in groups]
        scores = itertools.chain.from_iterable(run_trials(trials, threads, advance))
        for candidate, score in zip(choices, scores, strict=True):
            if (error := score.figure(tuning.metric).value) < least:
                best, least = {key: candidate.settings[key] for key in ranges}, error
    return best
