"""The calls that a hypothesis makes to the exact or the slow-roll solver."""

import copy
import re
from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np

import pyaspic
from pipelines.hypothesis import energy_scales, reheating
from pipelines.hypothesis.height import Height
from pipelines.priors import Dependent, Prior
from pipelines.runtime.errors import PipelineError, unknown_name
from pyaspic.models import TOLERANCE

# Quantities of the potential that a prior or a condition may use.
LANDMARKS = {
    "ln_rho_reh_max": "ln of the energy density at the end of inflation, with instantaneous reheating",
    "x_first": "the field where the inflating branch begins",
    "x_last": "the field where it stops, which is the root of eps1 = 1 if there is one",
    "x_end_earliest": "the field min_efolds after x_first: the first x_end that leaves so many e-folds",
    "x_end_past_hump": "the same, counted from the maximum of eps1 if the branch runs through it",
    "x_start": "the field min_efolds before the end of inflation",
}
_FIELDS = (
    *("n_s", "alpha_s", "r", "n_t", "delta_N_star", "x_star", "x_end", "eps1", "eps2", "eps3"),
    *("ln_rho_end", "ln_R_rad", "ln_R_reh"),
)
PREDICTED = (*_FIELDS, "log10_E_reh", "smooth", "has_feature")
DYNAMICS = EXACT, SLOW_ROLL = ("exact", "slow-roll")

# No physical reheating leaves fewer e-folds than this after the pivot, and a branch must hold them.
_FEWEST_EFOLDS = 14.0
_USUAL_LOG_A = 3.045
_MOST_ITERATIONS = 12

Values = Mapping[str, np.ndarray]


class Status(IntEnum):
    """Why a point of the prior has zero likelihood, beside the reasons of `pyaspic.Status`."""

    EMPTY_PRIOR_RANGE = 101
    CONDITION_NOT_MET = 102
    ENERGY_TOO_LOW = 103
    UNPHYSICAL_REHEATING = 104

    @property
    def meaning(self) -> str:
        """The status in words."""
        return {
            Status.EMPTY_PRIOR_RANGE: "the formulas in a prior are undefined or leave it no range",
            Status.CONDITION_NOT_MET: "one of the model's conditions does not hold",
            Status.ENERGY_TOO_LOW: "inflation or reheating ends below the lowest density that is allowed",
            Status.UNPHYSICAL_REHEATING: "no reheating with -1/3 <= w <= 1 does this before nucleosynthesis",
        }[self]


def dynamics_called(name: str) -> str:
    """Return one of `DYNAMICS`, from its name in any letter case and with any separator."""
    for known in DYNAMICS:
        if re.sub(r"[-_ ]", "", str(name).lower()) == known.replace("-", ""):
            return known
    raise unknown_name("dynamics", str(name), DYNAMICS)


def flag(status: np.ndarray, failed: np.ndarray, code: int) -> None:
    """Set `status` to `code` where `failed`, unless it already holds an earlier reason."""
    status[failed & (status == 0)] = code


def through_offset(model: pyaspic.Model, priors: Mapping[str, Prior]) -> dict[str, Prior]:
    """Return the prior on alpha that one on alpha_minus_1 implies, in a model that takes that input."""
    name, offset = model.declaration.near_one, model.declaration.offset_name
    if offset not in priors:
        return {}
    implied = Dependent("fixed", f"1 + {offset}", f"1 + {offset}")
    if priors.get(name, implied) != implied:
        raise PipelineError(f"{name} and {offset} are the same quantity; give a prior on one of them")
    return {name: implied}


