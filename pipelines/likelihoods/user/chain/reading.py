"""The rows that Cobaya, GetDist, CosmoMC, MontePython, PolyChord or MultiNest saved, by column."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipelines.likelihoods.user.chain.run import Description, find_run, root_of
from pipelines.likelihoods.user.description import plain_name
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.table import read_numbers

BURN = 0.3
MAX_BYTES = 2_000_000_000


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
    description, files = find_run(root)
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
    kept = [_without_burn_in(table, description.nested, burn) for table in _without_copies(tables)]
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
    """Return the parameters' names, and the rows with the weight and the logarithm in front of them."""
    try:
        table = read_numbers(path, MAX_BYTES)
    except PipelineError as error:
        raise PipelineError(f"a chain is cut short or is not all numbers: {error}") from error
    width, is_cobaya = table.rows.shape[1], description.writer == "Cobaya"
    expected = (description.sampled or []) if is_cobaya else description.names
    if not is_cobaya and width != len(expected) + 2:
        raise PipelineError(
            f"{path} has {width} columns where {len(expected) + 2} are named; check that it belongs here"
        )
    known = {"weight", *map(plain_name, expected)}
    headers = {tuple(names) for names in table.headers if known.intersection(map(plain_name, names))}
    if not headers and not is_cobaya:
        return expected, table.rows
    readings = [found for header in headers if (found := _columns(list(header), expected, is_cobaya))]
    if len(readings) != 1:
        source = "the YAML file" if is_cobaya else "the file .paramnames"
        raise PipelineError(
            f"{source} does not describe {path}, whose one header must be weight, minuslogpost and the "
            f"parameters, with {', '.join(expected[:12])} among them; give the files as they were written"
        )
    names, order = readings[0]
    return names, table.rows[:, order]


def _columns(header: list[str], expected: list[str], is_cobaya: bool) -> tuple[list[str], list[int]] | None:
    """Return the parameters in a header, and the places of weight, logarithm and those; None if in doubt."""
    header = [name.removesuffix("*") for name in header]

    def place(name: str) -> int | None:
        places = [index for index, cell in enumerate(header) if cell == name]
        places = places or [
            index for index, cell in enumerate(header) if plain_name(cell) == plain_name(name)
        ]
        return places[0] if len(places) == 1 else None

    named = {index: name for name in expected if (index := place(name)) is not None}
    rest = [index for index in range(len(header)) if index not in named]
    weight, logarithm = place("weight"), place("minuslogpost")
    if weight is None and rest[:2] == [0, 1]:  # the customary place, under any name
        weight = 0
    if len(named) < len(expected) or weight not in rest or len(rest) < 2:
        return None
    rest.remove(weight)
    if logarithm not in rest:
        if is_cobaya and rest[0] != 1:
            return None
        logarithm = rest[0]
    rest.remove(logarithm)
    names = [*named.values(), *(header[index] for index in rest)]
    return (names, [weight, logarithm, *named, *rest]) if len(set(names)) == len(names) else None


def _without_copies(tables: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    """Drop each chain that another begins with. MontePython copies a chain when it restarts from it."""
    return [
        table
        for index, table in enumerate(tables)
        if not any(
            (len(other), place) > (len(table), index)
            and np.array_equal(other[0], table[0])
            and np.array_equal(other[: len(table)], table)
            for place, other in enumerate(tables)
        )
    ]


def _without_burn_in(rows: np.ndarray, nested: bool | None, burn: float) -> np.ndarray:
    """Drop the burn-in of a Markov chain. Rows in order of likelihood have none, and are shuffled."""
    turns = np.sign(np.diff(rows[:, 1]))
    in_order = abs(turns.sum()) > 0.9 * np.abs(turns).sum()
    if nested is None and len(rows) > 2 and (rows[:, 0] % 1).any():
        # A normal prior reorders neighbouring rows of a nested run, but keeps its trend.
        nested = abs(np.corrcoef(rows[:, 1].argsort().argsort(), np.arange(len(rows)))[0, 1]) > 0.5
    return np.random.default_rng(0).permutation(rows) if nested or in_order else rows[int(burn * len(rows)) :]
