"""Results and rankings as tables: in HTML for a notebook to show, and in pandas."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from pipelines.results import summary
from pipelines.results.constraints import constraints, fit_quality
from pipelines.runtime.errors import unknown_name

if TYPE_CHECKING:
    from pandas import DataFrame

    from pipelines.results.record import Record

TABLES = ("parameters", "samples", "chi2")
_LEFT = ' style="text-align: left"'


def _text(text: str) -> str:
    return html.escape(text.strip()).replace("+/-", "±")


def table(rows: Iterable[Sequence[str]], heading: bool = True) -> str:
    """Return a table of texts, in which the first cell of each row is its name."""
    lines = []
    for index, row in enumerate(rows):
        tags = ["th" if not column or (heading and not index) else "td" for column in range(len(row))]
        cells = (f"<{tag}{_LEFT}>{_text(cell)}</{tag}>" for tag, cell in zip(tags, row, strict=True))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table>{''.join(lines)}</table>" if lines else ""


def page(title: str, tables: Iterable[str], remarks: Iterable[str] = ()) -> str:
    """Return `tables` under a title. The classes keep a notebook from reading dollar signs as LaTeX."""
    paragraphs = "".join(f"<p>{_text(remark)}</p>" for remark in remarks if remark)
    body = f"<p><strong>{_text(title)}</strong></p>{''.join(tables)}{paragraphs}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def result_html(result: Record) -> str:
    """Return all that the printed summary has."""
    facts = [*summary.description(result), *summary.evidence_facts(result)]
    tables = [table(facts, heading=False), *map(table, summary.tables(result))]
    return page(summary.heading(result), tables, [*summary.remarks(result), *result.notes])


def result_frame(result: Record, which: str) -> DataFrame:
    """Return one of the `TABLES` of a result."""
    from pandas import DataFrame

    if which not in TABLES:
        raise unknown_name("table", which, TABLES)
    if which == "samples":
        return DataFrame(result.posterior)
    result.check_not_bound("give constraints or a best fit")
    if which == "chi2":
        return DataFrame.from_dict(fit_quality(result), "index", columns=["chi2", "delta_chi2"])
    return DataFrame(map(asdict, constraints(result, everything=True))).set_index("name")
