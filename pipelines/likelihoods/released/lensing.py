"""The lensing convergence of ACT DR6, alone and together with that of Planck PR4 and SPT-3G.

A reconstruction is normalised with fiducial spectra, so its theory is linear in all five spectra.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipelines.likelihoods.datasets import (
    ACT_LENSING_FOLDER,
    JOINT_LENSING_FOLDER,
    PLAIN_PLANCK_BINS,
    PLANCK_BINS,
    PR4_LENSING,
)
from pipelines.likelihoods.gaussian import Band, Bandpowers
from pipelines.likelihoods.released.planck import lensing_corrections
from pipelines.likelihoods.released.source import Source
from pipelines.likelihoods.term import Array
from pipelines.runtime.errors import import_extra

CANDL = "act_dr6_lensing_with_cmb"
CANDL_MULTIPOLES = 3000
PRIMARY = ("tt", "te", "ee", "bb")
#: C_L of the convergence, over `pp`.
KAPPA = np.pi / 2
ACT_BINS, PLANCK_COUNT, SPT_COUNT = 18, 9, 16
BASELINE = slice(2, 12)
#: The simulations behind each covariance, for Hartlap's factor.
ACT_SIMULATIONS, PLANCK_SIMULATIONS = 792, 400
#: ACT's files of the normalisation, of its derivatives, and of the derivatives of the N1 bias.
CORRECTIONS = {
    "act": (
        "n0mv_fiducial_lmin600_lmax3000_Lmin0_Lmax4000.txt",
        "norm_correction_matrix_Lmin0_Lmax4000.npy",
        "N1der_{}_lmin600_lmax3000_full.txt",
    ),
    "planck": (
        "PLANCK_n0mv_fiducial_lmin600_lmax3000_Lmin0_Lmax3000.txt",
        "P18_norm_correction_matrix_Lmin0_Lmax3000.npy",
        "N1_planck_der_{}_lmin100_lmax2048.txt",
    ),
}


@dataclass(frozen=True)
class Bins:
    """Band powers whose theory is the sum of `windows` applied to the spectra, less `constant`."""

    windows: dict[str, Array]
    data: Array
    constant: Array | float = 0.0


def read_act_lensing(source: Source) -> Bandpowers:
    """Read the ten bins of ACT's baseline, from the official release or from candl's copy."""
    folder = _act_folder(source)
    if _is_official(source):
        covariance = source.table(folder / "covmat_act.txt", ACT_BINS, ACT_BINS)[BASELINE, BASELINE]
    else:
        covariance = source.table(folder / "ACT_DR6_kk_cov_lens_and_CMB.txt", 10, 10)
    return _bandpowers([_act_bins(source)], covariance, ACT_SIMULATIONS)


def read_joint_lensing(source: Source) -> Bandpowers:
    """Read all three experiments, with ACT's corrections of the Planck bins if they are there."""
    planck = _planck_bins(source)
    if _is_official(source):
        return _joint(source, corrected(source, _act_folder(source) / "like_corrs", "planck", planck))
    source.notes.append(PLANCK_BINS.note)
    windows = {
        output: KAPPA * window
        for output, window in lensing_corrections(
            source, source.find("planck_pr4_lensing") / PR4_LENSING
        ).items()
    }
    table = source.table(source.root / CANDL / "tests/ACT_DR6_Lens_and_CMB_test_spec.txt", None, 7)
    fiducial = dict(zip(PRIMARY, _from_two(table.T[1:5]), strict=True)) | {
        "pp": _from_two(table[:, 6]) / KAPPA
    }
    return _joint(source, _about(fiducial, windows, planck))


def read_spa_lensing(source: Source) -> Bandpowers:
    """Do the same, but leave the Planck bins as they are if ACT's corrections are not there.

    This is the recipe by which the published posterior of the combination has been reproduced.
    """
    if _is_official(source):
        return read_joint_lensing(source)
    source.notes.append(PLAIN_PLANCK_BINS.note)
    return _joint(source, _planck_bins(source))


def corrected(source: Source, folder: Path, experiment: str, plain: Bins) -> Bins:
    """Add the corrections of ACT's ``like_corrs`` folder to bins that have a window on `pp` alone."""
    binning = plain.windows["pp"] / KAPPA
    length = binning.shape[1]
    normalisation, derivatives, bias = CORRECTIONS[experiment]
    order = ("tt", "ee", "bb", "te")
    lensed = _from_two(source.table(folder / "cosmo2017_10K_acc3_lensedCls.dat", None, 5).T[1:])
    potential = _from_two(source.table(folder / "cosmo2017_10K_acc3_lenspotentialCls.dat", None, 8)[:, 5])
    share = np.zeros(length)
    share[2:] = -2 * KAPPA * potential[2:length] / source.table(folder / normalisation, 2, None)[1, 2:length]
    with source.reading(path := folder / derivatives):
        stack = source.accept(path, binning * share @ np.load(path)[:, :length, :length], 4, None, length)

    def of_bias(name: str) -> Array:
        return binning @ source.table(folder / bias.format(name.upper()), None, None)[:length, :length]

    windows = {output: _on_d_l(own + of_bias(output)) for output, own in zip(order, stack, strict=True)}
    windows["pp"] = KAPPA * of_bias("kk")
    return _about(dict(zip(order, lensed, strict=True)) | {"pp": potential}, windows, plain)


