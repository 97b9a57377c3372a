"""The tables and figures of a run's folder, for findings of either kind."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from outlierbench.experiments.findings import AnyFindings, TrackingFindings
from outlierbench.report.density_table import density_table
from outlierbench.report.tables import TextTable, table_files
from outlierbench.report.tracking_table import tracking_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def table_of(findings: AnyFindings, brief: bool) -> TextTable:
    """A `brief` one fits a terminal."""
    if isinstance(findings, TrackingFindings):
        return tracking_table(findings, brief)
    return density_table(findings, brief)


def figures_of(findings: AnyFindings, new_figure: Callable[..., "Figure"]) -> dict[str, "Figure"]:
    """By file name."""
    from outlierbench.report.density_figures import density_figures
    from outlierbench.report.tracking_figures import tracking_figures

    if isinstance(findings, TrackingFindings):
        return tracking_figures(findings, new_figure)
    return density_figures(findings, new_figure)


def report_files(findings: AnyFindings) -> dict[str, bytes]:
    """All tables and figures, by file name."""
    from matplotlib.figure import Figure

    from outlierbench.report.style import figure_files

    tables = table_files("summary", findings.summary, table_of(findings, brief=False))
    return tables | figure_files(figures_of(findings, Figure))
