"""Samples of the likelihood of (r, n_s, alpha_s) from a chain, with checks of convergence and truncation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipelines.likelihoods.user.chain.parameters import Choices, Reading, log_prior, to_our_pivot, understand
from pipelines.likelihoods.user.chain.reading import BURN, Chains, read
from pipelines.likelihoods.user.chain.run import has_several_dates
from pipelines.runtime.errors import PipelineError

FEWEST_SAMPLES = 500
#: Gelman and Rubin's R - 1, between at least so many stretches. Above SETTLED, more burn-in is tried.
STRETCHES, SETTLED, UNCONVERGED = 4, 0.01, 0.05
BATCHES = 64
#: A posterior is cut off if its outermost quarter of a standard deviation holds more than this share of it,
#: and more than so many independent samples.
EDGE_WIDTH, EDGE_SHARE, EDGE_SAMPLES = 0.25, 0.004, 12
#: The samples reach r = 0 if they come within so many standard deviations of it.
AT_ZERO = 0.1
#: No sample of a whole chain lies so many interquartile ranges from its median.
OUTLIER = 25.0


@dataclass(frozen=True)
class Samples:
    """Weighted points, shaped (parameter, point), whose density is the likelihood at 0.05/Mpc.

    Attributes
    ----------
    weight
        Sums to 1.
    correlation
        How many rows count as one independent row.
    reading
        The columns that they come from, and the pivots of those.
    reweighted
        Whether its prior was other than flat.
    """

    names: list[str]
    points: np.ndarray
    weight: np.ndarray
    correlation: float
    reading: Reading
    reweighted: bool

    @property
    def pivots(self) -> tuple[float, float]:
        """The k at which the chain defined n_s and r."""
        return self.reading.pivots["n_s"][0], self.reading.pivots["r"][0]

    @property
    def effective(self) -> float:
        """The number of independent samples that they are worth."""
        return float(1 / (self.weight @ self.weight * self.correlation))

    @property
    def sigma(self) -> np.ndarray:
        """The standard deviation of each parameter."""
        return np.sqrt(np.diag(np.cov(self.points, aweights=self.weight, bias=True)))

    @property
    def reaches_zero(self) -> bool:
        """Whether they run up against r = 0."""
        return bool(self.points[0].min() < AT_ZERO * self.sigma[0])


def read_samples(root: Path, choices: Choices | None = None) -> Samples:
    """Read a chain, drop its burn-in, divide out its prior and move it to our pivot.

    Raises
    ------
    PipelineError
        If it is truncated, unconverged or too short, or lacks n_s or r.
    """
    chains = read(root, burn=0.0)
    if len(chains.weight) < FEWEST_SAMPLES:
        raise _too_short(root, f"{len(chains.weight)} rows")
    reading = understand(chains, choices or Choices())
    columns, scales = reading.columns, (reading.pivots[name][0] for name in ("n_s", "r"))
    _check_values(chains, columns)
    x, jacobian = to_our_pivot({ours: chains.columns[name] for ours, name in columns.items()}, *scales)
    points, prior = np.array(list(x.values())), log_prior(chains, columns.values())

    rows = _after_burn_in(chains, 0.0)
    if (spread := _gelman_rubin(chains, points, rows)) > SETTLED:
        later = _after_burn_in(chains, BURN)
        if (later_spread := _gelman_rubin(chains, points, later)) < spread / 2 or spread > UNCONVERGED:
            rows, spread = later, later_spread
    if not spread <= UNCONVERGED:
        raise PipelineError(
            f"the chain {root} has not converged: R - 1 = {spread:.2g} in {', '.join(x)}, where "
            f"{UNCONVERGED} is the most that is accepted; run it for longer"
        )
    _check_outliers(chains, columns, rows)
    rows = rows[points[0, rows] >= 0]  # no model has the r < 0 that some chains allow
    if len(rows) < FEWEST_SAMPLES:
        raise _too_short(root, f"{len(rows)} rows after its burn-in")
    points, weight = (
        points[:, rows],
        (chains.weight * jacobian)[rows] * np.exp(prior[rows].min() - prior[rows]),
    )
    weight /= weight.sum()
    samples = Samples(list(x), points, weight, _correlation(points, weight), reading, bool(np.ptp(prior)))
    if samples.effective < FEWEST_SAMPLES:
        after = " once its prior is divided out" if samples.reweighted else ""
        raise _too_short(root, f"about {samples.effective:.0f} independent samples{after}")
    _check_edges(root, samples)
    return samples


def _too_short(root: Path, has: str) -> PipelineError:
    whole = f"the folder {root.parent}" if has_several_dates(root.parent) else "all of its files"
    return PipelineError(
        f"the chain {root} is too short: it has {has}, and needs {FEWEST_SAMPLES} independent samples; "
        f"give {whole}, or run it for longer"
    )


def _check_values(chains: Chains, columns: dict[str, str]) -> None:
    for name in columns.values():
        x, (low, high) = chains.columns[name], chains.description.limits.get(name, (-np.inf, np.inf))
        slack = 1e-5 * np.abs(x[np.isfinite(x)]).max(initial=0)  # the files round their numbers
        if (wrong := x[~(np.isfinite(x) & (x >= low - slack) & (x <= high + slack))]).size:
            raise _damaged(chains, f"{name} = {wrong[0]:g}, which is outside its prior")


def _check_outliers(chains: Chains, columns: dict[str, str], rows: np.ndarray) -> None:
    """Refuse a last number that lost its exponent. r is exempt, as a prior in ln r gives it a tail."""
    for name in (name for ours, name in columns.items() if ours != "r"):
        x = chains.columns[name][rows[chains.weight[rows] > 0.01 * chains.weight.mean()]]
        low, median, high = np.percentile(x, [25, 50, 75])
        if (outliers := x[np.abs(x - median) > OUTLIER * (high - low)]).size:
            raise _damaged(chains, f"{name} = {outliers[0]:g}, far from all its other samples")


def _damaged(chains: Chains, value: str) -> PipelineError:
    return PipelineError(f"the chain {chains.root} has {value}: it is cut short or damaged; copy it again")


def _after_burn_in(chains: Chains, share: float) -> np.ndarray:
    """Return the rows of each file after the first `share`, and from its first typical fit on."""
    kept = []
    for number in np.unique(chains.chain):
        rows = np.flatnonzero(chains.chain == number)
        misfit = chains.minus_log[rows]
        arrival = int(np.argmax(misfit <= np.median(misfit[len(rows) // 2 :])))
        kept.append(rows[max(arrival, int(share * len(rows))) :])
    return np.concatenate(kept)


def _gelman_rubin(chains: Chains, points: np.ndarray, rows: np.ndarray) -> float:
    """Return the largest variance of the stretches' means, in units of the variance within them."""
    files = [rows[chains.chain[rows] == number] for number in np.unique(chains.chain)]
    count = max(2, -(-STRETCHES // len(files)))
    stretches = [part for file in files for part in np.array_split(file, count) if len(part)]
    shares = np.array([chains.weight[part].sum() for part in stretches])
    means = np.array([np.average(points[:, part], 1, chains.weight[part]) for part in stretches]).T
    between = np.diag(np.cov(means, aweights=shares, bias=True))
    within = np.diag(np.cov(points[:, rows], aweights=chains.weight[rows], bias=True)) - between
    with np.errstate(all="ignore"):
        return float((between / np.abs(within)).max() * len(shares) / (len(shares) - 1))


def _correlation(points: np.ndarray, weight: np.ndarray) -> float:
    """Return the largest integrated autocorrelation of a parameter, from the scatter of batches of rows."""
    terms = (points - (points @ weight)[:, None]) * weight
    batches = np.add.reduceat(terms, np.arange(BATCHES) * len(weight) // BATCHES, axis=1)
    return max(1.0, float((np.square(batches).sum(axis=1) / np.square(terms).sum(axis=1)).max()))


def _check_edges(root: Path, samples: Samples) -> None:
    for name, x, sigma in zip(samples.names, samples.points, samples.sigma, strict=True):
        for end in (x.max(),) if name == "r" and samples.reaches_zero else (x.min(), x.max()):
            share = samples.weight[np.abs(x - end) < EDGE_WIDTH * sigma].sum()
            if share > max(EDGE_SHARE, EDGE_SAMPLES / samples.effective):
                fault = (
                    f"is truncated, or thinned out by its prior, at {name} = {end:.4g}, where its likelihood"
                    if samples.reweighted
                    else f"is truncated at {name} = {end:.4g}, where its posterior"
                )
                raise PipelineError(
                    f"the chain {root} {fault} is still high, so it says nothing of the likelihood beyond; "
                    "give a chain with a wider prior"
                )
