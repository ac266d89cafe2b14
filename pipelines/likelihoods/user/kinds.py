"""From a word of `--data` to the likelihood that it names. No such word ever runs the user's code."""

import glob
import pkgutil
import re
from pathlib import Path

from pipelines.likelihoods.user.term import Given
from pipelines.runtime.errors import PipelineError

#: The reader of each kind of file, which is imported only when it is needed.
READERS = {"chain": "chain.term:read_chain", "gaussian": "gaussian:read_gaussian", "mock": "mock:read_mock"}
#: What `register_function` has been given in this process.
FUNCTIONS: dict[str, Given] = {}

_PREFIX = re.compile(rf"\s*({'|'.join(READERS)})\s*:(.*)", re.IGNORECASE | re.DOTALL)


def split_sum(text: str) -> list[str]:
    """Return the words of a sum. A + stays in a word if it belongs to the name of a file that exists."""
    pieces, words = text.split("+"), []
    while pieces:
        joined = ("+".join(pieces[:count]) for count in range(len(pieces), 1, -1))
        words.append(next(filter(_starts_a_path, joined), pieces[0]))
        del pieces[: words[-1].count("+") + 1]
    return words


def spelling(word: str) -> str | None:
    """Return `word` with the full path of its file, or None if it names no file."""
    if not (match := _PREFIX.fullmatch(word)):
        return None
    kind, path = match[1].lower(), Path(match[2].strip()).expanduser()
    if not match[2].strip():
        raise PipelineError(f"{word} names no file; write {kind}:PATH")
    if kind == "chain":
        from pipelines.likelihoods.user.chain.files import root_of

        path = root_of(path)
    return f"{kind}:{path.resolve()}"


def is_given(part: str) -> bool:
    """Return whether `part` is a likelihood that the user gives."""
    return part in FUNCTIONS or part.partition(":")[0] in READERS


def given(part: str) -> Given:
    """Return the likelihood of such a part."""
    if part in FUNCTIONS:
        return FUNCTIONS[part]
    kind, _, path = part.partition(":")
    if kind != "chain" and not Path(path).is_file():
        raise PipelineError(f"there is no file {path}; correct the path after {kind}:")
    return pkgutil.resolve_name(f"{__package__}.{READERS[kind]}")(Path(path))


def _starts_a_path(word: str) -> bool:
    match = _PREFIX.fullmatch(word)
    start = Path(match[2].strip()).expanduser() if match else None
    return bool(start and any(start.parent.glob(glob.escape(start.name) + "*")))
