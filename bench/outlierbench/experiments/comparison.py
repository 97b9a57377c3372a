"""A whole tracking experiment: tune if asked, run every cell, and say which filters are best in each."""

import functools
import json
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri
from tqdm.auto import tqdm

from outlierbench.experiments.intervals import Estimate
from outlierbench.experiments.metrics import Score
from outlierbench.experiments.runner import Trial, run_trials
from outlierbench.experiments.tracking import Cell, TrackingScenario
from outlierbench.experiments.tuning import free_ranges, tune
from outlierbench.threads import share


def nees_band(n: int, runs: int) -> tuple[float, float]:
    """Where a consistent filter's NEES, averaged over runs, lies at 95% of the steps."""
    return float(chdtri(n * runs, 0.975) / runs), float(chdtri(n * runs, 0.025) / runs)


def point_columns(point: dict[str, Any]) -> dict[str, Any]:
    """A cell's swept values for a table: a list or table becomes its text."""
    return {key: json.dumps(value) if isinstance(value, (list, dict)) else value for key, value in point.items()}


def _metrics(cell: Cell, score: Score) -> dict[str, Any]:
    low, high = nees_band(cell.model.n, cell.settings.runs)
    nees = score.nees_over_time[~np.isnan(score.nees_over_time)]
    columns: dict[str, Any] = {}
    for group, estimate in score.trmse.items():
        columns |= estimate.columns(f"trmse_{group}")
    columns |= score.rmse.columns("rmse_pos") | score.median.columns("median_pos") | score.p95.columns("p95_pos")
    columns |= {"nees": nees.mean() if nees.size else np.nan, "nees_band_lo": low, "nees_band_hi": high}
    columns["nees_in_band"] = ((low <= nees) & (nees <= high)).mean() if nees.size else np.nan
    return columns | {"lost": score.lost, "precision": score.precision, "recall": score.recall}


def _rows(cell: Cell, scores: dict[str, Score], baseline: str | None) -> list[dict[str, Any]]:
    by_median = any(score.is_dominated for score in scores.values())
    figure: dict[str, Estimate] = {
        label: score.median if by_median else score.trmse["pos"] for label, score in scores.items()
    }
    rivals = [choice.label for choice in cell.choices if not choice.part.reference]
    rivals.sort(key=lambda label: (scores[label].failed > 0, figure[label].value))
    rows = []
    for choice in cell.choices:
        label, score = choice.label, scores[choice.label]
        row = {"filter": label, **point_columns(cell.point), **_metrics(cell, score)}
        if baseline:
            row |= (score.trmse["pos"] / scores[baseline].trmse["pos"]).columns("ratio")
            row |= (score.median / scores[baseline].median).columns("median_ratio")
        is_eligible = label in rivals and not score.failed
        row |= {
            "failed": score.failed,
            "seconds": score.seconds,
            "rank": rivals.index(label) + 1 if label in rivals else np.nan,
            "ranked_by": "median_pos" if by_median else "trmse_pos",
            "best": is_eligible and not (figure[label] / figure[rivals[0]]).interval[0] > 1,
            "dominated": score.is_dominated,
            "reference": choice.part.reference,
        }
        if cell.settings.tuned:
            row["tuned"] = ",".join(f"{key}={value:.12g}" for key, value in cell.tuned[label].items()) or np.nan
        rows.append(row)
    return rows


@dataclass(frozen=True)
class Comparison:
    """The scores of a tracking scenario: for each cell, by the filter's label."""

    scenario: TrackingScenario
    scores: list[dict[str, Score]]

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row per filter and cell."""
        cells = zip(self.scenario.cells, self.scores, strict=True)
        return pd.DataFrame([row for cell, scores in cells for row in _rows(cell, scores, self.scenario.baseline)])

    @functools.cached_property
    def over_time(self) -> pd.DataFrame:
        """A row per filter, cell and step, with the position RMSE and the NEES."""
        tables = []
        for cell, scores in zip(self.scenario.cells, self.scores, strict=True):
            step = np.arange(1, cell.settings.steps + 1)
            for label, score in scores.items():
                curves = {"step": step, "rmse_pos": score.rmse_over_time, "nees": score.nees_over_time}
                tables.append(pd.DataFrame({"filter": label, **point_columns(cell.point), **curves}))
        return pd.concat(tables, ignore_index=True)


def _train(cells: list[Cell], threads: int, progress: bool | None) -> None:
    """Do the filters' trainings side by side, each once. An error or Ctrl-C stops them all."""
    trainings: dict[Hashable, Iterator[None]] = {}
    for cell in cells:
        for choice in cell.choices:
            trainings |= choice.part.trainings(cell.model, choice.arguments, progress)
    stop = threading.Event()

    def work(training: Iterator[None]) -> None:
        try:
            for _ in training:
                if stop.is_set():
                    return
        except BaseException:
            stop.set()
            raise

    try:
        share(work, trainings.values(), threads)
    finally:
        stop.set()


def compare(scenario: TrackingScenario, threads: int, progress: bool | None) -> Comparison:
    """Run `scenario`. After tuning, the result's scenario holds the chosen constants in place of the request."""
    to_tune = [
        (cell, choice)
        for cell in scenario.cells
        for choice in cell.choices
        if free_ranges(cell, choice, scenario.tuning)
    ]
    to_tune *= scenario.settings.tune
    trials = [Trial(cell, cell.choices, cell.settings.runs) for cell in scenario.cells]
    total = (
        sum(trial.runs * len(trial.choices) for trial in trials)
        + len(to_tune) * scenario.tuning.budget * scenario.tuning.runs
    )
    hidden = None if progress is None else not progress
    with tqdm(
        total=total, desc=f"{scenario.name}: compiling", unit="run", unit_scale=True, leave=False, disable=hidden
    ) as bar:
        for trial in {(trial.cell.model.part, trial.cell.world.noise.part): trial for trial in trials}.values():
            trial.prepare()
        bar.set_description(scenario.name)
        _train(scenario.cells, threads, progress)
        if scenario.settings.tune:
            tuned = [
                {
                    "filter": choice.label,
                    "cell": cell.point,
                    "constants": tune(cell, choice, scenario.tuning, threads, bar.update),
                }
                for cell, choice in to_tune
            ]
            scenario = scenario.with_overrides({"tune": False, "tuned": tuned})
            trials = [Trial(cell, cell.choices, cell.settings.runs) for cell in scenario.cells]
        results = zip(trials, run_trials(trials, threads, bar.update), strict=True)
        scores = [
            {choice.label: score for choice, score in zip(trial.choices, found, strict=True)}
            for trial, found in results
        ]
    return Comparison(scenario, scores)
