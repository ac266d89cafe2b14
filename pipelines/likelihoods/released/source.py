"""A folder of released files, read with their shapes checked and their contents fingerprinted."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pipelines.likelihoods.term import Array
from pipelines.runtime.errors import PipelineError


class DataError(PipelineError):
    """A released file cannot be used."""


class MissingData(DataError):
    """A data set is not in the folder."""


class Source:
    """Reads files below `root`. `digest` covers every number read, whatever the line ends."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.notes: list[str] = []
        self._hash = hashlib.sha256()

    @property
    def digest(self) -> str:
        """The SHA-256 of the numbers read so far."""
        return self._hash.hexdigest()

    def find(self, *places: str) -> Path:
        """Return the first of `places` that exists."""
        for place in places:
            if (self.root / place).exists():
                return self.root / place
        raise MissingData(f"{self.root} has no {' or '.join(places)}")

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Report whatever goes wrong while parsing `path` as a fault of that file."""
        if not path.is_file():
            raise DataError(f"{path} is missing")
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (PipelineError, PermissionError):
            raise
        except Exception as error:  # each parser has its own errors for a file that is cut short
            raise DataError(f"{path} is cut short or is not the released file") from error

    def table(self, path: Path, *shape: int | None) -> Array:
        """Return a text table of the given shape, in which None stands for any length."""
        with self.reading(path):
            values = np.loadtxt(path, ndmin=1 if len(shape) == 1 else 2, encoding="utf-8-sig")
        return self.accept(path, values, *shape)

    def accept(self, path: Path, values: Array, *shape: int | None) -> Array:
        """Check the shape of numbers that came from `path`, and add them to the digest."""
        if values.ndim != len(shape) or any(
            n not in (None, m) for n, m in zip(shape, values.shape, strict=True)
        ):
            found, wanted = (" x ".join(str(n or "n") for n in sizes) for sizes in (values.shape, shape))
            found = found if values.size else "no"
            raise DataError(f"{path} holds {found} numbers, not {wanted}: it is cut short or another file")
        if not values.size or not np.isfinite(values).all():
            raise DataError(f"{path} is empty or holds NaN")
        self.fingerprint(values)
        return values

    def fingerprint(self, values: Array) -> None:
        """Add to the digest numbers on which the likelihood depends."""
        self._hash.update(np.ascontiguousarray(values, "<f8").tobytes())
