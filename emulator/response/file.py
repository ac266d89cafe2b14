"""The file of a response: HDF5, read one array at a time, since most runs need only a few."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from emulator.errors import EmulatorError
from emulator.file import SHIPPED as SHIPPED_EMULATORS
from emulator.response.grid import GRIDS, STANDARD, Grid
from emulator.storage import atomic_hdf5

FORMAT, FORMAT_VERSION = "pyaspic response", 1
SHIPPED = SHIPPED_EMULATORS / "responses"


class Response:
    """An emulator's response to modulations. Indexing gives the arrays that `derivation.derive` describes.

    Attributes
    ----------
    digest, emulator_digest
        Fingerprints of the arrays, and of the emulator that they belong to.
    grid
        The wavenumbers and modes on which it takes a modulation.
    centre, steps
        The parameters at which it was derived, and the unit of each that it has a derivative for.
    accuracy
        Its errors against CAMB.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._arrays: dict[str, np.ndarray] = {}
        with self._open() as file:
            if (file.attrs["format"], file.attrs["format_version"]) != (FORMAT, FORMAT_VERSION):
                raise EmulatorError(f"{path} is not a response that this release reads; derive it again")
            self.digest: str = file.attrs["digest"]
            self.emulator_digest: str = file.attrs["emulator_digest"]
            self.grid = {grid.name: grid for grid in GRIDS}[file.attrs.get("grid", STANDARD.name)]
            self.centre: dict[str, float] = json.loads(file.attrs["centre"])
            self.steps: dict[str, float] = json.loads(file.attrs["steps"])
            self.accuracy: dict[str, Any] = json.loads(file.attrs["accuracy"])

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            with self._open() as file:
                self._arrays[name] = file[name][()]
        return self._arrays[name]

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        try:
            with h5py.File(self.path, locking=False) as file:
                yield file
        except (OSError, KeyError, RuntimeError, json.JSONDecodeError) as error:
            raise EmulatorError(f"{self.path} is damaged; delete it and derive it again ({error})") from None


def file_name(stem: str, grid: Grid) -> str:
    """Return the name of the file for the emulator `stem` and for `grid`."""
    return f"{stem}.h5" if grid is STANDARD else f"{stem}-{grid.name}.h5"


def shipped_file(emulator: str, grid: Grid) -> Path:
    """Return the file of a shipped emulator's response on `grid`."""
    return SHIPPED / file_name(emulator, grid)


def write(
    path: Path, arrays: Mapping[str, np.ndarray], emulator_digest: str, grid: Grid, **described: Any
) -> None:
    """Store `arrays` with the attributes `centre`, `steps` and `accuracy`, atomically."""
    digest = hashlib.sha256(emulator_digest.encode())
    with atomic_hdf5(path) as file:
        for name, array in sorted(arrays.items()):
            digest.update(np.ascontiguousarray(array).tobytes())
            file.create_dataset(name, data=array, compression="gzip", shuffle=True, fletcher32=True)
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, digest=digest.hexdigest())
        file.attrs.update(emulator_digest=emulator_digest, grid=grid.name)
        file.attrs.update({key: json.dumps(value) for key, value in described.items()})
