"""Future experiments: the multipoles, sky fraction and noise of each map, and the band powers they give."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipelines.likelihoods.term import Array, Columns
from pipelines.likelihoods.user.mock import LENSING_ONLY, Block
from pipelines.runtime.errors import PipelineError, unknown_name
from pipelines.runtime.settings import Settings
from pipelines.runtime.table import Table, read_numbers

SHIPPED = Path(__file__).parent
EXPERIMENTS = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
MAPS = ("tt", "ee", "bb", "kk")
KEYS = {
    "tt": ("noise", "column", "white", "beam"),
    "ee": ("noise", "column", "white", "beam"),
    "bb": ("noise", "column", "white", "beam", "sigma_r", "lensing"),
    "kk": ("noise", "column"),
}
ARCMINUTE = math.pi / 180 / 60
LMAX = 6500
#: Noise that is worse than the signal by more than double precision can hold is as good as this.
LARGEST_NOISE = 1e30
#: What the header of a noise file may call its columns, in lower case and without spaces, _, ^ and brackets.
MULTIPOLE_NAMES = ("l", "ell", "\N{SCRIPT SMALL L}", "multipole", "multipoles")
NOISE_NAME = r"(n|noise)(l|ell|\N{{SCRIPT SMALL L}})?({map})?((u|mu|\N{{GREEK SMALL LETTER MU}})k2)?"
#: A bin is this share of its multipole wide, but holds from one multipole to so many.
RELATIVE_WIDTH, WIDEST = 1 / 16, 25
BISECTIONS, LOG_SCALES = 60, (-20.0, 20.0)


@dataclass(frozen=True)
class Map:
    """One map of an experiment.

    Attributes
    ----------
    noise
        From l = 0, in the units of the emulator's spectra. With `sigma_r` it gives only the shape.
    sigma_r
        For B modes, the error on r = 0 that the noise is scaled to give, or 0.
    lensing
        For B modes, the share of the lensing power that delensing leaves.
    """

    lmin: int
    lmax: int
    f_sky: float
    noise: Array
    sigma_r: float
    lensing: float


def read_experiment(named: str | Path) -> tuple[str, dict[str, Map]]:
    """Return the title and the maps of a shipped experiment, or of a file."""
    path = EXPERIMENTS.get(str(named).strip().lower().replace("_", "-"), Path(named).expanduser())
    if not path.is_file():
        if path.suffix:
            raise PipelineError(
                f"there is no file {path}; give an experiment's TOML file, or {', '.join(EXPERIMENTS)}"
            )
        raise unknown_name("experiment", str(named), EXPERIMENTS)
    file = Settings.read(path).only("title", "f_sky", *MAPS)
    f_sky = file.number("f_sky") if "f_sky" in file else None
    maps = {name: _map(name, file.table(name), f_sky, path.parent) for name in MAPS if name in file}
    if not maps:
        raise PipelineError(f"{path} describes no map; add one of [tt], [ee], [bb] and [kk]")
    return file.text("title", path.stem), maps


def _map(name: str, table: Settings, f_sky: float | None, folder: Path) -> Map:
    table.only("lmin", "lmax", "f_sky", *KEYS[name])
    lmin, lmax, f_sky = table.number("lmin"), table.number("lmax"), table.number("f_sky", f_sky)
    sigma_r, lensing = table.number("sigma_r", 0), table.number("lensing", 1)
    ways = [key for key in ("noise", "white", "sigma_r") if key in KEYS[name]]
    for holds, demand in (
        (2 <= lmin <= lmax <= LMAX and not (lmin % 1 or lmax % 1), f"whole 2 <= lmin <= lmax <= {LMAX}"),
        (0 < f_sky <= 1, "an f_sky above 0 and at most 1"),
        (0 <= lensing <= 1, "a share of lensing from 0 to 1"),
        (sum(key in table for key in ways) == 1, f"exactly one of {', '.join(ways)}"),
        (not ("noise" in table and "beam" in table), "no beam with a noise file, which includes it"),
        (table.number("sigma_r", 1) > 0, "a positive sigma_r"),
        (min(table.number("white", 0), table.number("beam", 0)) >= 0, "white and beam of 0 or more"),
    ):
        if not holds:
            raise PipelineError(f"{table.place} must have {demand}")
    ell = np.arange(int(lmax) + 1)
    if "noise" in table:
        column = table.number("column") if "column" in table else None
        noise = _tabulated(folder / Path(table.text("noise")).expanduser(), column, name, lmin, lmax)
    else:
        beam = ell * (ell + 1) * (table.number("beam", 0) * ARCMINUTE) ** 2 / (8 * math.log(2))
        noise = (table.number("white", 1) * ARCMINUTE) ** 2 * np.exp(beam.clip(max=200))
    noise *= 2 / np.pi if name == "kk" else ell * (ell + 1) / (2 * np.pi)
    return Map(int(lmin), int(lmax), f_sky, noise.clip(max=LARGEST_NOISE), sigma_r, lensing)


def _tabulated(path: Path, column: float | None, name: str, lmin: float, lmax: float) -> Array:
    """Return the noise of a file from l = 0, interpolated as a power law between its rows."""
    table = read_numbers(path)
    rows = table.rows[:, _columns(path, table, column, name)]
    ell, noise = rows[rows[:, 0].argsort()].T
    if not (np.isfinite(ell).all() and ell[-1] >= 2):
        raise PipelineError(f"the multipoles in {path} must be finite numbers that reach 2 or more")
    if not (ell[0] <= lmin and ell[-1] >= lmax):
        raise PipelineError(
            f"{path} covers l = {ell[0]:g} to {ell[-1]:g}, and l = {lmin:g} to {lmax:g} are wanted; "
            "narrow lmin and lmax"
        )
    used = (ell >= ell[ell <= lmin][-1]) & (ell <= ell[ell >= lmax][0])
    ell, noise = ell[used], noise[used]
    if not (np.diff(ell) > 0).all() or ell[0] <= 0:
        raise PipelineError(
            f"{path} has a multipole twice, or none from 1 to {lmin:g}; give one row for each"
        )
    if (bad := ~(noise > 0)).any():
        raise PipelineError(
            f"{path} has the noise {noise[bad][0]:g} at l = {ell[bad][0]:g}; it must be positive"
        )
    log_ell = np.log(np.arange(int(lmax) + 1).clip(1))
    return np.exp(np.interp(log_ell, np.log(ell), np.log(noise.clip(max=LARGEST_NOISE))))


def _columns(path: Path, table: Table, column: float | None, name: str) -> tuple[int, int]:
    """Return the indices of l and of the N_l of the map `name`, which is in `column` if that is given."""
    width = table.rows.shape[1]
    if column is not None and column not in range(1, width + 1):
        raise PipelineError(f"{path} has {width} columns; give column as the number of one of them")
    headers = {tuple(names) for names in table.headers if any(map(_is_multipole, names))}
    starts_with_l = any(_is_multipole(word) for line in table.above for word in re.findall(r"\w+", line)[:1])
    if not (table.headers or starts_with_l or column == 1):
        return 0, int(column or 2) - 1
    if len(headers) != 1:
        raise PipelineError(f"cannot tell which columns of {path} are l and N_l; give it one header, 'l N_l'")
    (names,) = headers
    multipoles = [index for index, each in enumerate(names) if _is_multipole(each)]
    allowed = range(width) if column is None else [int(column) - 1]
    noises = [index for index in allowed if re.fullmatch(NOISE_NAME.format(map=name), _plain(names[index]))]
    if len(multipoles) != 1 or len(noises) != 1:
        raise PipelineError(
            f"the columns of {path} are called {', '.join(names)}; call one l, and one N_l if it is the "
            f"noise of {name} with no factors of l, {'without unit' if name == 'kk' else 'in uK^2'}. "
            "Choose among several with column = NUMBER"
        )
    return multipoles[0], noises[0]


def _is_multipole(name: str) -> bool:
    return _plain(name) in MULTIPOLE_NAMES


def _plain(name: str) -> str:
    folded = name.casefold().replace("\N{SUPERSCRIPT TWO}", "2")
    return re.sub(r"[\s_^(){}\[\]$\\]", "", folded)


def observe(maps: Mapping[str, Map], spectra: Columns, tensor: Array) -> list[Block]:
    """Return the blocks that the maps give of `spectra`. `tensor` is BB for r = 1."""
    blocks = _temperature_and_e(maps)
    if kappa := maps.get("kk"):
        blocks.append(_block(["pp"], kappa.lmin, kappa.lmax, kappa.f_sky, [kappa.noise]))
    if "bb" in maps:
        blocks.append(_b_modes(maps["bb"], spectra["bb_lensing"], tensor))
    return [block.observing(spectra) for block in blocks]


def _block(names: list[str], lmin: int, lmax: int, f_sky: float, noises: list[Array]) -> Block:
    edges = [lmin]
    while edges[-1] <= lmax:
        edges.append(min(edges[-1] + int(np.clip(edges[-1] * RELATIVE_WIDTH, 1, WIDEST)), lmax + 1))
    block = Block(names, edges, f_sky)
    return replace(block, noise=[(block.binning @ noise[: lmax + 1]).tolist() for noise in noises])


def _temperature_and_e(maps: Mapping[str, Map]) -> list[Block]:
    """Return T and E together where both are observed, and each alone on the rest of its sky and range."""
    own = {name: maps[name] for name in ("tt", "ee") if name in maps}
    ends = sorted({end for each in own.values() for end in (each.lmin, each.lmax + 1)})
    blocks = []
    for first, stop in zip(ends, ends[1:], strict=False):
        seen = {name: each for name, each in own.items() if each.lmin <= first <= each.lmax}
        shared = min(each.f_sky for each in seen.values()) if len(seen) == 2 else 0.0
        if shared:
            noises = [own["tt"].noise, np.zeros(stop), own["ee"].noise]
            blocks.append(_block(["tt", "te", "ee"], first, stop - 1, shared, noises))
        for name, each in seen.items():
            if each.f_sky > shared:
                blocks.append(_block([name], first, stop - 1, each.f_sky - shared, [each.noise]))
    return blocks


def _b_modes(b_map: Map, lensing: Array, tensor: Array) -> Block:
    block = _block(["bb"], b_map.lmin, b_map.lmax, b_map.f_sky, [b_map.noise])
    lensed, per_r = (block.binning @ spectrum[: b_map.lmax + 1] for spectrum in (lensing, tensor))
    if b_map.lensing < 1:
        if b_map.lmax >= LENSING_ONLY.start:
            raise PipelineError(f"delensed B modes must end below l = {LENSING_ONLY.start}; lower their lmax")
        block = replace(block, removed=((1 - b_map.lensing) * lensed / lensing[LENSING_ONLY].mean()).tolist())
    if not b_map.sigma_r:
        return block
    shape = np.array(block.noise[0])

    def sigma_r(log_scale: float) -> float:
        return (block.modes / 2 @ (per_r / (b_map.lensing * lensed + np.exp(log_scale) * shape)) ** 2) ** -0.5

    low, high = LOG_SCALES
    if not sigma_r(low) < b_map.sigma_r < sigma_r(high):
        raise PipelineError(
            f"sigma_r = {b_map.sigma_r:g} is out of reach; no noise at all gives {sigma_r(low):.2g}"
        )
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if sigma_r(middle) < b_map.sigma_r else (low, middle)
    return replace(block, noise=[(np.exp(low) * shape).tolist()])
