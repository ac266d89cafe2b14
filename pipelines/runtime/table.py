"""The one reader of tables in text files, as programs, people and spreadsheets save them.

Cells are separated by spaces or by one of ``, ; |`` and the tab, and the decimal mark is a point or a comma.
A file must use one separator and one mark throughout, and a file that has two readings is refused. Titles,
comments after ``#``, empty rows, quotes and a byte-order mark make no difference.
"""

import contextlib
import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipelines.runtime import outputs
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.text import read_text

MAX_BYTES = 50_000_000
SEPARATORS = ",;\t|"
SPACES = " "

_BLANK = f' "\N{NO-BREAK SPACE}{SEPARATORS}'
# What a spreadsheet leaves in a cell whose formula failed does not start a comment.
_COMMENT = re.compile(r"#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!).*")
_AS_PYTHON = str.maketrans(",dD\N{MINUS SIGN}", ".ee-")  # Fortran writes exponents with a D
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# A name in a header separated by spaces keeps its brackets, as in "k [1/Mpc]" or "ln(10^10 P)".
_NAME = re.compile(r'"[^"]*"|(?: ?\[[^\[\]]*\]| ?\((?:[^()]|\([^()]*\))*\)|\S)+')
# It may also keep a logarithm or a factor before it, as in "ln k" or "10^9 P".
_LONG_NAME = re.compile(rf"(?:(?i:ln|log(?:_?10)?) )?(?:(?:10\^\S+|1[eE][-+]?\d+) )?(?:{_NAME.pattern})")
_FORMULA_STARTS = tuple("=+-@")

Line = tuple[int, str]  # its number and its text


@dataclass(frozen=True)
class Table:
    """A table of numbers. What its columns mean is for the caller to decide.

    Attributes
    ----------
    rows
        One row for each line of numbers, with at least two columns. "nan" and "inf" count as numbers.
    above
        The lines above the first row, comments included and empty ones left out.
    headers
        Those of them that split into as many names as there are columns, each as a list of its names.
        A title may be among them, so a caller takes the one whose names it knows.
    """

    rows: np.ndarray
    above: list[str]
    headers: list[list[str]]


class _Dialect(NamedTuple):
    separator: str
    decimal_mark: str


def read_numbers(path: str | Path, max_bytes: int = MAX_BYTES) -> Table:
    """Return the table of numbers in a file.

    Raises
    ------
    PipelineError
        If there is no such table, a line does not fit it, or it can be read in two ways.
    """
    lines = [line for line in enumerate(_lines(path, max_bytes), 1) if line[1].strip(_BLANK)]
    body = [(number, kept) for number, text in lines if (kept := _COMMENT.sub("", text)).strip(_BLANK)]
    start = next((index for index, (_, text) in enumerate(body) if _dialects_of(text)), None)
    if start is None:
        raise PipelineError(
            f"{path} holds no row of two or more numbers and nothing else; remove any column that is empty "
            "or holds text, and use one separator and one decimal mark throughout"
        )
    above = [text for number, text in lines if number < body[start][0]]
    titles = {text for _, text in body[:start]}  # files that were joined repeat their header
    dialect, rows = _only_reading(path, [line for line in body[start:] if line[1] not in titles])
    if start and _is_damaged_row(body[start - 1][1], dialect, rows.shape[1]):
        raise _bad_line(path, body[start - 1])
    headers = [names for text in above for names in _splittings(text, rows.shape[1])]
    return Table(rows, above, headers)


