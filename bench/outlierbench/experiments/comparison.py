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

from outlierbench.errors import InputError
from outlierbench.experiments.findings import Curve, Panel, TrackingFindings
from outlierbench.experiments.memory import NOTHING, Memory
from outlierbench.experiments.metrics import Score, compile_tally
from outlierbench.experiments.runner import Trial, run_trials, trials_of
from outlierbench.experiments.team import Team
from outlierbench.experiments.tracking import Cell, TrackingScenario
from outlierbench.experiments.tuning import free_ranges, tune
from outlierbench.filters.base import FILTERS, Choice
from outlierbench.threads import in_order, interruptibly

MAX_CURVE_POINTS = 50_000_000
"""Cells times filters times steps."""
_MAX_PANELS = 16
_ROWS_PER_BLOCK = 2**16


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


def _rows(cell: Cell, scores: dict[str, Score], baseline: str | None, metric: str) -> list[dict[str, Any]]:
    ranked_by = "median_pos" if any(score.is_dominated for score in scores.values()) else metric
    figure = {label: score.figure(ranked_by) for label, score in scores.items()}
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
            "ranked_by": ranked_by,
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

    @property
    def metric(self) -> str:
        """The column that ranks a cell, unless a few runs dominate it."""
        return "rmse_pos" if self.scenario.tuning.metric == "rmse_pos" else "trmse_pos"

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row per filter and cell."""
        cells = zip(self.scenario.cells, self.scores, strict=True)
        return pd.DataFrame(
            [row for cell, scores in cells for row in _rows(cell, scores, self.scenario.baseline, self.metric)]
        )

    def over_time(self) -> Iterator[pd.DataFrame]:
        """In blocks, a row per filter, cell and step, with the position RMSE and the NEES."""
        scores = [score for scores in self.scores for score in scores.values()]
        labels, steps = self.summary[["filter", *self.scenario.sweep]], [len(score.rmse_over_time) for score in scores]
        for rows in np.split(np.arange(len(steps)), np.flatnonzero(np.diff(np.cumsum(steps) // _ROWS_PER_BLOCK)) + 1):
            block = labels.iloc[np.repeat(rows, [steps[row] for row in rows])].reset_index(drop=True)
            yield block.assign(
                step=np.concatenate([np.arange(1, steps[row] + 1) for row in rows]),
                rmse_pos=np.concatenate([scores[row].rmse_over_time for row in rows]),
                nees=np.concatenate([scores[row].nees_over_time for row in rows]),
            )

    def _panel(self, index: int) -> Panel:
        cell, scores = self.scenario.cells[index], self.scores[index].items()
        return Panel(
            cell=index,
            dt=cell.model.dt,
            nees_band=nees_band(cell.model.n, cell.settings.runs),
            rmse={label: Curve.thinned(score.rmse_over_time) for label, score in scores},
            nees={label: Curve.thinned(score.nees_over_time) for label, score in scores if not self.scenario.sweep},
        )

    @functools.cached_property
    def findings(self) -> TrackingFindings:
        """For tables and figures. A unit is named only if all the cells' models agree on it."""
        scenario, models = self.scenario, [cell.model for cell in self.scenario.cells]
        shown = np.unique(np.linspace(0, len(models) - 1, _MAX_PANELS).round().astype(int))
        units = models[0].system.units.items()
        return TrackingFindings(
            sweep=scenario.sweep,
            baseline=scenario.baseline,
            columns=self.summary.to_dict("list"),
            filters=scenario.filters,
            known_filters={part.name: part.reference for part in FILTERS},
            metric=self.metric,
            groups=list(dict.fromkeys(group for model in models for group in model.groups)),
            units={key: unit for key, unit in units if all(model.system.units.get(key) == unit for model in models)},
            has_position=any(model.system.position for model in models),
            points=[point_columns(cell.point) for cell in scenario.cells],
            cell_of_row=[index for index, scores in enumerate(self.scores) for _ in scores],
            panels=[self._panel(int(index)) for index in shown],
        )


def check_size(scenario: TrackingScenario) -> None:
    """Refuse sizes that are each within their limit but together too much to hold."""
    if (points := sum(cell.settings.steps * len(cell.choices) for cell in scenario.cells)) > MAX_CURVE_POINTS:
        raise InputError(f"cells × filters × steps: {points:,}; the limit is {MAX_CURVE_POINTS:,}")
    for cell in scenario.cells:
        Trial(cell, cell.choices, cell.settings.runs)


