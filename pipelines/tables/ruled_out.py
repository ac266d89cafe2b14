"""Which models of a ranking the data rule out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pipelines.results.statistics import JEFFREYS_SCALE

if TYPE_CHECKING:
    from pipelines.tables.ranking import Row

STRONG = JEFFREYS_SCALE[-1][0]


def ruled_out(rows: Sequence[Row]) -> list[Row]:
    """Return the rows against which there is strong evidence, relative to the best. Bounds count too."""
    best = max((row.result.log_z for row in rows if not row.result.is_bound), default=-float("inf"))
    return [row for row in rows if row.result.log_z < best - STRONG]
