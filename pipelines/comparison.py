"""What models must have in common to be compared: one rule, for every command.

A prior that the user gives on A_s, cosmology, nuisance or reheating applies to every model and to the
reference, and so do the parameterisation of reheating and the dynamics. A prior that belongs to a named
model or to a model file is that model's alone.
"""

from collections.abc import Iterable, Mapping

from pipelines.hypothesis import Hypothesis
from pipelines.hypothesis.core import PriorLike
from pipelines.hypothesis.reheating import FORM_OF
from pipelines.hypothesis.solver import EXACT, dynamics_called
from pipelines.likelihoods import Joint
from pipelines.posterior import Posterior
from pipelines.priors import as_prior
from pipelines.runtime.errors import PipelineError


def common_dynamics(requests: Iterable[object], asked: str | None) -> str:
    """Return the dynamics `asked` for, or else that of the hypotheses among `requests`, or else exact."""
    if asked is not None:
        return dynamics_called(asked)
    stated = {
        request.dynamics for request in requests if isinstance(request, Hypothesis) and request.dynamics
    }
    if len(stated) > 1:
        raise PipelineError("the models differ in their dynamics; choose one for all with dynamics=")
    return stated.pop() if stated else EXACT


def common_priors(
    hypothesis: Hypothesis, priors: Mapping[str, PriorLike], joint: Joint, models: Iterable[Hypothesis]
) -> dict[str, PriorLike]:
    """Return those of the user's `priors` that reach `hypothesis`, whichever of `models` they were meant for.

    A prior on reheating whose formula holds a potential's parameter reaches only models that have it.
    """
    shared = {name.lower() for name in ("logA", *joint.priors)}
    chosen = {name: prior for name, prior in priors.items() if name.lower() in shared}
    if hypothesis.model is None:
        return chosen
    of_potentials = {name for other in models if other.model for name in (*other.model.parameters, "x_end")}
    foreign = of_potentials - hypothesis.priors.keys()

    def needed(name: str, above: frozenset[str] = frozenset()) -> set[str]:
        """Return `name` and all that its prior is a formula of."""
        if name not in priors or name in above or name in of_potentials:
            return {name}
        return {name}.union(*(needed(other, above | {name}) for other in as_prior(name, priors[name]).needs))

    of_reheating = {name.lower() for name in FORM_OF}
    for name in (name for name in priors if name.lower() in of_reheating):
        if not (group := needed(name)) & foreign:
            chosen |= {key: prior for key, prior in priors.items() if key in group - of_potentials}
    return chosen


def under(
    hypothesis: Hypothesis, priors: Mapping[str, PriorLike], reheating: str | None, dynamics: str
) -> Hypothesis:
    """Return `hypothesis` with the user's priors, parameterisation of reheating and dynamics."""
    if priors or (reheating and hypothesis.model):
        hypothesis = hypothesis.with_priors(priors, reheating if hypothesis.model else None)
    return hypothesis if hypothesis.dynamics in (None, dynamics) else hypothesis.with_dynamics(dynamics)


def check_shared_priors(posterior: Posterior, reference: Posterior) -> None:
    """Raise `PipelineError` unless the two have the same priors on A_s, cosmology and nuisance."""
    for name, prior in posterior.shared_priors.items():
        if prior != reference.shared_priors[name]:
            raise PipelineError(
                f"{posterior.hypothesis.label} and the reference {reference.hypothesis.label} differ in the "
                f"prior of {name} ({prior}, {reference.shared_priors[name]}); give it with --prior, which "
                "applies it to every model"
            )
