"""Noiseless mock spectra of a future experiment: their likelihood, and their file."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.likelihoods.term import LMAX, Array, Columns, Term, Window
from pipelines.likelihoods.user.description import Given
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.files import digest
from pipelines.runtime.text import read_text

FORMAT, FORMAT_VERSION = "pyaspic mock data", 1
#: BB is all lensing at these multipoles, so they tell how much of it delensing removes from any spectrum.
LENSING_ONLY = slice(600, 1001)
#: Above this multipole ACT's and SPT's spectra begin, and below the second Planck's cut for ACT ends.
HIGH_FROM, MIDDLE_TO = 400, 1000
FIELDS = (("tt",), ("ee",), ("bb",), ("pp",), ("tt", "te", "ee"))


@dataclass(frozen=True)
class Block:
    """One map, or T and E together, in the bins from each of `edges` up to the next.

    `noise` and `signal` are shaped (spectrum, bin). `removed` is the BB that delensing takes out of each bin,
    for a unit mean over `LENSING_ONLY`.
    """

    spectra: list[str]
    edges: list[int]
    f_sky: float
    noise: list[list[float]] = field(default_factory=list)
    signal: list[list[float]] = field(default_factory=list)
    removed: list[float] = field(default_factory=list)

    @property
    def modes(self) -> Array:
        """The number of modes in each bin."""
        return self.f_sky * np.diff(np.square(self.edges))

    @property
    def binning(self) -> Array:
        """The window, shaped (bin, multipole), that weighs every mode of a bin alike."""
        ell, edges = np.arange(self.edges[-1]), np.array(self.edges)[:, None]
        return ((ell >= edges[:-1]) & (ell < edges[1:])) * (2 * ell + 1) / np.diff(edges**2, axis=0)

    @property
    def window(self) -> Array:
        """`binning`, after delensing."""
        if not self.removed:
            return self.binning
        window = np.pad(self.binning, ((0, 0), (0, max(0, LENSING_ONLY.stop - self.edges[-1]))))
        window[:, LENSING_ONLY] -= np.c_[self.removed] / (LENSING_ONLY.stop - LENSING_ONLY.start)
        return window

    @property
    def sky(self) -> set[str]:
        """The labels of `DataSet.sky` that it covers."""
        first, last = self.edges[0], self.edges[-1] - 1
        covered = {
            "B": "bb" in self.spectra,
            "low B": "bb" in self.spectra and first <= LMAX,
            "lensing": "pp" in self.spectra,
            "low T": "tt" in self.spectra and first <= LMAX,
            "low E": "ee" in self.spectra and first <= LMAX,
        }
        if {"tt", "ee"} & set(self.spectra):
            covered["middle"] = last > LMAX and first <= MIDDLE_TO
            covered["high"] = covered["SPT's field"] = last >= HIGH_FROM
        return {label for label, is_covered in covered.items() if is_covered}

    def observing(self, spectra: Columns) -> "Block":
        """Return it with the signal of these spectra, which are counted from l = 0."""
        window = self.window
        return replace(
            self, signal=[(window @ spectra[name][: window.shape[1]]).tolist() for name in self.spectra]
        )


class MockTerm(Term):
    """The Wishart likelihood of each bin, which is 0 at the fiducial spectra.

    With C the theory and F the fiducial covariance of the n maps, both with their noise, a bin of nu modes
    gives -2 ln L = nu [tr(F / C) - ln det(F / C) - n]. `tau` is the mean and sigma of a further Gaussian.
    """

    def __init__(self, blocks: list[Block], tau: tuple[float, float] | None) -> None:
        self._blocks, self._tau = blocks, tau
        noises = [np.array(block.noise)[:, :, None] for block in blocks]
        self._bins = [
            (block.modes, noise, np.array(block.signal)[:, :, None] + noise)
            for block, noise in zip(blocks, noises, strict=True)
        ]

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("tau",) if self._tau else ()

    def windows(self, bao_z: Array) -> list[Window]:
        return [
            (name, window) for block in self._blocks for window in [block.window] for name in block.spectra
        ]

    def score(self, summaries: Array, nuisance: Columns) -> Array:
        chi2, start = np.zeros(summaries.shape[1]), 0
        for modes, noise, fiducial in self._bins:
            theory = summaries[start : start + noise.size].reshape(*noise.shape[:2], -1) + noise
            start += noise.size
            if len(theory) == 1:
                trace = ratio = fiducial[0] / theory[0]
            else:
                (tt, te, ee), determinant = fiducial, theory[0] * theory[2] - theory[1] ** 2
                trace = (tt * theory[2] + ee * theory[0] - 2 * te * theory[1]) / determinant - 1
                ratio = (tt * ee - te**2) / determinant
            chi2 += modes @ (trace - np.log(ratio) - 1)
        if self._tau:
            chi2 += ((nuisance["tau"] - self._tau[0]) / self._tau[1]) ** 2
        return -chi2 / 2


@dataclass(frozen=True)
class Mock:
    """Mock data and what they were made from.

    Attributes
    ----------
    experiment, model
        Their titles.
    fiducial
        The model's parameters and predictions, and the cosmology.
    tau_error
        The sigma of a Gaussian around the fiducial tau, or 0 for none.
    emulator, emulator_digest
        The name or the path of the one that made them, and its fingerprint.
    """

    experiment: str
    model: str
    fiducial: dict[str, float]
    tau_error: float
    emulator: str
    emulator_digest: str
    blocks: list[Block]

    @property
    def term(self) -> MockTerm:
        """Their likelihood."""
        return MockTerm(self.blocks, (self.fiducial["tau"], self.tau_error) if self.tau_error else None)

    def text(self) -> str:
        """Return the contents of their file."""
        return json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}, indent=1)

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {self.fiducial[name]:.4g}" for name in ("n_s", "alpha_s", "r"))
        return f"noiseless mock data of {self.experiment}, made from {self.model} with {values}"


def load_mock(path: Path) -> Mock:
    """Return the mock data in a file."""
    try:
        stored: Any = json.loads(read_text(path))
        if (stored.pop("format"), stored.pop("format_version")) == (FORMAT, FORMAT_VERSION):
            mock = Mock(**stored | {"blocks": [Block(**block) for block in stored["blocks"]]})
            if (
                mock.blocks
                and all(map(_is_whole, mock.blocks))
                and str(mock)
                and mock.term
                and mock.tau_error >= 0
                and isinstance(mock.emulator, str)
            ):
                return mock
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError):
        pass
    raise PipelineError(
        f"{path} is damaged, or is not mock data that this release reads; make it with: pyaspic forecast mock"
    )


def read_mock(path: Path) -> Given:
    """Return the likelihood of the mock data in a file."""
    mock = load_mock(path)
    sky = {label for block in mock.blocks for label in block.sky} | ({"low E"} if mock.tau_error else set())
    notes = (f"This is a forecast: {path.name} holds {mock}.",)
    maker = mock.emulator, mock.emulator_digest
    return Given(mock.term, tuple(sorted(sky)), digest(asdict(mock)), notes, str(mock), mock.fiducial, maker)


def _is_whole(block: Block) -> bool:
    values, bins = np.array([block.noise, block.signal], float), len(block.edges) - 1
    return bool(
        tuple(block.spectra) in FIELDS
        and values.shape == (2, len(block.spectra), bins)
        and np.isfinite(values).all()
        and all(isinstance(edge, int) and 2 <= edge <= 100_000 for edge in block.edges)
        and (block.modes > 0).all()
        and len(np.array(block.removed, float)) in (0, bins)
    )
