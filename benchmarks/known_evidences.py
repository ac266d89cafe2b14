"""Seeded problems with known evidence, for testing and calibrating samplers.

Each family takes a random generator and returns a `Problem` with its exact ln Z. Those whose likelihood is
normal in a few functions of the cube name them as their `Observables`, as a model of inflation does.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from pipelines.samplers.problem import Observables, Problem

Known = tuple[Problem, float]


def _log_normal(offset: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
    return -0.5 * (offset / sigma) ** 2 - np.log(np.sqrt(2 * np.pi) * sigma)


def _log_inside(mean: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Return the log of the share of an uncorrelated normal that lies in the unit cube."""
    return np.log(ndtr((1 - mean) / sigma) - ndtr(-mean / sigma)).sum(axis=-1)


def _log_uniform(rng: np.random.Generator, low: float, high: float, size: int | tuple = ()) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def normal_in(
    dimension: int, offsets: Callable[[np.ndarray], np.ndarray], sigma: np.ndarray, scan: tuple[int, ...] = ()
) -> Problem:
    """Return the problem whose `offsets` (n, m) are normal about zero. NaN among them is zero likelihood."""

    def at(x: np.ndarray) -> np.ndarray:
        return np.nan_to_num(_log_normal(x, sigma).sum(axis=1), nan=-np.inf, neginf=-np.inf)

    def predict(cube: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = offsets(cube)
        return at(x), x

    observables = Observables(predict, at, np.zeros(len(sigma)), sigma, cheap=1)
    return Problem(dimension, lambda cube: predict(cube)[0], scan, observables=observables)


def gaussian(rng: np.random.Generator, dimension: int | None = None) -> Known:
    """A correlated normal likelihood under a unit normal prior."""
    dimension = dimension or int(rng.integers(2, 9))
    rotation = np.linalg.qr(rng.standard_normal((dimension, dimension)))[0]
    sigma, mean = _log_uniform(rng, 0.02, 1, dimension), rng.standard_normal(dimension)
    problem = normal_in(dimension, lambda cube: ndtri(cube) @ rotation - mean, sigma)
    return problem, float(_log_normal(mean, np.hypot(1, sigma)).sum())


def corner(rng: np.random.Generator) -> Known:
    """A normal likelihood whose peak lies on or beyond the edges of the prior."""
    dimension = int(rng.integers(1, 7))
    sigma = _log_uniform(rng, 0.005, 0.2, dimension)
    mean = 1 + sigma * rng.uniform(-1, 4, dimension)
    problem = normal_in(dimension, lambda cube: cube - mean, sigma)
    return problem, float(_log_inside(mean, sigma))


def ridge(rng: np.random.Generator) -> Known:
    """A thin ridge that winds up to four times across the cube."""
    dimension = int(rng.integers(2, 5))
    width, turns, phase = _log_uniform(rng, 1e-3, 1e-2), rng.uniform(1, 4), rng.uniform(0, 2 * np.pi)

    def offsets(cube: np.ndarray) -> np.ndarray:
        crest = 0.5 + 0.3 * np.sin(2 * np.pi * turns * cube[:, 0] + phase)
        return np.column_stack([cube[:, 1] - crest, cube[:, 2:] - 0.5])

    return normal_in(dimension, offsets, np.array([width, *[0.03] * (dimension - 2)]), scan=(0, 1)), 0.0


def plateau(rng: np.random.Generator) -> Known:
    """Nested boxes of constant likelihood, with zero outside the largest."""
    dimension = int(rng.integers(1, 6))
    volumes = np.cumprod(rng.uniform(0.05, 0.5, 3))
    rises = _log_uniform(rng, 0.3, 3, 3) / volumes
    halves = volumes ** (1 / dimension) / 2
    centre = rng.uniform(halves[0], 1 - halves[0], dimension)

    def loglike(cube: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log((np.abs(cube - centre).max(axis=1)[:, None] < halves) @ rises)

    return Problem(dimension, loglike), float(np.log(rises @ volumes))


def modes(rng: np.random.Generator) -> Known:
    """Two to five modes of like mass whose widths differ by up to 30 times, in two scanned coordinates."""
    dimension, count = int(rng.integers(2, 7)), int(rng.integers(2, 6))
    mean, sigma = np.full((count, dimension), 0.5), np.full((count, dimension), 0.03)
    mean[:, :2], sigma[:, :2] = rng.uniform(0.05, 0.95, (count, 2)), _log_uniform(rng, 1e-3, 3e-2, (count, 1))
    log_mass = rng.uniform(-1, 1, count)

    def loglike(cube: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(log_mass + _log_normal(cube[:, None] - mean, sigma).sum(axis=2), axis=1)

    log_z = np.logaddexp.reduce(log_mass + _log_inside(mean, sigma))
    return Problem(dimension, loglike, scan=(0, 1)), float(log_z)


def sliver(rng: np.random.Generator, fraction: float | None = None) -> Known:
    """A curved sheet, 1e-6 to 1e-3 of the cube, outside which the likelihood is zero."""
    dimension = int(rng.integers(2, 6))
    thickness = fraction or float(_log_uniform(rng, 1e-6, 1e-3))
    slope, bend = rng.uniform(-0.4, 0.4), rng.uniform(-0.1, 0.1)
    mean, sigma = rng.uniform(0.2, 0.8, dimension - 1), _log_uniform(rng, 0.02, 0.3, dimension - 1)

    def offsets(cube: np.ndarray) -> np.ndarray:
        along = cube[:, 1] - 0.5
        inside = np.abs(cube[:, 0] - 0.5 - slope * along - bend * np.cos(4 * along)) < thickness / 2
        return np.where(inside[:, None], cube[:, 1:] - mean, np.nan)

    return normal_in(dimension, offsets, sigma, scan=(0, 1)), float(
        np.log(thickness) + _log_inside(mean, sigma)
    )


def inflation_like(rng: np.random.Generator, dimension: int = 8) -> Known:
    """Six tight, correlated directions, of which one is bent by two loose ones; the rest are mild."""
    mean, sigma = rng.uniform(0.3, 0.7, 6), _log_uniform(rng, 0.008, 0.025, 6)
    shear = np.eye(6) + np.triu(rng.uniform(-0.5, 0.5, (6, 6)), 1)
    loose_mean, loose_sigma = rng.uniform(0, 1, dimension - 6), _log_uniform(rng, 0.1, 0.6, dimension - 6)

    def loglike(cube: np.ndarray) -> np.ndarray:
        offset = cube[:, :6] - mean
        offset[:, 0] -= 0.1 * np.sqrt(cube[:, 6]) * (1 - cube[:, -1] ** 2)
        tight = _log_normal(offset @ shear, sigma).sum(axis=1)
        return tight + _log_normal(cube[:, 6:] - loose_mean, loose_sigma).sum(axis=1) - 900

    return Problem(dimension, loglike, scan=(6, dimension - 1)), float(
        _log_inside(loose_mean, loose_sigma) - 900
    )


FAMILIES: dict[str, Callable[[np.random.Generator], Known]] = {
    family.__name__: family for family in (gaussian, corner, ridge, plateau, modes, sliver, inflation_like)
}
