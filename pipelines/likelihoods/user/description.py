"""What a likelihood that the user gives must say about itself."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pipelines.likelihoods.term import Term
from pipelines.runtime.errors import unknown_name

#: The parameters that such a likelihood may read, and the other names that they go by.
PARAMETERS = {
    "n_s": ("ns",),
    "alpha_s": ("alphas", "nrun", "n_run"),
    "r": (),
    "logA": ("ln10^{10}a_s", "ln_a_s_1e10"),
    "tau": ("tau_reio",),
    "omega_b": ("ombh2", "omegabh2"),
    "omega_cdm": ("omch2", "omegach2"),
    "theta_star": (),
}
#: What a user may say that a likelihood has measured, as the labels of `DataSet.sky`.
SKIES = {
    "low-T": ("low T",),
    "low-E": ("low E",),
    "TE": ("middle", "high", "SPT's field"),
    "B": ("low B", "B"),
    "lensing": ("lensing",),
    "BAO": ("BAO",),
}


@dataclass(frozen=True)
class Given:
    """A likelihood and its description.

    Attributes
    ----------
    sky
        As in `DataSet`.
    digest
        That of all that its ln L depends on, but for `fingerprint`.
    notes
        Sentences for the result, of which the first says what it is.
    definition
        The text that defines it, if that is short enough for a result to keep.
    fiducial, emulator
        For mock data, the parameters at which they were made, and the name or path and the digest of the
        emulator that made them.
    fingerprint
        For a function, gives a digest of its present values, which files and variables may have changed.
    """

    term: Term
    sky: tuple[str, ...]
    digest: str
    notes: tuple[str, ...]
    definition: str | None = None
    fiducial: dict[str, float] | None = None
    emulator: tuple[str, str] | None = None
    fingerprint: Callable[[], str] | None = None


def parameter_called(name: str) -> str | None:
    """Return our name of a parameter that is spelt in any case, or as CAMB or CLASS do."""
    spelt = name.strip().lower()
    return next((ours for ours, others in PARAMETERS.items() if spelt in (ours.lower(), *others)), None)


def sky_labels(named: str | Iterable[str]) -> tuple[str, ...]:
    """Return the labels of the parts of the sky that a user names."""
    spelling, labels = {name.lower(): name for name in SKIES}, list[str]()
    for name in map(str, [named] if isinstance(named, str) else named):
        if name.strip().lower() not in spelling:
            raise unknown_name("part of the sky", name, SKIES)
        labels += SKIES[spelling[name.strip().lower()]]
    return tuple(labels)


def independence_note(name: str, sky: tuple[str, ...]) -> tuple[str, ...]:
    """Return the caveat of a likelihood that names no part of the sky."""
    return () if sky else (f"{name} names no sky, so it is taken to be independent of any other data.",)
