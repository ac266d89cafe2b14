"""The rows of a ranking: from the names that a user gives to posteriors on one likelihood."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pipelines.hypothesis import Hypothesis, all_labels, resolve
from pipelines.hypothesis.core import PriorLike
from pipelines.hypothesis.height import is_typed
from pipelines.hypothesis.reheating import FORM_OF
from pipelines.hypothesis.request import is_saved, resolve_among
from pipelines.inference import comparison
from pipelines.likelihoods import Joint
from pipelines.posterior import Posterior
from pipelines.runtime.errors import PipelineError, unknown_name
from pipelines.runtime.files import digest

Request = str | Path | Hypothesis


def select(
    models: Iterable[Request],
    against: Request,
    priors: Mapping[str, PriorLike],
    reheating: str | None,
    joint: Joint,
    dynamics: str | None = None,
    height: str | None = None,
) -> list[Posterior]:
    """Return the reference and then each model once, with `priors` applied where they belong.

    Raises
    ------
    PipelineError
        For an unknown name, a prior that belongs to no row or to unrelated ones, or a row whose priors on
        A_s, cosmology and nuisance are not the reference's.
    """
    requests = [against, *_expand([models] if isinstance(models, str | Path) else models)]
    dynamics = comparison.common_dynamics(requests, dynamics)
    resolved = (comparison.under(resolve_among(request, height), {}, None, dynamics) for request in requests)
    hypotheses = list({digest(h.definition): h for h in resolved}.values())
    if height is not None and not any(is_typed(h.model) for h in hypotheses):
        raise PipelineError("--height is for typed potentials, and none of these models is one; drop it")
    applied = [comparison.common_priors(h, priors, joint, hypotheses if priors else ()) for h in hypotheses]
    for name, prior in priors.items():
        if hypotheses[0].spelling(name) not in FORM_OF and not any(name in own for own in applied):
            for index in _owners(name, hypotheses, [*joint.priors, *FORM_OF]):
                applied[index][name] = prior
    posteriors = [
        Posterior(comparison.under(hypothesis, own, reheating, dynamics), joint)
        for hypothesis, own in zip(hypotheses, applied, strict=True)
    ]
    for posterior in posteriors:
        comparison.check_shared_priors(posterior, posteriors[0])
    return posteriors


def _expand(models: Iterable[Request]) -> Iterator[Request]:
    """Split lists typed with commas, and replace "all" and MODEL:* by the labels that they stand for."""
    for model in models:
        if not isinstance(model, str) or is_saved(model):
            yield model
            continue
        for word in filter(None, map(str.strip, model.split(","))):
            if word.lower() == "all":
                yield from all_labels()
            elif word.endswith(":*"):
                name = resolve(word[:-2]).label
                yield from [label for label in all_labels() if label.split(":")[0] == name] or [name]
            else:
                yield word


def _owners(name: str, hypotheses: list[Hypothesis], others: list[str]) -> list[int]:
    """Return the rows that have the parameter `name`, which must all be of one potential."""
    rows = [i for i, h in enumerate(hypotheses) if h.spelling(name) in h.priors]
    if not rows:
        raise unknown_name("parameter", name, [*others, *(key for h in hypotheses for key in h.priors)])
    potentials = {digest(hypotheses[i].definition["model"]): hypotheses[i].label for i in rows}
    if len(potentials) > 1:
        first, second, *_ = potentials.values()
        raise PipelineError(
            f"{name} is a parameter of different potentials, among them {first} and {second}; "
            "put its prior in a model file for the one that you mean"
        )
    return rows
