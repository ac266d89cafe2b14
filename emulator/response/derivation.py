"""Deriving an emulator's response to modulations, from CAMB at its centre and a step either way."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from emulator.cache import SolverCache
from emulator.channels import ACOUSTIC, FIRST_SMOOTH, PRIMORDIAL, SPECTRA, channel_of
from emulator.errors import EmulatorError
from emulator.features import Floats
from emulator.model import Emulator
from emulator.recipe import Recipe
from emulator.response import transfer
from emulator.response.grid import DISTANCE, GRIDS, Grid, slow_interpolator
from emulator.response.lensing import lensed_changes
from emulator.solvers.camb_solver import camb_parameters, set_power_law, translated_errors
from emulator.storage import key_of

#: CAMB lenses correlations only out to this angle, fading them over the last 0.012 radians.
CAMB_REACH = (math.pi / 32, 0.012)
#: Beyond this one there is no correlation for lensing to damp, even in the finest oscillation.
WHOLE_REACH = (math.pi / 4, 0.1)
#: The acoustic changes are rounded to this share of their spectrum, at which they compress well.
QUANTUM = 2.0**-15
#: The tail of a mode below this is stored as zero: subnormal numbers would slow a product several times.
TAIL = 1e-7
#: The derivatives of the relative changes are kept in the directions in which they exceed this.
WEAK_SLOPE = 2e-3


def expansion(emulator: Emulator) -> tuple[dict[str, float], dict[str, float]]:
    """Return the point at which the response is derived, and the step of each of its derivatives.

    A step is half the width of the tempered posterior for which the emulator was trained. The amplitude has
    a derivative because it sets the strength of lensing.
    """
    centre = emulator.centre | {"alpha_s": 0.0, "r": 0.0}
    steps = {}
    for name, width in zip(emulator.inputs, emulator.features.inputs.scale.tolist(), strict=False):
        if name == "logA" or name not in PRIMORDIAL:
            lo, hi = emulator.ranges[name]
            steps[name] = min(width / 2, centre[name] - lo, hi - centre[name])
    return centre, steps


def centred_parameters(recipe: Recipe, point: Mapping[str, float]) -> Any:
    """Return CAMB's parameters at `point`, with a power law for the scalars."""
    cosmology = {name: value for name, value in point.items() if name not in PRIMORDIAL}
    parameters = camb_parameters(cosmology, recipe.settings, recipe.lmax)
    set_power_law(parameters.InitPower, point)
    return parameters


