"""What a report says about each data set: its ranking and its figures."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from emulator import EmulatorError
from pipelines.figures.constraints import reheating_figure
from pipelines.figures.plane import LOWEST_R, plane
from pipelines.figures.ranking import moved, ranking_figure, sensitivity_figure, versus_figure
from pipelines.inference import power_law_posterior
from pipelines.results import Result, load
from pipelines.results.constraints import model_parameters
from pipelines.runtime.errors import PipelineError, unknown_name
from pipelines.sensitivity import reweighted_bounds
from pipelines.tables.ranking import Ranking, Row
from pipelines.tables.sensitivity import Sensitivity
from pyaspic import InputError

MOST_HIGHLIGHTED = 6
MOST_REWEIGHTED = 2


@dataclass(frozen=True)
class Plate:
    """A figure, the stem of its file, and its caption."""

    name: str
    figure: Figure
    caption: str


def highlighted(ranking: Ranking, names: Sequence[str] | None) -> list[Row]:
    """Return the rows to draw in colour: those named, or the reference and the best that differ."""
    if names:
        if len(names) > MOST_HIGHLIGHTED:
            raise PipelineError(
                f"at most {MOST_HIGHLIGHTED} models can be told apart in a figure; name fewer"
            )
        rows = {row.model.lower(): row for row in ranking.rows}
        for name in (name for name in names if name.lower() not in rows):
            raise unknown_name(f"model on {ranking.data}", name, [row.model for row in ranking.rows])
        return [rows[name.lower()] for name in names]
    measured = [row for row in ranking.rows if not row.result.is_bound] or ranking.rows
    if len(measured) <= MOST_HIGHLIGHTED:
        return measured
    chosen: list[Row] = []
    for row in sorted(measured, key=lambda row: row is not measured[0] and not row.result.is_reference):
        if row.result.is_reference or not any(_alike(row, other) for other in chosen):
            chosen.append(row)
    return sorted(chosen[:MOST_HIGHLIGHTED], key=measured.index)


def _alike(first: Row, second: Row) -> bool:
    """Return whether two rows share a potential, or would hide each other in the plane of n_s and r."""
    n_s = [np.median(row.result.posterior["n_s"]) for row in (first, second)]
    r = [max(np.median(row.result.posterior["r"]), LOWEST_R) for row in (first, second)]
    near = max(n_s) - min(n_s) < 0.003 and max(r) < 2 * min(r)
    return bool(near) or first.model.partition(":")[0] == second.model.partition(":")[0]


def plates(
    ranking: Ranking, rows: list[Row], data_dir: str | Path | None, emulator: str | Path | None
) -> Iterator[Plate]:
    """Yield the figures of one data set, with `rows` in colour."""
    yield Plate(
        "ranking",
        ranking_figure(ranking),
        f"Bayes factors against {ranking.reference.label} on {ranking.data}, over the Jeffreys bands. "
        "A filled arrow is a value off the scale, and an open one an upper bound.",
    )
    try:
        background = power_law_posterior(ranking.rows[0].result, data_dir, emulator)
        contours = "Grey contours hold 68% and 95% of the posterior of a power law with n_s and r free."
    except (PipelineError, EmulatorError) as error:
        background, contours = None, f"The data's contours are left out: {error}."
    others = [row.result for row in ranking.rows if row not in rows and not row.result.is_bound]
    yield Plate(
        "ns-r",
        plane([(row.model, row.result) for row in rows], background, others),
        "What each model's prior predicts (lines, or dots for more than one parameter), and the median and "
        f"central 68% of its posterior (markers). A triangle lies below the frame. {contours}",
    )
    if reheated := [row for row in rows if "delta_N_star" in row.moments and not row.result.is_bound]:
        yield Plate(
            "reheating",
            reheating_figure(ranking, rows),
            "Posteriors of N*, the e-folds from the pivot scale to the end of inflation"
            + (
                ", and of the reheating energy."
                if any("log10_E_reh" in row.moments for row in reheated)
                else "."
            )
            + (" The average weights every model by its posterior probability." if len(rows) > 1 else ""),
        )


def versus(first: Ranking, second: Ranking) -> Plate:
    """Return the figure of ln B on one data set against another."""
    return Plate(
        "versus",
        versus_figure(first, second),
        f"Bayes factors on {second.data} against those on {first.data}. Models above the dashed line gain. "
        "Thin lines mark the Jeffreys scale, and triangles lie off the scale. Bounds are left out, and so "
        "are models whose priors or dynamics differ between the two.",
    )


def reweighted_studies(rows: Sequence[Row], in_memory: Sequence[Result]) -> list[Sensitivity]:
    """Return the inward moves of bounds for the first of `rows`, which need only their whole posteriors.

    Those are read from their files, unless they are among `in_memory`.
    """
    given = {(result.label, result.log_z): result for result in in_memory}
    measured = [row for row in rows if not row.result.is_bound]
    studies = []
    for row in sorted(measured, key=lambda row: len(model_parameters(row.result)) < 2)[:MOST_REWEIGHTED]:
        whole = given.get((row.result.label, row.result.log_z)) or load(str(row.result.path))
        with contextlib.suppress(
            InputError, PipelineError
        ):  # a stored model that this release refuses to run
            studies.append(reweighted_bounds(replace(whole, label=row.model, reference=row.result.reference)))
    return [study for study in studies if moved(study)]


def prior_bounds(studies: Sequence[Sensitivity]) -> Plate:
    """Return the figure of ln B against the bounds of priors."""
    return Plate(
        "prior-bounds",
        sensitivity_figure(studies),
        "ln B as one bound of a prior moves while the other stays. The reference keeps its stated priors. "
        "Thin lines mark the Jeffreys scale.",
    )
