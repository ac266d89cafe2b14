"""The hypothesis: which quantities have priors, and what a point of the unit cube predicts."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import pyaspic
from emulator.response.grid import K_RANGE
from emulator.solvers import power_law
from pipelines.hypothesis import energy_scales, reheating, solver
from pipelines.hypothesis.condition import Condition
from pipelines.hypothesis.height import Height, find_height
from pipelines.hypothesis.modulations import Modulation, stored_modulation
from pipelines.hypothesis.order import evaluation_order, reachable
from pipelines.priors import Fixed, Prior, Uniform, as_prior
from pipelines.runtime.errors import PipelineError, unknown_name
from pyaspic.models import TOLERANCE

PRIMORDIAL = ("logA", "n_s", "alpha_s", "r")
AMPLITUDE = Uniform(2.5, 3.7)
MAX_PRIORS = 100

# Names that mean something else in a result, so that no parameter of a user's may take them.
_COSMOLOGY = ("omega_b", "omega_cdm", "theta_star", "tau", "H0")
_RESERVED = frozenset(
    (*PRIMORDIAL, *_COSMOLOGY, *reheating.FORM_OF, *solver.PREDICTED, *solver.LANDMARKS)
) | {"P_star", "min_efolds", "status", "weight", "log_l", "log_l_birth"}

# Names that have a meaning if they are given a prior.
_OPTIONAL = (*reheating.FORM_OF, "x_end", "M4")

PriorLike = Prior | str | float


class Hypothesis:
    """A model of the primordial spectra with a prior on each of its parameters.

    `pipelines.hypothesis.resolve` makes one from what a user types. The stated prior is the prior: a
    point without viable inflation keeps its prior weight and gets a status other than 0.

    Attributes
    ----------
    label, title
        The short and the long name.
    model
        The potential, or None where n_s, alpha_s and r have priors of their own.
    modulation
        A further factor on the scalar spectrum, or None.
    priors
        The prior of each parameter, fixed and derived ones too, and of each quantity that those use.
    names, dimension
        The free parameters in the order of the cube's columns, and their number.
    reheating
        "rhow", "rrad", "rreh", or "nstar" if N_star stands in for it; None without a potential.
    predicts_amplitude
        Whether the priors state the scale of the potential. Then logA is a prediction and has no prior.
    ignores_scale
        Whether logA is fitted although the priors state the scale, as in a result of release 0.1.0.
    amplitude_prior
        The prior on logA, which a reference model has even if this one predicts the amplitude.
    derived_scale
        The parameter without a prior that multiplies the whole potential, and so follows from logA; or None.
    dynamics
        "exact" or "slow-roll"; None without a potential.
    conditions
        Inequalities outside which the likelihood is zero.
    other_priors
        Priors on names that are not the hypothesis's, such as tau. A posterior applies or refuses them.
    """

    def __init__(
        self,
        label: str,
        title: str,
        model: pyaspic.Model | None,
        priors: Mapping[str, PriorLike],
        *,
        reheating_form: str | None = None,
        conditions: Sequence[str] = (),
        defaults: Mapping[str, Prior] | None = None,
        dynamics: str | None = None,
        ignores_scale: bool = False,
        modulation: Modulation | None = None,
    ) -> None:
        dynamics = solver.dynamics_called(dynamics or solver.EXACT)
        self.dynamics = dynamics if model else None
        self.label, self.title, self.model, self.conditions = label, title, model, tuple(conditions)
        self._conditions = [Condition(text) for text in self.conditions]
        parameters = model.parameters if model else PRIMORDIAL
        self.modulation, further = modulation, modulation.parameters if modulation else ()
        brought = modulation.defaults if modulation else {}
        defaults = {"logA": AMPLITUDE, "min_efolds": Fixed(120.0), **brought, **(defaults or {})}
        given = _read(priors, known=[*parameters, *further, *defaults, *_OPTIONAL])
        if modulation:
            self._check_modulation(modulation, defaults | given)
        self.amplitude_prior = (defaults | given)["logA"]
        self.ignores_scale, self._height = ignores_scale, Height()
        if self.amplitude_prior.needs:
            raise PipelineError("models that are compared share the prior on logA, so give it numbers alone")
        self.reheating = reheating.form_implied(given if model else (), reheating_form)
        if model is None:
            if self.reheating:
                raise PipelineError(f"{label} has no potential and so no reheating; drop that option")
            if modulation and modulation.predicts_amplitude:
                self._height, parameters = Height(()), ()
            self._arrange((*parameters, *further), defaults | given, {})
        else:
            self.reheating = self.reheating or "rhow"
            implied = reheating.through_energy(given) | solver.through_offset(model, given)
            stated = _euler_number(model) | defaults | given | implied
            self._height = Height() if ignores_scale else find_height(model, stated)
            self._check_against(model, stated)
            stated = reheating.DEFAULTS.get(self.reheating, {}) | stated
            if self._height.is_stated:
                del stated["logA"]
            self._solver = solver.Solver(model, stated, self.reheating, dynamics, self._height)
            self._arrange((*self._solver.inputs, *further), stated, self._solver.landmark_needs)
        self.predicts_amplitude, self.derived_scale = self._height.is_stated, self._height.derived
        if self.predicts_amplitude and self.amplitude_prior != AMPLITUDE:
            given["logA"] = self.amplitude_prior
        self.other_priors = {name: prior for name, prior in given.items() if name not in self.priors}
        for name, prior in self.other_priors.items():
            if prior.needs:
                raise PipelineError(
                    f"the prior {name} = {prior} is a formula, which only the parameters of {label} "
                    f"({', '.join(self.priors)}) may have; check the name, or give numbers"
                )
        if "w" in self.priors and model:
            reheating.check_equation_of_state(self.priors["w"])

    def _check_modulation(self, modulation: Modulation, given: Mapping[str, Prior]) -> None:
        if modulation.is_whole and self.model:
            raise PipelineError(
                f"the table is a whole spectrum, so it cannot stand on top of {self.label}; give it as the "
                "model, or divide it by its power law"
            )
        taken = _RESERVED | energy_scales.NAMES | set(self.model.all_parameters if self.model else ())
        for name in modulation.parameters:
            if name in taken or name in ("min_efolds", "row", "offset", "observed", "pivots"):
                raise PipelineError(
                    f"{name} already names another quantity of {self.label}, so the modulation cannot have a "
                    f"parameter of that name; rename it, for instance to {name}0"
                )
        if missing := [name for name in modulation.parameters if name not in given]:
            raise PipelineError(
                f"the modulation has no prior on {', '.join(missing)}; add one such as "
                f"--prior '{missing[0]}=uniform(0, 0.1)', or fix the value"
            )

    def _check_against(self, model: pyaspic.Model, given: Mapping[str, Prior]) -> None:
        for name in model.parameters:
            if name in _RESERVED:
                raise PipelineError(
                    f"{name} already names another quantity of a run, so a potential cannot have a "
                    f"parameter of that name; rename it, for instance to {name}0"
                )
        required = [*model.parameters, *(["x_end"] if model.takes_x_end == "required" else [])]
        required += ["N_star"] if self.reheating == "nstar" else []
        if missing := [name for name in required if name not in given and name != self._height.derived]:
            shape = [name for name in missing if name not in model.scale.factors[:1]]
            raise PipelineError(
                f"{self.label} has no prior on {', '.join(shape)}; "
                f"add one such as --prior '{shape[0]}=loguniform(0.1, 10)', or fix the value"
                + (". A_s fixes only a factor of the whole potential" if model.scale.is_in_formula else "")
            )
        used = {*model.parameters, *(name for prior in given.values() for name in prior.needs)}
        used |= {*self._height.inputs, *(name for c in self._conditions for name in c.needs)}
        for name in given:
            if name in ("P_star", "A_s"):
                raise PipelineError(
                    f"the amplitude is sampled as logA = ln(1e10 {name}); put the prior on logA"
                )
            settable = name == "log10_E_reh" or (name == "x_end" and model.takes_x_end != "no")
            predicted = {
                *solver.PREDICTED,
                *solver.LANDMARKS,
                model.derived_parameter,
                *energy_scales.NAMES - used,
            }
            if name in predicted and not (settable or name in reheating.FORM_OF):
                raise PipelineError(
                    f"{self.label} predicts {name}, so it cannot have a prior; drop that prior"
                )

    def _arrange(
        self, inputs: Sequence[str], priors: Mapping[str, Prior], landmarks: Mapping[str, Sequence[str]]
    ) -> None:
        """Keep the priors that `inputs` and the conditions need, and fix the order of evaluation."""
        needs = {name: sorted(prior.needs) for name, prior in priors.items()} | dict(landmarks)
        used = reachable([*inputs, *(name for c in self._conditions for name in c.needs)], needs)
        for name in sorted(used):
            if name not in needs:
                users = [f"{key} = {priors[key]}" for key in priors if name in priors[key].needs]
                where = f"the prior {users[0]}" if users else f"{self.label}"
                raise PipelineError(f"in {where}: {unknown_name('quantity', name, [*inputs, *landmarks])}")
            if name in (*_COSMOLOGY, "status", "weight", "log_l", "log_l_birth", "P_star"):
                raise PipelineError(f"the priors of {self.label} cannot depend on {name}; use another name")
        last = [name for name in (*reheating.FORM_OF, "logA") if name in used]
        first = [name for name in (*inputs, *priors) if name in used and name not in last]
        self.priors = {name: priors[name] for name in (*first, *last)}
        self.names = tuple(name for name, prior in self.priors.items() if prior.free)
        self.dimension = len(self.names)
        # The solver draws ln_rho_reh itself if it can, and if nothing else waits for that or for its bound.
        waiting = [*(needs[name] for name in used - {"ln_rho_reh"}), *(c.needs for c in self._conditions)]
        drawn = {"ln_rho_reh", "ln_rho_reh_max"}
        self._lowest = None
        if self.model and "ln_rho_reh" in used and all(map(drawn.isdisjoint, waiting)):
            self._lowest = reheating.lowest_if_up_to_end(priors["ln_rho_reh"])
        self._steps = [
            (name, self.priors.get(name), self.names.index(name) if name in self.names else None)
            for name in evaluation_order(sorted(used), needs)
            if self._lowest is None or name not in drawn
        ]

    def __repr__(self) -> str:
        priors = ", ".join(f"{name}={prior}" for name, prior in self.priors.items())
        return f"<Hypothesis {self.label}: {priors}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_definition, (self.definition, self.modulation)

    def evaluate(
        self, cube: np.ndarray, *, keep_excluded: bool = False, pivot_root: int | None = None
    ) -> dict[str, np.ndarray]:
        """Return every parameter, the predictions and `status` at the points (n, dimension) of the cube.

        Predictions are NaN wherever `status` is not 0. `status_name` says what a status means.
        With `keep_excluded`, a point that fails only by its reheating keeps its predictions.
        `pivot_root` picks one root of the reheating equation, as in `pyaspic.Model.solve`.
        """
        cube = np.asarray(cube, float)
        if cube.ndim != 2 or cube.shape[1] != self.dimension:
            raise PipelineError(f"{self.label} takes points of shape (n, {self.dimension}), not {cube.shape}")
        values: dict[str, np.ndarray] = {}
        status = np.zeros(len(cube), np.int32)
        zeros = np.zeros(len(cube))
        for name, prior, column in self._steps:
            if prior is None:
                values[name] = self._solver.landmark(name, values, status)
            else:
                values[name] = prior.transform(zeros if column is None else cube[:, column], values)
                if prior.needs:
                    low = "ln_rho_reh_max" in prior.needs
                    why = solver.Status.ENERGY_TOO_LOW if low else solver.Status.EMPTY_PRIOR_RANGE
                    solver.flag(status, ~np.isfinite(values[name]), why)
        for condition in self._conditions:
            with np.errstate(all="ignore"):
                solver.flag(status, ~condition.holds(values), solver.Status.CONDITION_NOT_MET)
        predicted = {}
        if self.model:
            rooted = self._solver.at_root(pivot_root) if pivot_root else self._solver
            if self._lowest is None:
                predicted = rooted.predict(values, status)
            else:
                fraction = cube[:, self.names.index("ln_rho_reh")]
                predicted = rooted.draw_and_predict(values, status, self._lowest, fraction)
        if not keep_excluded and (status >= min(solver.Status)).any():
            for name in predicted.keys() - {"ln_rho_reh", "ln_rho_reh_max", "log10_E_reh"}:
                predicted[name] = np.where(status == 0, predicted[name], np.nan)
        if self.modulation:
            predicted |= self.modulation.predictions(values)
        # A parameter keeps its drawn value where the solver's copy of it is NaN.
        return {**dict.fromkeys(self.priors, zeros), **predicted, **values, "status": status}

    def spectra(self, values: Mapping[str, np.ndarray], k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return P_zeta and P_h, each (n, len(k)), at viable points that `evaluate` gave. `k` is in 1/Mpc.

        With exact dynamics they come from the mode equations, and otherwise from the power law with running.
        They include the `modulation`.
        """
        if self.dynamics == solver.EXACT:
            both = self.modes(values, k)
            scalar, tensor = both.scalar, both.tensor
        else:
            scalar, tensor = power_law(values, k)
        if not self.modulation:
            return scalar, tensor
        of_tensors = self.modulation.tensor_factor(k := k.clip(*K_RANGE))
        return scalar * self.modulation.factor(values, k), tensor * (1 if of_tensors is None else of_tensors)

    def modes(
        self, values: Mapping[str, np.ndarray], k: np.ndarray, tolerance: float = TOLERANCE
    ) -> pyaspic.Spectrum:
        """Return the solution of the potential's mode equations at viable points that `evaluate` gave."""
        return self._solver.spectra(values, k, tolerance)

    @staticmethod
    def status_name(code: int) -> str:
        """Return the name of a status that `evaluate` gave."""
        return _status(code).name

    @staticmethod
    def status_meaning(code: int) -> str:
        """Return a status that `evaluate` gave, in words."""
        return _status(code).meaning

    def with_priors(self, priors: Mapping[str, PriorLike], reheating_form: str | None = None) -> "Hypothesis":
        """Return the hypothesis with `priors` in place of those of the same names.

        A quantity that only a replaced prior used is dropped. A prior on ln_R_rad or ln_R_reh changes
        the parameterisation of reheating, as `reheating_form` does.
        """
        own = self.model.parameters if self.model else ()
        new = _read(priors, known=[*self.priors, *self.other_priors, *_OPTIONAL, *own])
        form = reheating.form_implied(new if self.model else (), reheating_form) or self.reheating
        kept = {name: p for name, p in self.priors.items() if reheating.FORM_OF.get(name, form) == form}
        if new.keys() & {"ln_rho_reh", "log10_E_reh"}:
            kept = {name: p for name, p in kept.items() if name not in ("ln_rho_reh", "log10_E_reh")}
        return Hypothesis(
            self.label,
            self.title,
            self.model,
            self.other_priors | new,
            reheating_form=form,
            conditions=self.conditions,
            defaults=kept,
            ignores_scale=self.ignores_scale,
            dynamics=self.dynamics,
            modulation=self.modulation,
        )

    @property
    def free_factor(self) -> str | None:
        """The parameter that states the scale alone, if it has a prior of its own that nothing else uses."""
        needs = [*(prior.needs for prior in self.priors.values()), *(c.needs for c in self._conditions)]
        factors = self._height.inputs or self.model.scale.factors if self.model else ()
        free = (name for name in factors if name in self.names and not self.priors[name].needs)
        alone = (name for name in free if not any(name in each for each in needs))
        return next(alone, None) if self.predicts_amplitude else None

    def with_fitted_scale(self) -> "Hypothesis":
        """Return the potential with logA in place of its stated scale, and without any modulation.

        A `free_factor` is then derived. Any other parameters keep their priors, and M4 is derived.
        """
        factor, height = self.free_factor, self._height.inputs
        priors = self.priors | self.other_priors
        return Hypothesis(
            self.label,
            self.title,
            self.model,
            {name: prior for name, prior in priors.items() if name not in (factor, "logA", *height)},
            reheating_form=self.reheating,
            conditions=self.conditions,
            dynamics=self.dynamics,
            ignores_scale=factor in (None, *height),
        )

    def with_stated_scale(self) -> "Hypothesis":
        """Return it as it would be read today, if it `ignores_scale`."""
        if not self.ignores_scale:
            return self
        definition = self.definition
        definition["other_priors"]["logA"] = definition["priors"].pop("logA")
        return from_definition(definition, self.modulation)

    def with_dynamics(self, dynamics: str) -> "Hypothesis":
        """Return the hypothesis with "exact" or "slow-roll" dynamics. Without a potential it has none."""
        return Hypothesis(
            self.label,
            self.title,
            self.model,
            self.priors | self.other_priors,
            reheating_form=self.reheating,
            conditions=self.conditions,
            dynamics=dynamics,
            ignores_scale=self.ignores_scale,
            modulation=self.modulation,
        )

    def with_modulation(
        self, modulation: Modulation, priors: Mapping[str, PriorLike], label: str = ""
    ) -> "Hypothesis":
        """Return the hypothesis times `modulation`. The user's `priors` replace any that it brings."""
        if self.modulation:
            raise PipelineError(f"{self.label} has a modulation already; put both in one formula")
        stated = _read(priors, known=[*self.priors, *modulation.parameters])
        kept = {name: p for name, p in self.priors.items() if name not in modulation.defaults}
        return Hypothesis(
            label or f"{self.label}+{modulation.name}",
            self.title,
            self.model,
            {name: p for name, p in stated.items() if name not in kept}
            | {
                name: p for name, p in self.other_priors.items() if name.lower() not in map(str.lower, stated)
            },
            reheating_form=self.reheating,
            conditions=self.conditions,
            defaults=kept,
            dynamics=self.dynamics,
            ignores_scale=self.ignores_scale,
            modulation=modulation,
        )

    @property
    def definition(self) -> dict[str, Any]:
        """All that defines the hypothesis, as plain values. `from_definition` reads it."""
        definition = {
            "label": self.label,
            "title": self.title,
            "model": self.model.definition if self.model else None,
            "priors": {name: str(prior) for name, prior in self.priors.items()},
            "other_priors": {name: str(prior) for name, prior in self.other_priors.items()},
            "reheating": self.reheating,
            "conditions": list(self.conditions),
        } | ({"dynamics": self.dynamics} if self.model else {})
        if self.modulation:
            definition["modulation"] = self.modulation.definition(self.probes)
        return definition

    def probes(self, count: int = 32) -> dict[str, np.ndarray]:
        """Return what `evaluate` gives at some points of the prior, which are always the same."""
        return self.evaluate(np.random.default_rng(0).random((count, self.dimension)))


