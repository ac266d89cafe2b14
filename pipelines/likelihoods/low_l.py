"""Planck's likelihoods for l = 2..29, as released."""

import numpy as np
from scipy.interpolate import CubicSpline

from pipelines.likelihoods.term import MULTIPOLES, Array, Columns, LowMultipoles, half_square, whitener


class Commander(LowMultipoles):
    """TT: ln L = -(x - mean)' C^-1 (x - mean) / 2 + sum ln dx/dD - offset (arXiv:1907.12875).

    x(D) is a cubic spline through `knots` and `values`, each shaped (multipole, knot).
    """

    output = "tt"
    SATURATED = 5.0

    def __init__(self, knots: Array, values: Array, mean: Array, covariance: Array, offset: float) -> None:
        # All multipoles' pieces are laid end to end, so that one search and one gather serve them all.
        self._knots = knots[:, :-1].ravel()
        self._pieces = np.hstack([CubicSpline(*pair).c for pair in zip(knots, values, strict=True)])
        self._lanes = 2 * knots.max() * np.arange(MULTIPOLES)[:, None]
        self._keys = (knots[:, :-1] + self._lanes).ravel()
        self.mean, self.whitener, self.offset = mean, whitener(covariance), offset
        # The release leaves two knots of margin inside those at which x saturates.
        inside = np.abs(np.abs(values) - self.SATURATED) >= 1e-4
        rows = np.arange(MULTIPOLES)
        self.lowest = knots[rows, inside.argmax(axis=1) + 2]
        self.highest = knots[rows, -3 - inside[:, ::-1].argmax(axis=1)]

    def gaussianised(self, power: Array) -> tuple[Array, Array]:
        """Return x - mean and ln dx/dD at `power`, shaped (multipole, point) and within the knots."""
        piece = np.searchsorted(self._keys, power + self._lanes, side="right") - 1
        step = power - self._knots[piece]
        cubic, square, slope, value = self._pieces[:, piece]
        x = ((cubic * step + square) * step + slope) * step + value
        return x - self.mean[:, None], np.log((3 * cubic * step + 2 * square) * step + slope)

    def score(self, summaries: Array, nuisance: Columns) -> Array:
        power = summaries / nuisance["A_planck"] ** 2
        inside = power.clip(self.lowest[:, None], self.highest[:, None])
        x, log_slope = self.gaussianised(inside)
        log_l = log_slope.sum(axis=0) - half_square(self.whitener @ x) - self.offset
        return np.where((inside == power).all(axis=0), log_l, -np.inf)


class Staircase(LowMultipoles):
    """EE: ln L = sum over l of `table`[floor(D_l / STEP), l], and zero likelihood beyond the table."""

    output = "ee"
    STEP = 1e-4

    def __init__(self, table: Array) -> None:
        self.table = table

    def score(self, summaries: Array, nuisance: Columns) -> Array:
        steps = summaries / (nuisance["A_planck"] ** 2 * self.STEP)
        inside = (steps >= 0) & (steps < len(self.table))
        log_l = np.take_along_axis(self.table.T, np.where(inside, steps, 0).astype(int), axis=1).sum(axis=0)
        return np.where(inside.all(axis=0), log_l, -np.inf)
