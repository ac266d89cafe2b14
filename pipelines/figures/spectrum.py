"""Figures of features: P(k) with its posterior band, residuals against the data, and a scan of chi^2."""

import numpy as np
from matplotlib.figure import Figure

from pipelines.figures.style import COLUMN, NEUTRAL, PAGE, add_legend, figure, plain, styled, title_size
from pipelines.inference.reconstruction import Band
from pipelines.inference.residuals import OUTPUTS, Residuals
from pipelines.results.labels import latex

FIRST_BINNED, BIN = 30, 20  # multipoles


@styled
def band(found: Band, title: str, colour: str) -> Figure:
    """Draw the median of P(k), its 68% and 95% bands, and the sample that fits best."""
    drawing = figure(PAGE, 3.0)
    axes = drawing.add_subplot(xscale="log", xlabel=r"$k$ [1/Mpc]", ylabel=r"$10^9\,P_\zeta(k)$")
    lowest, low, median, high, highest = 1e9 * found.quantiles
    for (bottom, top), alpha, label in (((lowest, highest), 0.2, "95%"), ((low, high), 0.4, "68%")):
        axes.fill_between(found.k, bottom, top, color=colour, alpha=alpha, linewidth=0, label=label)
    axes.plot(found.k, median, color=colour, linewidth=0.8, label="Median")
    axes.plot(found.k, 1e9 * found.best, color="k", linewidth=0.6, linestyle="--", label="Best sample")
    axes.set_xlim(found.k[0], found.k[-1])
    shares = [f"{label} {share:.0%}" for label, share in found.shares.items()]
    axes.set_title(plain(f"Average of {', '.join(shares)}", 130) if len(shares) > 1 else title)
    add_legend(axes, list(zip(*axes.get_legend_handles_labels(), strict=True)))
    return drawing


@styled
def residual_panels(found: Residuals, title: str, colour: str) -> Figure:
    """Draw the best fit and the band powers of the data, less the best power law, for TT, TE and EE."""
    drawing = figure(PAGE, 5.6)
    panels = drawing.subplots(len(OUTPUTS), sharex=True)
    for axes, name in zip(panels, OUTPUTS, strict=True):
        curve = found.curves[name]
        axes.axhline(0, color="0.6", linewidth=0.5)
        axes.plot(
            np.arange(2, len(curve)), curve[2:], color=colour, linewidth=0.7, zorder=3, label="Best sample"
        )
        reach = np.abs(curve[FIRST_BINNED:]).max()
        if name in found.points:
            ell, value, error = _binned(*found.points[name])
            axes.errorbar(
                ell, value, error, fmt=".", color=NEUTRAL, markersize=2.5, linewidth=0.5, label="Data"
            )
            reach = max(reach, np.quantile(np.abs(value) + error, 0.85))
        axes.set(
            ylabel=rf"$\Delta D_\ell^{{\rm {name.upper()}}}$ [$\mu$K$^2$]", ylim=(-1.3 * reach, 1.3 * reach)
        )
    panels[-1].set(xlabel=r"$\ell$", xlim=(0, len(curve)))
    panels[0].set_title(f"{title}\nDifferences from the best power law")
    add_legend(panels[0], list(zip(*panels[0].get_legend_handles_labels(), strict=True)))
    return drawing


def _binned(ell: np.ndarray, value: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, ...]:
    """Merge band powers that lie closer than `BIN` multipoles, as if their errors were independent."""
    _, group = np.unique(ell // BIN, return_inverse=True)
    weight = np.bincount(group, error**-2)
    return *(np.bincount(group, x / error**2) / weight for x in (ell, value)), weight**-0.5


@styled
def scan(name: str, values: np.ndarray, chi2: np.ndarray, title: str, colour: str) -> Figure:
    """Draw the lowest chi^2 at each value of a parameter, less that of the smooth spectrum."""
    drawing = figure(1.5 * COLUMN, 2.6)
    axes = drawing.add_subplot(
        xlabel=f"${latex(name)}$", ylabel=r"$\Delta\chi^2$", xlim=(values.min(), values.max())
    )
    if values.min() > 0 and np.ptp(np.diff(np.log(values))) < 1e-6:
        axes.set_xscale("log")
    axes.axhline(0, color="0.6", linewidth=0.5)
    axes.plot(values, chi2, color=colour, linewidth=0.9)
    best = chi2.argmin()
    lowest = rf"Lowest at ${latex(name)}={values[best]:.3g}$, with $\Delta\chi^2={chi2[best]:.1f}$"
    axes.set_title(f"{title}\n{lowest}", fontsize=title_size(title, drawing.get_figwidth() - 0.7))
    return drawing
