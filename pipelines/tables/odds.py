"""The prior probabilities of models: equal for each potential, and shared among its priors.

A hypothesis that is listed under several names counts once. Names and formulas do not settle that,
since one potential can be a special case of another, so hypotheses are compared by what they predict.
"""

import itertools
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pipelines.results import Result
from pipelines.results.statement import physics_key, potential_key
from pipelines.results.statistics import mean_and_sd

# Quantiles of each prior. They are symmetric, so that the direction of a parameter does not matter.
LEVELS = (0.02, 0.3, 0.7, 0.98)
MOST_PARAMETERS = 6
# Predictions are equal within a tenth of what today's data measure: n_s and alpha_s absolutely, r relatively.
INDEX_TOLERANCE, RATIO_TOLERANCE = 3e-4, 0.01
EVIDENCE_TOLERANCE = 0.5


class _Candidate:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.key, self.dynamics = physics_key(result.hypothesis), result.dynamics
        self.moments = [mean_and_sd(result.posterior[n], result.posterior["weight"]) for n in ("n_s", "r")]

    @cached_property
    def predictions(self) -> np.ndarray | None:
        """The sorted n_s, alpha_s and r on a grid over the prior, or None if those say too little."""
        if self.result.hypothesis.get("modulation"):
            return None
        try:
            hypothesis = self.result.rebuild_hypothesis()
            if hypothesis.dimension > MOST_PARAMETERS:
                return None
            axes = [(0.5,) if name == "logA" else LEVELS for name in hypothesis.names]
            values = hypothesis.evaluate(np.array(list(itertools.product(*axes))))
        except ValueError:  # a stored model that this release refuses still has its evidence
            return None
        viable = values["status"] == 0
        if viable.sum() < len(LEVELS) or not values.get("smooth", viable)[viable].all():
            return None
        return np.sort([values[name][viable] for name in ("n_s", "alpha_s", "r")])

    def equals(self, other: "_Candidate") -> bool:
        if self.key == other.key and self.dynamics != other.dynamics:
            return True
        first, second = self.result, other.result
        if (
            abs(first.log_z - second.log_z) > EVIDENCE_TOLERANCE
            or len(first.names) != len(second.names)
            or any(
                abs(mean - theirs) > sd / 2 + RATIO_TOLERANCE * min(abs(mean), 0.03)
                for (mean, sd), (theirs, _) in zip(self.moments, other.moments, strict=True)
            )
        ):
            return False
        if self.key == other.key:
            return True
        ours, theirs = self.predictions, other.predictions
        return (
            ours is not None
            and theirs is not None
            and ours.shape == theirs.shape
            and np.allclose(ours[:2], theirs[:2], rtol=0, atol=INDEX_TOLERANCE)
            and np.allclose(ours[2], theirs[2], rtol=RATIO_TOLERANCE, atol=0)
        )


def duplicates(results: Mapping[str, Result]) -> dict[str, str]:
    """Return, for each name whose hypothesis is counted under another, that other name.

    The name that counts is that of an exact result, then the reference, then the one whose potential
    has the fewest rows.
    """
    rows = Counter(potential_key(result.hypothesis) for result in results.values())

    def precedence(name: str) -> tuple[object, ...]:
        result = results[name]
        slow = result.dynamics == "slow-roll"
        return result.is_bound, slow, not result.is_reference, rows[potential_key(result.hypothesis)], name

    counted: dict[str, _Candidate] = {}
    same = {}
    for name in sorted(results, key=precedence):
        candidate = _Candidate(results[name])
        if twin := next((other for other, kept in counted.items() if kept.equals(candidate)), None):
            same[name] = twin
        else:
            counted[name] = candidate
    return same


def prior_probabilities(results: Mapping[str, Result]) -> dict[str, float]:
    """Return the prior probability of each of `results`, which are different hypotheses."""
    potentials = {name: potential_key(result.hypothesis) for name, result in results.items()}
    rows = Counter(potentials.values())
    return {name: 1 / (len(rows) * rows[potential]) for name, potential in potentials.items()}
