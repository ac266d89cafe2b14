"""The energy scales that papers quote for a solution."""

import math

import numpy as np

import pyaspic
from pipelines.hypothesis.reheating import LN_PLANCK_MASS_IN_GEV

# The relativistic degrees of freedom at reheating: those of the Standard Model.
G_STAR = 106.75
# A potential may have a parameter of one of these names, which then keeps it.
NAMES = frozenset(("M4", "log10_E_inf", "H_star", "delta_phi", "log10_T_reh"))


def scale(out: pyaspic.Prediction, log_A: np.ndarray) -> np.ndarray:
    """Return M^4, the factor of the potential as it is written, in reduced Planck units."""
    return out.M4 if isinstance(out, pyaspic.Solution) else 3 * _hubble_squared(out, log_A) / out.V_star


def inflation(out: pyaspic.Prediction, log_A: np.ndarray) -> dict[str, np.ndarray]:
    """Return M4, and at the pivot H in reduced Planck units and log10 of V^(1/4) in GeV."""
    with np.errstate(all="ignore"):
        H2 = _hubble_squared(out, log_A)
        potential = H2 * (3 - out.eps1 if isinstance(out, pyaspic.Solution) else 3)
        return {"M4": scale(out, log_A), "log10_E_inf": _log10_GeV(np.log(potential)), "H_star": np.sqrt(H2)}


def reheating(ln_rho_reh: np.ndarray) -> dict[str, np.ndarray]:
    """Return log10 of rho^(1/4) and of the temperature, both in GeV, with rho = (pi^2/30) g* T^4."""
    energy = _log10_GeV(ln_rho_reh)
    return {"log10_E_reh": energy, "log10_T_reh": energy - math.log10(math.pi**2 * G_STAR / 30) / 4}


def _hubble_squared(out: pyaspic.Prediction, log_A: np.ndarray) -> np.ndarray:
    if isinstance(out, pyaspic.Solution):
        H2 = out.M4 * out.V_star / (3 - out.eps1)
        # A formula may underflow where its M4 overflows. The tensor amplitude gives H to first order there.
        from_tensors = 0.5e-10 * math.pi**2 * np.exp(log_A) * out.r / (1 - 0.5407 * out.eps1)
        return np.where(np.isfinite(H2) & (H2 > 0), H2, from_tensors)
    return 8e-10 * math.pi**2 * np.exp(log_A) * out.eps1


def _log10_GeV(ln_density: np.ndarray) -> np.ndarray:
    return (ln_density / 4 + LN_PLANCK_MASS_IN_GEV) / math.log(10)
