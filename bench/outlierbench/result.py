"""The result of a run, which joins an experiment's numbers to its tables and figures."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from outlierbench.experiments import folders
from outlierbench.experiments.comparison import Comparison, compare
from outlierbench.experiments.density_comparison import compare_densities
from outlierbench.experiments.density_scenario import DensityScenario
from outlierbench.experiments.scenario import Scenario
from outlierbench.experiments.tracking import TrackingScenario
from outlierbench.report.density_table import density_table
from outlierbench.report.tables import TextTable, csv_bytes, table_files
from outlierbench.report.tracking_table import tracking_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """`summary` is the table of summary.csv, and `scenario` repeats the run, tuned constants included."""

    def __init__(self, requested: Scenario, scenario: Scenario, summary: pd.DataFrame, threads: int) -> None:
        self.scenario, self.summary = scenario, summary
        self._run = list(dict.fromkeys(map(folders.run_identity, (requested, scenario))))
        self._provenance = folders.environment(threads) | {"plugins": folders.plugin_hashes(scenario)}

    def _table(self, brief: bool) -> TextTable:
        raise NotImplementedError

    def _figures(self, new_figure: Callable[..., "Figure"]) -> dict[str, "Figure"]:
        raise NotImplementedError

    def _further_files(self) -> dict[str, bytes]:
        return {}

    def __repr__(self) -> str:
        return self._table(brief=True).text()

    def _repr_markdown_(self) -> str:
        return self._table(brief=True).markdown()

    def plot(self) -> dict[str, "Figure"]:
        """The figures that suit the result, by name, as pyplot figures."""
        from matplotlib import pyplot

        return self._figures(pyplot.figure)

    def save(self, folder: str | os.PathLike[str] | None = None, *, force: bool = False) -> Path:
        """Write tables, figures and the scenario to `folder`, by default a new one under results/runs.

        A folder that holds a different run is refused unless `force` is set.
        """
        from matplotlib.figure import Figure

        from outlierbench.report.style import figure_files

        path = folders.new_folder(self.scenario.name) if folder is None else Path(folder)
        folders.check_folder(path, self._run[0], force)
        files = table_files("summary", self.summary, self._table(brief=False)) | self._further_files()
        files |= {"scenario.toml": self.scenario.to_toml().encode()} | figure_files(self._figures(Figure))
        folders.write_folder(path, files, self._run, self._provenance, force)
        return path


class TrackingResult(Result):
    """The result of a tracking scenario."""

    def __init__(self, requested: TrackingScenario, threads: int, progress: bool | None) -> None:
        self._comparison: Comparison = compare(requested, threads, progress)
        super().__init__(requested, self._comparison.scenario, self._comparison.summary.copy(), threads)

    @property
    def over_time(self) -> pd.DataFrame:
        """A row per filter, cell and step, with `rmse_pos` and `nees`."""
        return self._comparison.over_time

    def _table(self, brief: bool) -> TextTable:
        return tracking_table(self._comparison, brief)

    def _figures(self, new_figure: Callable[..., "Figure"]) -> dict[str, "Figure"]:
        from outlierbench.report.tracking_figures import tracking_figures

        return tracking_figures(self._comparison, new_figure)

    def _further_files(self) -> dict[str, bytes]:
        return {"over-time.csv": csv_bytes(self.over_time)}


class DensityResult(Result):
    """The result of a density scenario."""

    def __init__(self, scenario: DensityScenario, threads: int, progress: bool | None) -> None:
        self._comparison = compare_densities(scenario, threads, progress)
        super().__init__(scenario, scenario, self._comparison.summary.copy(), threads)

    def _table(self, brief: bool) -> TextTable:
        return density_table(self._comparison, brief)

    def _figures(self, new_figure: Callable[..., "Figure"]) -> dict[str, "Figure"]:
        from outlierbench.report.density_figures import density_figures

        return density_figures(self._comparison, new_figure)


_RESULTS: dict[type[Scenario], Callable[[Any, int, bool | None], Result]] = {
    TrackingScenario: TrackingResult,
    DensityScenario: DensityResult,
}


def compute(scenario: Scenario, threads: int, progress: bool | None) -> Result:
    """Run a scenario of any kind."""
    return _RESULTS[type(scenario)](scenario, threads, progress)
