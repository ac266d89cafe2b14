"""The parameterisations of reheating, their default priors, and which histories are physical."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from pipelines.priors import Dependent, Fixed, Prior, Uniform
from pipelines.runtime.errors import PipelineError, unknown_name

LN_PLANCK_MASS_IN_GEV = 42.334
LN_RHO_TEV = -141.705
LN_RHO_NUCLEOSYNTHESIS = -187.77

DEFAULTS: dict[str, dict[str, Prior]] = {
    "rhow": {"w": Fixed(0.0), "ln_rho_reh": Dependent("uniform", LN_RHO_TEV, "ln_rho_reh_max")},
    "rrad": {"ln_R_rad": Uniform(LN_RHO_NUCLEOSYNTHESIS / 4, -LN_RHO_NUCLEOSYNTHESIS / 12)},
    "rreh": {"ln_R_reh": Uniform(-46.0, 15.0)},
}
# The e-folds N_star may stand in for reheating too. They have no default.
INPUTS = {form: tuple(priors) for form, priors in DEFAULTS.items()} | {"nstar": ("N_star",)}
FORM_OF = {name: form for form, names in INPUTS.items() for name in names} | {"log10_E_reh": "rhow"}
# Below this mean equation of state inflation has not ended, and above it sound would outrun light.
W_RANGE = (-1 / 3, 1.0)

_FROM_ENERGY = f"4*(log10_E_reh*log(10) - {LN_PLANCK_MASS_IN_GEV})"


def form_implied(names: Collection[str], asked: str | None) -> str | None:
    """Return the parameterisation that `asked` and priors on `names` call for, if any."""
    reasons = {FORM_OF[name]: f"a prior on {name}" for name in names if name in FORM_OF}
    if asked is not None:
        form = asked.strip().lower()
        if form not in INPUTS:
            raise unknown_name("reheating", asked, DEFAULTS)
        reasons[form] = f"reheating {form}"
    if len(reasons) > 1:
        raise PipelineError(
            f"{' and '.join(reasons.values())} describe reheating in different ways; "
            "use w and ln_rho_reh (rhow), or ln_R_rad (rrad), or ln_R_reh (rreh), or N_star"
        )
    return next(iter(reasons), None)


def through_energy(priors: Mapping[str, Prior]) -> dict[str, Prior]:
    """Return the prior on ln_rho_reh that a prior on log10_E_reh among `priors` implies."""
    if "log10_E_reh" not in priors:
        return {}
    implied = Dependent("fixed", _FROM_ENERGY, _FROM_ENERGY)
    if priors.get("ln_rho_reh", implied) != implied:
        raise PipelineError("log10_E_reh and ln_rho_reh are the same quantity; give a prior on one of them")
    return {"ln_rho_reh": implied}


def check_equation_of_state(w: Prior) -> None:
    """Refuse a prior that reaches w = -1, where the density never falls and reheating never ends."""
    lowest, highest = w.support
    # A normal prior always has some weight there. The solver gives those points a status.
    leaks = not w.needs and math.isinf(lowest) and float(w.cdf(-1.0)) > 1e-6
    if leaks or -math.inf < lowest <= -1:
        raise PipelineError(
            f"the prior w = {w} reaches -1, where reheating never ends; keep it above, as in uniform(-1/3, 1)"
        )
    if not is_possible_w(np.clip(0.0, lowest, highest)):
        raise PipelineError(
            f"no reheating has the mean equation of state w = {w}: below -1/3 inflation has not ended, and "
            "above 1 sound outruns light; keep w between these"
        )


def is_possible_w(w: np.ndarray) -> np.ndarray:
    """Return where `w` is within `W_RANGE`, however -1/3 was rounded beyond its third decimal."""
    return (w >= W_RANGE[0] - 1e-4) & (w <= W_RANGE[1])


def is_possible_ln_R_rad(ln_R_rad: np.ndarray, ln_rho_end: np.ndarray) -> np.ndarray:
    """Return where a w within `W_RANGE` gives this ln R_rad, and ends reheating before nucleosynthesis."""
    span = ln_rho_end - LN_RHO_NUCLEOSYNTHESIS
    return (ln_R_rad >= -span / 4) & (ln_R_rad <= span / 12)


def leverage(w: np.ndarray) -> np.ndarray:
    """Return d(ln R_rad)/d(ln rho_reh) for the mean equation of state `w`."""
    return (1 - 3 * w) / (12 * (1 + w))


def ln_R_rad(form: str, values: Mapping[str, np.ndarray], ln_rho_end: np.ndarray) -> np.ndarray:
    """Return the ln R_rad of a reheating that `values` give in the parameterisation `form`."""
    if form == "rhow":
        return leverage(values["w"]) * (values["ln_rho_reh"] - ln_rho_end)
    return values["ln_R_rad"] if form == "rrad" else values["ln_R_reh"] - ln_rho_end / 4


def lowest_if_up_to_end(ln_rho_reh: Prior) -> float | None:
    """Return lo if the prior is uniform(lo, ln_rho_reh_max), which the solver can draw by itself."""
    match ln_rho_reh:
        case Dependent("uniform", float(lowest), "ln_rho_reh_max"):
            return lowest
    return None


def starts_at_end(ln_rho_reh: Prior) -> bool:
    """Return whether the prior asks for densities above that at the end of inflation, and for no others."""
    return isinstance(ln_rho_reh, Dependent) and ln_rho_reh.free and ln_rho_reh.lo == "ln_rho_reh_max"
