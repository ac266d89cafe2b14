"""From CAMB's transfer functions, what each mode of a modulation adds to the unlensed spectra."""

from collections.abc import Callable, Mapping
from typing import Any

import camb
import numpy as np
from camb.initialpower import SplinedInitialPower
from scipy.interpolate import BSpline

from emulator.channels import ACOUSTIC
from emulator.features import Floats
from emulator.response.grid import K_RANGE, Grid, interpolator, slow_interpolator
from emulator.solvers import TABLE_K
from emulator.solvers.camb_solver import EVERY, EVERY_SEVENTH

#: Up to here every multipole is computed. Above it every seventh resolves whatever the modes can do.
LAST_DENSE = 750
#: k times the conformal age, to which the multipoles up to `LAST_DENSE` draw power.
DENSE_ETA_K = 4000.0
#: Each spectrum as the product of two of CAMB's sources.
SCALAR_SOURCES = {"tt": (0, 0), "ee": (1, 1), "te": (0, 1), "pp": (2, 2)}
TENSOR_SOURCES = {"tt": (0, 0), "ee": (1, 1), "te": (0, 1), "bb": (2, 2)}
COLUMNS = ("tt", "ee", "bb", "te")
#: The bumps with which non-linear growth is probed. It does not feel the largest scales.
BUMP_KNOTS, BUMP_HEIGHT = np.r_[K_RANGE[0], 1e-3, np.geomspace(4e-3, K_RANGE[1], 15)], 0.1


def distance(parameters: Any) -> float:
    """Return the comoving angular-diameter distance to last scattering, in Gpc."""
    return camb.get_background(parameters).get_derived_params()["DAstar"]


def scalar_kernels(parameters: Any, modes: Callable[[Floats], Floats]) -> dict[str, Floats]:
    """Return the unlensed `tt`, `te`, `ee` and `pp` of each of `modes`, shaped (multipole from 0, mode)."""
    sparse = parameters.copy()
    sparse.WantTensors = False
    sparse.Accuracy.lSampleBoost = EVERY_SEVENTH
    dense = sparse.copy()
    dense.NonLinear = camb.model.NonLinear_none
    dense.max_l, dense.max_eta_k = min(LAST_DENSE + 100, sparse.max_l), min(DENSE_ETA_K, sparse.max_eta_k)
    dense.Accuracy.lSampleBoost = EVERY
    dense.Accuracy.IntkAccuracyBoost *= 2
    kernels, low = (_scalar_run(each, modes) for each in (sparse, dense))
    for name in ACOUSTIC:
        kernels[name][:LAST_DENSE] = low[name][:LAST_DENSE]
    return kernels


def nonlinear_kernel(parameters: Any) -> Floats:
    """Return the relative change of `pp` that `scalar_kernels` lacks, for each of the `broad_bumps`.

    Transfer functions hold the non-linear growth of the unmodulated spectrum, but halos draw their power from
    larger scales than those at which they lens. The growth follows only the slow part of a modulation, so
    CAMB's response to a few broad bumps gives all of it.
    """
    parameters = parameters.copy()
    parameters.WantTensors = False
    power, tilt = parameters.scalar_power(TABLE_K), parameters.InitPower.ns

    def responses(results: Any) -> Floats:
        def log_pp(factor: Floats) -> Floats:
            table = SplinedInitialPower(ks=TABLE_K, PK=power * factor, effective_ns_for_nonlinear=tilt)
            results.power_spectra_from_transfer(table, silent=True)
            return np.log(results.get_lens_potential_cls(parameters.max_l)[2:, 0])

        heights = BUMP_HEIGHT * broad_bumps(TABLE_K).T
        return np.transpose([log_pp(1 + bump) - log_pp(1 - bump) for bump in heights]) / (2 * BUMP_HEIGHT)

    # CAMB finds the non-linear growth anew from its time sources, and not from its transfer functions.
    following = responses(camb.get_transfer_functions(parameters, only_time_sources=True))
    frozen = responses(camb.get_transfer_functions(parameters))
    return np.pad(following - frozen, ((2, 0), (0, 0)))


def in_bumps(grid: Grid) -> Floats:
    """Return the least-squares fit of each mode of `grid` by the `broad_bumps`, shaped (bump, mode)."""
    k = grid.regular
    root_weight = np.sqrt(np.gradient(np.log(k)))[:, None]
    return np.linalg.lstsq(broad_bumps(k) * root_weight, grid.modes(k) * root_weight)[0]


def broad_bumps(k: Floats) -> Floats:
    """Return cubic splines in ln k that sum to 1 and keep their last values, shaped (k, bump)."""
    knots = np.log(BUMP_KNOTS)
    return BSpline.design_matrix(np.log(k).clip(knots[0], knots[-1]), np.pad(knots, 3, "edge"), 3).toarray()


def tensor_kernels(parameters: Any) -> dict[str, Floats]:
    """Return `tt`, `te`, `ee` and `bb` for r = 1 and n_t = 0, shaped (multipole from 0, `SLOW_K`)."""
    parameters = parameters.copy()
    parameters.WantScalars, parameters.WantTensors, parameters.DoLensing = False, True, False
    parameters.NonLinear = camb.model.NonLinear_none
    parameters.InitPower.r, parameters.InitPower.nt, parameters.InitPower.ntrun = 1.0, 0.0, 0.0
    results = camb.get_results(parameters)
    totals = dict(zip(COLUMNS, results.get_tensor_cls(parameters.max_l_tensor, "muK").T, strict=True))
    transfer = results.get_cmb_transfer_data("tensor")
    return _kernels(transfer, parameters.tensor_power, slow_interpolator, TENSOR_SOURCES, totals)


def _scalar_run(parameters: Any, basis: Callable[[Floats], Floats]) -> dict[str, Floats]:
    results = camb.get_results(parameters)
    totals = dict(zip(COLUMNS, results.get_unlensed_scalar_cls(parameters.max_l, "muK").T, strict=True))
    totals["pp"] = results.get_lens_potential_cls(parameters.max_l)[:, 0]
    return _kernels(results.get_cmb_transfer_data(), parameters.scalar_power, basis, SCALAR_SOURCES, totals)


def _kernels(
    transfer: Any,
    power: Callable[[Floats], Floats],
    basis: Callable[[Floats], Floats],
    sources: Mapping[str, tuple[int, int]],
    totals: Mapping[str, Floats],
) -> dict[str, Floats]:
    """Integrate over k against each function of `basis`, and fill in the multipoles that CAMB skipped."""
    q, delta, ell = transfer.q, transfer.delta_p_l_k, transfer.L
    measure = np.gradient(q) / q * power(q)
    functions = measure[:, None] * basis(q)
    # Each source takes the factor that gives CAMB's own spectrum, with its units and its powers of l.
    scale = {
        first: np.sqrt(totals[name][ell] / (delta[first] ** 2 @ measure))
        for name, (first, second) in sources.items()
        if first == second
    }
    filling = interpolator(ell.astype(float), np.arange(2.0, len(totals["tt"])))
    return {
        name: np.pad(
            filling @ ((scale[i] * scale[j])[:, None] * (delta[i] * delta[j] @ functions)), ((2, 0), (0, 0))
        )
        for name, (i, j) in sources.items()
    }
