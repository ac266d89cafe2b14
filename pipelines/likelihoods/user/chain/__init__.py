"""A published posterior as a likelihood: its density where it has samples, and an upper bound beyond them."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from emulator.channels import PIVOT
from pipelines.likelihoods.term import Array, Columns, ParameterTerm, log_shift
from pipelines.likelihoods.user.chain.density import Box, fit_density, grid, misfit
from pipelines.likelihoods.user.chain.parameters import Choices, split_choices
from pipelines.likelihoods.user.chain.run import is_root, root_of
from pipelines.likelihoods.user.chain.samples import Samples, read_samples
from pipelines.likelihoods.user.description import Given
from pipelines.runtime.errors import PipelineError

#: The density is trusted down to the level below which lie so many independent samples, or this share of all.
SAMPLES_OUTSIDE, SHARE_OUTSIDE = 15, 1e-4
WORST_MISFIT = 0.1
#: By the number of parameters: the points along an axis, and along an edge of the cube of directions,
#: by which the trusted region is outlined.
OUTLINE_POINTS, DIRECTIONS = {2: 129, 3: 41}, {2: 9, 3: 5}
#: Data that measure n_s to sigma measure alpha_s to about so many sigma: 1.6 for Planck, and for SPA too.
RUNNING_PER_TILT = 1.6
#: A chain without running stands for a model up to so many such sigma, and may measure n_s so many e-folds
#: from our pivot.
MOST_RUNNING, PIVOT_OFFSET = 2.0, 0.5


class ChainTerm(ParameterTerm):
    """ln L of (r, n_s) or (r, n_s, alpha_s), which is 0 at its peak.

    Beyond the samples it goes on falling at its mean rate from their middle to their edge. No likelihood
    whose logarithm is concave lies above that.
    """

    def __init__(self, samples: Samples, root: Path) -> None:
        self._names, self._box = samples.names, Box.around(samples)
        self._running = RUNNING_PER_TILT * samples.sigma[1]
        u = self._box(samples.points)
        inside = (np.abs(u) <= 1 + 1e-12).all(axis=0)
        u, weight = u[:, inside].clip(-1, 1), samples.weight[inside] / samples.weight[inside].sum()
        self._fit, self._next_fit = fit_density(u, weight, samples.correlation)
        if (error := misfit(self._fit, u, weight, samples.correlation)) > WORST_MISFIT:
            raise PipelineError(
                f"the posterior of the chain {root} has sharp edges or separate peaks, and a smooth density "
                f"misses it by {error:.0%}; check that it has converged, or give its likelihood as a function"
            )
        log_density, share = self._fit(u), max(SHARE_OUTSIDE, SAMPLES_OUTSIDE / samples.effective)
        self._level = float(np.quantile(log_density, share, weights=weight, method="inverted_cdf"))
        best = u[:, [log_density.argmax()]]
        self._peak, self._peak_terms = float(log_density.max()), self._fit.terms(best)[:, 0]
        self._middle = (u @ weight)[:, None]
        self._height = max(float(self._fit(self._middle)[0]), self._level + 1)
        self._floor = -1.0 if samples.reaches_zero else -np.inf
        self._faces = self._outline(np.sqrt(np.square(u - self._middle) @ weight))

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("n_s", "alpha_s", "r")

    def score(self, summaries: Array, nuisance: Columns) -> Array:
        return self._evaluate(nuisance)[0]

    def beyond(self, summaries: Array, nuisance: Columns) -> dict[str, np.ndarray]:
        ends = {"the chain's samples": ~self._evaluate(nuisance)[1]}
        if "alpha_s" not in self._names:
            most = MOST_RUNNING * self._running
            ends[f"|alpha_s| = {most:.2g}, in a chain that has no running"] = (
                np.abs(nuisance["alpha_s"]) > most
            )
        return ends

    def errors(self, summaries: Array, nuisance: Columns, weight: Array) -> dict[str, Array]:
        """Return the error of the fit's degree and coefficients, and that of a running which it ignores."""
        log_l, trusted, u = self._evaluate(nuisance)
        u, inner = u[:, trusted], weight[trusted]
        degree = inner @ (self._next_fit(u) - self._fit(u))
        sampling = (self._fit.terms(u) @ inner - inner.sum() * self._peak_terms) @ self._fit.root
        errors = {"chain's density": np.r_[degree, sampling]}
        if "alpha_s" not in self._names:
            running = (nuisance["alpha_s"] / self._running).clip(-MOST_RUNNING, MOST_RUNNING)
            tilted = {**nuisance, "n_s": nuisance["n_s"] + PIVOT_OFFSET * nuisance["alpha_s"]}
            changes = (running, -(running**2) / 2, self._evaluate(tilted)[0] - log_l)
            errors["running"] = np.array([log_shift(change, weight) for change in changes])
        return errors

    def _outline(self, sigma: Array) -> Array:
        """Return rows f such that the trusted region lies where every f @ (u - middle) is at most 1."""
        points = grid(np.linspace(-1, 1, OUTLINE_POINTS[len(sigma)]), len(sigma))
        trusted = points[:, self._fit(points) >= self._level] - self._middle
        cube = grid(np.linspace(-1, 1, DIRECTIONS[len(sigma)]), len(sigma)).T
        directions = cube[np.abs(cube).max(axis=1) == 1] / sigma
        # The region may reach up to a step of the grid beyond its outermost point.
        margin = np.linalg.norm(directions, axis=1) * 2 / (OUTLINE_POINTS[len(sigma)] - 1)
        return directions / ((directions @ trusted).max(axis=1) + margin)[:, None]

    def _evaluate(self, columns: Columns) -> tuple[Array, np.ndarray, Array]:
        """Return ln L, whether the samples support it, and the points in the box."""
        u = self._box(np.array([columns[name] for name in self._names]))
        u[0] = u[0].clip(self._floor)
        reach = (self._faces @ (u - self._middle)).max(axis=0)
        log_l = self._height + (self._level - self._height) * reach.clip(1)
        trusted = (reach <= 1) & (np.abs(u).max(axis=0) <= 1)
        log_density = self._fit(u[:, trusted])
        log_l[trusted] = log_density.clip(self._level)
        trusted[trusted] = log_density >= self._level
        if "alpha_s" not in self._names:
            # Data that were fitted without running do not ask for more than MOST_RUNNING of it.
            log_l -= (np.abs(columns["alpha_s"]) / self._running - MOST_RUNNING).clip(0) ** 2 / 2
        return log_l - self._peak, trusted, u


