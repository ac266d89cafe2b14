"""Models in the plane of n_s and r, over what the data allow."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pipelines.figures import constraints as density
from pipelines.figures.style import COLOURS, PAGE, figure, plain, styled
from pipelines.hypothesis import Hypothesis
from pipelines.hypothesis.reheating import FORM_OF
from pipelines.results import Result, quantiles
from pipelines.runtime.errors import PipelineError
from pyaspic import InputError

DATA_COLOUR = "#707070"
LOWEST_R, HIGHEST_R = 1e-5, 0.5
# The floor is drawn a little inside the frame, so that models with no visible r can lie on it.
FLOOR = 1.25
TRACK_POINTS, TRACK_LINES, CLOUD_POINTS = 300, 13, 2**12


def has_band(hypothesis: Hypothesis) -> bool:
    """Return whether at most one parameter varies beside one of reheating, so that a prior is a band."""
    free = [name for name in hypothesis.names if name != "logA"]
    return len(free) <= 2 and sum(name not in FORM_OF for name in free) <= 1


def draw_cloud(axes: Axes, n_s: np.ndarray, r: np.ndarray, colour: str) -> None:
    """Draw points of a prior, faintly if there are many."""
    alpha = 0.3 if len(r) > 1000 else 1
    axes.plot(n_s, r, ".", color=colour, alpha=alpha, markersize=2.5, markeredgewidth=0, rasterized=True)


def draw_track(axes: Axes, hypothesis: Hypothesis, colour: str, floor: float) -> None:
    """Draw what a prior predicts under its own dynamics, as a band if it is one and else as a cloud."""

    def predict(cube: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cube[:, [name == "logA" for name in hypothesis.names]] = 0.5
        values = hypothesis.evaluate(cube)
        return values["n_s"], np.maximum(values["r"], floor)

    if not has_band(hypothesis):
        cube = np.random.default_rng(0).random((CLOUD_POINTS, hypothesis.dimension))
        draw_cloud(axes, *predict(cube), colour)
        return
    free = [index for index, name in enumerate(hypothesis.names) if name != "logA"]
    along = [index for index in free if hypothesis.names[index] not in FORM_OF] or free[:1]
    count = TRACK_LINES if len(free) == 2 else 1
    # Reheating varies fastest, since points that differ only in it share their trajectory.
    cube = np.empty((TRACK_POINTS, count, hypothesis.dimension))
    cube[:] = np.linspace(1e-3, 1 - 1e-3, count)[:, None]
    cube[:, :, along] = np.linspace(1e-3, 1 - 1e-3, TRACK_POINTS)[:, None, None]
    points = np.column_stack(predict(cube.reshape(TRACK_POINTS * count, -1)))
    lines = list(points.reshape(TRACK_POINTS, count, 2).swapaxes(0, 1))
    axes.add_collection(LineCollection(lines[1:-1], colors=colour, linewidths=0.5, alpha=0.3), autolim=False)
    for rim in (lines[0], lines[-1])[:count]:
        axes.plot(*rim.T, color=colour, linewidth=0.9 if count > 1 else 2)


@styled
def plane(
    tracked: Sequence[tuple[str, Result]], allowed: Result | None, others: Sequence[Result] = ()
) -> Figure:
    """Draw the priors' tracks and the posteriors of named models, on the data's contours.

    Parameters
    ----------
    tracked
        Names and results of the few models to draw in colour.
    allowed
        A result with n_s and r free, whose 68% and 95% regions are the data's.
    others
        Models to mark by their posterior median alone.
    """
    drawing = figure(0.8 * PAGE, 3.6)
    axes = drawing.add_subplot(yscale="log", xlabel=r"$n_\mathrm{s}$", ylabel="$r$")
    spans = [_span(result) for _, result in tracked]
    lowest = float(np.clip(min((span[1][0] for span in spans), default=1) / 3, LOWEST_R, 1e-3))
    floor, highest = FLOOR * lowest, max(HIGHEST_R, *(1.5 * span[1][2] for span in spans))
    legend: list[tuple[Line2D | Patch, str]] = []
    n_s = [end for span in spans for end in span[0]]
    if allowed:
        columns = [allowed.posterior[name] for name in ("n_s", "r")]
        # The prior reaches r = 0, far below the lowest sample on a logarithmic axis.
        r = np.where(columns[1] == columns[1].min(), 0, columns[1])
        density.contours(axes, columns[0], r, allowed.posterior["weight"], DATA_COLOUR)
        legend.append((Patch(color=DATA_COLOUR, alpha=0.5, linewidth=0), "Data, 68% and 95%"))
        n_s += list(quantiles(columns[0], allowed.posterior["weight"], (1e-3, 1 - 1e-3)))
    if others:
        x, y = np.array([_span(result)[:, 1] for result in others]).T
        (dots,) = axes.plot(x, np.maximum(y, floor), "o", markersize=2, color="#333333", markeredgewidth=0)
        legend.append((dots, "Other models"))
    for (name, result), span, colour in zip(tracked, spans, COLOURS, strict=False):
        name, modulation = plain(name, 22), result.hypothesis.get("modulation")
        if modulation and modulation["kind"] != "knots":
            name += ",\nwithout its modulation"
        if result.hypothesis["model"]:
            try:
                draw_track(axes, result.rebuild_hypothesis(), colour, floor)
            except (InputError, PipelineError):  # a stored model that this release would refuse to run
                name += ", no track"
        x, y = span[0], np.maximum(span[1], floor)
        marker = "v" if y[1] == floor else "o"
        bars = {"xerr": np.diff(x)[:, None], "yerr": np.diff(y)[:, None], "elinewidth": 0.8, "ecolor": "k"}
        axes.errorbar(x[1], y[1], **bars, marker=marker, color=colour, markeredgecolor="k", ms=5, zorder=5)
        legend.append((Line2D([], [], color=colour, marker=marker, markeredgecolor="k", ms=5), name))
    axes.set(xlim=(min(n_s) - 0.012, max(n_s) + 0.012), ylim=(lowest, highest))
    kinds = sorted({result.dynamics or "" for _, result in tracked} - {""})
    dynamics = f", {' and '.join(kinds)} dynamics" if kinds else ""
    axes.set_title(plain((allowed or tracked[0][1]).data, 60) + dynamics, fontsize=9)
    drawing.legend(*zip(*legend, strict=True), loc="outside right center")
    return drawing


def _span(result: Result) -> np.ndarray:
    """Return the median and the ends of the central 68% of n_s, and of r."""
    weight = result.posterior["weight"]
    return np.array([quantiles(result.posterior[name], weight, (0.16, 0.5, 0.84)) for name in ("n_s", "r")])
