"""Mixtures of Student-t densities that bend to follow ridges.

A bend shifts one coordinate by a polynomial in some of the others, which keeps volumes. It lets a few
components follow a thin, curved ridge that would take hundreds of straight ones.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipelines.samplers.problem import to_cube
from pipelines.samplers.weights import log_sum, resample

HIGHEST_DEGREE = 4  # of a bend


class Monomials:
    """The probit coordinates `axes`, which count as degree 0, then monomials in their cube coordinates.

    Models are smooth in the cube right up to its faces, where the probit stretches without bound.
    """

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = list(axes) if len(axes) > 1 else []
        own = range(len(self.axes))
        mixed = 3 if len(axes) <= 3 else 2  # the highest degree with products of different axes
        self._terms = [
            term
            for degree in range(1, HIGHEST_DEGREE + 1)
            for term in itertools.combinations_with_replacement(own, degree)
            if degree <= mixed or len(set(term)) == 1
        ]
        self._stems = [self._terms.index(term[:-1]) if len(term) > 1 else None for term in self._terms]
        held = [(axis,) for axis in own] + self._terms
        # For each axis, the terms that do not hold it; these have the same degrees for every axis.
        self.without = np.array([[i for i, term in enumerate(held) if axis not in term] for axis in own])
        self.degrees = [0] * (len(own) - 1) + [len(term) for term in self._terms if 0 not in term]

    def __len__(self) -> int:
        return len(self.axes) + len(self._terms)

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """Return the value of every term at every point, as (points, terms)."""
        values = np.empty((len(self), len(z)))
        probit, powers = values[: len(self.axes)], values[len(self.axes) :]
        probit[:] = z.T[self.axes]
        centred = 2 * to_cube(probit) - 1
        for row, term, stem in zip(powers, self._terms, self._stems, strict=True):
            np.multiply(centred[term[-1]], 1 if stem is None else powers[stem], out=row)
        return values.T


monomials_in = functools.cache(Monomials)


class Component(NamedTuple):
    """A Student-t density of ``z - bend @ monomials(z)``, with its share of the mixture."""

    share: float
    mean: np.ndarray
    scale: np.ndarray
    bend: np.ndarray


class Mixture:
    """A normalised sum of components."""

    def __init__(self, components: Sequence[Component], monomials: Monomials) -> None:
        self.components = components
        self.monomials = monomials
        share, self._mean, scale, self._bend = map(np.array, zip(*components, strict=True))
        self._share = share / share.sum()
        self._factor = cholesky(scale)
        dimension = self._mean.shape[1]
        # The spread of radii grows with the dimension, and with it the waste of a heavy tail.
        self._freedom = 5 + dimension / 2
        inverse = np.linalg.inv(self._factor)
        terms = [inverse, -inverse @ self._bend, -inverse @ self._mean[:, :, None]]
        self._whiten = np.concatenate(terms, axis=2).reshape(self._mean.size, -1)
        self._log_height = np.log(self._share) - log_volume(self._factor)

    def weighted(self, share: float) -> list[Component]:
        """Return the components with shares that sum to `share`, to be put in a larger mixture."""
        parts = zip(self.components, self._share, strict=True)
        return [part._replace(share=share * own) for part, own in parts]

    def log_joint(self, z: np.ndarray) -> np.ndarray:
        """Return ln(share x density) of each component at each point, as (components, points)."""
        terms = np.vstack([z.T, self.monomials(z).T, np.ones(len(z))])
        white = (self._whiten @ terms).reshape(*self._mean.shape, len(z))
        radius_squared = np.einsum("kdn,kdn->kn", white, white)
        return self._log_height[:, None] + student_log_density(radius_squared, z.shape[1], self._freedom)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """Return the log density at each point."""
        pieces = np.array_split(z, 1 + len(z) // max(256, 2**17 // self._mean.size))  # to stay in the cache
        return np.concatenate([log_sum(self.log_joint(piece)) for piece in pieces])

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` points, of which each component gives its share, to within one."""
        z = student_draw(count, self._mean.shape[1], self._freedom, rng)
        counts = np.bincount(resample(self._share, count, rng))
        ends = np.cumsum(counts)
        for index in np.flatnonzero(counts):
            rows = slice(ends[index] - counts[index], ends[index])
            straight = self._mean[index] + z[rows] @ self._factor[index].T
            z[rows] = straight + self.monomials(straight) @ self._bend[index].T
        return z[rng.permutation(count)]

    def shifted(self, z: np.ndarray, component: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return each point moved by `step`, in the straightened and whitened frame of its `component`."""
        moved = z + np.einsum("nij,nj->ni", self._factor[component], step)
        change = self.monomials(moved) - self.monomials(z)
        return moved + np.einsum("nij,nj->ni", self._bend[component], change)


def cholesky(covariance: np.ndarray) -> np.ndarray:
    """Return the Cholesky factors of a stack of covariances, even of points that span too little."""
    identity = np.eye(covariance.shape[-1])
    return np.linalg.cholesky(covariance * (1 + 1e-13 * identity) + 1e-24 * identity)


def log_volume(factor: np.ndarray) -> np.ndarray:
    """Return the log determinants of a stack of Cholesky factors."""
    return np.log(np.einsum("...ii->...i", factor)).sum(axis=-1)


def student_draw(count: int, dimension: int, freedom: float, rng: np.random.Generator) -> np.ndarray:
    """Return `count` independent points of the multivariate Student-t distribution of unit scale."""
    return rng.standard_normal((count, dimension)) * np.sqrt(freedom / rng.chisquare(freedom, (count, 1)))


def student_log_density(radius_squared: np.ndarray, dimension: int, freedom: float) -> np.ndarray:
    """Return its ln density at points whose squared distances from the centre are given."""
    power = (freedom + dimension) / 2
    peak = math.lgamma(power) - math.lgamma(freedom / 2) - dimension / 2 * math.log(freedom * math.pi)
    return peak - power * np.log(1 + radius_squared / freedom)
