"""The figure of a survey: the potential with its observable window, the tracks in n_s and r, and P(k).

It is for a first look, so it avoids what is slow in Matplotlib: layout engines and typeset mathematics.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipelines.figures.plane import draw_cloud, draw_track, has_band
from pipelines.figures.style import DASHES, PAGE, model_colour, plain, styled
from pipelines.hypothesis.landscape import landscape
from pipelines.hypothesis.solver import EXACT
from pipelines.survey import Survey, whole_spectrum
from pyaspic import Model

LEVELS = (0.1, 0.5, 0.9)
LOWEST_R = 1e-12
GREYS = ("0.65", "0.4", "0.1")  # of the three examples


@styled
def draw(survey: Survey) -> Figure:
    """Draw three viable points of the prior, with low, median and high r, and all that it predicts."""
    shown = np.flatnonzero(_shown(survey))
    order = shown[np.argsort(survey.values["r"][shown], kind="stable")]
    examples = [
        {name: x[order[int(level * len(order))]] for name, x in survey.values.items()} for level in LEVELS
    ]
    model = survey.hypothesis.model
    with_spectrum = survey.hypothesis.dynamics == EXACT or survey.hypothesis.modulation is not None
    drawing = Figure((PAGE, 3.9 if not with_spectrum else 4.8))
    title = f"{survey.hypothesis.label}: {survey.hypothesis.title}"
    if coupling := model and model.definition.get("coupling"):
        title += f", F = {coupling}, in the Einstein frame"
    drawing.suptitle(plain(title, 90))
    panels = drawing.add_gridspec(
        len(examples), 2, left=0.08, right=0.975, bottom=0.105, top=0.87, wspace=0.27, hspace=0.62
    )
    place = panels[:, 1] if model else panels[:, :]
    if with_spectrum:
        halves = place.subgridspec(2, 1, hspace=0.42)
        _spectra(drawing.add_subplot(halves[1]), survey, examples)
        place = halves[0]
    plane = drawing.add_subplot(place)
    _plane(plane, survey)
    for row, (point, colour) in enumerate(zip(examples, GREYS, strict=True)):
        if model:
            axes = drawing.add_subplot(panels[row, 0], ylabel="V/F², relative" if coupling else "V / V*")
            _potential(axes, model, point, colour)
            plane.plot(point["n_s"], max(point["r"], LOWEST_R), "o", color=colour, markeredgecolor="k", ms=5)
    if model:
        axes.set_xlabel("Field x (thick: observable window; cross: end of inflation)")
    return drawing


def _spectra(axes: Axes, survey: Survey, examples: list[dict[str, float]]) -> None:
    title = "P(k) to the end of inflation" if survey.hypothesis.dynamics == EXACT else "P(k)"
    peaks = []
    for point, colour, dashes in zip(examples, GREYS, DASHES, strict=False):
        found = whole_spectrum(survey.hypothesis, point)
        axes.plot(
            np.log10(found.k), np.log10(found.power.clip(1e-30)), color=colour, linewidth=0.8, ls=dashes
        )
        peaks += [found.peak] if found.peak else []
    if peaks:
        k, height = max(peaks, key=lambda peak: peak[1])
        axes.plot(np.log10(k), np.log10(height), "k+")
        title += f"; peak {height:.2g} at {k:.2g}/Mpc"
    axes.set(xlabel="log10 of k in 1/Mpc", ylabel="log10 P")
    axes.set_title(title, fontsize=8, y=1)
    axes.locator_params(nbins=4)


def _potential(axes: Axes, model: Model, point: dict[str, float], colour: str) -> None:
    land = landscape(model, point)
    axes.plot(*land.roll, color="k", linewidth=0.8)
    axes.plot(*land.window, color=colour, linewidth=4, solid_capstyle="round")
    axes.plot(point["x_star"], 1, "o", color=colour, markersize=4, markeredgewidth=0)
    axes.plot(*land.end, "x", color="k")
    values = [f"{name} = {value:.3g}" for name, value in land.parameters.items()]
    axes.set_title(
        f"{plain(', '.join(values), 52)}   N* = {point['delta_N_star']:.0f}",
        fontsize=8,
        loc="right",
        y=1,
        pad=3,
    )
    axes.locator_params(nbins=4)


def _shown(survey: Survey) -> np.ndarray:
    """Return which points set the frame: those with an n_s that the emulator covers, unless they are few."""
    n_s, (lo, hi) = survey.values["n_s"], survey.ranges["n_s"]
    covered = (n_s >= lo) & (n_s <= hi)
    return covered if covered.sum() >= 20 else np.ones(len(n_s), bool)


def _plane(axes: Axes, survey: Survey) -> None:
    axes.set(xlabel="Spectral index", ylabel="Tensor-to-scalar ratio")
    n_s, r = survey.values["n_s"], np.maximum(survey.values["r"], LOWEST_R)
    colour = model_colour(survey.hypothesis.label, survey.hypothesis.definition)
    if survey.viable_fraction > 0.1 and has_band(survey.hypothesis) and survey.hypothesis.names != ("logA",):
        draw_track(axes, survey.hypothesis, colour)
    else:
        draw_cloud(axes, n_s, survey.values["r"], colour)
    lo, hi = survey.ranges["n_s"]
    axes.fill_between([lo, hi], LOWEST_R / 10, survey.ranges["r"][1], color="0.93", linewidth=0, zorder=0)
    shown = _shown(survey)
    first, last = np.quantile(n_s[shown], (0.002, 0.998))
    axes.set_xlim(first - 0.01, last + 0.01)
    least, most = r[shown].min(), r[shown].max()
    if most > 30 * least:
        axes.set(yscale="log", ylim=(least / 2, most * 2))
        axes.yaxis.set_major_formatter(lambda x, _: f"{x:g}".replace("e-0", "e-"))
        axes.minorticks_off()
    else:
        top = 1.2 * most if most > LOWEST_R else 0.01
        axes.set_ylim(-0.03 * top, top)
    kind = "Slow-roll predictions" if survey.hypothesis.dynamics == "slow-roll" else "Predictions"
    axes.set_title(f"{kind} of the prior (grey: the emulator's range)", fontsize=8, y=1)
    axes.locator_params("x", nbins=6)
