"""BICEP/Keck's multi-frequency B modes, with dust and synchrotron (arXiv:1810.05216, 2110.00483)."""

import numpy as np
from numpy.polynomial import chebyshev
from scipy import constants, linalg

from pipelines.likelihoods.gaussian import BlockWhitener
from pipelines.likelihoods.kernel import kernel
from pipelines.likelihoods.term import Array, Columns, Term, Window, half_square
from pipelines.priors import Normal, Prior, Uniform

KELVIN_PER_GHZ = constants.h / constants.k * 1e9
T_CMB, T_DUST = 2.7255, 19.6
DUST_PIVOT_GHZ, SYNC_PIVOT_GHZ = 353.0, 23.0
NODES_PER_PANEL = 14


class PowerSums:
    """The sums `weights` @ x^p, for many exponents p.

    x^p is interpolated in ln x on panels of the given `width`, which leaves a few dozen exponentials in
    place of thousands. The relative error is below 1e-13 while |p| `width` is below 2.5.
    """

    def __init__(self, x: Array, weights: Array, width: float) -> None:
        panel, position = np.divmod(np.log(x) / width, 1)
        panels = np.unique(panel)
        nodes = chebyshev.chebpts1(NODES_PER_PANEL)
        basis = chebyshev.chebvander(2 * position - 1, NODES_PER_PANEL - 1)
        basis = basis @ linalg.inv(chebyshev.chebvander(nodes, NODES_PER_PANEL - 1))
        self._weights = np.hstack([weights[:, panel == index] @ basis[panel == index] for index in panels])
        self._log_x = width * (panels[:, None] + (nodes + 1) / 2).reshape(-1, 1)

    def __call__(self, exponents: Array) -> Array:
        """Return the sums, shaped (row of `weights`, point)."""
        return self._weights @ np.exp(self._log_x * exponents)


def dust_scaling(bandpasses: list[Array]) -> PowerSums:
    """Return the amplitude of a grey body in each map, in CMB units, as a function of its index beta."""
    nu = np.concatenate([[DUST_PIVOT_GHZ], *(bandpass[:, 0] for bandpass in bandpasses)])
    return _scaling(bandpasses, nu, nu**3 / np.expm1(KELVIN_PER_GHZ * nu / T_DUST))


def synchrotron_scaling(bandpasses: list[Array]) -> PowerSums:
    """Return the amplitude of a power law in each map, in CMB units, as a function of its index beta."""
    nu = np.concatenate([[SYNC_PIVOT_GHZ], *(bandpass[:, 0] for bandpass in bandpasses)])
    return _scaling(bandpasses, nu, nu**2)


def _scaling(bandpasses: list[Array], nu: Array, shape: Array) -> PowerSums:
    """Scale nu^beta `shape` from the pivot, which comes first in `nu`. A bandpass row is (GHz, response)."""
    response = linalg.block_diag(*(bandpass[:, 1] * np.gradient(bandpass[:, 0]) for bandpass in bandpasses))
    x = KELVIN_PER_GHZ * nu / T_CMB
    thermodynamic = nu**4 * np.exp(-x) / np.expm1(-x) ** 2
    units = response @ thermodynamic[1:] / thermodynamic[0]
    return PowerSums(nu[1:] / nu[0], response * (shape[1:] / shape[0]) / units[:, None], width=0.5)