def derive(
    emulator: Emulator, recipe: Recipe, grid: Grid, cache: Path, progress: bool = False
) -> dict[str, np.ndarray]:
    """Return the arrays of the response. CAMB's results are kept in `cache`, so a killed run goes on.

    A modulation is resolved into the modes of `grid` by `projector`. In each array below, "order" runs over
    the value at the centre and its derivatives, in units of the steps.

    - `distance`: the slope and half the curvature of ln D* along each step, shaped (2, step).
    - `acoustic/tt`, `te`, `ee`: the lensed change at the multipoles `acoustic/ell`, from 30 upwards, in units
      of `acoustic/scale` and shaped (order, multipole, mode). A_s exp(-2 tau) is taken out. The last order is
      what full lensing would add: at wider angles than CAMB's, and with a non-linear growth that follows the
      modulation.
    - `relative/tt`, `ee`, `mix`, `bb_lensing`, `pp`: the multipoles at which these channels' relative change
      is kept. `relative/value` gives it for each in turn, and then a few numbers from which
      `relative/slopes` gives its derivatives, one step after another. `relative/full` is what full lensing
      would add to it.
    - `slow/level`, `slow/scalar`, `slow/tensor`: the five spectra at `slow/ell`, and the parts of them that
      come from each of `SLOW_K`: the scalars' with non-linear growth, and the tensors' for r = 1.
    """
    if recipe.solver != "camb":
        raise EmulatorError(
            f"a response is derived from CAMB, and the emulator {emulator.name!r} was trained on CLASS; "
            'train it with solver = "camb"'
        )
    centre, steps = expansion(emulator)
    moved = [{name: centre[name] + sign * step} for name, step in steps.items() for sign in (1, -1)]
    with translated_errors():
        deriver = _Deriver(emulator, recipe, grid, SolverCache(recipe, cache), centre)
        middle, *others = (
            deriver.at(centre | move) for move in tqdm([{}, *moved], "response", disable=not progress)
        )
        nonlinear = deriver.at(centre, nonlinear=True)
        whole = deriver.at(centre, nonlinear=True, reach=WHOLE_REACH)
        tensors = transfer.tensor_kernels(centred_parameters(recipe, centre))
    ell, level = deriver.ell, middle.level
    stretches = np.reshape([one.log_stretch for one in others], (-1, 2)).T
    arrays = {
        "projector": _trimmed(grid.projector),
        "probes": _trimmed(grid.probes()),
        "distance": np.array([[0.5, -0.5], [0.5, 0.5]]) @ stretches,
    }
    high = np.isin(ell, deriver.acoustic_ell)
    arrays["acoustic/ell"] = ell[high]
    arrays["acoustic/scale"] = scales = np.array(
        [level["tt"], np.sqrt(level["tt"] * level["ee"]), level["ee"]]
    )[:, high]
    for name, scale in zip(ACOUSTIC, scales, strict=True):
        orders = [
            middle.changes[name],
            *_slopes([one.changes[name] for one in others]),
            whole.changes[name] - middle.changes[name],
        ]
        quanta = np.round(np.array(orders)[:, high] / scale[:, None] / QUANTUM) + 0.0  # and no -0
        arrays[f"acoustic/{name}"] = (quanta * QUANTUM).astype(np.float16)
    value, full, *moved_values = (
        np.vstack([deriver.relative(channel, one) for channel in deriver.relative_ell])
        for one in (middle, whole, *others)
    )
    left, singular, right = np.linalg.svd(np.vstack(_slopes(moved_values)), full_matrices=False)
    rank = max(1, (singular > WEAK_SLOPE).sum())
    arrays["relative/value"] = _trimmed(np.vstack([value, right[:rank]]))
    arrays["relative/full"] = _trimmed(full - value)
    arrays["relative/slopes"] = _trimmed(left[:, :rank] * singular[:rank])
    arrays |= {f"relative/{channel}": multipoles for channel, multipoles in deriver.relative_ell.items()}
    return arrays | deriver.slow(nonlinear, tensors)


class _Lensed(NamedTuple):
    """At one cosmology: each spectrum's change for each mode, the spectrum, and ln D* less the centre's."""

    changes: dict[str, Floats]
    level: dict[str, Floats]
    log_stretch: float


