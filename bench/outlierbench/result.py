"""A run and its result, which joins an experiment's numbers to its tables, figures and folder."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from outlierbench.errors import InputError
from outlierbench.experiments import findings, folders
from outlierbench.experiments.comparison import Comparison
from outlierbench.experiments.density_comparison import DensityComparison, compare_densities
from outlierbench.experiments.density_scenario import DensityScenario
from outlierbench.experiments.execution import check_size, compare
from outlierbench.experiments.identity import Identity
from outlierbench.experiments.memory import NOTHING, Memory
from outlierbench.experiments.scenario import Scenario
from outlierbench.experiments.store import Store
from outlierbench.experiments.team import Team
from outlierbench.experiments.tracking import TrackingScenario
from outlierbench.files import Content, write_together
from outlierbench.report.saved import figures_of, report_files, table_of
from outlierbench.report.tables import csv_blocks

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """`summary` is the table of summary.csv, and `scenario` repeats the run, tuned constants included."""

    def __init__(self, comparison: Comparison | DensityComparison, run: list[str], provenance: dict[str, Any]) -> None:
        self.scenario, self.summary = comparison.scenario, comparison.summary.copy()
        self._comparison, self._run, self._provenance = comparison, run, provenance

    @functools.cached_property
    def over_time(self) -> pd.DataFrame:
        """Of a tracking scenario: a row per filter, cell and step, with `rmse_pos` and `nees`."""
        if not isinstance(self._comparison, Comparison):
            raise AttributeError("a density scenario has no curves over time")
        return pd.concat(self._comparison.over_time(), ignore_index=True)

    def __repr__(self) -> str:
        return table_of(self._comparison.findings, brief=True).text()

    def _repr_markdown_(self) -> str:
        return table_of(self._comparison.findings, brief=True).markdown()

    def plot(self) -> dict[str, "Figure"]:
        """The figures that suit the result, by name, as pyplot figures."""
        from matplotlib import pyplot

        return figures_of(self._comparison.findings, pyplot.figure)

    def save(self, folder: str | os.PathLike[str] | None = None, *, force: bool = False) -> Path:
        """Write tables, figures and the scenario to `folder`, by default a new one under results/runs.

        A folder that holds a different run is refused unless `force` is set.
        """
        comparison = self._comparison
        with folders.claimed(None if folder is None else Path(folder), self.scenario.name, self._run, force) as path:
            files: dict[str, Content] = {findings.FILE: comparison.findings.to_json()}
            files |= report_files(comparison.findings) | {"scenario.toml": self.scenario.to_toml().encode()}
            if isinstance(comparison, Comparison):
                files["over-time.csv"] = csv_blocks(comparison.over_time(), self._provenance["threads"])
            folders.write_folder(path, files, self._run, self._provenance, force)
        return path


class Run:
    """A scenario of any kind, checked and about to be computed, on `threads` threads or a `scheduler`'s workers."""

    def __init__(self, scenario: Scenario, threads: int, progress: bool | None, scheduler: str | None) -> None:
        if isinstance(scenario, TrackingScenario):
            check_size(scenario)
        elif scheduler and isinstance(scenario, DensityScenario) and scenario.settings.measure == "time":
            raise InputError(f"--scheduler: {scenario.name} measures time, which is done on one thread of this machine")
        self._scenario, self._identity = scenario, Identity(scenario)
        self._local, self._progress, self._scheduler = Team(threads), progress, scheduler

    def _team(self) -> contextlib.AbstractContextManager[Team]:
        if self._scheduler is None:
            return contextlib.nullcontext(self._local)
        from outlierbench.experiments.cluster import connect

        return connect(self._scheduler, self._scenario, self._local)

    def _result(self, team: Team, memory: Memory) -> Result:
        experiment: Any = compare if isinstance(self._scenario, TrackingScenario) else compare_densities
        comparison = experiment(self._scenario, team, self._progress, memory)
        provenance = team.environment() | {"plugins": self._identity.plugins}
        if comparison.scenario is not self._scenario:  # Its scenario.toml is the same run by other names.
            provenance["run_as_tuned"] = Identity(comparison.scenario).run
        return Result(comparison, self._identity.run, provenance)

    def compute(self) -> Result:
        """Compute everything, and write nothing."""
        with self._team() as team:
            return self._result(team, NOTHING)

    @contextlib.contextmanager
    def in_folder(self, out: Path | None, force: bool, fresh: bool) -> Iterator[tuple[Result, Path]]:
        """Compute what `out` lacks, saving each cell there. The folder stays locked while the caller saves the rest.

        Without `out` it is one under results/runs, and takes what the others there have.
        """
        with self._team() as team, folders.claimed(out, self._scenario.name, self._identity.run, force) as folder:
            for path in folders.cell_files(folder) if fresh else ():
                path.unlink()
            earlier = [] if out or fresh else sorted(set(folders.RUNS.iterdir()) - {folder}, reverse=True)
            yield self._result(team, Store(folder, self._identity, team.environment(), earlier)), folder


def redraw(folder: Path) -> str:
    """Write a saved run's tables and figures again, and give its table for a terminal."""
    findings.read_findings(folder)  # A folder that is no run's is left without even a lock file.
    with folders.locked(folder):
        saved = findings.read_findings(folder)
        try:
            files = report_files(saved)
        except LookupError as error:
            raise InputError(f"{folder / findings.FILE} is damaged: it lacks {error}") from None
        write_together({folder / name: content for name, content in files.items()})
    return table_of(saved, brief=True).text()
