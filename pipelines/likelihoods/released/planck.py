"""Planck 2018: plik_lite, Commander, the low-l EE tables and lensing."""

from pathlib import Path

import numpy as np
from scipy.io import FortranFile

from pipelines.likelihoods.datasets import PLANCK_LENSING, PR4_LENSING
from pipelines.likelihoods.gaussian import Band, Bandpowers
from pipelines.likelihoods.low_l import Commander, Staircase
from pipelines.likelihoods.released.source import Source
from pipelines.likelihoods.term import MULTIPOLES, Array

CALIBRATED = ("A_planck", "A_planck")
PLIK_BINS = {"tt": 215, "te": 199, "ee": 199}
PLIK_LMIN, PLIK_LMAX = 30, 2508
#: The last multipoles that ACT's combination takes from Planck.
ACT_CUT = {"tt": 1000, "te": 600, "ee": 600}
COMMANDER_KNOTS, COMMANDER_CUT = 1000, "planck_2018_lowT_commander"
LENSING_BINS, LENSING_LMAX = 9, 2500


def read_plik_lite(source: Source, cut: dict[str, int] | None = None) -> Bandpowers:
    """Read TT, TE and EE, keeping the bins that end at or below `cut`."""
    folder = source.find("planck_2018_pliklite_native")
    size = sum(PLIK_BINS.values())
    data = source.table(folder / "cl_cmb_plik_v22.dat", size, 3)[:, 1]
    with source.reading(path := folder / "c_matrix_plik_v22.dat"), FortranFile(path) as file:
        covariance = source.accept(path, file.read_reals("<f8").reshape(size, size), size, size)
    first, last = (
        source.table(folder / name, None)[: PLIK_BINS["tt"]] for name in ("blmin.dat", "blmax.dat")
    )
    ell = np.arange(PLIK_LMIN, PLIK_LMAX + 1)
    weight = source.table(folder / "bweight.dat", None)[: len(ell)] * 2 * np.pi / (ell * (ell + 1))
    inside = (ell >= PLIK_LMIN + first[:, None]) & (ell <= PLIK_LMIN + last[:, None])
    window = np.pad(np.where(inside, weight, 0.0), ((0, 0), (PLIK_LMIN, 0)))

    bands: list[Band] = []
    kept: list[int] = []
    start = 0
    for output, bins in PLIK_BINS.items():
        count = int((PLIK_LMIN + last[:bins] <= (cut[output] if cut else PLIK_LMAX)).sum())
        bands.append(
            Band(output, window[:count, : PLIK_LMIN + int(last[count - 1]) + 1], len(kept), CALIBRATED)
        )
        kept += range(start, start + count)
        start += bins
    return Bandpowers(bands, data[kept], covariance[np.ix_(kept, kept)])


def read_plik_lite_cut(source: Source) -> Bandpowers:
    """Read the bins that ACT's combination takes from Planck."""
    return read_plik_lite(source, ACT_CUT)


def read_commander(source: Source) -> Commander:
    """Read the official text files, or their cut to l = 2..29 in one archive."""
    place = source.find("planck_2018_lowT_native", COMMANDER_CUT)
    used = slice(MULTIPOLES)
    if place == source.root / COMMANDER_CUT:
        with source.reading(path := place / "commander.npz"), np.load(path) as file:
            knots, values, _ = source.accept(path, file["cl2x"], MULTIPOLES, 3, COMMANDER_KNOTS).swapaxes(
                0, 1
            )
            mean = source.accept(path, file["mu"], MULTIPOLES)
            covariance = source.accept(path, file["cov"], MULTIPOLES, MULTIPOLES)
            return Commander(knots, values, mean, covariance, float(source.accept(path, file["offset"])))
    knots, values = (source.table(place / f"cl2x_{n}.txt", COMMANDER_KNOTS, None).T[used] for n in (1, 2))
    mean = source.table(place / "mu.txt", None)[used]
    commander = Commander(knots, values, mean, source.table(place / "cov.txt", None, None)[used, used], 0.0)
    normal_point = source.table(place / "mu_sigma.txt", None)[used, None]
    commander.offset = float(commander.score(normal_point, {"A_planck": np.ones(1)})[0])
    return commander


def read_simall(source: Source) -> Staircase:
    """Read Planck's own low-l EE table."""
    return Staircase(
        source.table(source.find("planck_2018_lowE_native") / "prob_table.txt", 3000, MULTIPOLES)
    )


def read_sroll2(source: Source) -> Staircase:
    """Read the low-l EE table of the Sroll2 maps."""
    path = source.find("planck_sroll2_lowE_native") / "sroll2_prob_table.txt"
    return Staircase(source.table(path, 3000, MULTIPOLES))


def read_lensing(source: Source) -> Bandpowers:
    """Read the conservative reconstruction of 2018."""
    return _lensing(source, source.find("planck_supp_data_and_covmats/lensing/2018") / PLANCK_LENSING)


def read_pr4_lensing(source: Source) -> Bandpowers:
    """Read the conservative reconstruction from the NPIPE maps."""
    return _lensing(source, source.find("planck_pr4_lensing") / PR4_LENSING)


def lensing_corrections(source: Source, stem: Path) -> dict[str, Array]:
    """Return the windows of the linear corrections to the reconstruction whose files start with `stem`."""
    windows = _lensing_windows(source, Path(f"{stem}_lens_delta_window"), 4)
    return dict(zip(("tt", "ee", "te", "pp"), windows, strict=True))


def _lensing(source: Source, stem: Path) -> Bandpowers:
    data = source.table(Path(f"{stem}_bandpowers.dat"), LENSING_BINS, 7)[:, 4]
    fiducial = source.table(Path(f"{stem}_lensing_fiducial_correction.dat"), LENSING_BINS, 2)[:, 1]
    windows = lensing_corrections(source, stem)
    windows["pp"] += _lensing_windows(source, Path(f"{stem}_window"), 1)[0]
    bands = [
        Band(output, window, 0, () if output == "pp" else CALIBRATED) for output, window in windows.items()
    ]
    return Bandpowers(
        bands, data + fiducial, source.table(Path(f"{stem}_cov.dat"), LENSING_BINS, LENSING_BINS)
    )


def _lensing_windows(source: Source, folder: Path, columns: int) -> Array:
    stack = np.zeros((columns, LENSING_BINS, LENSING_LMAX + 1))
    for index in range(LENSING_BINS):
        rows = source.table(folder / f"window{index + 1}.dat", None, columns + 1)
        stack[:, index, rows[:, 0].astype(int)] = rows[:, 1:].T
    return stack
