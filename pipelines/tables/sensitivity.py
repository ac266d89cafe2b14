"""The outcome of a study of sensitivity: its rows, its CSV file and its printed form."""

import math
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from pipelines.results.summary import aligned, brief
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.table import read_records, write_csv


@dataclass(frozen=True)
class Outcome:
    """ln B under one change of the priors.

    Attributes
    ----------
    kind, parameter, change
        What was changed. The kind "stated" is the run itself.
    bound, stated_bound, scale
        For a moved bound: its new and its stated place, and "log" or "linear".
    log_bayes, log_bayes_err, is_bound
        Against the reference as it was stated, unless the change is one of cosmology or nuisance.
    log_bayes_both
        For a change of reheating: against the reference with the same change.
    method
        "stated", "reweighted", "rerun", or "failed" with its `reason`.
    """

    kind: str
    parameter: str = ""
    change: str = ""
    bound: float = math.nan
    stated_bound: float = math.nan
    scale: str = ""
    log_bayes: float = math.nan
    log_bayes_err: float = math.nan
    is_bound: bool = False
    log_bayes_both: float = math.nan
    method: str = ""
    reason: str = ""


HEADING = ("model", "data", "against")
COLUMNS = (*HEADING, *(field.name for field in fields(Outcome)))
METHODS = ("stated", "reweighted", "rerun", "failed")


@dataclass(frozen=True)
class Sensitivity:
    """The ln B of one model on one data set under each change. The first outcome is the stated run.

    `dynamics` is "exact" or "slow-roll", and empty if neither the model nor its reference has a potential.
    """

    model: str
    data: str
    against: str
    outcomes: list[Outcome]
    dynamics: str = ""

    def write_csv(self, path: str | Path) -> None:
        """Write the table atomically; `read_csv` reads it."""
        heading = {name: getattr(self, name) for name in (*HEADING, "dynamics")}
        records = [{**heading, **asdict(row), "is_bound": int(row.is_bound)} for row in self.outcomes]
        # NaN is the one value that differs from itself.
        filled = [{name: value for name, value in record.items() if value == value} for record in records]
        write_csv(path, (*COLUMNS, "dynamics"), filled, "sensitivity")

    def cells(self) -> list[tuple[str, ...]]:
        """Return the table as text, its heading first."""
        cells: list[tuple[str, ...]] = [
            ("Change", "Prior", "ln B", "Shift", f"{self.against} changed too", "Method")
        ]
        for row in self.outcomes:
            failed = row.method == "failed"
            shift = row.log_bayes - self.outcomes[0].log_bayes
            cells.append(
                (
                    row.kind,
                    row.change,
                    "" if failed else brief(row.log_bayes, row.log_bayes_err, row.is_bound),
                    "" if failed or row.is_bound or row.kind == "stated" else f"{shift:+6.2f}",
                    ""
                    if math.isnan(row.log_bayes_both)
                    else f"{'<' * row.is_bound}{row.log_bayes_both:7.2f}",
                    f"failed: {row.reason}" if failed else row.method,
                )
            )
        return cells

    @property
    def heading(self) -> str:
        """The model, the data, the dynamics and the reference in a line."""
        dynamics = f" with {self.dynamics} dynamics" if self.dynamics else ""
        return f"{self.model} on {self.data}{dynamics}, against {self.against}"

    def __str__(self) -> str:
        return "\n".join([self.heading, "", *aligned(self.cells())])


def read_csv(path: str | Path) -> Sensitivity:
    """Read a table that `Sensitivity.write_csv` wrote, even if a spreadsheet has sorted and saved it again.

    Columns that it does not know are ignored.
    """
    numbers = [field.name for field in fields(Outcome) if field.type is not str]
    records = read_records(path, COLUMNS, numbers)
    for record in records:
        record |= {name: record[name].lower() for name in ("kind", "scale", "method")}
        record["is_bound"] = record["is_bound"] == 1
        if record["method"] not in METHODS or (
            record["method"] != "failed" and math.isnan(record["log_bayes"])
        ):
            raise PipelineError(
                f"in {path}, the row of {record['change'] or record['model']!r} lacks ln B or its method; "
                "remove the row, or run pyaspic sensitivity again"
            )
    records.sort(key=lambda record: record["kind"] != "stated")
    stated = sum(record["kind"] == "stated" for record in records)
    if stated != 1 or len({tuple(record[name].lower() for name in HEADING) for record in records}) > 1:
        raise PipelineError(
            f'{path} is not one study, which has one model and one row of the kind "stated"; '
            "give the tables as pyaspic sensitivity wrote them"
        )
    outcomes = [
        Outcome(**{field.name: record[field.name] for field in fields(Outcome)}) for record in records
    ]
    model, data, against = (records[0][name] for name in HEADING)
    return Sensitivity(model, data, against, outcomes, records[0].get("dynamics", "slow-roll"))
