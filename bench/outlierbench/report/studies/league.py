"""The league: every filter, tuned, on every kind of contamination."""

from outlierbench.experiments.comparison import Comparison
from outlierbench.report.study import Study
from outlierbench.report.tables import TextTable, number
from outlierbench.report.tracking_figures import tracking_figures


def _winners(comparison: Comparison) -> TextTable:
    rows = []
    for case, results in comparison.summary.groupby("case", sort=False):
        ranked = results.dropna(subset="rank").sort_values("rank")
        metric, least = ranked["ranked_by"].iloc[0], ranked.loc[ranked["trmse_pos"].idxmin()]
        worst = ranked[ranked["filter"] != "ckf"].sort_values("lost").iloc[-1]
        rows.append(
            (
                case,
                "median" if metric == "median_pos" else "TRMSE",
                ", ".join(ranked["filter"][ranked["best"]]),
                f"{least['filter']}, {number(least['trmse_pos'])} m",
                f"{worst['filter']}, {100 * worst['lost']:.1f}%",
            )
        )
    header = "Case", "Ranked by", "Best, then those tied with it", "Least TRMSE", "Robust filter with most lost tracks"
    return TextTable(header, rows, labels=5)


def reproduce(study: Study) -> str:
    """Write the league's tables and figures, and return its section of the results page."""
    league = study.compare("league")
    study.save_comparison("league", league)
    figures = tracking_figures(league)
    study.save_figures(figures)
    scenario = league.scenario
    return "\n\n".join(
        [
            "## The league: every filter on every contamination",
            f"The radar model, {scenario.runs:,} runs of {scenario.steps} steps. "
            f"In each case every filter's constants were tuned with {scenario.tuning.budget} tries "
            f"on {scenario.tuning.runs:,} other runs. "
            "[league/league.md](league/league.md) has every metric and the constants chosen.",
            _winners(league).markdown(),
            *(
                study.picture(name, name.replace("-", " ").capitalize())
                for name in figures
                if name != "error-over-time"
            ),
        ]
    )
