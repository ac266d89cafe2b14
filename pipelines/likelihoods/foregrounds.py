"""BICEP/Keck integrated over its foregrounds by importance sampling, for one spectrum or for a table."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy import interpolate, linalg, special, stats
from tqdm import tqdm

from pipelines.likelihoods import fiducial
from pipelines.likelihoods.bicep import CHUNK, PIVOT_L, Bicep
from pipelines.likelihoods.compact.bicep import (
    SHAPES,
    U_NODES,
    BicepTable,
    from_unit_box,
    powers,
    table_terms,
)
from pipelines.likelihoods.term import Array, Columns, Term, Window
from pipelines.runtime.errors import PipelineError

#: Of the proposal's Student-t margins. The prior, a unit normal in these variables, has lighter tails.
DEGREES_OF_FREEDOM = 12
ADAPTING_POINTS, MOST_ROUNDS = 512, 20
#: The effective share of a sample at which the proposal is good enough.
ADAPTED = 0.3
#: The posterior is curved, and a proposal of just its width would give its horns large weights.
WIDENING = 1.15


@dataclass(frozen=True)
class Proposal:
    """A linear map of independent Student-t variables onto the normal quantiles of the priors."""

    mean: Array
    factor: Array

    def draw(self, points: int, seed: int) -> tuple[Array, Array]:
        """Return quasi-random points (parameter, point), and ln(prior / proposal / `points`) at each."""
        standard, log_density = _standard_draws(len(self.mean), points, seed)
        z = self.mean[:, None] + self.factor @ standard
        log_jacobian = np.log(np.diag(self.factor)).sum()
        return z, stats.norm.logpdf(z).sum(axis=0) - log_density + log_jacobian - np.log(points)


@cache
def _standard_draws(dimension: int, points: int, seed: int) -> tuple[Array, Array]:
    cube = stats.qmc.Sobol(dimension, seed=seed).random(points).T.clip(1e-12)
    draws = stats.t.ppf(cube, DEGREES_OF_FREEDOM)
    return draws, stats.t.logpdf(draws, DEGREES_OF_FREEDOM).sum(axis=0)


def adapt(exact: Bicep, summary: Array) -> Proposal:
    """Match a proposal to the foregrounds' posterior for one spectrum, by way of tempered weights."""
    proposal = Proposal(np.zeros(len(exact.nuisance)), np.eye(len(exact.nuisance)))
    for seed in range(MOST_ROUNDS):
        z, log_weight = proposal.draw(ADAPTING_POINTS, seed)
        log_weight += _log_l(exact, summary[:, None], z)[0]
        if not np.isfinite(log_weight).any():
            break
        weight = special.softmax(log_weight)
        adapted = _effective_share(weight) > ADAPTED
        while _effective_share(weight) < 0.25 * np.mean(weight > 0):
            weight = weight**0.8 / (weight**0.8).sum()
        proposal = Proposal(z @ weight, WIDENING * np.linalg.cholesky(np.cov(z, aweights=weight)))
        if adapted:
            return proposal
    raise PipelineError(
        "this BB spectrum is too far from the BICEP/Keck data to integrate over the foregrounds"
    )


def log_integrals(exact: Bicep, summaries: Array, proposal: Proposal, points: int, seed: int = 0) -> Array:
    """Return the logarithm of the integral of prior times likelihood for each column of `summaries`.

    All columns share their points, so differences between them are far more precise than each value.
    """
    z, log_weight = proposal.draw(points, seed)
    return special.logsumexp(_log_l(exact, summaries, z) + log_weight, axis=1)


def _effective_share(weight: Array) -> float:
    return float(1 / (weight @ weight) / len(weight))


def _log_l(exact: Bicep, summaries: Array, z: Array) -> Array:
    log_l = np.empty((summaries.shape[1], z.shape[1]))
    for start in range(0, z.shape[1], CHUNK):
        quantiles = special.ndtr(z[:, start : start + CHUNK])
        values = {
            name: prior.transform(u)
            for (name, prior), u in zip(exact.nuisance.items(), quantiles, strict=True)
        }
        foregrounds = exact.foregrounds(values)
        for row, summary in zip(log_l, summaries.T, strict=True):
            row[start : start + CHUNK] = exact.score_with(summary[:, None], foregrounds)
    return log_l


