"""Quasi-random points of the unit cube."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


def lattice(index: ArrayLike, dimension: int, shift: ArrayLike = 0.5) -> np.ndarray:
    """Return points (len(index), dimension) of the additive recurrence on the generalised golden ratio.

    Any run of consecutive indices covers the cube without gaps. With a uniform random `shift`, each
    point by itself is uniform, so an average over them is unbiased.
    """
    ratio = 2.0
    for _ in range(50 if dimension else 0):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    return (shift + np.asarray(index)[:, None] * ratio ** -np.arange(1.0, dimension + 1)) % 1


def latin_hypercube(count: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Return random points that have one coordinate in each of `count` equal parts of every axis."""
    return (rng.random((count, dimension)).argsort(axis=0) + rng.random((count, dimension))) / count


class Rule(NamedTuple):
    """A rank-1 lattice rule: the points (i x `generator` / `size`) mod 1, each `bundle` times over.

    The copies of a point are spread over the cube's last `cheap` axes, and share the other coordinates.
    Nearest neighbours lie `lags` apart in i.
    """

    size: int
    generator: np.ndarray
    lags: np.ndarray
    bundle: int
    cheap: int

    def points(self, rng: np.random.Generator) -> np.ndarray:
        """Return the points, shifted at random, so that an average over them is unbiased."""
        dimension = len(self.generator)
        unit = (np.arange(self.size)[:, None] * self.generator / self.size + rng.random(dimension)) % 1
        unit = unit[:, None].repeat(self.bundle, axis=1)
        copy = np.arange(self.bundle)
        unit[:, :, -1] = (unit[:, :, -1] + copy) / self.bundle
        others = slice(dimension - self.cheap, -1)
        unit[:, :, others] = lattice(copy, max(self.cheap - 1, 0), unit[:, :, others])
        return unit.reshape(-1, dimension)

    def variance(self, values: np.ndarray) -> float:
        """Return the variance of the sum of `values` at the `points`, from their second differences.

        It takes all that neighbours do not resolve for noise. A lattice averages much of that out, so the
        estimate is cautious.
        """
        sums = values.reshape(self.size, self.bundle).sum(axis=1)
        squares = [np.square(np.roll(sums, lag) - 2 * sums + np.roll(sums, -lag)).sum() for lag in self.lags]
        return float(np.mean(squares)) / 6


@functools.lru_cache(64)
def lattice_rule(count: int, dimension: int, bundle: int, cheap: int) -> Rule:
    """Return, of some Korobov rules, the one whose nearest neighbours lie furthest apart."""
    length, lags = np.append(np.ones(dimension - 1), 1 / bundle), np.arange(1, count // 2)
    bases = 2 * np.random.default_rng(0).integers(count // 4, size=48) + 1
    generators = np.array([[pow(int(base), axis, count) for axis in range(dimension)] for base in bases])
    offsets = (lags[:, None] * generators[:, None] / count + 0.5) % 1 - 0.5
    distance = np.square(offsets) @ np.square(length)
    best = distance.min(axis=1).argmax()
    return Rule(count, generators[best], lags[np.argsort(distance[best])[:dimension]], bundle, cheap)
