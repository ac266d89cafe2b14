"""The density of weighted samples, as the exponential of a polynomial that is fitted by maximum likelihood.

A kernel estimate is biased by 0.1 to 0.2 in ln L at the wall r = 0, which is where the best models lie. This
one needs no correction there, and its sampling error follows from the fit.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.polynomial import legendre

from pipelines.likelihoods.term import Array
from pipelines.likelihoods.user.chain.samples import Samples

#: By the number of parameters: the highest degree, the nodes of the quadrature along an axis, and the cells
#: along an axis in which the fit is compared with the samples.
HIGHEST_DEGREE, NODES, CELLS = {2: 8, 3: 5}, {2: 48, 3: 24}, {2: 10, 3: 5}
#: The box of the fit leaves out this share of the samples at each end, and then adds so many sigma.
TAIL, MARGIN = 1e-5, 0.5
MOST_STEPS, CONVERGED = 40, 1e-9


@dataclass(frozen=True, eq=False)
class Box:
    """The map `matrix` @ x + `shift` onto [-1, 1], which removes correlations and keeps r an axis."""

    matrix: Array
    shift: Array

    @classmethod
    def around(cls, samples: Samples) -> "Box":
        """Return the box that holds `samples`. Where they run up against r = 0, it ends with them."""
        matrix = np.linalg.inv(np.linalg.cholesky(np.cov(samples.points, aweights=samples.weight)))
        white = matrix @ samples.points
        ends = [
            np.quantile(x, [TAIL, 1 - TAIL], weights=samples.weight, method="inverted_cdf") for x in white
        ]
        low, high = np.transpose(ends) + [[-MARGIN], [MARGIN]]
        low[0] = white[0].min() if samples.reaches_zero else max(low[0], 0.0)
        return cls(matrix * (2 / (high - low))[:, None], (-(high + low) / (high - low))[:, None])

    def __call__(self, points: Array) -> Array:
        """Map points shaped (parameter, point)."""
        return self.matrix @ points + self.shift


@dataclass(frozen=True, eq=False)
class Fit:
    """ln density = `coefficients` @ `terms` - `log_norm`, on the box.

    The coefficients err by `root` @ (unit normal variables). `score` is Akaike's criterion, higher if better.
    """

    powers: np.ndarray
    coefficients: Array
    log_norm: float
    root: Array
    score: float

    def terms(self, u: Array) -> Array:
        """Return the products of Legendre polynomials at points of the box, shaped (term, point)."""
        return _terms(self.powers, u)

    def __call__(self, u: Array) -> Array:
        """Return ln density."""
        return self.coefficients @ self.terms(u) - self.log_norm


def fit_density(u: Array, weight: Array, correlation: float) -> tuple[Fit, Fit]:
    """Return the fit of the degree that the samples call for, and that of the next degree.

    `u` are points of the box, `weight` sums to 1, and `correlation` rows count as one independent row.
    """
    fits = [_fit(2, u, weight, correlation, None)]
    while len(fits) < HIGHEST_DEGREE[len(u)] - 1:
        fits.append(_fit(len(fits) + 2, u, weight, correlation, fits[-1]))
        best = max(range(len(fits)), key=lambda index: fits[index].score)
        if len(fits) - best > 2:
            break
    return fits[best], fits[best + 1 if best + 1 < len(fits) else best - 1]


def misfit(fit: Fit, u: Array, weight: Array, correlation: float) -> float:
    """Return the relative difference between `fit` and the samples, in cells, that noise cannot explain."""
    cells, fine = CELLS[len(u)], 8 if len(u) == 2 else 6
    centres = grid((np.arange(cells * fine) + 0.5) / (cells * fine) * 2 - 1, len(u))
    expected, found, squares = (
        np.histogramdd(points.T, cells, [(-1, 1)] * len(u), weights=weights)[0]
        for points, weights in ((centres, np.exp(fit(centres))), (u, weight), (u, weight**2))
    )
    expected /= expected.sum()
    typical = np.maximum(found, expected) + 1e-300
    noise = correlation * np.maximum(squares, typical * (weight @ weight)) / typical
    excess = (np.square(found - expected) / typical).sum() - 2 * noise[typical > 1e-5].sum()
    return float(np.sqrt(max(excess, 0.0)))


def grid(axis: Array, dimension: int) -> Array:
    """Return all points whose coordinates are among `axis`, shaped (parameter, point)."""
    return np.reshape(np.meshgrid(*[axis] * dimension, indexing="ij"), (dimension, -1))


def _terms(powers: np.ndarray, u: Array) -> Array:
    first, *rest = (legendre.legvander(x, powers.max()).T[own] for x, own in zip(u, powers.T, strict=True))
    for factor in rest:
        first *= factor
    return first


def _fit(degree: int, u: Array, weight: Array, correlation: float, lower: Fit | None) -> Fit:
    """Maximise the likelihood, which is concave, by Newton's method from the fit of the `lower` degree."""
    powers = np.array(
        sorted((p for p in product(range(degree + 1), repeat=len(u)) if sum(p) <= degree), key=sum)
    )[1:]
    nodes, shares = legendre.leggauss(NODES[len(u)])
    at_nodes, log_volume = _terms(powers, grid(nodes, len(u))), np.log(grid(shares, len(u))).sum(axis=0)
    at_samples = _terms(powers, u)
    observed = at_samples @ weight

    def mass_of(coefficients: Array) -> tuple[float, Array]:
        logs = coefficients @ at_nodes + log_volume
        mass = np.exp(logs - logs.max())
        return float(logs.max() + np.log(mass.sum())), mass / mass.sum()

    start = np.zeros(0) if lower is None else lower.coefficients
    coefficients = np.pad(start, (0, len(powers) - len(start)))
    log_norm, mass = mass_of(coefficients)
    for _ in range(MOST_STEPS):
        expected, used = at_nodes @ mass, mass > 1e-14
        spread = (at_nodes[:, used] - expected[:, None]) * np.sqrt(mass[used])
        inverse = np.linalg.pinv(spread @ spread.T, rcond=1e-14, hermitian=True)
        step = inverse @ (observed - expected)
        if step @ (observed - expected) < CONVERGED:
            break
        for length in 0.5 ** np.arange(30):
            new_norm, new_mass = mass_of(coefficients + length * step)
            if length * step @ observed > new_norm - log_norm:
                coefficients, log_norm, mass = coefficients + length * step, new_norm, new_mass
                break
    scatter = (at_samples - observed[:, None]) * weight
    variances, axes = np.linalg.eigh(correlation * scatter @ scatter.T)
    root = inverse @ (axes * np.sqrt(variances.clip(0)))
    score = (coefficients @ observed - log_norm) / (correlation * weight @ weight) - len(powers)
    return Fit(powers, coefficients, log_norm, root, float(score))