def _prepare(wanted: list[tuple[Cell, Choice]], team: Team) -> None:
    """Compile each combination of parts once. A cluster's workers compile for themselves."""
    interruptibly(compile_tally)
    kinds = {(cell.model.part, cell.world.noise.part, choice.part): (cell, choice) for cell, choice in wanted}
    for cell, choice in kinds.values() if team is team.local else ():
        interruptibly(Trial(cell, [choice], 1).prepare)


def _train(wanted: list[tuple[Cell, Choice]], threads: int, progress: bool | None) -> None:
    """Do the filters' trainings side by side, each once. An error or Ctrl-C stops them all."""
    trainings: dict[Hashable, Iterator[None]] = {}
    for cell, choice in wanted:
        if not choice.part.uses_model:
            trainings |= interruptibly(functools.partial(choice.part.trainings, cell.model, choice.arguments, progress))
    stop = threading.Event()

    def work(training: Iterator[None]) -> None:
        try:
            while not stop.is_set():
                next(training)
        except StopIteration:
            return
        except BaseException:
            stop.set()
            raise

    try:
        list(in_order(work, trainings.values(), threads, len(trainings)))
    finally:
        stop.set()


def _teams(team: Team) -> list[tuple[Team, bool]]:
    """Each team, and whether its filters use the model. Those that learn stay here, where their networks are."""
    return [(team, True), (team.local, False)]


def _tuned(scenario: TrackingScenario, team: Team, memory: Memory, bar: tqdm) -> TrackingScenario:
    """`scenario` with the chosen constants in place of the request to tune."""
    pairs = {
        ("tuning", index, choice.label): (cell, choice)
        for index, cell in enumerate(scenario.cells)
        for choice in cell.choices
        if free_ranges(cell, choice, scenario.tuning)
    }
    found = {place: json.loads(saved["constants"].item()) for place in pairs if (saved := memory.recall(place))}
    bar.total += (len(pairs) - len(found)) * scenario.tuning.budget * scenario.tuning.runs
    _prepare([pair for place, pair in pairs.items() if place not in found], team)
    bar.set_description(f"{scenario.name}: tuning")
    for crew, uses_model in _teams(team):
        places = [key for key, pair in pairs.items() if key not in found and pair[1].part.uses_model == uses_model]
        for position, constants in tune([pairs[place] for place in places], scenario.tuning, crew, bar.update):
            memory.keep(places[position], {"constants": json.dumps(constants)})
            found[places[position]] = constants
    tuned = [{"filter": place[2], "cell": cell.point, "constants": found[place]} for place, (cell, _) in pairs.items()]
    return scenario.with_overrides({"tune": False, "tuned": tuned})


def _scores(
    scenario: TrackingScenario, team: Team, memory: Memory, bar: tqdm, progress: bool | None
) -> list[dict[str, Score]]:
    found: dict[tuple[int, str], Score] = {}
    missing: dict[int, list[Choice]] = {}
    for index, cell in enumerate(scenario.cells):
        for choice in cell.choices:
            if saved := memory.recall(("score", index, choice.label), cell.tuned[choice.label]):
                found[index, choice.label] = Score.from_arrays(saved, cell.model.groups)
                bar.total -= cell.settings.runs
            else:
                missing.setdefault(index, []).append(choice)
    memory.tell()
    wanted = [(scenario.cells[index], choice) for index, choices in missing.items() for choice in choices]
    _prepare(wanted, team)
    bar.set_description(scenario.name)
    _train(wanted, team.local.threads, progress)
    for crew, uses_model in _teams(team):
        trials, places = [], []
        for index, choices in missing.items():
            cell, own = scenario.cells[index], [choice for choice in choices if choice.part.uses_model == uses_model]
            trials += trials_of(cell, own, cell.settings.runs)
            places += [(index, choice.label) for choice in own]
        for (index, label), score in zip(places, run_trials(trials, crew, bar.update), strict=True):
            memory.keep(("score", index, label), score.to_arrays(), scenario.cells[index].tuned[label])
            found[index, label] = score
    return [
        {each.label: found[index, each.label] for each in cell.choices} for index, cell in enumerate(scenario.cells)
    ]


def compare(scenario: TrackingScenario, team: Team, progress: bool | None, memory: Memory = NOTHING) -> Comparison:
    """Run `scenario`. After tuning, the result's scenario holds the chosen constants in place of the request."""
    total = sum(cell.settings.runs * len(cell.choices) for cell in scenario.cells)
    hidden = None if progress is None else not progress
    with tqdm(
        total=total, desc=f"{scenario.name}: compiling", unit="run", unit_scale=True, leave=False, disable=hidden
    ) as bar:
        if scenario.settings.tune:
            scenario = _tuned(scenario, team, memory, bar)
        return Comparison(scenario, _scores(scenario, team, memory, bar, progress))