@dataclass(frozen=True, eq=False)
class IntegratedBicep(Term):
    """The integral done afresh for each spectrum: slow, and free of any table, so it can check one."""

    exact: Bicep
    points: int = 4096
    seed: int = 1

    def windows(self, bao_z: Array) -> list[Window]:
        return self.exact.windows(bao_z)

    def score(self, summaries: Array, nuisance: Columns) -> Array:
        return np.array(
            [
                log_integrals(
                    self.exact, summary[:, None], adapt(self.exact, summary), self.points, self.seed + index
                )[0]
                for index, summary in enumerate(
                    summaries.T
                )  # other points for each, so that the noise averages out
            ]
        )


#: Crowded near the middle, where the posteriors lie.
V_NODES = (-1, -0.8, -0.45, -0.1, 0, 0.1, 0.45, 0.8, 1)
SHAPE_NODES, SHAPE_STEP = (-0.35, 0, 0.35), 0.1
LEVEL_POINTS, LENSING_POINTS, SHAPE_POINTS = 2**14, 2**11, 2**8


def tabulate(exact: Bicep, progress: bool = False) -> BicepTable:
    """Integrate over the foregrounds at Chebyshev nodes of u, and fit the results, in about a minute."""
    templates = _templates(exact)
    whitened = exact.whiten(exact.distinct_windows)
    window = linalg.pinv(exact.whiten(templates)) @ whitened
    nodes = np.polynomial.chebyshev.chebpts1(U_NODES)
    rows = [
        _fit_node(exact, templates, u, seed)
        for seed, u in enumerate(tqdm(nodes, "foregrounds", disable=None if progress else True))
    ]
    return BicepTable(window, linalg.solve(powers(nodes, U_NODES).T, rows).T)


def _templates(exact: Bicep) -> Array:
    """Return the binned tensor and lensing templates, then shapes of one sigma, orthogonal to both."""
    length = exact.distinct_windows.shape[1]
    spectra = fiducial.spectra()
    tensor = spectra["bb_tensor"][:length]
    lensing = spectra["bb"][:length] - fiducial.COSMOLOGY["r"] * tensor
    log_l = np.log(np.arange(length).clip(1) / PIVOT_L)
    tilted = [template * log_l**n for n in range(1 + SHAPES // 2) for template in (tensor, lensing)]
    binned = exact.distinct_windows @ np.transpose(tilted)
    orthonormal = binned @ linalg.inv(linalg.qr(exact.whiten(binned), mode="economic")[1])
    return np.hstack([binned[:, :2], orthonormal[:, 2:]])


def _fit_node(exact: Bicep, templates: Array, u: float, seed: int) -> Array:
    """Return the coefficient of each term at `u`: a precise level, and cheaper changes from it."""

    def box(v: float, shapes: Array) -> Array:
        return np.vstack([np.tile([[u], [v]], shapes.shape[1]), shapes])

    def summaries(x: Array) -> Array:
        return templates @ from_unit_box(x)

    plain = np.zeros((SHAPES, 1))
    anchors = [adapt(exact, summaries(box(v, plain))[:, 0]) for v in (-1, 0, 1)]
    means = interpolate.CubicSpline([-1, 0, 1], [anchor.mean for anchor in anchors])

    def integrals(v: float, shapes: Array, points: int) -> Array:
        # The same points move smoothly with v, so their noise cancels between neighbours.
        return log_integrals(
            exact, summaries(box(v, shapes)), Proposal(means(v), anchors[1].factor), points, seed
        )

    lensing = np.array([integrals(v, plain, LENSING_POINTS)[0] for v in V_NODES])
    design, changes = [table_terms(box(v, plain)) for v in V_NODES], [lensing - lensing[len(V_NODES) // 2]]
    single = SHAPE_STEP * np.eye(SHAPES)
    pairs = np.transpose([first + second for first, second in combinations(single, 2)])
    for v in SHAPE_NODES:
        shapes = np.hstack([plain, single, -single] + ([pairs] if v == 0 else []))
        terms, values = table_terms(box(v, shapes)), integrals(v, shapes, SHAPE_POINTS)
        design.append(terms[:, 1:] - terms[:, :1])
        changes.append(values[1:] - values[0])
    coefficients = linalg.lstsq(np.hstack(design)[1:].T, np.concatenate(changes))[0]
    return np.r_[integrals(0, plain, LEVEL_POINTS), coefficients]
