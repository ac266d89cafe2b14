"""A Cobaya CMB likelihood as one of our terms."""

import bisect
import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special, stats

from pipelines.likelihoods import fiducial
from pipelines.likelihoods.datasets import PLIK_LITE
from pipelines.likelihoods.from_cobaya import EXAMPLE, OUR_OPTIONS, known_sky, split_options
from pipelines.likelihoods.from_cobaya.provider import (
    ALWAYS_GIVEN,
    Spectra,
    SpectraProvider,
    padded,
    reads_beyond,
)
from pipelines.likelihoods.released.folders import (
    Folder,
    cobaya_packages,
    is_packages_folder,
    named_folder,
    search_folders,
)
from pipelines.likelihoods.term import CALIBRATIONS, Array, Columns, Term, Window, medians
from pipelines.likelihoods.user.description import SKIES, independence_note
from pipelines.priors import LogUniform, Normal, Prior, Uniform
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.files import digest

# isort: split
# Importing the provider has said how to install Cobaya, if it is missing.
from cobaya.input import update_info
from cobaya.likelihoods.base_classes import PlanckPlikLite
from cobaya.model import Model, get_model

NORMALISING_POINTS = 1024
#: The cosmological parameters that a likelihood may ask for, as CAMB and CLASS call them, and our names.
COSMOLOGY = {
    "tau": "tau",
    "tau_reio": "tau",
    "ombh2": "omega_b",
    "omega_b": "omega_b",
    "omch2": "omega_cdm",
    "omega_cdm": "omega_cdm",
}
#: Their values at the test point.
TEST_COSMOLOGY = {
    ours: fiducial.COSMOLOGY[name] for name, ours in COSMOLOGY.items() if name in fiducial.COSMOLOGY
}
#: plik_lite through Planck's own library. Cobaya's native forms share a base class.
CLIK_LITE = ("planck_2018_highl_plik.TT_lite", "planck_2018_highl_plik.TTTEEE_lite")
#: The spectra and multipoles behind the labels of `DataSet.sky`. Some low-l likelihoods end at l = 30 and
#: the high-l ones begin there, so that one belongs to neither.
BANDS = {
    "low T": (("tt",), slice(2, 30)),
    "low E": (("ee",), slice(2, 30)),
    "low B": (("bb",), slice(2, 30)),
    "middle": (("tt", "te", "ee"), slice(31, 1001)),
    "high": (("tt", "te", "ee"), slice(1001, None)),
    "B": (("bb",), slice(31, None)),
    "lensing": (("pp",), slice(2, None)),
}
#: A likelihood measures a band if doubling it changes ln L by more than this, as one standard deviation does.
MEASURED = 0.5


class HeldSpectra(SpectraProvider):
    """Hands Cobaya the spectra that were put in `outputs`, and the parameters in `cosmology`."""

    outputs: Spectra
    cosmology: dict[str, float]

    def get_can_provide_params(self) -> list[str]:
        return list(COSMOLOGY)

    def get_can_support_params(self) -> list[str]:
        return ["A_planck"]  # in case the likelihood does not take it

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **values: float) -> None:
        state["outputs"], state["derived"] = self.outputs, self.cosmology


