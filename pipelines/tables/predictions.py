"""Predictions as a table for the terminal, and as CSV."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipelines.hypothesis import Hypothesis, energy_scales
from pipelines.hypothesis.height import height_statement
from pipelines.hypothesis.points import AMPLITUDE_MISS, amplitude_distance, amplitude_miss
from pipelines.results.statement import model_statement
from pipelines.results.summary import WIDTH, aligned
from pipelines.tables import spreadsheet

MOST_SHOWN = 60
# The contours are resolved this far, in standard deviations.
FARTHEST = 4.0
# The heading and the format of each column, in the two tables that are printed.
_SPECTRUM = {
    "N_star": ("N*", ".2f"),
    "logA": ("logA", ".3f"),
    "n_s": ("n_s", ".4f"),
    "alpha_s": ("alpha_s", ".2e"),
    "r": ("r", "#.3g"),
    "sigma": ("distance", ".1f"),
    "n_s_slow_roll": ("slow-roll n_s", ".4f"),
    "r_slow_roll": ("slow-roll r", "#.3g"),
}
_SCALES = {
    "x_star": ("phi*", ".4g"),
    "delta_phi": ("excursion", ".4g"),
    "H_star": ("H*", ".3g"),
    "M4": ("M^4", ".4g"),
    "log10_E_inf": ("V*^1/4 GeV", ".2e"),
    "log10_E_reh": ("E_reh GeV", ".2e"),
    "log10_T_reh": ("T_reh GeV", ".2e"),
}


@dataclass(frozen=True, eq=False)
class Predictions:
    """One row for each point. ``table["n_s"]`` is a column, and ``print(table)`` shows the main ones.

    Attributes
    ----------
    hypothesis
        The model, with its dynamics.
    columns
        What `Hypothesis.evaluate` gives; `N_star`; with exact dynamics `n_s_slow_roll`, `alpha_s_slow_roll`
        and `r_slow_roll`; and with data the probability `enclosed` by the contour through the point, and
        that as a number of standard deviations, `sigma`, which stops at 4. A point's A_s gives both if it
        lies further out.
    data
        The name of the data, if any.
    """

    hypothesis: Hypothesis
    columns: dict[str, np.ndarray]
    data: str | None

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["status"])

    @property
    def solved(self) -> np.ndarray:
        """Which rows have predictions. Such a row may still have a status, if its reheating is impossible."""
        return np.isfinite(self["n_s"])

    def write_csv(self, path: str | Path) -> None:
        """Write every column, with an empty cell where there is no value."""
        numbers = {name: x.tolist() for name, x in self.columns.items() if name != "status"}
        records = (
            {name: "" if math.isnan(x[row]) else x[row] for name, x in numbers.items()}
            | {"dynamics": self.hypothesis.dynamics, "status": self.hypothesis.status_name(code)}
            for row, code in enumerate(self["status"])
        )
        spreadsheet.write_csv(path, [*numbers, "dynamics", "status"], records, "predict")

    def __str__(self) -> str:
        hypothesis = self.hypothesis
        assert hypothesis.model
        varied = [name for name in hypothesis.names if len(np.unique(self[name])) > 1 or name != "logA"]
        fixed = [
            f"{name} = {self[name][0]:.6g}"
            for name, prior in hypothesis.priors.items()
            if name not in varied and not prior.needs
        ]
        heading = [
            f"{hypothesis.label}: {hypothesis.title}",
            model_statement(hypothesis.definition),
            f"Height: {height_statement(hypothesis.definition)}",
            "; ".join([f"{hypothesis.dynamics} dynamics", *fixed, *hypothesis.conditions]),
        ]
        inputs = {name: ("N*" if name == "N_star" else name, ".5g") for name in varied}
        spectrum = {
            key: look for key, look in _SPECTRUM.items() if key != "logA" or hypothesis.predicts_amplitude
        }
        scales = _SCALES | ({} if hypothesis.model.x == "phi" else {"x_star": ("x*", ".4g")})
        derived = filter(None, [hypothesis.derived_scale, hypothesis.model.derived_parameter])
        scales |= {name: (name, ".4g") for name in derived}
        blocks = [map(_wrapped, heading), self._table(inputs | spectrum, True), self._table(inputs | scales)]
        return "\n\n".join(map("\n".join, [*blocks, map(_wrapped, self._remarks())]))

    def _table(self, looks: dict[str, tuple[str, str]], with_status: bool = False) -> list[str]:
        looks = {name: look for name, look in looks.items() if name in self.columns}
        rows = [[*(heading for heading, _ in looks.values()), ""]]
        for row in range(min(len(self), MOST_SHOWN)):
            cells = [_cell(name, self[name][row], look[1]) for name, look in looks.items()]
            code = self["status"][row]
            rows.append([*cells, self.hypothesis.status_name(code) if code and with_status else ""])
        return aligned(rows)

    def _remarks(self) -> Iterator[str]:
        if len(self) > MOST_SHOWN:
            yield f"These are the first {MOST_SHOWN} of {len(self):,} rows; a CSV file takes them all."
        assumed = "E_reh and T_reh are for w = 0, and " * (self.hypothesis.reheating != "rhow")
        yield f"{assumed}T_reh has g* = {energy_scales.G_STAR}. Other quantities are in reduced Planck units."
        if self.data:
            yield (
                f"The distance is in sigma, from the contours of {self.data} in the plane of n_s and r, or "
                "from the measured A_s if that is further."
            )
        distance = amplitude_distance(self["logA"])
        if (missed := np.flatnonzero(self.solved & (distance > AMPLITUDE_MISS))).size:
            nearest = amplitude_miss(self["logA"][missed[distance[missed].argmin()]])
            rows = f"{missed.size} of the {len(self)} rows miss the amplitude; in the nearest of them, "
            yield f"{rows if len(self) > 1 else ''}{nearest}."
        if np.any(self.columns.get("smooth", 1) == 0):
            yield (
                "Where no distance is given, a power law with running does not describe the spectrum, and "
                "n_s holds at the pivot alone; pyaspic evidence compares the whole spectrum with the data."
            )
        for code in np.unique(self["status"][self["status"] != 0]):
            yield f"{self.hypothesis.status_name(code)}: {self.hypothesis.status_meaning(code)}."


def _cell(name: str, value: float, look: str) -> str:
    if math.isnan(value):
        return "-"
    if name == "sigma" and value >= FARTHEST:
        return f">{FARTHEST:g}"
    return format(10**value if name in _SCALES and look == ".2e" else value, look)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)