def chain_spelling(named: str) -> str:
    """Return the full path of the chains' root, followed by the user's choices of columns."""
    path, choices = split_choices(named)
    return f"{root_of(path).resolve()}{choices}"


def is_chain(spelt: str) -> bool:
    """Return whether there are chains of that spelling."""
    return is_root(Path(split_choices(spelt)[0]))


def read_chain(spelt: str) -> Given:
    """Return the likelihood of the chains of that spelling."""
    path, choices = split_choices(spelt)
    root = Path(path)
    nearby = [file for file in root.parent.glob("*") if file.name.startswith((root.name, "log.param"))]
    files = filter(Path.is_file, [*nearby, *root.glob("*")])
    state = tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files)
    return _read_chain(root, choices, state)


@lru_cache(maxsize=4)
def _read_chain(root: Path, choices: Choices, state: tuple) -> Given:
    """Read the chains. `state` has them read anew once any of their files has changed."""
    samples = read_samples(root, choices)
    steps = ["its prior was divided out" if samples.reweighted else "its prior is taken to be flat in them"]
    for name, pivot in zip(("n_s", "r"), samples.pivots, strict=True):
        if pivot != PIVOT:
            steps.append(f"{name} was moved from k = {pivot:g}/Mpc")
    note = (
        f"The likelihood is the density of the chain {root} in {', '.join(samples.names)}, from about "
        f"{samples.effective:,.0f} independent samples; {'; '.join(steps)}. It does not constrain A_s. "
        "Cite the chain's authors and data."
    )
    rounded = np.vstack([samples.points, samples.weight]).astype(np.float32)
    digest = hashlib.sha256(rounded.tobytes()).hexdigest()
    return Given(ChainTerm(samples, root), (), digest, (note, str(samples.reading)))
