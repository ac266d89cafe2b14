"""The one store for what is derived from other things: it ships in the package, or is in the user's cache.

An entry that a run derives by itself is named by a digest of all that it depends on. It appears whole or not
at all and never changes, so jobs share the cache without locks, and losing one costs time and nothing else.
What ``pyaspic compact`` derives takes the place of a shipped file, so there a damaged file is an error.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import platformdirs

from pipelines.runtime.errors import PipelineError
from pipelines.runtime.files import atomic, check_writable, digest

Value = TypeVar("Value")

PACKAGES = ("pyaspic", "emulator", "pipelines")
EXTENSIONS = tuple(
    f"{name}_{bits}" for name in ("_pyaspic", "_pyaspic_likelihood") for bits in (128, 256, 512)
)
NUMERICAL_LIBRARIES = ("anesthetic", "numpy", "pypolychord", "scipy", "ultranest")
ENTRIES, COMPACT = "derived", "compact"  # the folders of the two kinds, within the cache


def cache_dir() -> Path:
    """Return the cache folder, ``$PYASPIC_CACHE`` or else the platform's own. It may not exist."""
    return Path(os.environ.get("PYASPIC_CACHE") or platformdirs.user_cache_path("pyaspic")).expanduser()


def writable_cache_dir() -> Path:
    """Return `cache_dir` or, if that cannot be written, the user's own folder among the temporary files."""
    with contextlib.suppress(PipelineError):
        check_writable(cache_dir() / ENTRIES / "entry")
        return cache_dir()
    spare = Path(tempfile.gettempdir(), f"pyaspic-{os.getuid()}")
    spare.mkdir(mode=0o700, exist_ok=True)
    status = spare.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PipelineError(
            f"{cache_dir()} cannot be written, and {spare} is not yours alone; "
            "set PYASPIC_CACHE to a writable folder"
        )
    return spare


def entry_name(kind: str, key: object, suffix: str) -> str:
    """Return the file name of the entry for `key`, which is any JSON-able value."""
    return f"{kind}-{digest(key)[:32]}{suffix}"


def fetch(name: str, read: Callable[[Path], Value], shipped: Path | None = None) -> Value | None:
    """Return an entry from the folder `shipped` or else the cache, or None if there is no whole one.

    `read` raises `PipelineError` or `OSError` for a file that is missing or damaged.
    """
    if shipped and (shipped / name).is_file():
        return read(shipped / name)
    for folder in (cache_dir, writable_cache_dir):
        with contextlib.suppress(OSError, PipelineError):
            return read(folder() / ENTRIES / name)
    return None


def store(name: str, write: Callable[[Path], object]) -> None:
    """Keep an entry, if there is room for it."""
    with contextlib.suppress(OSError, PipelineError), atomic(writable_cache_dir() / ENTRIES / name) as path:
        write(path)


@dataclass(frozen=True)
class Store:
    """The files of one kind that ``pyaspic compact`` derives: those in `shipped`, and the user's own."""

    shipped: Path

    def path(self, name: str, ship: bool) -> Path:
        """Return the place of a file, in the package or in the cache."""
        return self.shipped / name if ship else cache_dir() / COMPACT / name

    def existing(self, own_name: str, shipped_name: str) -> list[Path]:
        """Return those of the user's file and the shipped one that exist, in that order."""
        paths = self.path(own_name, ship=False), self.path(shipped_name, ship=True)
        return [path for path in paths if path.is_file()]

    def unusable(self, path: Path, cause: str) -> PipelineError:
        """Return the error for one of its files, with the mend. `cause` continues "`path` ..."."""
        mend = "install pyaspic again" if path.parent == self.shipped else "delete it and run pyaspic compact"
        return PipelineError(f"{path} {cause}; {mend}")

    @contextlib.contextmanager
    def arrays(self, path: Path, kind: str) -> Iterator[dict[str, np.ndarray]]:
        """Give the arrays of an .npz file. If the block cannot make a `kind` of them, the file is damaged."""
        try:
            with path.open("rb") as stream, np.load(stream) as file:
                yield dict(file)
        except PipelineError:
            raise
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise self.unusable(path, f"is damaged or is not {kind}") from error


@functools.cache
def library_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed libraries that take part in a run."""
    versions = {"python": sys.version.split()[0]}
    for name in ("pyaspic", *NUMERICAL_LIBRARIES):
        for distribution in importlib.metadata.distributions(name=name):
            versions.setdefault(name, distribution.version)
    return versions


def code_files() -> dict[str, Path]:
    """Return the package's sources, catalogue and compiled extensions, by their names within it."""
    files = {}
    for spec in filter(None, map(importlib.util.find_spec, (*PACKAGES, *EXTENSIONS))):
        origin = Path(str(spec.origin))
        if spec.name in EXTENSIONS:
            files[origin.name] = origin
            continue
        for path in origin.parent.rglob("[!.]*"):
            if path.suffix in (".py", ".toml"):
                files[path.relative_to(origin.parents[1]).as_posix()] = path
    return files


@functools.cache
def code_digest() -> str:
    """Return a digest of all that computes: `code_files` and the versions of the numerical libraries."""
    hashes = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in code_files().items()}
    return digest([hashes, library_versions()])
