"""The rows of a run's chains, by column and without their burn-in."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipelines.likelihoods.user.chain.description import Description, describe
from pipelines.likelihoods.user.chain.files import chain_files, root_of
from pipelines.runtime.columns import is_faulty_row
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.text import read_text

BURN = 0.3
MAX_BYTES = 2_000_000_000
# A comma parts two cells or is a decimal mark. At most one reading gives as many columns as are named.
READINGS = tuple(str.maketrans(';|",\N{MINUS SIGN}', f"   {comma}-") for comma in " .")


@dataclass(frozen=True)
class Chains:
    """The samples of one run, chain after chain.

    Attributes
    ----------
    columns
        Each parameter, derived ones too.
    weight, minus_log
        The first two columns. What the second is the logarithm of depends on `description.writer`.
    chain
        The number of the file that each row comes from.
    """

    root: Path
    description: Description
    columns: dict[str, np.ndarray]
    weight: np.ndarray
    minus_log: np.ndarray
    chain: np.ndarray


def read(named: str | Path, burn: float = BURN) -> Chains:
    """Read the chains with the common root `named`, and drop the share `burn` from the start of each.

    The output of a nested sampler is kept whole, and shuffled so that any stretch stands for all of it.

    Raises
    ------
    PipelineError
        If the files are missing, cut short, ambiguous, tempered or not those of one run.
    """
    if not 0 <= burn < 1:
        raise PipelineError(f"the burn-in is {burn:g}; give a share of the rows, from 0 to below 1")
    root = root_of(named)
    description = describe(root)
    files = chain_files(root, description is not None and description.writer in ("PolyChord", "MultiNest"))
    if description is None:
        raise PipelineError(
            f"neither {root}.paramnames nor {root}.updated.yaml exists; put it beside the chains"
        )
    if description.temperature != 1:
        raise PipelineError(
            f"the chains {root} were run at the temperature {description.temperature:g}; cool them with "
            "Cobaya's post or GetDist's cool"
        )
    if sum(path.stat().st_size for path in files) > MAX_BYTES:
        raise PipelineError(f"the chains {root} have more than {MAX_BYTES:,} bytes; thin them")
    headers, tables = zip(*(_table(path, description) for path in files), strict=True)
    for path, header in zip(files, headers, strict=True):
        if header != headers[0]:
            raise PipelineError(f"{path} and {files[0]} differ in their columns; keep the files of one run")
    kept = [_settled(table, description.nested, burn) for table in tables]
    rows, chain = np.concatenate(kept), np.repeat(range(len(kept)), list(map(len, kept)))
    if not np.isfinite(rows[:, :2]).all() or (rows[:, 0] < 0).any() or not rows[:, 0].any():
        raise PipelineError(
            f"the chains {root} hold values that are not finite, or bad weights; save them again"
        )
    weighted = rows[:, 0] > 0
    weight, minus_log, *values = rows[weighted].T
    columns = {name: x * description.scales.get(name, 1) for name, x in zip(headers[0], values, strict=True)}
    return Chains(root, description, columns, weight, minus_log, chain[weighted])


def _table(path: Path, description: Description) -> tuple[list[str], np.ndarray]:
    """Return the names of the columns after the first two, and the rows below any title or header."""
    lines = [line for line in read_text(path).splitlines() if line.strip(' \t,;|"')]
    start = next((index for index, line in enumerate(lines) if _is_numbers(line)), None)
    if start is None:
        raise PipelineError(f"{path} is empty or not a table of numbers; mend or remove it")
    if (
        start
        and not lines[start - 1].lstrip().startswith("#")
        and is_faulty_row(*lines[start - 1 : start + 1])
    ):
        start -= 1
    headers = [line.translate(READINGS[0]).replace("#", " ").split() for line in lines[:start]]
    header = next((words[2:] for words in headers if words and words[0].lower() == "weight"), None)
    names = description.names
    if description.writer == "Cobaya":
        if header is None or not set(description.sampled or ()) <= set(header):
            raise PipelineError(
                f"the YAML file does not describe {path}; give the files as Cobaya wrote them"
            )
        names = header
    elif header and sorted(header) == sorted(names):
        names = header
    widths = []
    for reading in READINGS:
        with contextlib.suppress(ValueError):
            rows = np.loadtxt((line.translate(reading) for line in lines[start:]), ndmin=2)
            if rows.shape[1] == len(names) + 2:
                return names, rows
            widths.append(rows.shape[1])
    if not widths:
        raise PipelineError(f"{path} is cut short or has a row that is not all numbers; mend or remove it")
    raise PipelineError(
        f"{path} has {widths[0]} columns where {len(names) + 2} are named; check that it belongs here"
    )


def _is_numbers(line: str) -> bool:
    try:
        return len([float(word) for word in line.partition("#")[0].translate(READINGS[0]).split()]) > 2
    except ValueError:
        return False


def _settled(rows: np.ndarray, nested: bool | None, burn: float) -> np.ndarray:
    """Drop the burn-in of a Markov chain. Rows in order of likelihood have none, and are shuffled."""
    turns = np.sign(np.diff(rows[:, 1]))
    in_order = abs(turns.sum()) > 0.9 * np.abs(turns).sum()
    if nested is None and len(rows) > 2 and (rows[:, 0] % 1).any():
        # A normal prior jumbles neighbouring rows of a nested run, but keeps its trend.
        nested = abs(np.corrcoef(rows[:, 1].argsort().argsort(), np.arange(len(rows)))[0, 1]) > 0.5
    return np.random.default_rng(0).permutation(rows) if nested or in_order else rows[int(burn * len(rows)) :]
