"""A result as users hold it: its record, with the ways to print it and to export it."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipelines import mpi
from pipelines.results import export, notebook, storage
from pipelines.results.record import Record
from pipelines.results.summary import summary
from pipelines.runtime.errors import PipelineError

if TYPE_CHECKING:
    from anesthetic import NestedSamples, Samples
    from getdist import MCSamples
    from pandas import DataFrame


class Result(Record):
    """The evidence and posterior of one model on one data set. `Record` describes its attributes."""

    def to_anesthetic(self) -> Samples:
        """Return the weighted posterior as anesthetic samples."""
        return export.anesthetic_samples(self)

    def to_nested_samples(self) -> NestedSamples:
        """Return the dead points of a nested run over all parameters, as anesthetic nested samples.

        If the result has none, UltraNest makes that run now, which takes some seconds.
        """
        return export.nested_samples(self, self.nested or self._nested_run)

    @cached_property
    def _nested_run(self) -> dict[str, np.ndarray]:
        from pipelines.samplers.nested_run import dead_points

        posterior = self.rebuild()
        run = mpi.alone(lambda: dead_points(posterior.problem, "ultranest", self.settings.get("seed", 0)))
        if abs(run.log_z - self.log_z) > 4 * run.log_z_err + 0.1 + self.log_z_err:
            raise PipelineError(
                f"a nested run of {self.label} gives ln Z = {run.log_z:.1f}, so it has lost part of the "
                "posterior; use to_anesthetic(), or run the evidence with --sampler ultranest"
            )
        return posterior.dead_points(run)

    def to_getdist(self) -> MCSamples:
        """Return the weighted posterior as GetDist samples."""
        return export.getdist_samples(self)

    def to_pandas(self, table: str = "parameters") -> DataFrame:
        """Return a table of the "parameters", the weighted "samples", or the "chi2" of each data set.

        The columns of the first are those of `pipelines.results.constraints.Constraint`.
        """
        return notebook.result_frame(self, table)

    def _repr_html_(self) -> str:
        return notebook.result_html(self)

    def __str__(self) -> str:
        return summary(self)


def load(path: str | Path, columns: Collection[str] | None = None) -> Result:
    """Read a result file. If `columns` are given, they and the weights are all that is read of its samples.

    Raises
    ------
    PipelineError
        If the file is missing, damaged, not a result, or in a newer format than this release knows.
    """
    return Result(**storage.read(path, columns))
