"""Each data set's ln L as a function of an emulator's coefficients, in its exact or its compact form."""

from dataclasses import dataclass

import numpy as np

from emulator import Emulator
from emulator import load as load_emulator
from emulator import shipped as shipped_emulators
from emulator.channels import PRIMORDIAL
from pipelines.likelihoods.compact import store
from pipelines.likelihoods.compact.bicep import BicepTable
from pipelines.likelihoods.compact.gaussian import ReducedBandpowers
from pipelines.likelihoods.modulation.basis import ExtendedBasis
from pipelines.likelihoods.modulation.forms import ModulatedBandpowers, ModulatedTerm
from pipelines.likelihoods.names import CUT, public_name
from pipelines.likelihoods.projection import Projected, survey
from pipelines.likelihoods.registry import DATASETS
from pipelines.likelihoods.released.search import Release
from pipelines.likelihoods.term import ParameterTerm, Term
from pipelines.likelihoods.user import given, is_given
from pipelines.runtime.errors import PipelineError


@dataclass(frozen=True)
class Factor:
    """One data set's ln L, and where it came from.

    `digest` covers the numbers of `loglike`, and `data_digest` the released files behind them. `exact` is
    the released likelihood, unless the form is compact. `definition` is the text of a user's own.
    """

    part: str
    loglike: Projected | ReducedBandpowers
    digest: str
    data_digest: str
    notes: tuple[str, ...]
    exact: Term | None = None
    definition: str | None = None

    @property
    def reads_spectra(self) -> bool:
        """Whether it depends on the emulator at all."""
        return not (isinstance(self.loglike, Projected) and isinstance(self.loglike.term, ParameterTerm))

    @property
    def reads_shape_alone(self) -> bool:
        """Whether it is a function of n_s, alpha_s and r, and of nothing else."""
        term = self.exact
        return (
            isinstance(term, ParameterTerm) and not term.nuisance and set(term.inputs) <= set(PRIMORDIAL[1:])
        )


def exact_factor(part: str, release: Release, emulator: Emulator) -> Factor:
    """Return the factor of a data set's released files, or of a likelihood that the user gives."""
    if part not in DATASETS:
        projected = Projected(release.term, emulator, np.float64)
        definition = given(part).definition if is_given(part) else None
        return Factor(
            part, projected, release.digest, release.digest, release.notes, release.term, definition
        )
    from pipelines.likelihoods.gaussian import Bandpowers  # these bring SciPy, which compact forms do without
    from pipelines.likelihoods.reduction import reduce_bandpowers

    term = release.term
    loglike = (
        reduce_bandpowers(term, emulator, np.float64)
        if isinstance(term, Bandpowers)
        else Projected(term, emulator, np.float64)
    )
    return Factor(part, loglike, release.digest, release.digest, release.notes, term)


def compact_factor(part: str, emulator: Emulator, command: str) -> Factor:
    """Return the factor of a data set's compact form. `command` is the one that would derive it."""
    entry = store.find(part, emulator)
    if entry is None and part == "bk18":
        raise PipelineError(
            "bk18 does not ship with the package; fetch it with: pyaspic data --download bk18, "
            "then derive its compact form with: pyaspic compact --data bk18"
        )
    if entry is None:
        name = "p-act" if part == CUT else public_name(part)
        raise PipelineError(
            f"{name} has no compact form for the emulator {emulator.name!r} (digest {emulator.digest[:8]}); "
            f"derive it from the released files with: {command}"
        )
    if isinstance(entry.form, ReducedBandpowers):
        return Factor(part, entry.form, entry.digest, entry.data_digest, entry.notes)
    projected = Projected(entry.form, emulator, np.float32)
    # The tests hold that the shipped table covers the shipped emulators.
    if (
        isinstance(entry.form, BicepTable)
        and not (_is_shipped(emulator) and store.existing(part, None)[0].parent == store.SHIPPED)
        and not entry.form.covers(projected.summaries(survey(emulator)))
    ):
        raise PipelineError(
            f"the emulator {emulator.name!r} has shapes of BB that the compact {part} does not cover; "
            "use --likelihood exact"
        )
    return Factor(part, projected, entry.digest, entry.data_digest, entry.notes)


def modulated_form(factor: Factor, basis: ExtendedBasis, command: str) -> ModulatedBandpowers | ModulatedTerm:
    """Return the ln L of `factor` as a function of modulated spectra."""
    if isinstance(factor.loglike, Projected):
        return ModulatedTerm(factor.loglike.term, basis, factor.loglike.dtype)
    if factor.exact is not None:
        from pipelines.likelihoods.gaussian import Bandpowers
        from pipelines.likelihoods.reduction import reduce_modulated

        assert isinstance(factor.exact, Bandpowers)
        return reduce_modulated(factor.exact, basis, np.float64)
    entry = store.find(factor.part, basis)
    if entry is None or entry.data_digest != factor.data_digest:
        raise PipelineError(
            f"{public_name(factor.part)} has no compact form for modulations with the emulator "
            f"{basis.emulator.name!r}; derive it from the released files with: {command}"
        )
    assert isinstance(entry.form, ModulatedBandpowers)
    return entry.form


def _is_shipped(emulator: Emulator) -> bool:
    return emulator.name in shipped_emulators() and emulator.digest == load_emulator(emulator.name).digest
