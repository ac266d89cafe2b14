"""Fit a mixture to weighted points, with as many components as their shape calls for.

The points are halved again and again, and the tree is then pruned from its leaves. Growing first
matters: one cut through a winding ridge gains nothing, while several together gain much.
"""

from collections.abc import Sequence

import numpy as np

from pipelines.samplers.mixture import (
    HIGHEST_DEGREE,
    Component,
    Mixture,
    Monomials,
    cholesky,
    log_volume,
    monomials_in,
)
from pipelines.samplers.weights import effective_size, log_sum

PENALTY = 1.3  # nats for each fitted number: Akaike's 1, and a margin for correlated points
CLEAR_GAIN = 0.12  # nats a point: what a cut or a bend must gain to count


def fit(
    z: np.ndarray,
    axes: Sequence[int],
    weight: np.ndarray | None = None,
    finest: int = 256,
    lookahead: int = 3,
) -> Mixture:
    """Return a mixture of at most about `finest` components, which may bend among the `axes`.

    A branch stops growing after `lookahead` cuts in a row without a clear gain.
    """
    weight = np.ones(len(z)) if weight is None else weight
    kept = weight > 1e-3 * weight.max()
    z, copies = z[kept], weight[kept]
    _, first, group = np.unique(z.sum(axis=1), return_index=True, return_inverse=True)
    z, weight = z[first], np.bincount(group, copies / copies.sum())  # copies are no evidence of a shape

    monomials = monomials_in(tuple(axes))
    fewest = max(3 * z.shape[1] + 10, effective_size(weight) / finest / 2)
    _, leaves = _Piece(z, weight, monomials).partition(fewest, lookahead)
    mixture = Mixture(leaves, monomials)
    return _refine(_refine(mixture, z, weight), z, weight) if len(leaves) > 1 else mixture


