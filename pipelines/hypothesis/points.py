"""Single points of a prior, and the lines through them along one parameter."""

from collections.abc import Mapping

import numpy as np

from pipelines.hypothesis.core import Hypothesis
from pipelines.hypothesis.theory import LOG_A_ERROR
from pipelines.hypothesis.theory import MEASURED_LOG_A as MEASURED_LOG_A
from pipelines.runtime.errors import PipelineError

# A normal prior has no ends, and many a potential is singular at the very end of its prior.
MARGIN = 1e-6
#: A point misses the measured A_s if it lies more standard deviations than this from it.
AMPLITUDE_MISS = 2.0


def amplitude_distance(log_A: np.ndarray | float) -> np.ndarray:
    """Return how many standard deviations each logA lies from the measured one."""
    return np.abs(np.subtract(log_A, MEASURED_LOG_A)) / LOG_A_ERROR


def amplitude_miss(log_A: float) -> str:
    """Return by how much a point misses the measured A_s, in words. Empty if it does not, or has no A_s."""
    if not amplitude_distance(log_A) > AMPLITUDE_MISS:
        return ""
    return f"A_s is {np.exp(np.clip(log_A - MEASURED_LOG_A, -700, 700)):.3g} times the measured value"


def own_names(hypothesis: Hypothesis) -> list[str]:
    """Return the free parameters of the potential and of reheating."""
    return [name for name in hypothesis.names if name != "logA"]


def at_quantiles(
    hypothesis: Hypothesis, quantiles: Mapping[str, np.ndarray | float]
) -> dict[str, np.ndarray]:
    """Return `Hypothesis.evaluate` with parameters at these quantiles of their priors, which broadcast.

    The others are at their medians, and A_s has its measured value.
    """
    given = dict(quantiles)
    if "logA" in hypothesis.names:
        given["logA"] = hypothesis.priors["logA"].cdf(MEASURED_LOG_A)
    count = np.broadcast(0, *given.values()).size
    cube = np.empty((count, hypothesis.dimension))
    for column, name in enumerate(hypothesis.names):
        cube[:, column] = np.clip(given.get(name, 0.5), 1e-12, 1 - 1e-12)
    return hypothesis.evaluate(cube)


def quantile_of(hypothesis: Hypothesis, quantiles: Mapping[str, float], name: str, value: float) -> float:
    """Return the quantile at which `name` has `value`, given the `quantiles` of the others."""
    both = at_quantiles(hypothesis, {**quantiles, name: np.array([0.0, 1.0])})
    (lo, hi), prior = both[name], hypothesis.priors[name]
    slack = 1e-9 * abs(hi - lo)
    if not lo - slack <= value <= hi + slack:
        raise PipelineError(
            f"{name} = {value:g} is outside the prior, which runs from {lo:.5g} to {hi:.5g}; widen it"
        )
    return float(np.ravel(prior.cdf(np.full(2, value), both))[0])


def across(count: int) -> np.ndarray:
    """Return `count` quantiles from one end of a prior to the other."""
    return np.linspace(MARGIN, 1 - MARGIN, count)