def _act_folder(source: Source) -> Path:
    return source.find(ACT_LENSING_FOLDER, f"{CANDL}/ACT_DR6_Lens_v1")


def _is_official(source: Source) -> bool:
    return _act_folder(source) == source.root / ACT_LENSING_FOLDER


def _act_bins(source: Source) -> Bins:
    folder = _act_folder(source)
    if not _is_official(source):
        return _candl_bins(source, folder)
    binning = source.table(folder / "binning_matrix_act.txt", ACT_BINS, None)[BASELINE]
    data = source.table(folder / "clkk_bandpowers_act.txt", ACT_BINS)[BASELINE]
    return corrected(source, folder / "like_corrs", "act", Bins({"pp": KAPPA * binning}, data))


def _candl_bins(source: Source, folder: Path) -> Bins:
    fits, count = import_extra("astropy.io.fits", "act"), CANDL_MULTIPOLES
    binning = source.table(folder / "windows/kk_window_functions.txt", count, 11).T[1:]
    responses = np.stack(
        [
            source.table(folder / f"lens_delta_windows_phicmb/window_{b}.txt", count, 6).T[1:]
            for b in range(10)
        ],
        axis=1,
    )
    kappa, normalisation = (source.table(folder / name, count) for name in ("fiducial_Cl_kk.txt", "fAL.txt"))
    share = -2 * np.divide(kappa, normalisation, out=np.zeros(count), where=normalisation != 0)
    windows = {"pp": KAPPA * _from_two(binning + responses[-1])}
    for output, response in zip(PRIMARY, responses, strict=False):
        with source.reading(path := folder / f"dAL_dC_{output.upper()}.fits"):
            derivative = source.accept(path, fits.getdata(path, 1).astype(np.float64), count, count)
        windows[output] = _from_two(response) + _on_d_l(_from_two(binning * share @ derivative))
    constants = ("fiducial_correction.txt", "norm_corr_fiducial_correction.txt")
    constant = sum(source.table(folder / name, 10) for name in constants)
    return Bins(windows, source.table(folder / "ACT_DR6_kk_bdp.txt", 10), constant)


def _planck_bins(source: Source) -> Bins:
    folder = source.find(JOINT_LENSING_FOLDER)
    binning = source.table(folder / "binning_matrix_planck.txt", PLANCK_COUNT, None)
    return Bins({"pp": KAPPA * binning}, source.table(folder / "clkk_bandpowers_planck.txt", PLANCK_COUNT))


def _joint(source: Source, planck: Bins) -> Bandpowers:
    folder = source.find(JOINT_LENSING_FOLDER)
    with source.reading(path := folder / "muse_likelihood.npz"), np.load(path) as file:
        binning = np.pad(source.accept(path, file["bpwf"], SPT_COUNT, None), ((0, 0), (1, 0)))
        spt = Bins({"pp": KAPPA * binning}, source.accept(path, file["d_kk"], SPT_COUNT))
    size = ACT_BINS + PLANCK_COUNT + SPT_COUNT
    covariance = source.table(
        folder / "covmat_actplanckspt3g_analytic_offdiagonal_no_cmbmarg.txt", size, size
    )
    kept = np.r_[BASELINE, ACT_BINS:size]
    return _bandpowers([_act_bins(source), planck, spt], covariance[np.ix_(kept, kept)], PLANCK_SIMULATIONS)


def _about(fiducial: dict[str, Array], corrections: dict[str, Array], plain: Bins) -> Bins:
    """Add `corrections` that act on the spectra less `fiducial`."""
    constant = sum(window @ fiducial[output][: window.shape[1]] for output, window in corrections.items())
    lensing = plain.windows["pp"].copy()
    lensing[:, : corrections["pp"].shape[1]] += corrections["pp"]
    return Bins(corrections | {"pp": lensing}, plain.data, constant)


def _bandpowers(parts: list[Bins], covariance: Array, simulations: int) -> Bandpowers:
    bands, first = [], 0
    for bins in parts:
        for output, window in bins.windows.items():
            bands.append(Band(output, window[:, : np.flatnonzero(window.any(axis=0))[-1] + 1], first))
        first += len(bins.data)
    hartlap = (simulations - first - 2) / (simulations - 1)
    return Bandpowers(
        bands, np.concatenate([bins.data + bins.constant for bins in parts]), covariance / hartlap
    )


def _from_two(values: Array) -> Array:
    """Count the last axis from l = 0, where it was counted from 2."""
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(2, 0)])


def _on_d_l(window: Array) -> Array:
    """Turn a window on C_l into one on D_l."""
    ell = np.arange(window.shape[1])
    return window * (ell >= 2) * 2 * np.pi / (ell * (ell + 1)).clip(1)
