"""SPT-3G D1 with its foregrounds marginalised out, through its released windows or through bins like them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pipelines.likelihoods.datasets import SPT_FOLDER, SPT_WINDOWS
from pipelines.likelihoods.gaussian import Band, Bandpowers
from pipelines.likelihoods.released.source import Source
from pipelines.likelihoods.term import Array

BINS = {"tt": 52, "te": 72, "ee": 72}
LMIN, WIDTH = 400, 50
#: The mean of beta cos(theta) over the field, with the sign that stretches the spectra.
ABERRATION = 0.0004826
#: The bins' edges are those of correlation functions that fade as cos^2 out to this angle. That shape fits
#: 52 weights of the released windows, at four edges, to a thousandth of the plateau.
APODISATION = np.radians(30)
#: The same fit has an edge at l displaced downwards by the first number times (l / 1050) to the second.
DISPLACEMENT = (0.030, -1.46)
#: An edge is cut off this many multipoles away, where it rings by 1e-4 of the plateau.
REACH = 60
#: The error is that from moving every edge by the largest displacement that was measured. At the release's
#: test point this changes ln L by 0.04, and the fitted bins miss it by 0.034.
SHIFT = 0.13


def read_spt(source: Source) -> Bandpowers:
    """Read TT, TE and EE, with the released windows if they are there."""
    folder = source.find(SPT_FOLDER)
    if (folder / "windows").is_dir():
        return _bandpowers(source, lambda output: _released_window(source, folder, output))
    source.notes.append(SPT_WINDOWS.note)
    return _with_fitted_windows(source, 0.0)


def read_spt_moved(source: Source) -> Bandpowers:
    """Read them in bins that are moved upwards by `SHIFT`."""
    return _with_fitted_windows(source, SHIFT)


def fitted_window(output: str, shift: float = 0.0) -> Array:
    """Return the weights of D_l in each bin, shaped (bin, multipole from 0)."""
    edges = LMIN + WIDTH * np.arange(BINS[output] + 1)[:, None]
    distance = np.arange(edges.max() + REACH) - edges
    size, power = DISPLACEMENT
    u = (distance + size * (edges / 1050) ** power - shift) * APODISATION / np.pi
    # The transform of the apodisation couples multipoles, and its running sum is the share above an edge.
    coupling = (np.sinc(u) + (np.sinc(u - 1) + np.sinc(u + 1)) / 2) * (np.abs(distance) < REACH)
    above = coupling.cumsum(axis=1)
    above /= above[:, -1:]
    return (above[:-1] - above[1:]) / WIDTH


def _with_fitted_windows(source: Source, shift: float) -> Bandpowers:
    source.fingerprint(np.array([APODISATION, *DISPLACEMENT, REACH, shift]))
    return _bandpowers(source, lambda output: fitted_window(output, shift))


def _bandpowers(source: Source, window_of: Callable[[str], Array]) -> Bandpowers:
    folder, size = source.find(SPT_FOLDER), sum(BINS.values())
    bands, first = [], 0
    for output, bins in BINS.items():
        divisors = ("Tcal", "Tcal") + ("Ecal",) * output.count("e")
        bands.append(Band(output, _with_aberration(window_of(output)), first, divisors))
        first += bins
    data = source.table(folder / "SPT3G_D1_TnE_lite_bdp.txt", size)
    return Bandpowers(bands, data, source.table(folder / "SPT3G_D1_TnE_lite_cov.txt", size, size))


def _released_window(source: Source, folder: Path, output: str) -> Array:
    path = folder / "windows" / f"{output.upper()}_lxl_window_functions.txt"
    rows = source.table(path, None, BINS[output] + 1)
    weights = np.zeros((BINS[output], int(rows[:, 0].max()) + 1))
    weights[:, rows[:, 0].astype(int)] = rows[:, 1:].T
    return weights


def _with_aberration(window: Array) -> Array:
    """Return the window of D_l + `ABERRATION` l^2 (l + 1) / 2 pi dC_l/dl, by central differences."""
    window = np.pad(window, ((0, 0), (0, 1)))
    ell = np.arange(window.shape[1])
    slope = window * (ABERRATION * ell**2 * (ell + 1) / 2)
    window[:, 2:] += (np.roll(slope, 1, 1) - np.roll(slope, -1, 1))[:, 2:] / (ell * (ell + 1))[2:]
    return window
