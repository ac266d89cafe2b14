"""Bayes factors under narrower priors from a stored posterior, for a report's figure.

They need no likelihood, so they can be had for a result whose emulator or data are not at hand.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pipelines.priors import Prior
from pipelines.results import Result
from pipelines.results.statistics import effective_samples
from pipelines.studies.variations import described, reference_of, standard, stated_outcome
from pipelines.tables.sensitivity import Sensitivity

FEWEST_SAMPLES = 400


def reweighted_bounds(result: Result) -> Sensitivity:
    """Return ln B for the inward moves of a bound that leave enough of the stored samples.

    Each is the stated ln B plus the logarithm of the posterior mean of the new prior over the old.
    """
    reference, old = reference_of(result), result.rebuild_hypothesis()
    outcomes = [stated_outcome(result)]
    for variation in standard(old, result.posterior):
        if math.isnan(variation.bound):
            continue
        before, after = old.priors[variation.parameter], variation.priors[variation.parameter]
        inwards = before.support[0] <= after.support[0] and after.support[1] <= before.support[1]
        if inwards and (found := _shift(before, after, variation.parameter, result.posterior)):
            log_bayes, error = result.log_bayes + found[0], math.hypot(result.log_bayes_err, found[1])
            outcome = described(variation, old)
            outcomes.append(replace(outcome, log_bayes=log_bayes, log_bayes_err=error, method="reweighted"))
    return Sensitivity(result.label, result.data, reference.label, outcomes, result.dynamics or "")


def _shift(
    old: Prior, new: Prior, name: str, columns: Mapping[str, np.ndarray]
) -> tuple[float, float] | None:
    """Return the change of ln Z and its error, or None if too few samples are left."""
    weight, values = columns["weight"], columns[name]
    with np.errstate(invalid="ignore"):
        ratio = np.nan_to_num(
            np.exp(new.log_density(values, columns) - old.log_density(values, columns)), posinf=0
        )
    mean = float(weight @ ratio)
    if not mean > 0 or effective_samples(weight * ratio) < FEWEST_SAMPLES:
        return None
    # Samples that share a trajectory share the value, and count as one.
    groups = np.unique(values, return_inverse=True)[1]
    return math.log(mean), float(np.linalg.norm(np.bincount(groups, weight * (ratio / mean - 1))))
