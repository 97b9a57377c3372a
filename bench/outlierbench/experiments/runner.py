"""Simulating, filtering and scoring runs in chunks, on all cores."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outlierbench.errors import InputError
from outlierbench.experiments.metrics import Score, Tally, group_count
from outlierbench.experiments.scoring import ChunkScore, Scorer
from outlierbench.experiments.tracking import Cell
from outlierbench.filters.base import Batch, Choice, filter_key, worker_of
from outlierbench.filters.external import ONE_AT_A_TIME
from outlierbench.models.clock import Clock, make_clock
from outlierbench.models.simulation import REPORTED, simulator_of
from outlierbench.threads import in_order, per_thread

_FLOATS_PER_CHUNK = 2**23
_MAX_FLOATS_PER_RUN = 2**28
_SLOW_CHUNK = 32  # Runs, where a filter takes them one at a time: enough chunks for all threads.


@dataclass(frozen=True)
class Trial:
    """Some filters on the first `runs` runs of a cell. Each `purpose` has runs of its own."""

    cell: Cell
    choices: Sequence[Choice]
    runs: int
    purpose: str = REPORTED

    @functools.cached_property
    def widths(self) -> dict[str, int]:
        """Components per step of each array. Tuning needs no covariances or weights."""
        n, m, is_reported = self.cell.model.n, self.cell.model.m, self.purpose == REPORTED
        return {
            "states": n,
            "measurements": m,
            "labels": m,
            "means": n,
            "covs": n * n * is_reported,
            "weights": m * is_reported,
        }

    @functools.cached_property
    def chunk_runs(self) -> int:
        """A power of two that depends on the scenario alone, never on the number of threads."""
        steps = self.cell.settings.steps
        floats = steps * sum(self.widths.values())
        if floats > _MAX_FLOATS_PER_RUN:
            raise InputError(
                f"steps: expected at most {_MAX_FLOATS_PER_RUN * steps // floats:,} for a model of this size"
            )
        most = _SLOW_CHUNK if any(choice.part.runs_together == 1 for choice in self.choices) else group_count(steps)
        return min(group_count(steps), most, 1 << max(1, _FLOATS_PER_CHUNK // floats).bit_length() - 1)

    @functools.cached_property
    def clock(self) -> Clock:
        """The filters' clock."""
        return make_clock(self.cell.model, self.cell.settings.steps)

    def prepare(self) -> None:
        """Compile everything, so that a mistake in a user's part shows before any work."""
        simulator_of(self.cell.world, self.cell.settings.steps)
        for choice in self.choices:
            if choice.part.uses_model:  # A filter that learns has nothing to compile, and is not trained yet.
                worker_of(self.cell.model, choice)


def _arrays(trial: Trial, runs: int) -> dict[str, np.ndarray]:
    """This thread's arrays (runs, steps, ·), with runs adjacent in memory as lanes want them."""
    steps, size = trial.cell.settings.steps, min(trial.chunk_runs, trial.runs)
    store: dict[str, Any] = per_thread("chunk arrays", dict)
    shape = steps, size, trial.widths
    if store.get("shape") != shape:
        store.clear()
        arrays = {name: np.full((steps, width, size), 0.0).transpose(2, 0, 1) for name, width in trial.widths.items()}
        store.update(shape=shape, arrays=arrays | {"failed": np.zeros((size, 1, 1))})
    return {name: array[:runs] for name, array in store["arrays"].items()}


def _run_chunk(task: tuple[Trial, int]) -> tuple[Trial, int, list[ChunkScore]]:
    trial, first = task
    cell, settings = trial.cell, trial.cell.settings
    arrays = _arrays(trial, min(trial.chunk_runs, trial.runs - first))
    states, labels = arrays.pop("states"), arrays.pop("labels")
    simulator_of(cell.world, settings.steps).fill(
        settings.seed, trial.purpose, first, states, arrays["measurements"], labels
    )
    batch = Batch(clock=trial.clock, key=filter_key(settings.seed, trial.purpose), first_run=first, **arrays)
    scorer = per_thread(("scorer", cell.model), lambda: Scorer(cell.model))
    scores = []
    for choice in trial.choices:
        worker = worker_of(cell.model, choice)
        batch.outliers = labels if choice.part.reference else labels[:, :, :0]
        # Processor time leaves out waiting for the GIL, but would miss another library's own threads.
        now = time.thread_time if choice.part.is_compiled else time.perf_counter
        with contextlib.nullcontext() if choice.part.is_compiled else ONE_AT_A_TIME:
            began = now()
            worker(batch)
            seconds = now() - began
        scores.append(scorer(batch, states, labels, seconds))
    return trial, first, scores


def run_trials(trials: Sequence[Trial], threads: int, advance: Callable[[int], object]) -> Iterator[list[Score]]:
    """Yield each trial's scores, a filter at a time. `advance` is told of every run that a filter finishes."""
    tasks = ((trial, first) for trial in trials for first in range(0, trial.runs, trial.chunk_runs))
    for trial, first, chunks in in_order(_run_chunk, tasks, threads):
        settings, runs = trial.cell.settings, min(trial.chunk_runs, trial.runs - first)
        if first == 0:
            names = list(trial.cell.model.groups)
            tallies = [Tally(trial.runs, settings.steps, names, settings.lost_distance) for _ in trial.choices]
        for tally, chunk in zip(tallies, chunks, strict=True):
            tally.add(first, chunk)
        advance(runs * len(chunks))
        if first + runs == trial.runs:
            yield [tally.score(trial.cell.world.noise.has_labels) for tally in tallies]
