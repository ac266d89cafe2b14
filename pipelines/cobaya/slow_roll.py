"""A model of inflation as a Cobaya theory."""

from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.theory import Provider, Theory

import pyaspic
from pipelines.cobaya.spectra import Spectra
from pipelines.hypothesis import energy_scales, reheating
from pipelines.hypothesis.height import Height
from pipelines.hypothesis.request import WITH_POTENTIAL
from pipelines.hypothesis.solver import EXACT, Solver, dynamics_called
from pipelines.hypothesis.spectra import densely, of_potential
from pipelines.priors import Fixed

PREDICTED = ("n_s", "alpha_s", "r", "n_t", "delta_N_star", "x_star", "eps1", "eps2", "eps3", "ln_rho_end")
REHEATING = {frozenset(names): form for form, names in reheating.INPUTS.items()}
REHEATING[frozenset(("w", "reheating_fraction"))] = "rhow"


class SlowRoll(Theory):
    """Gives n_s, alpha_s, r and other predictions from a model's parameters, reheating and `logA`.

    The options are `model`, a name of the catalogue, or else `potential` with `field` and the other
    arguments of `pyaspic.from_formula`; and `dynamics`, "exact" or "slow-roll". A point without viable
    inflation, or with a reheating that is not physical, has zero likelihood. If the parameters of a typed
    potential state its scale, `logA` is a prediction too.

    Where the spectrum is not smooth, n_s, alpha_s and r are those of the nearest power law, and `Spectra`
    gets the rest as a modulation. With any other theory such a point is an error.

    Reheating is `w` with `ln_rho_reh`, or `ln_R_rad`, or `ln_R_reh`, or `N_star`; or `w` with
    `reheating_fraction`, which runs from 0 at 1 TeV to 1 at instantaneous reheating. A uniform prior on that
    is the default prior of `pipelines.evidence`.
    """

    model: str | None = None
    potential: str | None = None
    field: str | list | None = None
    kinetic: str | None = None
    x_end: str | float | None = None
    coupling: str | None = None
    formalism: str | None = None
    branch: int | None = None
    start: str | float | None = None
    dynamics: str = EXACT
    speed = 5000
    stop_at_error = True

    def initialize(self) -> None:
        typed = {key: getattr(self, key) for key in (*WITH_POTENTIAL, "x_end")}
        if self.model and self.potential is None and all(option is None for option in typed.values()):
            self._model = pyaspic.model(self.model)
        elif self.potential and self.field and not self.model:
            self._model = pyaspic.from_formula(self.potential, **typed)
        else:
            raise LoggedError(self.log, "give either the option model, or potential with field")
        self._height = Height(()) if self._model.scale.is_in_formula else Height()
        self._predicted = [*PREDICTED, *(["logA"] if self._height.is_stated else [])]
        self._quoted = sorted(energy_scales.NAMES - {*self._model.parameters, "log10_T_reh"})

    def get_requirements(self) -> dict[str, None]:
        end = ["x_end"] if self._model.takes_x_end == "required" else []
        return dict.fromkeys([*self._model.parameters, *end, *self._height.inputs])

    def get_can_support_params(self) -> list[str]:
        end = ["x_end"] if self._model.takes_x_end == "optional" else []
        return [*sorted(frozenset().union(*REHEATING)), *end]

    def get_can_provide_params(self) -> list[str]:
        return [*self._predicted, *self._quoted]

    def initialize_with_params(self) -> None:
        form = REHEATING.get(frozenset().union(*REHEATING).intersection(self.input_params))
        if form is None:
            forms = "; or ".join(" and ".join(sorted(names)) for names in REHEATING)
            raise LoggedError(self.log, f"give reheating as {forms}")
        given = dict.fromkeys([*self.input_params, "ln_rho_reh"], Fixed(0.0))  # Cobaya holds the priors
        self._solver = Solver(self._model, given, form, dynamics_called(self.dynamics), self._height)

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        # Cobaya would hand such an input to the other theories, and the model would be ignored.
        if given := set(self._predicted) & set(provider.model.parameterization.input_params()):
            mend = ", or take the scale out of the potential" if "logA" in given else ""
            raise LoggedError(
                self.log, f"the model predicts {', '.join(sorted(given))}; drop its prior or value{mend}"
            )

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **given: Any) -> bool:
        values = {name: np.array([value], float) for name, value in given.items()}
        status = np.zeros(1, np.int32)
        found = self._solver.predict(values, status)
        state["factors"] = None
        if status[0] == pyaspic.Status.SEVERAL_PIVOTS:
            raise LoggedError(
                self.log,
                f"at {given} {pyaspic.Status.SEVERAL_PIVOTS.meaning}, and a chain can follow only one; "
                "sample N_star in place of reheating",
            )
        if not status[0] and "smooth" in found and not found["smooth"][0]:
            found |= self._beyond_power_law(values | found, state)
        state["derived"] = {name: float(found[name][0]) for name in self.get_can_provide_params()}
        return not status[0]

    def _beyond_power_law(
        self, values: dict[str, np.ndarray], state: dict[str, Any]
    ) -> dict[str, np.ndarray]:
        """Leave the modulations in `state` for `Spectra`, and return the power law that they multiply."""
        readers = [theory for theory in self.provider.model.theory.values() if isinstance(theory, Spectra)]
        spectra = of_potential(self._solver.modes, values, readers[0].ranges) if readers else None
        if spectra is None or spectra.unsolved[0]:
            cause = "its modes cannot be solved" if readers else "only pipelines.cobaya.Spectra can take that"
            point = ", ".join(f"{name} = {values[name][0]:.6g}" for name in self.input_params)
            raise LoggedError(
                self.log,
                f"at {point} the spectrum is not a power law with running, so n_s and alpha_s do not "
                f"describe it, and {cause}; use that theory, or narrow the priors",
            )
        state["factors"] = densely(spectra)
        return spectra.shape
