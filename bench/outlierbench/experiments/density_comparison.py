"""A whole density experiment: each estimator's error, or its time, in every cell."""

import functools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from outlierbench.experiments.comparison import point_columns
from outlierbench.experiments.density_scenario import Cell, DensityScenario
from outlierbench.experiments.intervals import Estimate
from outlierbench.threads import in_order

SHORTEST_TIMING = 0.005  # Seconds. A quicker call is repeated, and its mean time taken.


def integrate(values: np.ndarray, axes: list[np.ndarray]) -> np.ndarray:
    """`values` integrated over its last axes, whose nodes are `axes`, by the trapezoid rule."""
    for nodes in reversed(axes):
        values = np.asarray(np.trapezoid(values, nodes))
    return values


def _squared_errors(cell: Cell, threads: int) -> Iterator[np.ndarray]:
    """For each run, every estimator's integrated squared error."""
    axes = cell.axes
    truth = cell.mixture.on_grid(axes)

    def score(run: int) -> np.ndarray:
        samples = cell.draw(run)
        return np.array([integrate((cell.estimate(label, samples) - truth) ** 2, axes) for label in cell.estimators])

    return in_order(score, range(cell.settings.runs), threads)


def _seconds(cell: Cell, label: str, samples: np.ndarray, weights: np.ndarray) -> float:
    calls, elapsed, began = 0, 0.0, time.perf_counter()
    while elapsed < SHORTEST_TIMING:
        cell.estimate(label, samples, weights)
        calls, elapsed = calls + 1, time.perf_counter() - began
    return elapsed / calls


def _times(cell: Cell) -> Iterator[np.ndarray]:
    """For each run, every estimator's seconds. They take turns, so that a slow moment hits all alike."""
    weights = np.ones(cell.settings.samples)
    for label in cell.estimators:  # Compile.
        cell.estimate(label, cell.draw(0), weights)
    for run in range(cell.settings.runs):
        samples = cell.draw(run)
        yield np.array([_seconds(cell, label, samples, weights) for label in cell.estimators])


def _context(cell: Cell) -> dict[str, Any]:
    """The columns that are the same for all estimators."""
    settings = cell.settings
    if settings.measure == "time":
        return {"points": cell.nodes}
    has_rule = any(isinstance(h, str) for h in np.array(settings.bandwidth, object).flat)
    return {
        "closed_form": math.nan if has_rule else cell.mixture.mise(settings.samples, cell.layout.bandwidths),
        "mass_on_grid": float(integrate(cell.mixture.on_grid(cell.axes), cell.axes)),
    }


@dataclass(frozen=True)
class DensityComparison:
    """For each cell of a density scenario, by the estimator's label, its MISE or its seconds."""

    scenario: DensityScenario
    scores: list[dict[str, Estimate]]

    @property
    def metric(self) -> str:
        """The summary's column for the scores."""
        return "mise" if self.scenario.settings.measure == "error" else "seconds"

    def best_cell(self, label: str) -> int:
        """The index of the cell where an estimator's score is least."""
        return int(np.argmin([scores[label].value for scores in self.scores]))

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row per estimator and cell."""
        rows, baseline = [], self.scenario.baseline
        for cell, scores in zip(self.scenario.cells, self.scores, strict=True):
            context = _context(cell)
            for label, score in scores.items():
                ratio = (score / scores[baseline]).columns("ratio") if baseline else {}
                rows.append(
                    {"estimator": label, **point_columns(cell.point), **score.columns(self.metric), **ratio, **context}
                )
        return pd.DataFrame(rows)


def compare_densities(scenario: DensityScenario, threads: int, progress: bool | None) -> DensityComparison:
    """Run `scenario`. Errors are found on `threads` threads; times are those of one thread, with no other at work."""
    is_timed, scores = scenario.settings.measure == "time", []
    summarise = Estimate.geometric_mean if is_timed else Estimate.mean
    hidden = None if progress is None else not progress
    with tqdm(total=scenario.runs, desc=scenario.name, unit="run", leave=False, disable=hidden) as bar:
        for cell in scenario.cells:
            found = np.empty((len(cell.estimators), cell.settings.runs))
            for run, outcome in enumerate(_times(cell) if is_timed else _squared_errors(cell, threads)):
                found[:, run] = outcome
                bar.update()
            with np.errstate(invalid="ignore"):  # A single run has no replicates.
                scores.append(dict(zip(cell.estimators, map(summarise, found), strict=True)))
    return DensityComparison(scenario, scores)