class CobayaTerm(Term):
    """The likelihood `name` with its defaults and any options that follow it, evaluated point by point.

    A prior that ties several nuisance parameters, such as Plik's on the SZ amplitudes, cannot be a map of
    the unit cube. It multiplies the likelihood, normalised so that ln Z is that of the joint prior.

    Attributes
    ----------
    sky
        The labels of `DataSet.sky` that it covers.
    """

    def __init__(self, name: str, data_dir: Folder) -> None:
        self._spelling = name
        self.name, self._options = split_options(name)
        name = self.name
        self._links = tempfile.TemporaryDirectory()
        self._model = self._open(_packages_path(data_dir, Path(self._links.name)))
        self._theory, (self._likelihood,) = self._model.theory["given"], self._model.likelihood.values()
        if not self._theory.needed:
            raise PipelineError(f"{name} is not a likelihood of CMB spectra; for BAO use desi-dr2")
        sampled = zip(self._model.prior.params, self._model.prior.pdf, strict=True)
        priors = {key: _prior(key, pdf) for key, pdf in sampled}
        for key in priors.keys() & COSMOLOGY:
            raise PipelineError(
                f"{key} is a parameter of the cosmology, which {name} is given; leave it out of params, and "
                f"change its prior with --prior {COSMOLOGY[key]}=..."
            )
        self._cosmology = [key for key in COSMOLOGY if key in self._model.provider.requirement_providers]
        given = self._options.get("params", {})
        is_read = "A_planck" in self._likelihood.input_params or "A_planck" in given
        self._unused = {} if is_read else {"A_planck": 1.0}
        self._priors = {key: prior for key, prior in priors.items() if key not in self._unused}
        self._log_norm = self._normalise() if self._model.prior.external else 0.0
        self._spectra = tuple(dict.fromkeys((*self._theory.needed, *ALWAYS_GIVEN)))
        self._asked = max(self._theory.needed.values())
        test_point = padded({key: fiducial.spectra()[key] for key in self._spectra}, self._asked)
        self._lmax = self._last_multipole(test_point)
        self.sky, self.notes = self._find_sky(test_point)
        if isinstance(self._likelihood, PlanckPlikLite) or name in CLIK_LITE:
            self.notes += (PLIK_LITE,)
        if self._lmax < self._asked:
            self.notes += (
                f"{name} asks for spectra to l = {self._asked}; its ln L was found not to depend on those "
                f"beyond l = {self._lmax}, which are not computed.",
            )
        if self._model.prior.external:
            self.notes += (
                f"The joint nuisance prior {', '.join(self._model.prior.external)} of {name} is a normalised "
                "factor of the likelihood: ln Z allows for it, and ln L and the KL divergence include it.",
            )

    @property
    def nuisance(self) -> dict[str, Prior]:
        return self._priors

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(COSMOLOGY[key] for key in self._cosmology))

    @property
    def citations(self) -> dict[str, str]:
        entries = re.findall(
            r"^@\w+\{([^,]+),(.*?)(?=^@|\Z)", self._likelihood.get_bibtex() or "", re.S | re.M
        )
        return {key: f"@article{{{key},{body.rstrip()}" for key, body in entries}

    @property
    def digest(self) -> str:
        """A fingerprint of the code's version and, through ln L at a fixed point, of its data."""
        length = self._asked + 1
        spectra = {key: np.pad(fiducial.spectra()[key], (0, length))[:length] for key in self._spectra}
        log_l = self._at_medians(spectra)
        return digest(
            [self._spelling, version("cobaya"), str(self._likelihood.get_version()), f"{log_l:.7g}"]
        )

    def windows(self, bao_z: Array) -> list[Window]:
        return [(key, sparse.eye_array(self._lmax + 1, format="csr")) for key in self._spectra]

    def loglike(self, spectra: Columns, nuisance: Columns) -> Array:
        """Return ln L. A spectrum that it has not asked for may be left out, unless it reads that too."""
        zero = np.zeros((len(np.atleast_2d(spectra.get(self._spectra[0], []))), self._lmax + 1))
        absent = [
            key
            for key in self._spectra
            if key not in self._theory.needed and np.atleast_2d(spectra.get(key, [])).shape[1] <= self._lmax
        ]
        log_l = super().loglike({**spectra, **dict.fromkeys(absent, zero)}, nuisance)
        if absent and any(super().loglike({**spectra, **dict.fromkeys(absent, zero + 1)}, nuisance) != log_l):
            raise PipelineError(f"{self.name} reads {' or '.join(absent)}; give them to l = {self._lmax}")
        return log_l

    def score(self, summaries: Array, nuisance: Columns) -> Array:
        log_l = np.empty(summaries.shape[1])
        for index, stacked in enumerate(summaries.T):
            spectra = dict(zip(self._spectra, stacked.reshape(len(self._spectra), -1), strict=True))
            values = {key: float(nuisance[key][index]) for key in (*self._priors, *self.inputs)}
            log_l[index] = self._evaluate(padded(spectra, self._asked), values)
        if np.isnan(log_l).any():
            raise PipelineError(
                f"Cobaya's {self.name} gave NaN; narrow the priors of its nuisance parameters"
            )
        return log_l

    def _evaluate(self, spectra: Spectra, values: dict[str, float]) -> float:
        self._theory.outputs = spectra
        self._theory.cosmology = {key: values[COSMOLOGY[key]] for key in self._cosmology}
        values = {key: values[key] for key in self._priors} | self._unused
        with self._reporting():
            log_l = self._model.loglike(values, return_derived=False, cached=False)
        return float(log_l) + (self._log_joint_prior(values) - self._log_norm)

    def _at_medians(self, spectra: Spectra, **cosmology: float) -> float:
        nuisance = {key: x.item() for key, x in medians(self._priors).items()}
        return self._evaluate(spectra, TEST_COSMOLOGY | cosmology | nuisance)

    def _last_multipole(self, spectra: Spectra) -> int:
        """Return the one that it asks for or, beyond the shipped emulators, the last that ln L depends on."""
        doubtful = range(min(fiducial.LMAX, self._asked), self._asked)
        return doubtful.start + bisect.bisect_left(
            doubtful, True, key=lambda lmax: not reads_beyond(self._at_medians, spectra, lmax)
        )

    def _find_sky(self, spectra: Spectra) -> tuple[set[str], tuple[str, ...]]:
        """Return the labels of what it is known to be and of what its ln L responds to, and any caveat."""
        classes = [f"{kind.__module__}.{kind.__name__}" for kind in type(self._likelihood).__mro__]
        title = str(getattr(getattr(self._likelihood, "candl_like", None), "name", ""))
        known = known_sky([self.name, *classes], self._options, title)
        if "sky" in self._options:
            return known or set(), independence_note(self.name, tuple(known or ()))
        measured, small_scales = self._measured_bands(spectra), {"middle", "high"}
        # A prior on tau, as candl's data sets may apply, stands for the E modes at low l.
        change = self._at_medians(spectra, tau=2 * TEST_COSMOLOGY["tau"]) - self._at_medians(spectra)
        sky = {"low E"} if abs(change) > MEASURED else set()
        if known is not None:
            # Options may extend one of Planck's likelihoods beyond its usual multipoles.
            is_planck = known & {"low T", "low E", "middle"}
            return sky | known | (measured & small_scales if is_planck else set()), ()
        if "lensing" in measured:  # it reads the other spectra for its corrections
            return sky | {"lensing"}, ()
        # Small scales may be those of any patch of sky.
        return sky | measured | (set(SKIES["TE"]) if measured & small_scales else set()), ()

    def _measured_bands(self, spectra: Spectra) -> set[str]:
        unchanged, measured = self._at_medians(spectra), set()
        for label, (keys, multipoles) in BANDS.items():
            doubled = {key: x.copy() for key, x in spectra.items()}
            for key in doubled.keys() & keys:
                doubled[key][multipoles] *= 2
            if abs(self._at_medians(doubled) - unchanged) > MEASURED:
                measured.add(label)
        return measured

    def _open(self, packages: Path) -> Model:
        info: Any = {
            "likelihood": {
                self.name: {key: x for key, x in self._options.items() if key not in OUR_OPTIONS} or None
            },
            "theory": {"given": {"external": HeldSpectra}},
            "packages_path": str(packages),
            "stop_at_error": True,
            "debug": logging.CRITICAL,
        }
        if self._options.get("params"):
            info["params"] = dict(self._options["params"])
        with self._reporting():
            # Planck's low-l likelihoods take the calibration if there is one, but do not declare it.
            if "A_planck" not in update_info(info).get("params", {}):
                prior = CALIBRATIONS["A_planck"]
                assert isinstance(prior, Normal)
                info.setdefault("params", {})["A_planck"] = {
                    "prior": {"dist": "norm", "loc": prior.mean, "scale": prior.sigma}
                }
            return get_model(info)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # any package's code runs here
            cause = " ".join(str(error).split()) or type(error).__name__
            raise PipelineError(
                f"Cobaya's {self.name}, which must be installed and need only CMB spectra, failed: {cause}; "
                f"any options and priors that it needs follow its name, as in {EXAMPLE}"
            ) from error

    def _log_joint_prior(self, values: dict[str, float]) -> float:
        if not self._model.prior.external:
            return 0.0
        return sum(self._model.prior.logps_external(self._model.parameterization.to_input(values)))

    def _normalise(self) -> float:
        """Return the logarithm of the mean of the joint priors under the separate ones."""
        tied = {key for prior in self._model.prior.external.values() for key in prior.params}
        order = sorted(self._priors, key=lambda key: key not in tied)  # Sobol's first dimensions are its best
        cube = stats.qmc.Sobol(len(order), seed=0).random(NORMALISING_POINTS)
        draws = np.transpose([self._priors[key].transform(u) for key, u in zip(order, cube.T, strict=True)])
        logs = [self._log_joint_prior(dict(zip(order, draw, strict=True)) | self._unused) for draw in draws]
        return float(special.logsumexp(logs) - np.log(len(logs)))


def _packages_path(data_dir: Folder, scratch: Path) -> Path:
    """Return a folder whose `data` is the data folder, as Cobaya expects."""
    if named_folder(data_dir) is None and (packages := cobaya_packages()):
        return packages
    folder = next(search_folders(data_dir)).absolute()
    if is_packages_folder(folder):
        return folder
    if folder.name == "data":
        return folder.parent
    (scratch / "data").symlink_to(folder)
    return scratch


def _prior(name: str, pdf: Any) -> Prior:
    lo, hi = map(float, pdf.support())
    match pdf.dist.name:
        case "uniform":
            return Uniform(lo, hi)
        case "loguniform" | "reciprocal" if not pdf.kwds.get("loc"):
            return LogUniform(lo, hi)
        case "norm" | "halfnorm" | "truncnorm":
            return Normal(float(pdf.kwds.get("loc", 0)), float(pdf.kwds.get("scale", 1)), lo, hi)
    raise PipelineError(
        f"the prior of {name} is {pdf.dist.name}; only uniform, log-uniform and normal ones are read"
    )
