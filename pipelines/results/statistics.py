"""Numbers drawn from a weighted posterior, and the reading of a Bayes factor."""

from collections.abc import Sequence

import numpy as np

# The lower end of each band of |ln B|, as in Table 5 of arXiv:2406.03968.
JEFFREYS_SCALE = ((0.0, "inconclusive"), (1.0, "weak"), (2.5, "moderate"), (5.0, "strong"))


def jeffreys(log_bayes: float) -> str:
    """Return the strength of a Bayes factor: inconclusive, weak, moderate or strong."""
    return [word for start, word in JEFFREYS_SCALE if abs(log_bayes) >= start][-1]


def mean_and_sd(values: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Return the weighted mean and standard deviation."""
    total = weight.sum()
    mean = (values * weight).sum() / total
    return float(mean), float(np.sqrt(((values - mean) ** 2 * weight).sum() / total))


def quantiles(values: np.ndarray, weight: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Return the weighted quantiles at `levels`, each between 0 and 1."""
    return np.quantile(values, levels, weights=weight, method="inverted_cdf")


def resample(weight: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of `count` equally weighted samples, by systematic resampling."""
    mass = np.cumsum(weight)
    return np.searchsorted(mass, (np.arange(count) + 0.5) / count * mass[-1])


def effective_samples(weight: np.ndarray) -> float:
    """Return Kish's effective sample size, (sum w)^2 / sum w^2."""
    return float(weight.sum() ** 2 / np.square(weight).sum())


def information(weight: np.ndarray, log_l: np.ndarray, log_z: float, max_log_l: float) -> dict[str, float]:
    """Return the information gained from the data, from the posterior mean and variance of ln L.

    ``kl`` is the Kullback-Leibler divergence from prior to posterior, <ln L> - ln Z;
    ``dimensionality`` is 2 Var(ln L); ``complexity`` is 2 (ln L_max - <ln L>).
    """
    mean, sd = mean_and_sd(log_l, weight)
    return {
        "kl": mean - log_z,
        "dimensionality": 2 * sd**2,
        "complexity": 2 * (max_log_l - mean),
        "max_log_l": max_log_l,
    }
