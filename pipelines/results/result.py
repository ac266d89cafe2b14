"""A result as users hold it: its record, with the ways to print it and to export it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipelines import mpi
from pipelines.priors import parse_prior
from pipelines.results import storage
from pipelines.results.constraints import constraints, fit_quality
from pipelines.results.labels import latex
from pipelines.results.record import Record
from pipelines.results.summary import result_html, summary
from pipelines.runtime.errors import PipelineError, unknown_name

if TYPE_CHECKING:
    from anesthetic import NestedSamples, Samples
    from getdist import MCSamples
    from pandas import DataFrame

TABLES = ("parameters", "samples", "chi2")
BOOKKEEPING = ("weight", "log_l", "log_l_birth")
# anesthetic's volumes go wrong on -inf and on floors as low as -1e100; this one is safe.
ZERO_LIKELIHOOD = -1e20


class Result(Record):
    """The evidence and posterior of one model on one data set. `Record` describes its attributes."""

    def to_anesthetic(self) -> Samples:
        """Return the weighted posterior as anesthetic samples."""
        from anesthetic import Samples

        columns = _parameters(self.posterior)
        return Samples(
            columns,
            weights=self.posterior["weight"],
            logL=self.posterior["log_l"],
            labels={name: f"${latex(name)}$" for name in columns},
            label=self.label,
        )

    def to_nested_samples(self) -> NestedSamples:
        """Return the dead points of a nested run over all parameters, as anesthetic nested samples.

        If the result has none, UltraNest makes that run now, which takes some seconds.
        """
        from anesthetic import NestedSamples

        dead = self.nested or self._nested_run
        columns = _parameters(dead)
        return NestedSamples(
            columns,
            logL=np.maximum(dead["log_l"], ZERO_LIKELIHOOD),
            logL_birth=dead["log_l_birth"],
            labels={name: f"${latex(name)}$" for name in columns},
            label=self.label,
        )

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
        """Return the weighted posterior as GetDist samples, without its constant columns.

        Their `loglikes` are -ln L, without the prior.
        """
        from getdist import MCSamples

        columns = {name: x for name, x in _parameters(self.posterior).items() if np.ptp(x) > 0}
        supports = {name: parse_prior(self.priors[name]).support for name in self.names}
        return MCSamples(
            samples=np.column_stack(list(columns.values())),
            weights=self.posterior["weight"],
            loglikes=-self.posterior["log_l"],
            names=[name if name in self.names else f"{name}*" for name in columns],
            labels=[latex(name) for name in columns],
            ranges={
                name: [end if np.isfinite(end) else None for end in ends] for name, ends in supports.items()
            },
            label=self.label,
            sampler="uncorrelated",
        )

    def to_pandas(self, table: str = "parameters") -> DataFrame:
        """Return a table of the "parameters", the weighted "samples", or the "chi2" of each data set.

        The columns of the first are those of `pipelines.results.constraints.Constraint`.
        """
        from pandas import DataFrame

        if table not in TABLES:
            raise unknown_name("table", table, TABLES)
        if table == "samples":
            return DataFrame(self.posterior)
        self.check_not_bound("give constraints or a best fit")
        if table == "chi2":
            return DataFrame.from_dict(fit_quality(self), "index", columns=["chi2", "delta_chi2"])
        return DataFrame(map(asdict, constraints(self, everything=True))).set_index("name")

    def _repr_html_(self) -> str:
        return result_html(self)

    def __str__(self) -> str:
        return summary(self)


def _parameters(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: x for name, x in columns.items() if name not in BOOKKEEPING}


def load(path: str | Path, columns: Collection[str] | None = None) -> Result:
    """Read a result file. If `columns` are given, they and the weights are all that is read of its samples.

    Raises
    ------
    PipelineError
        If the file is missing, damaged, not a result, or in a newer format than this release knows.
    """
    return Result(**storage.read(path, columns))