def moments(z: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the covariance."""
    weight = weight / weight.sum()
    mean = weight @ z
    offset = z - mean
    return mean, (offset.T * weight) @ offset


def _component(z: np.ndarray, weight: np.ndarray, monomials: Monomials) -> tuple[Component, float]:
    """Return the best single component, and its penalised cost in nats a point."""
    dimension, size = z.shape[1], effective_size(weight)
    bend, bend_numbers = _best_bend(z, weight, monomials)
    mean, covariance = moments(z - monomials(z) @ bend.T if bend_numbers else z, weight)
    numbers = (dimension + 1) * (dimension + 2) / 2 + bend_numbers
    cost = log_volume(cholesky(covariance)) + PENALTY * numbers / max(size - dimension - 2, 1)
    return Component(weight.sum(), mean, covariance, bend), float(cost)


class _Piece:
    """Some of the points, their best single component, and its penalised cost in nats."""

    def __init__(self, z: np.ndarray, weight: np.ndarray, monomials: Monomials) -> None:
        self.z, self.weight, self.monomials = z, weight, monomials
        self.component, cost = _component(z, weight, monomials)
        self.cost = self.component.share * (cost - np.log(self.component.share))

    def partition(self, fewest: float, lookahead: int, idle: int = 0) -> tuple[float, list[Component]]:
        """Return the cost and the leaves of the best pruned tree, after `idle` cuts without a gain."""
        share, side = self.component.share, None
        if idle < lookahead and effective_size(self.weight) >= 2 * fewest:
            side = _best_cut(self.z, self.weight / share, self.monomials.axes, fewest)
        if side is None:
            return self.cost, [self.component]
        halves = [_Piece(self.z[part], self.weight[part], self.monomials) for part in (~side, side)]
        idle = 0 if halves[0].cost + halves[1].cost < self.cost - CLEAR_GAIN * share else idle + 1
        (low_cost, low), (high_cost, high) = (half.partition(fewest, lookahead, idle) for half in halves)
        cut_cost = low_cost + high_cost - CLEAR_GAIN * share  # which the halves win back once they overlap
        return (cut_cost, low + high) if cut_cost < self.cost else (self.cost, [self.component])


def _best_cut(z: np.ndarray, weight: np.ndarray, axes: list[int], fewest: float) -> np.ndarray | None:
    """Return one side of the cut through the mean, across an axis, that leaves the least volume.

    If no cut gains much, the widest of the `axes` is cut instead, so that the pieces stay compact.
    """
    centre, spread = moments(z, weight)
    offset, factor = z - centre, cholesky(spread)
    above = offset.T > 0
    sides = np.concatenate([above, ~above]) * weight
    share = sides.sum(axis=1)
    allowed = (share**2 > fewest * (sides @ weight)).reshape(2, -1).all(axis=0)
    if not allowed.any():
        return None
    both = np.tile(allowed, 2)
    sides, share = sides[both] / share[both, None], share[both]
    white = offset @ np.linalg.inv(factor).T
    mean = sides @ white
    second = sides @ np.einsum("ni,nj->nij", white, white).reshape(len(white), -1)
    covariance = second.reshape(-1, *factor.shape) - mean[:, :, None] * mean[:, None, :]
    cost = share * (0.5 * np.linalg.slogdet(covariance + 1e-9 * np.eye(len(factor)))[1] - np.log(share))
    gain = -cost.reshape(2, -1).sum(axis=0)
    width = (spread.diagonal() * np.isin(np.arange(len(spread)), axes))[allowed]
    return above[allowed][gain.argmax() if gain.max() > CLEAR_GAIN or not width.any() else width.argmax()]


def _refine(mixture: Mixture, z: np.ndarray, weight: np.ndarray) -> Mixture:
    """Do one step of expectation-maximisation; a component that loses its points stays as it is."""
    joint = mixture.log_joint(z)
    components = mixture.weighted(1)
    for index, membership in enumerate(np.exp(joint - log_sum(joint))):
        near = np.flatnonzero(membership > 0.01)
        own = weight[near] * membership[near]
        if len(near) and effective_size(own) > 2 * z.shape[1] + 6:
            components[index] = _component(z[near], own, mixture.monomials)[0]
    return Mixture(components, mixture.monomials)


def _best_bend(z: np.ndarray, weight: np.ndarray, monomials: Monomials) -> tuple[np.ndarray, int]:
    """Return the (dimension, monomials) coefficients of the best bend, and its count of curved terms.

    Each axis is regressed on all other coordinates and on the monomials of the other axes. One QR
    factorisation gives the residual at every degree, and stays accurate on the thinnest ridges.
    """
    dimension = z.shape[1]
    bend = np.zeros((dimension, len(monomials)))
    if not monomials.axes:
        return bend, 0
    stride = 1 + len(z) // 400  # more points than this would not improve the regression
    z, weight = z[::stride], weight[::stride]
    size = effective_size(weight)
    plain = np.column_stack([np.ones(len(z)), np.delete(z, monomials.axes, axis=1)])
    # The number of regressors up to each degree; at degree 0 that is `dimension`.
    ends = plain.shape[1] + np.searchsorted(monomials.degrees, range(HIGHEST_DEGREE + 1), side="right")
    ends = ends[2.5 * ends < size]
    if len(ends) < 2:
        return bend, 0

    columns = np.hstack([plain, monomials(z)]) * np.sqrt(weight)[:, None]
    terms = monomials.without[:, : ends[-1] - plain.shape[1]]
    own = np.arange(len(terms))[:, None]  # the axes themselves are the first monomials
    common = np.tile(np.arange(plain.shape[1]), (len(terms), 1))
    used = np.hstack([common, plain.shape[1] + np.hstack([terms, own])])
    triangle = np.asarray(np.linalg.qr(columns[:, used].transpose(1, 0, 2), mode="r"))
    residual = np.cumsum(triangle[:, ::-1, -1] ** 2, axis=1)[:, ::-1][:, ends] + 1e-300
    # A bend misleads in the tails, so each of its terms must pay twice what another number does.
    gain = 0.5 * np.log(residual[:, :1] / residual) - 2 * PENALTY * (ends - dimension) / size
    best, degree = np.unravel_index(gain.argmax(), gain.shape)
    end = ends[degree]
    system = triangle[best, :end, :end]
    if gain[best, degree] < CLEAR_GAIN or np.abs(system.diagonal()).min() < 1e-13 * abs(system[0, 0]):
        return bend, 0
    coefficients = np.linalg.solve(system, triangle[best, :end, -1])[plain.shape[1] :]
    bend[monomials.axes[best], terms[best, : len(coefficients)]] = coefficients
    return bend, int(end - dimension)