def from_definition(definition: Mapping[str, Any], modulation: Modulation | None = None) -> Hypothesis:
    """Return the hypothesis whose `Hypothesis.definition` is given. `modulation` replaces the stored one."""
    if modulation is None and "modulation" in definition:
        modulation = stored_modulation(definition["modulation"])
    model = pyaspic.from_definition(definition["model"]) if definition["model"] else None
    priors = definition["priors"]
    # A prior on logA beside one on every factor says that the amplitude was fitted, whatever those were.
    ignores_scale = bool(model and model.scale.is_in_formula and priors.keys() >= {"logA", *model.parameters})
    return Hypothesis(
        definition["label"],
        definition["title"],
        model,
        priors | definition["other_priors"],
        ignores_scale=ignores_scale,
        reheating_form=definition["reheating"],
        conditions=definition["conditions"],
        dynamics=dynamics_of(definition),
        modulation=modulation,
    )


def dynamics_of(definition: Mapping[str, Any]) -> str | None:
    """Return the dynamics of a `Hypothesis.definition`. One that names none is in slow roll."""
    return definition.get("dynamics", solver.SLOW_ROLL) if definition["model"] else None


def _status(code: int) -> solver.Status | pyaspic.Status:
    return solver.Status(code) if code >= min(solver.Status) else pyaspic.Status(code)


