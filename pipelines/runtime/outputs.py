"""The one rule for which files are ours: a command replaces only what it wrote itself, unedited since.

Anything else needs ``--overwrite``. A table, text or figure carries the name of its command and a checksum,
in a place that its readers ignore. A file that records its own inputs, as an emulator does, is ours if those
are the same.
"""

import hashlib
import os
import re
import struct
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

from pipelines.runtime.errors import PipelineError
from pipelines.runtime.files import atomic, check_writable


def _png_comment(text: bytes) -> bytes:
    chunk = b"tEXtComment\0" + text
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


LARGEST_BYTES = 100_000_000  # no table or figure of ours is as large
# For each format: what holds the checksum, and the bytes before whose last occurrence that goes.
_FORMATS: dict[str, tuple[Callable[[bytes], bytes], bytes]] = {
    ".bib": (lambda text: b"\n%% %s" % text, b"\n"),
    ".csv": (bytes, b"\n"),  # the table's last cell, in a column "checksum" that is otherwise empty
    ".html": (lambda text: b"<!-- %s -->\n" % text, b"</html>"),
    ".md": (lambda text: b"\n\n<!-- %s -->" % text, b"\n"),
    ".pdf": (lambda text: b"%% %s\n" % text, b"startxref"),
    ".png": (_png_comment, b"\0\0\0\0IEND"),
    ".svg": (lambda text: b"<!-- %s -->\n" % text, b"</svg>"),
    ".tex": (lambda text: b"\n%% %s" % text, b"\n"),
}
_FORMATS[".htm"] = _FORMATS[".html"]


def _checksum(contents: bytes, writer: str, name: str) -> bytes:
    return f"pyaspic {writer} {hashlib.sha256(os.fsencode(name) + contents).hexdigest()[:12]}".encode()


def signed(contents: bytes, suffix: str, writer: str, name: str = "") -> bytes:
    """Return the contents of a file of the format `suffix`, with the checksum of the command `writer`.

    With a `name`, the checksum holds only for a file of that name, so that a copy belongs to the user.
    """
    holder, mark = _FORMATS[suffix.lower()]
    place = contents.rindex(mark)
    return contents[:place] + holder(_checksum(contents, writer, name)) + contents[place:]


def is_ours(contents: bytes, writer: str, name: str = "") -> bool:
    """Return whether `contents` are exactly as the command `writer` has `signed` them."""
    return any(
        _checksum(contents.replace(holder(found), b""), writer, name) == found
        for found in re.findall(rb"pyaspic \w+ [0-9a-f]{12}", contents)[-1:]
        for holder, _ in _FORMATS.values()
    )


def check_ours(
    path: str | Path, writer: str, overwrite: bool = False, same: Callable[[Path], bool] | None = None
) -> None:
    """Raise `PipelineError` unless the command `writer` can write `path` without loss, or may overwrite.

    For a file that records its own inputs, `same` tells whether they are those of the present call.
    """
    check_writable(path)
    target = Path(path).expanduser()
    if overwrite or _is_vacant(target) or (same(target) if same else _is_signed(target, writer)):
        return
    cause = "holds something else" if same else f"was edited or is not from pyaspic {writer}"
    raise PipelineError(
        f"{path} exists, and {cause}; choose another --output, or add --overwrite to replace it"
    )


def write(path: str | Path, contents: bytes) -> None:
    """Write a file atomically."""
    with atomic(path) as partial:
        partial.write_bytes(contents)


def write_folder(folder: Path, files: Mapping[str, bytes], writer: str, overwrite: bool = False) -> None:
    """Sign and write `files` by name, and remove those of an earlier call that are not among them.

    Raises
    ------
    PipelineError
        Before anything is written, if one of them would replace a file that is not ours.
    """
    present = [
        path for path in folder.glob("*") if path.suffix.lower() in _FORMATS and os.access(path, os.R_OK)
    ]
    ours = {path.name for path in present if _is_signed(path, writer, path.name)}
    if not overwrite and (
        theirs := [name for name in files if name not in ours and not _is_vacant(folder / name)]
    ):
        raise PipelineError(
            f"{folder} holds {', '.join(theirs)}, edited or not from pyaspic {writer}; "
            "choose another --output, or add --overwrite to replace them"
        )
    for name, contents in files.items():
        write(folder / name, signed(contents, Path(name).suffix, writer, name))
    for name in ours - files.keys():
        (folder / name).unlink()


def _is_signed(path: Path, writer: str, name: str = "") -> bool:
    return path.is_file() and path.stat().st_size < LARGEST_BYTES and is_ours(path.read_bytes(), writer, name)


def _is_vacant(path: Path) -> bool:
    return not path.exists() or path.stat().st_size == 0
