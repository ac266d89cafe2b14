"""CSV tables: written so that a spreadsheet can open them, and read after one has saved them again."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipelines.runtime import outputs
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.text import read_text

SEPARATORS = ",;\t|"
MAX_BYTES = 10_000_000
_FORMULA_STARTS = tuple("=+-@")


def csv_text(columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> str:
    """Return a CSV table. Text that a spreadsheet would run as a formula gets a leading quote."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value

    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: inert(value) for name, value in record.items()} for record in records)
    return text.getvalue()


def write_csv(
    path: str | Path, columns: Sequence[str], records: Iterable[Mapping[str, Any]], writer: str
) -> None:
    """Write a table atomically, with a last column for the checksum of the command `writer`."""
    outputs.write(path, outputs.signed(csv_text([*columns, "checksum"], records).encode(), ".csv", writer))


def read_table(path: str | Path, columns: Sequence[str], numbers: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Return the rows of a table whose header has `columns`. Those in `numbers` are floats, NaN if empty.

    The header settles the separator. Lines above it, empty rows, the case of its names and decimal
    commas make no difference.

    Raises
    ------
    PipelineError
        If there is no such header, or a row does not fit it.
    """
    if Path(path).expanduser().stat().st_size > MAX_BYTES:
        raise PipelineError(f"{path} has more than {MAX_BYTES:,} bytes; check that it is a table of pyaspic")
    lines = io.StringIO(read_text(path)).readlines()
    try:
        start, separator = _find_header(path, lines, columns)
        records = _records(path, lines[start:], separator, start)
    except csv.Error as error:
        raise PipelineError(f"{path} is not a CSV table ({error}); save it as one") from error
    _read_numbers(path, records, numbers)
    return list(records.values())


def _names(cells: Iterable[str]) -> list[str]:
    return ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]


def _find_header(path: str | Path, lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str]:
    lacking = list(columns)
    for index, line in enumerate(lines):
        for separator in SEPARATORS:
            names = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            if not (missing := [name for name in columns if name not in names]):
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise PipelineError(f"{path} has two columns named {twice[0]}; rename one")
                return index, separator
            lacking = min(lacking, missing, key=len)
    raise PipelineError(
        f"{path} has no column {', '.join(lacking)}, so it is not the table that pyaspic wrote; "
        "restore the columns, or move the file away"
    )


def _records(path: str | Path, lines: Sequence[str], separator: str, above: int) -> dict[int, dict[str, Any]]:
    """Return the rows below the header, by the number of their line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header = _names(next(reader))
    records = {}
    for row in reader:
        cells = [_unquoted(cell.strip()) for cell in row]
        if any(cells[len(header) :]):
            raise PipelineError(
                f"line {above + reader.line_num} of {path} has more cells than the header; "
                f"put cells that contain {separator!r} in double quotes"
            )
        if any(cells) and _names(cells) != header:
            records[above + reader.line_num] = dict(zip(header, cells + [""] * len(header), strict=False))
    return records


def _unquoted(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_STARTS) else cell


def _read_numbers(path: str | Path, records: Mapping[int, dict[str, Any]], numbers: Sequence[str]) -> None:
    cells = [(line, record, name) for line, record in records.items() for name in numbers]
    has_points = any("." in record[name] for _, record, name in cells)
    for line, record, name in cells:
        text = record[name].replace("\N{MINUS SIGN}", "-").lower()
        text = {"true": "1", "false": "0"}.get(text, text if has_points else text.replace(",", "."))
        try:
            record[name] = float(text) if text else math.nan
        except ValueError:
            raise PipelineError(
                f"line {line} of {path} has {name} = {record[name]!r}; write a plain number, "
                "with the same decimal mark throughout and no separator of thousands"
            ) from None