def _euler_number(model: pyaspic.Model) -> dict[str, Prior]:
    """Return a default for a parameter E that is only ever raised to a power, as Mathematica writes exp."""
    is_base = not re.search(r"\bE\b(?!\s*(\^|\*\*))", model.formula)
    return (
        {"E": Fixed(math.e)} if "E" in model.parameters and is_base and "E" not in model.scale.factors else {}
    )


def _spelt(name: str) -> str:
    """Return `name` as a formula would read it, with a Greek letter or LaTeX spelt out."""
    if name.isascii() and name.strip().isidentifier():
        return name.strip()
    formula = pyaspic.formula.parse(name)
    return formula.plain() if formula.names or formula.plain() != "1" else "M_pl"


def _read(priors: Mapping[str, PriorLike], known: Sequence[str] = ()) -> dict[str, Prior]:
    """Parse `priors`. A name that differs from one in `known` only in letter case is taken for it."""
    if len(priors) > MAX_PRIORS:
        raise PipelineError(f"a model may have {MAX_PRIORS} priors, and this has {len(priors)}; use fewer")
    parsed = {name: as_prior(name, prior) for name, prior in priors.items()}
    exact = set(known).union(_RESERVED, *(prior.needs for prior in parsed.values()))
    result: dict[str, Prior] = {}
    for typed, prior in parsed.items():
        name = _spelt(typed)
        if pyaspic.formula.is_planck_mass(name):
            if prior != Fixed(1.0):
                raise PipelineError(
                    f"{typed} is the reduced Planck mass, which is 1, so it cannot be {prior}; drop that "
                    "prior, and give all other masses in that unit"
                )
            continue
        alike = {other for other in known if other.lower() == name.lower().replace("nstar", "n_star")}
        if name not in exact and len(alike) == 1:
            name = alike.pop()
        if result.setdefault(name, prior) != prior:
            raise PipelineError(f"{name} has two priors, {result[name]} and {prior}; give one")
    return result
