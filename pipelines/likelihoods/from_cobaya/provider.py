"""Our spectra, in the units and shapes that Cobaya's likelihoods ask for."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from emulator.channels import SPECTRA
from pipelines.runtime.errors import import_extra

import_extra("cobaya", "cobaya")

from cobaya.log import LoggedError  # noqa: E402
from cobaya.theory import Theory  # noqa: E402

Spectra = Mapping[str, np.ndarray]

#: Cobaya's Boltzmann codes give these whatever is asked for, and likelihoods rely on that.
ALWAYS_GIVEN = ("tt", "te", "ee", "bb")
#: A change of ln L that is far below any error that we print.
NEGLIGIBLE = 1e-3
T_CMB = 2.7255
#: What a spectrum in muK^2 is multiplied by.
UNITS = {"FIRASmuK2": 1.0, "muK2": 1.0, "FIRASK2": 1e-12, "K2": 1e-12, "1": 1e-12 / T_CMB**2}


class SpectraProvider(Theory):
    """A theory whose state holds `outputs`, one point of what `Emulator.predict` gives.

    `needed` is the last multipole asked for in each spectrum.
    """

    needed: dict[str, int]

    def initialize(self) -> None:
        self.needed = {}

    def must_provide(self, **requirements: Any) -> None:
        super().must_provide(**requirements)
        for name, lmax in requirements.get("Cl", {}).items():
            key = "te" if name.lower() == "et" else name.lower()
            if key not in SPECTRA:
                raise LoggedError(
                    self.log, f"a likelihood needs {name}, and the emulator has {', '.join(SPECTRA)}"
                )
            self.needed[key] = max(self.needed.get(key, 0), int(lmax))

    def get_Cl(self, ell_factor: bool = False, units: str = "FIRASmuK2") -> dict[str, np.ndarray]:
        """Return the lensed spectra, tensors included, as Cobaya's Boltzmann codes do."""
        if units not in UNITS:
            raise LoggedError(self.log, f"unknown units {units!r}; choose from {', '.join(UNITS)}")
        outputs: Spectra = self.current_state["outputs"]
        ell = np.arange(max(map(len, (outputs[key] for key in SPECTRA if key in outputs))))
        spectra: dict[str, np.ndarray] = {"ell": ell}
        for key in (key for key in SPECTRA if key in outputs):
            spectra[key] = outputs[key] * (1.0 if key == "pp" else UNITS[units])
            if not ell_factor:
                spectra[key][1:] *= 2 * np.pi / (ell[1:] * (ell[1:] + 1.0)) ** (2 if key == "pp" else 1)
        return spectra | {"et": spectra["te"]}


def padded(spectra: Spectra, lmax: int) -> dict[str, np.ndarray]:
    """Return the spectra up to `lmax`. Any that ends earlier keeps its last value."""
    present = {key: spectra[key][: lmax + 1] for key in SPECTRA if key in spectra}
    return {
        key: x if len(x) > lmax else np.pad(x, (0, lmax + 1 - len(x)), "edge") for key, x in present.items()
    }


def reads_beyond(loglike: Callable[[Spectra], float], spectra: Spectra, lmax: int) -> bool:
    """Return whether ln L depends on the multipoles of `spectra` above `lmax`.

    They are doubled, and TE, which may be near zero, is raised by the geometric mean of TT and EE.
    """
    steps = {**spectra, "te": np.sqrt(np.abs(spectra["tt"] * spectra["ee"]))}
    raised = {key: x + steps[key] * (np.arange(len(x)) > lmax) for key, x in spectra.items()}
    return not abs(loglike(raised) - loglike(spectra)) < NEGLIGIBLE
