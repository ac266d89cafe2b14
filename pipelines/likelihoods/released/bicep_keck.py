"""BICEP/Keck's releases: CosmoMC's `.dataset` format, and BK18's marginal likelihood of r."""

import re
from pathlib import Path

import numpy as np

import emulator
from pipelines.likelihoods.bicep import BK15_PRIORS, BK18_PRIORS, Bicep, map_pairs
from pipelines.likelihoods.compact import store
from pipelines.likelihoods.compact.bicep import BicepTable, TensorCurve
from pipelines.likelihoods.datasets import BK18_CURVE, BK18_CURVE_FILE, PRE_RELEASE
from pipelines.likelihoods.projection import Projected
from pipelines.likelihoods.released.source import DataError, Source
from pipelines.likelihoods.term import Array
from pipelines.priors import Prior

BK15_MAPS = "BK15_95 BK15_150 BK15_220 W023 P030 W033 P044 P070 P100 P143 P217 P353"
BK18_MAPS = "BK18_K95 BK18_150 BK18_220 BK18_B95e W023e P030e W033e P044e P143e P217e P353e"


def read_bk15(source: Source) -> Bicep:
    """Read BK15, with the pre-release covariance where the released one is absent."""
    dataset = source.find("bicep_keck_2015/BK15_cosmomc") / "data/BK15/BK15_dust.dataset"
    early = source.root / "bicep_keck_2015/BK15_simd/BK15_covmat_dust.dat"
    released = dataset.with_name(early.name)
    return read_dataset(source, dataset, BK15_MAPS, BK15_PRIORS, released if released.exists() else early)


def read_bk18(source: Source) -> Bicep:
    """Read the baseline analysis of BK18."""
    dataset = source.find("bicep_keck_2018/BK18_cosmomc") / "data/BK18lf_dust/BK18lf_dust.dataset"
    return read_dataset(source, dataset, BK18_MAPS, BK18_PRIORS)


def read_dataset(
    source: Source, path: Path, maps: str, priors: dict[str, Prior], covariance: Path | None = None
) -> Bicep:
    """Read the B modes of `maps` from a `.dataset` file, with another `covariance` file if given."""
    from getdist import IniFile  # slow to import, and the compact forms do without it

    folder = path.parent
    with source.reading(path):
        ini = IniFile(str(path))
        names = [name for name in ini.split("map_names") if name in [f"{used}_B" for used in maps.split()]]
        if len(names) != len(maps.split()):
            raise DataError(f"{path} does not list the B maps of {maps}")
        spectra = [frozenset((names[i], names[j])) for i, j in zip(*map_pairs(len(names)), strict=True)]
        bins, lmin, lmax = ini.int("nbins"), ini.int("cl_lmin"), ini.int("cl_lmax")

        def band_powers(key: str) -> Array:
            file = folder / ini.string(f"{key}_file")
            order = ini.split(f"{key}_order", default=[]) or _header(file)
            return source.table(file, bins, len(order) + 1)[:, 1 + _columns(order, spectra)]

        noise = band_powers("cl_noise")
        data, fiducial = (
            band_powers(key) - noise * ini.bool(f"{key}_includes_noise", False)
            for key in ("cl_hat", "cl_fiducial")
        )
        order = ini.split("bin_window_in_order")
        windows = np.zeros((bins, len(spectra), lmax + 1))
        for index, window in enumerate(windows):
            file = folder / ini.string("bin_window_files").replace("%u", str(index + 1))
            rows = source.table(file, None, len(order) + 1)
            rows = rows[(rows[:, 0] >= lmin) & (rows[:, 0] <= lmax)]
            window[:, rows[:, 0].astype(int)] = rows[:, 1 + _columns(order, spectra)].T
        bandpasses = [source.table(folder / ini.string(f"bandpass[{name}]"), None, 2) for name in names]
        covariance = covariance or folder / ini.string("covmat_fiducial")
        order = ini.split("covmat_cl")

    matrix = source.table(covariance, None, None)
    with source.reading(covariance):
        if len(matrix) != bins * len(order):
            order = _header(covariance)
            source.notes.append(PRE_RELEASE)
        source.accept(covariance, matrix, bins * len(order), bins * len(order))
        kept = (len(order) * np.arange(bins)[:, None] + _columns(order, spectra)).ravel()
    return Bicep(windows, data, fiducial, noise, matrix[np.ix_(kept, kept)], bandpasses, priors)


def _header(path: Path) -> list[str]:
    """Return the names of the spectra, which the last comment line lists."""
    comments = [line for line in path.read_text("utf-8-sig").splitlines() if line.startswith("#")]
    return [word for word in comments[-1].lstrip("#").split() if re.fullmatch(r"\w+_[TEB]x\w+_[TEB]", word)]


def _columns(order: list[str], spectra: list[frozenset[str]]) -> np.ndarray:
    position = {frozenset(name.split("x")): index for index, name in enumerate(order)}
    return np.array([position[spectrum] for spectrum in spectra])


#: The cosmology that the collaboration held fixed. Its 100 theta_MC = 1.040909 is this theta_star.
FIXED = {
    "omega_b": 0.022383,
    "omega_cdm": 0.12011,
    "theta_star": 1.041085,
    "tau": 0.0543,
    "logA": 3.0448,
    "n_s": 0.96605,
    "alpha_s": 0.0,
}
#: An r so small that the emulator's n_t = -r/8 is the collaboration's n_t = 0.
SMALL_R = 0.002
PUBLISHED_LIMIT, LIMIT_TOLERANCE, SHORTEST = 0.036, 0.0015, 0.07


def read_curve(source: Source) -> TensorCurve:
    """Read the curve, and a second determination of it by which its error is judged."""
    place = source.find(BK18_CURVE_FILE, "bk18_r_curve_from_figure")
    if place.is_dir():
        source.notes.append(BK18_CURVE.note)
        curve = _curve(source, place / "third_party_smooth_curve.txt")
        other = _curve(source, place / "collaboration_curve.txt")
    else:
        curve, shipped = _curve(source, place), _shipped("bk18-r")
        assert isinstance(shipped, TensorCurve)
        other = shipped.curve
    bk15, model = _shipped("bk15"), emulator.load("planck")
    assert isinstance(bk15, BicepTable)
    plain, with_tensors = (
        Projected(bk15, model, np.float64)
        .summaries(model.coefficients(FIXED | {"r": np.array([0, SMALL_R])}))
        .T
    )
    line = np.array([plain, (with_tensors - plain) / SMALL_R]).T
    return TensorCurve(curve, other, bk15.window, bk15.matrix, line)


def _shipped(part: str) -> store.Form:
    return store.read(store.location(part, None, shipped=True)).form


def _curve(source: Source, path: Path) -> Array:
    """Return rows of r and ln(L / peak), if they give the published limit."""
    r, like = source.table(path, None, None).T[:2]
    if r[0] == 0 and r[-1] > SHORTEST and (np.diff(r) > 0).all() and (like > 0).all():
        mass = np.cumsum(np.diff(r) * (like[1:] + like[:-1]))
        if abs(np.interp(0.95 * mass[-1], mass, r[1:]) - PUBLISHED_LIMIT) < LIMIT_TOLERANCE:
            return np.array([r, np.log(like / like.max())])
    raise DataError(f"{path} is cut short, or does not give BK18's limit r < {PUBLISHED_LIMIT}")
