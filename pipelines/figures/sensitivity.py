"""ln B as the bounds of a prior move."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipelines.figures.style import COLOURS, COLUMN, PAGE, figure, plain, styled
from pipelines.results.labels import latex
from pipelines.results.statistics import JEFFREYS_SCALE
from pipelines.tables.sensitivity import Outcome, Sensitivity

SIDES = {"lower bound": COLOURS[0], "upper bound": COLOURS[1]}
PANELS_PER_ROW = 3


def moved(study: Sensitivity) -> dict[str, list[Outcome]]:
    """Return the outcomes of moved bounds, by parameter."""
    by_parameter: dict[str, list[Outcome]] = {}
    for row in study.outcomes:
        if row.kind in SIDES and row.method != "failed":
            by_parameter.setdefault(row.parameter, []).append(row)
    return by_parameter


@styled
def sensitivity_figure(studies: Sequence[Sensitivity]) -> Figure:
    """Draw one panel for each parameter of each study, with a curve for either bound."""
    panels = [(study, name, rows) for study in studies for name, rows in moved(study).items()]
    across = 2 if len(panels) == 4 else min(len(panels), PANELS_PER_ROW)
    down = math.ceil(len(panels) / across)
    drawing = figure(1.2 * COLUMN if across == 1 else PAGE, 0.4 + 2.2 * down)
    for index, (study, name, rows) in enumerate(panels):
        axes = drawing.add_subplot(down, across, index + 1, xscale=rows[0].scale)
        _panel(axes, study.outcomes[0].log_bayes, rows)
        axes.set(
            xlabel=f"Place of the bound on ${latex(name)}$",
            ylabel=rf"$\ln B$ against {plain(study.against, 20)}",
        )
        several = len({study.data for study in studies}) > 1
        axes.set_title(plain(f"{study.model}, {study.data}" if several else study.model, 40), fontsize=9)
    sides = [side for side in SIDES if any(row.kind == side for *_, rows in panels for row in rows)]
    handles = [Line2D([], [], color=SIDES[side], marker="o", markersize=3) for side in sides]
    handles.append(Line2D([], [], color="k", marker="s", markersize=4, linestyle=":", linewidth=0.7))
    labels = [*(f"{side.capitalize()} moved" for side in sides), "As stated"]
    drawing.legend(handles, labels, loc="outside lower center", ncols=3)
    return drawing


def _panel(axes: Axes, stated: float, rows: list[Outcome]) -> None:
    axes.axhline(stated, color="k", linestyle=":", linewidth=0.7)
    for side, colour in SIDES.items():
        if own := [row for row in rows if row.kind == side]:
            points = [(row.bound, row.log_bayes, row.log_bayes_err) for row in own if not row.is_bound]
            x, y, error = zip(*sorted([*points, (own[0].stated_bound, stated, 0.0)]), strict=True)
            axes.errorbar(x, y, error, color=colour, marker="o", markersize=3, elinewidth=0.7)
            axes.plot(own[0].stated_bound, stated, "s", color="k", markersize=4, zorder=4)
            for row in (row for row in own if row.is_bound):
                axes.plot(row.bound, row.log_bayes, "v", color=colour, markerfacecolor="white")
    lo, hi = axes.get_ylim()
    axes.set_ylim(max(min(lo, stated - 0.5), stated - 12), max(hi, stated + 0.5))
    lo, hi = axes.get_ylim()
    for threshold in (sign * start for start, _ in JEFFREYS_SCALE[1:] for sign in (-1, 1)):
        if lo < threshold < hi:
            axes.axhline(threshold, color="#cccccc", linewidth=0.5, zorder=0)