def map_pairs(maps: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the two maps of each spectrum, going through the diagonals of the map matrix."""
    first = np.concatenate([np.arange(maps - offset) for offset in range(maps)])
    return first, first + np.repeat(np.arange(maps), np.arange(maps, 0, -1))


class HamimecheLewis:
    """X = F^1/2 g(C^-1/2 H C^-1/2) F^1/2, with g(e) = sign(e - 1) sqrt(2 (e - ln e - 1)).

    The data H and the fiducial F are shaped (bin, spectrum), and include the noise.
    """

    def __init__(self, data: Array, fiducial: Array, maps: int) -> None:
        i, j = map_pairs(maps)
        spectrum = np.empty((maps, maps), int)
        spectrum[i, j] = spectrum[j, i] = np.arange(len(i))
        values, vectors = np.linalg.eigh(fiducial[:, spectrum])
        root = vectors * np.sqrt(values)[:, None, :] @ vectors.mT
        self._fiducial_root = np.asfortranarray(root.transpose(1, 2, 0))
        # Any G with G G' = H serves. This one diagonalises C^-1/2 G at C = F, which saves Jacobi sweeps.
        factor = np.linalg.cholesky(data[:, spectrum])
        factor = factor @ np.linalg.svd(np.linalg.solve(root, factor))[2].mT
        self._data_factor = np.asfortranarray(factor.transpose(1, 2, 0))

    def __call__(self, model: Array) -> Array:
        """Map C to X, each shaped (bin, spectrum, point). X is NaN where C is not positive definite."""
        return kernel().hamimeche_lewis.transform(model.T, self._data_factor, self._fiducial_root).T


PIVOT_L = 80.0
#: Points scored at a time, few enough to stay in the cache.
CHUNK = 64

BK15_PRIORS: dict[str, Prior] = {
    "BBdust": Uniform(0.0, 15.0),
    "BBsync": Uniform(0.0, 50.0),
    "BBalphadust": Uniform(-1.0, 0.0),
    "BBalphasync": Uniform(-1.0, 0.0),
    "BBbetadust": Normal(1.59, 0.11, 1.04, 2.14),
    "BBbetasync": Normal(-3.1, 0.3, -4.5, -2.0),
    "BBdustsynccorr": Uniform(-1.0, 1.0),
}
BK18_PRIORS = BK15_PRIORS | {"BBbetadust": Uniform(0.8, 2.4), "BBbetasync": Normal(-3.1, 0.3)}


class Bicep(Term):
    """The Hamimeche-Lewis likelihood of all auto- and cross-spectra of the B maps.

    Parameters
    ----------
    windows
        Shaped (bin, spectrum, multipole from 0), with the spectra in the order of `map_pairs`.
    data, fiducial, noise
        Shaped (bin, spectrum). The first two do not include the noise.
    covariance
        Of the flattened (bin, spectrum) band powers, for the fiducial model.
    bandpasses
        One for each map.
    priors
        Those of the seven foreground parameters.
    """

    def __init__(
        self,
        windows: Array,
        data: Array,
        fiducial: Array,
        noise: Array,
        covariance: Array,
        bandpasses: list[Array],
        priors: dict[str, Prior],
    ) -> None:
        # Most spectra share their window with others, so each distinct one is applied once.
        rows = windows.reshape(-1, windows.shape[-1])
        position: dict[bytes, int] = {}
        self.window_of = np.array([position.setdefault(row.tobytes(), len(position)) for row in rows])
        self.distinct_windows = rows[np.unique(self.window_of, return_index=True)[1]]
        self._whitener = BlockWhitener(covariance, noise.shape[1])
        self._priors, self._noise = priors, noise
        self._pairs = map_pairs(len(bandpasses))
        self._transform = HamimecheLewis(data + noise, fiducial + noise, len(bandpasses))
        self._dust, self._sync = dust_scaling(bandpasses), synchrotron_scaling(bandpasses)
        ell = np.arange(1, windows.shape[-1])
        self._power_law = PowerSums(ell / PIVOT_L, self.distinct_windows[:, 1:], width=1.0)

    @property
    def nuisance(self) -> dict[str, Prior]:
        return self._priors

    def windows(self, bao_z: Array) -> list[Window]:
        return [("bb", self.distinct_windows)]

    def score(self, summaries: Array, nuisance: Columns) -> Array:
        log_l = np.empty(summaries.shape[1])
        for start in range(0, len(log_l), CHUNK):
            part = slice(start, start + CHUNK)
            model = self.foregrounds({name: nuisance[name][part] for name in self._priors})
            log_l[part] = self.score_with(summaries[:, part], model)
        return log_l

    def foregrounds(self, nuisance: Columns) -> Array:
        """Return the band powers of dust, synchrotron and noise, shaped (bin, spectrum, point)."""
        dust = self._dust(nuisance["BBbetadust"]) * np.sqrt(nuisance["BBdust"])
        sync = self._sync(nuisance["BBbetasync"]) * np.sqrt(nuisance["BBsync"])
        alpha_dust, alpha_sync = nuisance["BBalphadust"], nuisance["BBalphasync"]
        i, j = self._pairs
        total = self._spread(self._power_law((alpha_dust + alpha_sync) / 2))
        total *= nuisance["BBdustsynccorr"] * (dust[i] * sync[j] + sync[i] * dust[j])
        for amplitude, alpha in ((dust, alpha_dust), (sync, alpha_sync)):
            power = self._spread(self._power_law(alpha))
            power *= amplitude[i] * amplitude[j]
            total += power
        total += self._noise[:, :, None]
        return total

    def score_with(self, summaries: Array, foregrounds: Array) -> Array:
        """Return ln L given the `foregrounds`; it is -inf where the model is not a covariance."""
        residuals = self._transform(foregrounds + self._spread(summaries))
        log_l = -half_square(self._whitener(residuals.reshape(self._noise.size, -1)))
        return np.where(np.isnan(log_l), -np.inf, log_l)

    def whiten(self, summaries: Array) -> Array:
        """Return a small change of the summaries in units of the fiducial errors of the band powers."""
        return self._whitener(self._spread(summaries).reshape(self._noise.size, -1))

    def _spread(self, binned: Array) -> Array:
        return binned[self.window_of].reshape(*self._noise.shape, -1)