class Solver:
    """A model, called with the inputs that `priors` and the parameterisation of reheating call for."""

    def __init__(
        self, model: pyaspic.Model, priors: Mapping[str, Prior], form: str, dynamics: str, height: Height
    ) -> None:
        self._model, self._exact, self._form, self._height = model, dynamics == EXACT, form, height
        end = ["x_end"] if "x_end" in priors else []
        parameters = [name for name in model.parameters if name != height.derived]
        # The solver is given alpha - 1 where that has the prior, since alpha itself would round it away.
        near_one, offset = model.declaration.near_one, model.declaration.offset_name
        by_offset = bool(near_one) and str(priors[near_one]) == f"1 + {offset}"
        self._shape = tuple(offset if by_offset and name == near_one else name for name in parameters)
        self._potential = (*self._shape, *end)
        self._arguments = (*self._potential, *reheating.INPUTS[form])
        self._unit = {height.derived: 1.0} if height.derived else {}
        self._root: dict[str, Any] = {}
        self._fields = (*_FIELDS, *filter(None, [model.derived_parameter]))
        self._above_end = form == "rhow" and reheating.starts_at_end(priors["ln_rho_reh"])
        self.inputs = (*parameters, *end, *height.inputs, *reheating.INPUTS[form])
        self.landmark_needs = {
            "ln_rho_reh_max": (*self._potential, *height.inputs),
            "x_first": self._shape,
            "x_last": self._shape,
            "x_end_earliest": (*self._shape, "min_efolds"),
            "x_end_past_hump": (*self._shape, "min_efolds"),
            "x_start": (*self._shape, "x_end" if end else "x_last", "min_efolds"),
        }

    def at_root(self, root: int) -> "Solver":
        """Return a solver that takes one root of the reheating equation, counted from 1."""
        solver = copy.copy(self)
        solver._root = {"pivot_root": root}
        return solver

    def landmark(self, name: str, values: Values, status: np.ndarray) -> np.ndarray:
        """Return one of `LANDMARKS`, and note in `status` why the solver finds none."""
        if name == "ln_rho_reh_max":
            return self._highest_density(values, status)
        shape: dict[str, Any] = {key: values[key] for key in self._shape} | self._unit
        if name in ("x_first", "x_last"):
            x = self._model.branch(**shape)[name == "x_last"]
        elif name in ("x_end_earliest", "x_end_past_hump"):
            x = self._model.trajectory(values["min_efolds"], self._model.branch(**shape)[0], **shape)
            if name == "x_end_past_hump":
                past = self._model.trajectory(values["min_efolds"], self._model.hump(**shape), **shape)
                x = np.where(np.isnan(past), x, past)
        else:
            x = self._model.trajectory(-values["min_efolds"], values[self.landmark_needs[name][-2]], **shape)
        return x + np.zeros(len(status))

    def predict(self, values: Values, status: np.ndarray) -> dict[str, np.ndarray]:
        """Return the predictions, and bring `status` up to date. Points with no solution give NaN."""
        amplitude = {"logA": self._amplitude(values, status)} if self._height.is_stated else {}
        values = {**values, **amplitude}
        out = self._predict(self._arguments, values, status, allow_above_end=self._above_end)
        return self._finish(out, values, status, amplitude)

    def draw_and_predict(
        self, values: Values, status: np.ndarray, lowest: float, fraction: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Do as `predict`, with ln_rho_reh `fraction` of the way from `lowest` to ln_rho_reh_max.

        This takes one call of the solver where `landmark` and `predict` take two.
        """

        def drawn(highest: np.ndarray, fraction: np.ndarray) -> dict[str, np.ndarray]:
            density = np.minimum(lowest + fraction * (highest - lowest), highest)
            return {"ln_rho_reh": density, "ln_rho_reh_max": highest}

        def in_two_steps(values: Values, status: np.ndarray, fraction: np.ndarray) -> dict[str, np.ndarray]:
            densities = drawn(self._highest_density(values, status), fraction)
            flag(status, densities["ln_rho_reh_max"] < lowest, Status.ENERGY_TOO_LOW)
            return self.predict({**values, **densities}, status) | densities

        if self._height.is_stated:
            return in_two_steps(values, status, fraction)
        names = (*self._potential, "w")
        out = self._predict(names, values, status, reheating_fraction=fraction, ln_rho_reh_min=lowest)
        status[status == pyaspic.Status.REHEATING_ABOVE_END] = Status.ENERGY_TOO_LOW
        densities = drawn(out.ln_rho_reh_max, fraction)
        result = self._finish(out, {**values, **densities}, status, {}) | densities
        # A branch that is too short for instantaneous reheating may be long enough for a slower one.
        if (short := status == pyaspic.Status.TOO_FEW_EFOLDS).any():
            outcome = np.zeros_like(status[short])
            for name, column in in_two_steps(_rows(values, short), outcome, fraction[short]).items():
                result[name][short] = column
            status[short] = outcome
        return result

    def spectra(self, values: Values, k: np.ndarray, tolerance: float = TOLERANCE) -> pyaspic.Spectrum:
        """Return the exact spectra at points that `predict` has solved."""
        inputs: dict[str, Any] = {name: values[name] for name in self._potential} | self._unit
        # Among features the reheating equation is costly, and N_star says which of its roots was taken.
        if np.any(values.get("smooth", 1) == 0):
            inputs["N_star"] = values["delta_N_star"]
        else:
            inputs |= {name: values[name] for name in self._arguments} | {"allow_above_end": True}
        return self._model.spectrum(k, **inputs, P_star=1e-10 * np.exp(values["logA"]), tolerance=tolerance)

    def _highest_density(self, values: Values, status: np.ndarray) -> np.ndarray:
        """Return ln rho_end for instantaneous reheating or, if the branch is too short, for all of it."""
        if self._height.is_stated:
            values = {**values, "logA": np.full(len(status), _USUAL_LOG_A)}
        out = self._predict(self._potential, values, status, N_star=_FEWEST_EFOLDS)
        if self._height.is_stated:
            return out.ln_rho_end - self._excess(out, values)
        highest = out.ln_rho_reh_max
        if (short := np.isnan(highest) & (status == 0)).any():
            highest[short] = self._density_of_longest(_rows(values, short), out.ln_rho_end[short])
        return highest

    def _density_of_longest(self, values: Values, density: np.ndarray) -> np.ndarray:
        """Return ln rho_end for the most e-folds that fit, to two; `density` is that for the fewest."""
        points = np.arange(len(density))
        efolds = np.full(len(points), _FEWEST_EFOLDS)
        for steps in ([10, 20, 30, 40], [2, 4, 6, 8]):
            tried, repeated = efolds[:, None] + steps, _rows(values, points.repeat(len(steps)))
            out = self._predict(self._potential, repeated, np.zeros(tried.size, int), N_star=tried.ravel())
            for count, found in zip(tried.T, out.ln_rho_end.reshape(tried.shape).T, strict=True):
                efolds, density = np.where(np.isnan(found), (efolds, density), (count, found))
        return density

    def _amplitude(self, values: Values, status: np.ndarray) -> np.ndarray:
        """Return the logA at which the solver finds the stated scale, by the secant method."""
        log_A, slope = np.full(len(status), _USUAL_LOG_A), np.ones(len(status))
        step, before = np.zeros(len(status)), np.zeros(len(status))
        rows = np.flatnonzero(status == 0)
        for iteration in range(_MOST_ITERATIONS):
            some, outcome = _rows({**values, "logA": log_A}, rows), status[rows]
            excess = self._excess(self._predict(self._arguments, some, outcome, allow_above_end=True), some)
            status[rows] = outcome
            if iteration:
                slope[rows] = ((excess - before[rows]) / step[rows]).clip(0.1, 10)
            before[rows], step[rows] = excess, -excess / slope[rows]
            log_A[rows] += step[rows]
            # The step that has just been taken leaves an error some hundred times smaller than this.
            rows = rows[np.abs(excess) > 1e-4]
            if not len(rows):
                break
        status[rows] = pyaspic.Status.UNRESOLVED
        return log_A

    def _excess(self, out: pyaspic.Prediction, values: Values) -> np.ndarray:
        """Return ln of the scale that the solver has found over the one that is stated."""
        with np.errstate(all="ignore"):
            return np.log(energy_scales.scale(out, values["logA"]) / self._height.stated(values))

    def _finish(
        self, out: pyaspic.Prediction, values: Values, status: np.ndarray, more: Values
    ) -> dict[str, np.ndarray]:
        result = {name: getattr(out, name) for name in self._fields} | dict(more)
        shape = {**values, **result, **self._unit}
        result |= energy_scales.inflation(out, values["logA"])
        result["delta_phi"] = self._model.excursion(
            out.x_star, out.x_end, **{name: shape[name] for name in self._model.all_parameters}
        )
        if name := self._height.derived:
            result[name] = self._model.scale.value_for(name, result["M4"], shape | {"phi": out.x_star})
        if isinstance(out, pyaspic.Solution):
            result |= {"smooth": np.where(status == 0, out.smooth, np.nan), "has_feature": out.has_feature}
        density = values["ln_rho_reh"] if self._form == "rhow" else out.ln_rho_end
        flag(status, density < reheating.LN_RHO_NUCLEOSYNTHESIS, Status.ENERGY_TOO_LOW)
        if self._form == "rhow":
            possible = reheating.is_possible_w(values["w"])
        else:
            possible = reheating.is_possible_ln_R_rad(out.ln_R_rad, out.ln_rho_end)
        flag(status, ~possible, Status.UNPHYSICAL_REHEATING)
        return result | (energy_scales.reheating(density) if self._form == "rhow" else {})

    def _predict(
        self, names: tuple[str, ...], values: Values, status: np.ndarray, **more: Any
    ) -> pyaspic.Prediction:
        amplitude = 1e-10 * np.exp(values["logA"])
        amplitude[status != 0] = np.nan  # the solver then spends nothing on points that have failed
        inputs: dict[str, Any] = {name: values[name] for name in names} | self._unit
        solve = self._model.solve if self._exact else self._model.predict
        out = solve(**inputs, P_star=amplitude, **more, **({} if "N_star" in more else self._root))
        np.copyto(status, out.status, where=status == 0)
        return out


def _rows(values: Values, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: column[rows] for name, column in values.items()}