class _Deriver:
    """The lensed response at one cosmology after another, at the multipoles `ell`."""

    def __init__(
        self, emulator: Emulator, recipe: Recipe, grid: Grid, cache: SolverCache, centre: dict[str, float]
    ) -> None:
        self.emulator, self.recipe, self.grid, self.cache, self.centre = emulator, recipe, grid, cache, centre
        self.distance = transfer.distance(centred_parameters(recipe, centre))
        self.constant = grid.projector.sum(axis=1)
        lmax, low = emulator.lmax, np.arange(2, FIRST_SMOOTH)
        # Five multipoles to a period of the finest oscillation, until the damping tail has erased it.
        log_step, linear_step = 1.25 / grid.log_frequency, 2 * np.pi / 5 * DISTANCE / grid.ringing
        self.acoustic_ell = _multipoles(
            FIRST_SMOOTH, lmax, lambda x: min(x * log_step, max(min(12, linear_step), x / 100 - 23))
        )
        self.slow_ell = np.r_[low, _multipoles(FIRST_SMOOTH, lmax, lambda x: min(x / 15, max(30, x / 60)))]
        self.relative_ell = dict.fromkeys(("tt", "ee", "mix"), low) | {
            "bb_lensing": _multipoles(2, lmax, lambda x: x / 4),
            "pp": _multipoles(2, lmax, lambda x: x / 12),
        }
        self.ell = np.unique(np.concatenate([self.acoustic_ell, self.slow_ell, *self.relative_ell.values()]))

    def at(
        self, point: Mapping[str, float], nonlinear: bool = False, reach: tuple[float, float] = CAMB_REACH
    ) -> _Lensed:
        """Return each lensed spectrum's change for each mode, for the centre's A_s exp(-2 tau)."""
        amplitude = math.exp(point["logA"] - self.centre["logA"])
        solved = self._solved({**point, "logA": self.centre["logA"]})
        changes = {
            name: amplitude * solved[f"{self.grid.name}_{name}"].astype(np.float64)
            for name in transfer.SCALAR_SOURCES
        }
        unlensed = {name: change @ self.constant for name, change in changes.items()}
        if nonlinear:
            changes["pp"] += unlensed["pp"][:, None] * self._nonlinear()
        # A last column, with the whole spectra and no change of lensing, gives the lensed spectra themselves.
        changes = {name: np.c_[change, unlensed[name] * (name != "pp")] for name, change in changes.items()}
        lensed = lensed_changes(unlensed, changes, self.ell, *reach)
        lensed["pp"] = np.c_[changes["pp"][:, :-1], unlensed["pp"]][self.ell]
        amplitude *= math.exp(-2 * (point.get("tau", 0) - self.centre.get("tau", 0)))
        return _Lensed(
            {name: columns[:, :-1] / amplitude for name, columns in lensed.items()},
            {name: columns[:, -1] / amplitude for name, columns in lensed.items()},
            solved["log_stretch"],
        )

    def relative(self, channel: str, lensed: _Lensed) -> Floats:
        """Return the change of a channel over the channel itself."""
        multipoles = self.relative_ell[channel]
        rows, balance = np.isin(self.ell, multipoles), self.emulator.balance[multipoles, None]
        change = channel_of(channel, {name: part[rows] for name, part in lensed.changes.items()}, balance)
        return change / channel_of(
            channel, {name: part[rows, None] for name, part in lensed.level.items()}, balance
        )

    def slow(self, lensed: _Lensed, tensors: Mapping[str, Floats]) -> dict[str, np.ndarray]:
        """Return the arrays for slowly varying modulations."""
        ell, rows = self.slow_ell, np.isin(self.ell, self.slow_ell)
        to_modes = self.grid.projector @ slow_interpolator(self.grid.regular)
        padded = {name: np.pad(kernel, ((0, ell[-1]), (0, 0)))[ell] for name, kernel in tensors.items()}
        arrays = {
            "level": [lensed.level[name][rows] for name in SPECTRA],
            "scalar": [lensed.changes[name][rows] @ to_modes for name in SPECTRA],
            "tensor": [padded.get(name, 0 * padded["tt"]) for name in SPECTRA],
        }
        return {f"slow/{name}": np.array(array, np.float32) for name, array in arrays.items()} | {
            "slow/ell": ell
        }

    def _nonlinear(self) -> Floats:
        def solve() -> dict[str, Any]:
            return {"pp": transfer.nonlinear_kernel(centred_parameters(self.recipe, self.centre))}

        key = key_of([self.centre, transfer.BUMP_KNOTS.round(9).tolist()])
        return self.cache.kept(f"nonlinear-{key}", solve)["pp"] @ transfer.in_bumps(self.grid)

    def _solved(self, point: Mapping[str, float]) -> dict[str, Any]:
        """Return the unlensed kernels on every grid, since one run of CAMB gives them all."""

        def solve() -> dict[str, Any]:
            parameters = centred_parameters(self.recipe, point)
            # Taking the modes at k times this keeps each at the same multipoles in every cosmology.
            stretch = transfer.distance(parameters) / self.distance
            kernels = transfer.scalar_kernels(
                parameters, lambda k: np.hstack([grid.modes(k * stretch) for grid in GRIDS])
            )
            ends = np.cumsum([len(grid.projector) for grid in GRIDS])
            return {"log_stretch": math.log(stretch)} | {
                f"{grid.name}_{name}": part.astype(np.float32)
                for name, kernel in kernels.items()
                for grid, part in zip(GRIDS, np.hsplit(kernel, ends[:-1]), strict=True)
            }

        key = key_of([point, self.centre, [grid.regular.round(9).tolist() for grid in GRIDS]])
        return self.cache.kept(f"response-{key}", solve)


def _slopes(values: list[Floats]) -> list[Floats]:
    """Return the central differences of values that lie a step up and a step down in turn."""
    return [(up - down) / 2 for up, down in zip(values[::2], values[1::2], strict=True)]


def _multipoles(first: int, last: int, spacing: Callable[[float], float]) -> np.ndarray:
    ell = [first]
    while (following := ell[-1] + max(1, round(spacing(ell[-1])))) < last - spacing(last) / 2:
        ell.append(following)
    return np.array([*ell, last])


def _trimmed(array: Floats) -> Floats:
    return np.where(np.abs(array) < TAIL, 0, array).astype(np.float32)
