"""Likelihoods that the user gives: a chain, a Gaussian, mock data, or a Python function.

This module finds the one that a word of `--data` names. No such word ever runs the user's code.
"""

import contextlib
import re
from pathlib import Path

from pipelines.likelihoods.user.description import Given
from pipelines.runtime.errors import PipelineError

KINDS = ("chain", "gaussian", "mock")
#: What `register_function` has been given in this process.
FUNCTIONS: dict[str, Given] = {}

_PREFIX = re.compile(rf"\s*({'|'.join(KINDS)})\s*:(.*)", re.IGNORECASE | re.DOTALL)
#: The most characters of a sum.
LONGEST = 10_000


def split_sum(text: str) -> list[str]:
    """Return the words of a sum. A + stays in a word within braces, or in the path of a file that exists."""
    if len(text) > LONGEST or "\0" in text:
        raise PipelineError(f"the name of the data must be text of at most {LONGEST:,} characters")
    pieces, words = text.split("+"), []
    while pieces:
        readings = ["+".join(pieces[:count]) for count in range(1, len(pieces) + 1)]
        readings = [word for word in readings if word.count("{") == word.count("}")] or readings[:1]
        paths = list(filter(_exists, readings)) if len(readings) > 1 else []
        # Nothing can be added to a chain, so there only the longest path makes sense.
        if len(paths) > 1 and not paths[0].strip().lower().startswith("chain"):
            raise PipelineError(f"both {paths[0]} and {paths[1]} name files; rename the one that holds a +")
        words.append(paths[-1] if paths else readings[0])
        del pieces[: words[-1].count("+") + 1]
    return words


def spelling(word: str) -> str | None:
    """Return `word` with the full path of its file, or None if it names no file."""
    if not (match := _PREFIX.fullmatch(word)):
        return None
    kind, named = match[1].lower(), match[2].strip()
    if not named:
        raise PipelineError(f"{word} names no file; write {kind}:PATH")
    try:
        if kind == "chain":
            from pipelines.likelihoods.user.chain import chain_spelling

            return f"{kind}:{chain_spelling(named)}"
        return f"{kind}:{Path(named).expanduser().resolve()}"
    except (RuntimeError, OSError) as error:
        raise PipelineError(f"{named} is not a path that can be read ({error}); correct it") from error


def is_given(part: str) -> bool:
    """Return whether `part` is a likelihood that the user gives."""
    return part in FUNCTIONS or part.partition(":")[0] in KINDS


def given(part: str) -> Given:
    """Return the likelihood of such a part."""
    if part in FUNCTIONS:
        return FUNCTIONS[part]
    kind, _, path = part.partition(":")
    if kind == "chain":
        from pipelines.likelihoods.user.chain import read_chain

        return read_chain(path)
    if not names_file(path):
        raise PipelineError(f"there is no file {path}; correct the path after {kind}:")
    from pipelines.likelihoods.user.gaussian import read_gaussian
    from pipelines.likelihoods.user.mock import read_mock

    return (read_gaussian if kind == "gaussian" else read_mock)(Path(path))


def names_file(text: str) -> bool:
    """Return whether `text`, which may be far too long for a path, is that of a file."""
    with contextlib.suppress(OSError):
        return Path(text).is_file()
    return False


def _exists(word: str) -> bool:
    with contextlib.suppress(PipelineError, OSError):
        kind, _, path = (spelling(word) or "").partition(":")
        if kind != "chain":
            return names_file(path)
        from pipelines.likelihoods.user.chain import is_chain

        return is_chain(path)
    return False
