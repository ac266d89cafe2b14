"""The power law with running that is nearest to a spectrum, where the CMB measures it."""

import numpy as np

from emulator.channels import PIVOT

# The fit has a Gaussian weight in ln k, of this centre in 1/Mpc and this width. It is cut off at the
# damping scale, beyond which a strong feature would drive the fit although the CMB does not see it.
CENTRE, WIDTH, DAMPING = 0.06, 0.8, 0.2


class PowerLawFit:
    """Fits ln P = level + tilt x + running x^2 / 2, with x = ln(k / 0.05), to spectra given at `k`."""

    def __init__(self, k: np.ndarray) -> None:
        x = np.log(k / PIVOT)
        weight = np.exp(-0.5 * (np.log(k / CENTRE) / WIDTH) ** 2 - (k / DAMPING) ** 4) * np.gradient(x)
        self.weight = weight / weight.sum()
        self.powers = np.array([np.ones(len(k)), x, x**2 / 2])
        self._solution = np.linalg.pinv(self.powers * np.sqrt(self.weight)) * np.sqrt(self.weight)[:, None]

    def split(self, log_power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the level, tilt and running of each row, as (row, 3), and what they leave over."""
        coefficients = log_power @ self._solution.astype(log_power.dtype)
        return coefficients, log_power - coefficients @ self.powers.astype(log_power.dtype)
