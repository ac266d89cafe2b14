"""The wavenumbers at which a modulation is read, and the functions of k on which it is resolved.

There are two grids. `STANDARD` serves potentials and most modulations. `FINE` has half as many points again,
and serves only the oscillations that need it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from emulator.channels import PIVOT
from emulator.features import Floats

#: The comoving distance to last scattering in Mpc, roughly: a multipole l sees k from l / DISTANCE upwards.
DISTANCE = 13_900.0
#: Beyond this range, in 1/Mpc, a modulation is taken to keep its last value.
K_RANGE = (2e-5, 5.0)
#: Enough for a modulation that varies over an e-fold or more.
SLOW_K = np.geomspace(5e-5, 2.0, 32)
SLOW_K.flags.writeable = False
CHECKS, SLOW_PROBES = 24, 32
SPLINE_DEGREE = 9
#: The knots' spacing times the bandwidth. Splines of this degree hold 0.72 pi to 0.3%.
KNOT_PHASE = 0.72 * np.pi


@dataclass(frozen=True)
class Grid:
    """Samples in k, and the splines that resolve a modulation from them.

    Attributes
    ----------
    log_frequency, linear_frequency
        The largest w for which cos(w ln k) and cos(w k / 0.05) are resolved wherever the data see them.
    ringing
        In Mpc: the bandwidth grows as this times k, since a sharp feature rings linearly in k.
    damping
        The bandwidth at k = 0.25/Mpc of the damping tail, in which it falls as k^-2.5.
    """

    name: str
    log_frequency: float
    linear_frequency: float
    ringing: float
    damping: float

    @property
    def limit(self) -> str:
        """What is resolved, in words."""
        linear = f" or the linear frequency of {self.linear_frequency:g}" if self.linear_frequency else ""
        return f"{self.log_frequency:g} radians an e-fold{linear}"

    def bandwidth(self, k: Floats) -> Floats:
        """Return the radians an e-fold up to which the response at `k` is kept.

        It falls at low k, where the Bessel functions vary more slowly, and in the damping tail.
        """
        wanted = (self.log_frequency**4 + (self.ringing * k) ** 4) ** 0.25
        projected, damped = 12 + 2.2 * k * DISTANCE, 12 + self.damping * (0.25 / k) ** 2.5
        return (wanted**-6 + projected**-6 + damped**-6) ** (-1 / 6)

    @cached_property
    def regular(self) -> Floats:
        """The k from which a modulation is resolved.

        They are dense enough that `log_frequency` is not aliased to a slower oscillation.
        """
        return np.exp(_spaced(lambda k: (self.log_frequency + 2.8 * self.bandwidth(k)) / (2 * np.pi)))

    @cached_property
    def between(self) -> Floats:
        """A few k between those of `regular`, where the data are most sensitive, which reveal aliasing."""
        log_k = np.log(self.regular)
        seen = np.cumsum(sensitivity(self.regular) * np.gradient(log_k))
        after = np.searchsorted(seen / seen[-1], (np.arange(CHECKS) + 0.5) / CHECKS)
        fraction = 0.2 + 0.6 * (np.arange(CHECKS) * (np.sqrt(5) - 1) / 2 % 1)
        return np.exp(np.interp(after + fraction, np.arange(len(log_k)), log_k))

    @cached_property
    def wavenumbers(self) -> Floats:
        """The k in 1/Mpc at which a modulation is read: `regular` and `between`, in order."""
        k = np.sort(np.r_[self.regular, self.between])
        k.flags.writeable = False
        return k

    def modes(self, k: Floats) -> Floats:
        """Return at `k` the functions that resolve a modulation, shaped (k, mode).

        They are B-splines made orthonormal in ln k. Each stays near its own k, so that a large modulation at
        one scale cannot leak into another.
        """
        return self._splines(k) @ self._orthonormaliser

    @cached_property
    def projector(self) -> Floats:
        """The matrix, shaped (mode, k), that resolves values at `regular` into `modes`."""
        root_weight = np.sqrt(np.gradient(np.log(self.regular)))
        return np.linalg.pinv(self.modes(self.regular) * root_weight[:, None]) * root_weight

    def probes(self) -> Floats:
        """Return the matrix that measures a modulation, at `wavenumbers`, in standard deviations of a survey.

        The first `SLOW_PROBES` rows measure its slow part, to which data are some 40 times more sensitive in
        chi^2. The others measure the part that `modes` do not hold, where the data could see it.
        """
        k = self.regular
        log_k = np.log(k)
        promised = np.maximum(self.log_frequency, self.linear_frequency * k / PIVOT)
        seen = (self.bandwidth(k) > 0.98 * promised) & (sensitivity(k) > 1)
        weight = np.sqrt(sensitivity(k) * np.gradient(log_k))[seen, None]
        smoothing = np.exp(-(((log_k[seen, None] - log_k) / 0.05) ** 2) / 2) * np.gradient(log_k)
        slow = np.sqrt(40) * smoothing / smoothing.sum(axis=1, keepdims=True)
        # Few rows give the same length for the slow part, as it has few degrees of freedom.
        _, singular, directions = np.linalg.svd(weight * slow, full_matrices=False)
        pick, between = (np.equal.outer(part, self.wavenumbers).astype(float) for part in (k, self.between))
        # The fine part is measured twice, on the regular k and between them, and each counts for half.
        to_modes = self.projector @ pick
        fine = weight * (pick - self.modes(k) @ to_modes)[seen]
        aliased = np.sqrt((weight**2).sum() / CHECKS) * (between - self.modes(self.between) @ to_modes)
        return np.vstack(
            [(singular[:, None] * directions)[:SLOW_PROBES] @ pick, fine / np.sqrt(2), aliased / np.sqrt(2)]
        )

    def _splines(self, k: Floats) -> Floats:
        """Return the B-splines, mirrored at both ends of `K_RANGE` so that none is too narrow."""
        from scipy.interpolate import BSpline  # only a derivation needs it

        inner = _spaced(lambda k: self.bandwidth(k) / KNOT_PHASE)
        knots = np.pad(inner, SPLINE_DEGREE, "reflect", reflect_type="odd")
        values = BSpline.design_matrix(np.log(k).clip(inner[0], inner[-1]), knots, SPLINE_DEGREE)
        folded = np.pad(np.arange(len(inner)), SPLINE_DEGREE // 2, "reflect")
        return values @ np.eye(len(inner))[folded]

    @cached_property
    def _orthonormaliser(self) -> Floats:
        splines = self._splines(self.regular)
        values, vectors = np.linalg.eigh(splines.T * np.gradient(np.log(self.regular)) @ splines)
        return vectors / np.sqrt(values) @ vectors.T


STANDARD = Grid("standard", log_frequency=100.0, linear_frequency=0.0, ringing=900.0, damping=300.0)
#: The ranges of Planck 2018 X (arXiv:1807.06211).
FINE = Grid("fine", log_frequency=126.0, linear_frequency=100.0, ringing=2050.0, damping=1100.0)
GRIDS = (STANDARD, FINE)
FINEST = STANDARD.log_frequency
bandwidth = STANDARD.bandwidth


def wavenumbers() -> Floats:
    """Return the k in 1/Mpc at which a modulation is read, unless it needs `FINE`."""
    return STANDARD.wavenumbers


def of(values: Floats) -> Grid:
    """Return the grid at whose wavenumbers the columns of `values` are."""
    return with_length(np.shape(values)[-1])


def with_length(count: int) -> Grid:
    """Return the grid that has `count` wavenumbers."""
    return next(grid for grid in GRIDS if len(grid.wavenumbers) == count)


def coarsened(values: Floats) -> Floats:
    """Return at `wavenumbers` the modulations `values`, from either grid, less what would be aliased."""
    return values if of(values) is STANDARD else values @ _low_pass()


@cache
def _low_pass() -> Floats:
    log_k, target = np.log(FINE.wavenumbers)[:, None], np.log(STANDARD.wavenumbers)
    width = np.interp(target, np.log(STANDARD.regular), np.gradient(np.log(STANDARD.regular)))
    weight = np.exp(-(((log_k - target) / width) ** 2) / 2) * np.gradient(log_k, axis=0)
    weight[weight < 1e-9] = 0  # subnormal numbers would slow the product
    return (weight / weight.sum(axis=0)).astype(np.float32)


def sensitivity(k: Floats) -> Floats:
    """Return the squared signal-to-noise in an e-fold, for unit variance at 100 radians an e-fold.

    It is that of a whole-sky survey that is limited by cosmic variance, up to the multipoles at which
    lensing erases such an oscillation.
    """
    ell = k * DISTANCE
    return 0.005 * ell**2 * np.exp(-((ell / 1600) ** 2))


def interpolator(nodes: Floats, x: Floats, order: int = 8) -> Floats:
    """Return the matrix, shaped (x, node), that interpolates through the `order` nearest `nodes`.

    Beyond the nodes it gives the last value.
    """
    x = np.clip(x, nodes[0], nodes[-1])
    near = (np.searchsorted(nodes, x) - order // 2).clip(0, len(nodes) - order)[:, None] + np.arange(order)
    weights = np.ones(near.shape)
    for shift in range(1, order):
        others = nodes[np.roll(near, shift, axis=1)]
        weights *= (x[:, None] - others) / (nodes[near] - others)
    matrix = np.zeros((len(x), len(nodes)))
    np.put_along_axis(matrix, near, weights, axis=1)
    return matrix


def slow_interpolator(k: Floats) -> Floats:
    """Return the matrix, shaped (k, `SLOW_K`), that carries a slowly varying modulation to `k`."""
    return interpolator(np.log(SLOW_K), np.log(k), order=6)


def _spaced(density: Callable[[Floats], Floats]) -> Floats:
    """Return ln k over `K_RANGE`, with at least `density` points an e-fold."""
    log_k = np.linspace(np.log(K_RANGE[0]), np.log(K_RANGE[1]), 8000)
    count = np.r_[0, np.cumsum(density(np.exp(log_k[1:] + log_k[:-1]) ** 0.5) * np.diff(log_k))]
    return np.interp(np.linspace(0, count[-1], int(count[-1]) + 2), count, log_k)