def read_records(
    path: str | Path, columns: Sequence[str], numbers: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Return the rows of a table whose header has `columns`, such as one from `write_csv`, by column name.

    The header settles the separator, and the letter case of its names makes no difference. The columns in
    `numbers` are floats, NaN where empty, and all others are text.

    Raises
    ------
    PipelineError
        If there is no such header, or a row does not fit it.
    """
    lines = _lines(path, MAX_BYTES)
    start, separator = _find_header(path, lines, columns)
    reader = csv.reader((f"{line}\n" for line in lines[start:]), delimiter=separator, skipinitialspace=True)
    header = _keys(next(reader))
    records: dict[int, dict[str, Any]] = {}
    try:
        for row in reader:
            cells = [_unescaped(cell.strip()) for cell in row]
            if any(cells[len(header) :]):
                raise PipelineError(
                    f"line {start + reader.line_num} of {path} has more cells than the header; "
                    f"put cells that contain {separator!r} in double quotes"
                )
            if any(cells) and _keys(cells) != header:
                records[start + reader.line_num] = dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise PipelineError(f"{path} is not a CSV table ({error}); save it as one") from error
    mark = "." if any("." in record[name] for record in records.values() for name in numbers) else ","
    for line, record in records.items():
        for name in numbers:
            text = {"": "nan", "true": "1", "false": "0"}.get(record[name].lower(), record[name])
            if (value := _number(text, mark)) is None:
                raise PipelineError(
                    f"line {line} of {path} has {name} = {text!r}; write a plain number, "
                    "with the same decimal mark throughout and no separator of thousands"
                )
            record[name] = value
    return list(records.values())


def csv_text(columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> str:
    """Return a CSV table. Text that a spreadsheet would run as a formula gets a leading quote."""
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _escaped(value) for name, value in record.items()} for record in records)
    return text.getvalue()


def write_csv(
    path: str | Path, columns: Sequence[str], records: Iterable[Mapping[str, Any]], writer: str
) -> None:
    """Write a table atomically, with a last column for the checksum of the command `writer`."""
    outputs.write(path, outputs.signed(csv_text([*columns, "checksum"], records).encode(), ".csv", writer))


def _lines(path: str | Path, max_bytes: int) -> list[str]:
    file = Path(path).expanduser()
    if not file.is_file():
        raise PipelineError(f"there is no file {path}; give a table in a text file")
    if file.stat().st_size > max_bytes:
        raise PipelineError(f"{path} has more than {max_bytes:,} bytes; give a smaller table")
    return read_text(path).split("\n")


def _cells(text: str, separator: str) -> list[str]:
    """Return the cells of one line, without their quotes and without the empty ones at its end."""
    if separator == SPACES:
        return text.replace('"', " ").split()
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        ]
    except csv.Error:
        return []
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str, decimal_mark: str) -> float | None:
    if ("." if decimal_mark == "," else ",") in cell:
        return None
    try:
        return float(cell.translate(_AS_PYTHON))
    except ValueError:
        return None


def _margin(cells: Sequence[str]) -> int:
    """Return the number of empty cells to the left of a row, as in a table that starts in column B."""
    return next((index for index, cell in enumerate(cells) if cell), 0)


def _dialects_of(text: str) -> list[_Dialect]:
    """Return the dialects in which a line is a row of two or more numbers."""
    found = []
    for separator in SPACES + SEPARATORS.replace("\t", ""):  # between numbers, a tab is a space
        cells = _cells(text, separator)
        cells = cells[_margin(cells) :]
        for mark in ".,":
            if len(cells) > 1 and all(_number(cell, mark) is not None for cell in cells):
                found.append(_Dialect(separator, mark))
    return found


def _only_reading(path: str | Path, lines: Sequence[Line]) -> tuple[_Dialect, np.ndarray]:
    """Return the rows in a dialect that fits every line, if all such dialects give the same numbers."""
    readings: dict[_Dialect, np.ndarray] = {}
    misfits = []
    has_commas = any("," in text for _, text in lines)
    for dialect in _dialects_of(lines[0][1]):
        if dialect.decimal_mark == "." or has_commas:
            rows = _rows(lines, dialect)
            if len(rows) == len(lines):
                readings[dialect] = rows
            else:
                misfits.append(lines[len(rows)])
    if not readings:
        raise _bad_line(path, max(misfits))
    dialect, rows = next(iter(readings.items()))
    differ = any(not np.array_equal(rows, other, equal_nan=True) for other in readings.values())
    if differ or (dialect.decimal_mark == "," and _may_be_thousands(lines, dialect.separator)):
        raise PipelineError(
            f"the commas in {path} may be decimal marks, or separate cells or thousands; "
            "save it with decimal points and no separator of thousands"
        )
    return dialect, rows


def _rows(lines: Sequence[Line], dialect: _Dialect) -> np.ndarray:
    """Return the numbers of the lines, up to the first line that is not a full row."""
    if dialect == (SPACES, "."):  # as long chains are written, and NumPy reads them three times as fast
        with contextlib.suppress(ValueError):
            return np.loadtxt((text for _, text in lines), comments=None, ndmin=2)
    first = _cells(lines[0][1], dialect.separator)
    margin, numbers = _margin(first), array("d")
    for _, text in lines:
        cells = _cells(text, dialect.separator)
        row = [value for cell in cells[margin:] if (value := _number(cell, dialect.decimal_mark)) is not None]
        if any(cells[:margin]) or not len(first) == len(cells) == margin + len(row):
            break
        numbers.extend(row)
    return np.array(numbers).reshape(-1, len(first) - margin)


def _may_be_thousands(lines: Sequence[Line], separator: str) -> bool:
    return all(
        _THOUSANDS.fullmatch(cell) for _, text in lines for cell in _cells(text, separator) if "," in cell
    )


def _is_damaged_row(text: str, dialect: _Dialect, width: int) -> bool:
    """Return whether the line just above the first row may be a row too, and so cannot pass for a title.

    That is so if it starts with a number, or has a cell for each column and a fraction or exponent in one.
    """
    cells = [cell for cell in _cells(text, dialect.separator) if cell]
    numbers = [cell for cell in cells if _number(cell, dialect.decimal_mark) is not None]
    starts_as_row = cells[:1] == numbers[:1] or re.match(rf"[{_BLANK}]*[-+]?\d*[.,]\d", text) is not None
    return starts_as_row or (len(cells) == width and not all(cell.isdigit() for cell in numbers))


def _bad_line(path: str | Path, line: Line) -> PipelineError:
    return PipelineError(
        f"line {line[0]} of {path} is {line[1].strip()[:40]!r}, which is not a full row of numbers like "
        "the others; mend it, or start it with # if it is a remark. Use one separator and one decimal "
        "mark, and no separator of thousands"
    )


def _splittings(text: str, width: int) -> Iterator[list[str]]:
    """Yield each different way to split a line into `width` names."""
    text = re.sub(r'^\s*("?)#+', r"\1", text).strip(" ")
    by_separator = [_cells(text, separator) for separator in SEPARATORS]
    ways = [*by_separator, *(cells[_margin(cells) :] for cells in by_separator)]
    if not any(len(cells) == width for cells in ways):
        ways = [[name.strip(' "') for name in each.findall(text)] for each in (_NAME, _LONG_NAME)]
        ways.append(re.split(r"\s{2,}", text))
    yield from map(list, dict.fromkeys(tuple(names) for names in ways if len(names) == width))


def _keys(cells: Iterable[str]) -> list[str]:
    return ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]


def _find_header(path: str | Path, lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str]:
    """Return the index of the first line that names all `columns`, and the separator that it has."""
    lacking = list(columns)
    for index, line in enumerate(lines):
        for separator in SEPARATORS:
            names = _keys(_cells(line, separator))
            if not (missing := [name for name in columns if name not in names]):
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise PipelineError(f"{path} has two columns named {twice[0]}; rename one")
                return index, separator
            lacking = min(lacking, missing, key=len)
    raise PipelineError(
        f"{path} has no column {', '.join(lacking)}, so it is not the table that pyaspic wrote; "
        "restore the columns, or move the file away"
    )


def _escaped(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_STARTS) else cell
