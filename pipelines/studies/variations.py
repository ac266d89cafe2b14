"""The changes of prior that a study of sensitivity tries."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pipelines.hypothesis import Hypothesis
from pipelines.hypothesis.reheating import DEFAULTS, LN_RHO_NUCLEOSYNTHESIS
from pipelines.priors import Dependent, Fixed, LogUniform, Normal, Prior, Uniform, parse_prior
from pipelines.results import Reference, Result
from pipelines.results.summary import stated
from pipelines.runtime.errors import PipelineError
from pipelines.tables.sensitivity import Outcome

# How far a bound moves outwards, in widths of the prior (in the logarithm, for a log-uniform one).
STEPS = (-0.75, -0.5, -0.25, 0.25, 0.5)
EQUATIONS_OF_STATE = (Fixed(-0.2), Fixed(0.0), Fixed(1 / 3), Fixed(1.0), Uniform(-1 / 3, 1.0))
# Beyond these a parameter has no physical meaning.
LIMITS = {"ln_rho_reh": (LN_RHO_NUCLEOSYNTHESIS, 0.0), "w": (-1 / 3, 1.0)}


@dataclass(frozen=True)
class Variation:
    """One change: new priors, or another parameterisation of reheating.

    `kind` is "lower bound", "upper bound", "width", "shape", "reheating" or "asked". For a bound,
    `bound` is its new place.
    """

    kind: str
    parameter: str
    priors: dict[str, Prior] = field(default_factory=dict)
    reheating: str | None = None
    bound: float = math.nan

    def __str__(self) -> str:
        priors = stated({name: str(prior) for name, prior in self.priors.items()})
        return self.reheating or priors

    def applied_to(self, hypothesis: Hypothesis) -> Hypothesis:
        """Return `hypothesis` with this change."""
        return hypothesis.with_priors(self.priors, self.reheating)


def standard(hypothesis: Hypothesis, columns: Mapping[str, np.ndarray]) -> list[Variation]:
    """Return moves of each bound, logarithmic against linear priors, and other kinds of reheating.

    `columns` are posterior samples, which give the typical place of a bound that is a formula.
    """
    variations: list[Variation] = []
    for name in (name for name in hypothesis.names if name != "logA"):
        prior = hypothesis.priors[name]
        if isinstance(prior, Normal):
            variations += [
                Variation("width", name, {name: replace(prior, sigma=k * prior.sigma)}) for k in (0.5, 2)
            ]
        elif isinstance(prior, Uniform | LogUniform | Dependent):
            variations += [*_moves(name, prior, columns), *_other_shape(name, prior, columns)]
    return variations + list(_reheating(hypothesis))


def is_logarithmic(prior: Prior) -> bool:
    """Return whether a prior is uniform in the logarithm."""
    return isinstance(prior, LogUniform) or (isinstance(prior, Dependent) and prior.kind == "loguniform")


def _moves(
    name: str, prior: Uniform | LogUniform | Dependent, columns: Mapping[str, np.ndarray]
) -> Iterator[Variation]:
    ends = prior.bounds(columns) if isinstance(prior, Dependent) else prior.support
    lo, hi = (float(np.median(end)) for end in ends)
    lowest, highest = LIMITS.get(name, (-math.inf, math.inf))
    for kind, old, other, typed in (("lower bound", lo, hi, prior.lo), ("upper bound", hi, lo, prior.hi)):
        if isinstance(typed, str):
            continue
        places = set()
        for step in STEPS:
            if is_logarithmic(prior):
                place = float(f"{old * (old / other) ** step:.3g}")
            else:
                place = round(old + step * (old - other), 2 - math.floor(math.log10(hi - lo)))
                if lo >= 0 >= place or hi <= 0 <= place:
                    # A range on one side of zero stays there: the other side is seldom the same model.
                    place = float(f"{old * 10 ** (-4 * step):.3g}")
            places.add(min(max(place, lowest), highest))
        for place in sorted(places - {old}):
            if (place - other) * (old - other) > 0:
                moved = replace(prior, lo=place) if kind == "lower bound" else replace(prior, hi=place)
                yield Variation(kind, name, {name: moved}, bound=place)


def _other_shape(
    name: str, prior: Uniform | LogUniform | Dependent, columns: Mapping[str, np.ndarray]
) -> Iterator[Variation]:
    lo = prior.bounds(columns)[0] if isinstance(prior, Dependent) else prior.lo
    if np.all(np.asarray(lo) > 0) and not name.startswith(("ln_", "log10_")):
        shape = "uniform" if is_logarithmic(prior) else "loguniform"
        yield Variation("shape", name, {name: parse_prior(f"{shape}({prior.lo}, {prior.hi})")})


def _reheating(hypothesis: Hypothesis) -> Iterator[Variation]:
    if hypothesis.model is None:
        return
    if hypothesis.reheating == "rhow":
        for w in EQUATIONS_OF_STATE:
            if w != hypothesis.priors["w"]:
                yield Variation("reheating", "w", {"w": w})
        instant = Dependent("fixed", "ln_rho_reh_max", "ln_rho_reh_max")
        if hypothesis.priors["ln_rho_reh"] != instant:
            yield Variation("reheating", "ln_rho_reh", {"ln_rho_reh": instant})
    for form in DEFAULTS:
        if form != hypothesis.reheating:
            yield Variation("reheating", "", reheating=form)


def reference_of(result: Result) -> Reference:
    """Return the reference, or raise `PipelineError` if `result` has no Bayes factor to study."""
    result.check_not_bound("be the start of a study of its priors")
    if result.reference is None:
        raise PipelineError(f"the result for {result.label} has no Bayes factor; run it with a reference")
    return result.reference


def stated_outcome(result: Result) -> Outcome:
    """Return the row of the run itself."""
    return Outcome("stated", log_bayes=result.log_bayes, log_bayes_err=result.log_bayes_err, method="stated")


def described(variation: Variation, old: Hypothesis) -> Outcome:
    """Return the row of a change to the priors of `old`."""
    outcome = Outcome(variation.kind, variation.parameter, str(variation))
    if math.isnan(variation.bound):
        return outcome
    prior = old.priors[variation.parameter]
    return replace(
        outcome,
        bound=variation.bound,
        stated_bound=prior.support[variation.kind == "upper bound"],
        scale="log" if is_logarithmic(prior) else "linear",
    )
