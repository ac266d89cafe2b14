"""Posteriors of the number of e-folds and of the reheating energy."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipelines.figures import density
from pipelines.figures.style import COLOURS, PAGE, figure, plain, styled
from pipelines.results.labels import latex
from pipelines.tables.ranking import Ranking, Row

QUANTITIES = {"delta_N_star": "$N_*$", "log10_E_reh": f"${latex('log10_E_reh')}$"}


@styled
def reheating_figure(ranking: Ranking, rows: list[Row]) -> Figure:
    """Draw N* and the reheating energy for `rows`, and their average over all models of the ranking."""
    drawing = figure(PAGE, 2.7)
    names = [name for name in QUANTITIES if any(name in row.moments for row in rows)]
    for axes, name in zip(drawing.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        curves = [
            (row.result.posterior[name], row.result.posterior["weight"], {"color": colour})
            for row, colour in zip(rows, COLOURS, strict=False)
            if name in row.moments
        ]
        if len(rows) > 1:
            curves.append((*ranking.mixture(name), {"color": "k", "linestyle": "--"}))
        for column, weight, look in curves:
            column = np.abs(column) if name == "delta_N_star" else column
            if len(column) and density.varies(column, weight):
                x, y = density.curve(column, weight)
                axes.plot([x[0], *x, x[-1]], [0, *y, 0], **look)
            elif len(column):
                axes.plot([column[0]] * 2, [0, 1], **look)
        axes.set(xlabel=QUANTITIES[name], ylim=(0, 1.08))
    drawing.axes[0].set_ylabel("Posterior, relative to its peak")
    legend = [
        (Line2D([], [], color=c), plain(row.model, 22))
        for row, c in zip(rows, COLOURS, strict=False)
        if "delta_N_star" in row.moments
    ]
    if len(rows) > 1:
        legend.append((Line2D([], [], color="k", linestyle="--"), "Model average"))
    drawing.legend(*zip(*legend, strict=True), loc="outside right center")
    return drawing
