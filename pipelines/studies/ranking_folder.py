"""The folder of a ranking: a result file for each row, written as it ends, and the table."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

from pipelines.inference import runs
from pipelines.posterior import Posterior
from pipelines.results import Result, load
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.outputs import check_ours
from pipelines.tables.entries import listed
from pipelines.tables.ranking import TABLE_NAME, Ranking, tabulate
from pipelines.tables.spreadsheet import read_table

# What all rows of one ranking have in common, of the things that `runs.describe` names.
COMMON = ("data or emulator", "reference", "sampler", "seed", "version of the code")
MEND = "choose another --output, or add --overwrite"


class Folder:
    """The files of `rows`, the first of which is the reference. Only the root rank uses its methods."""

    def __init__(self, path: Path, rows: list[Posterior], seed: int, overwrite: bool) -> None:
        self._path, self._table, self._overwrite = path, path / TABLE_NAME, overwrite
        self._labels = [row.hypothesis.label for row in rows]
        self._files = [path / name for name in _file_names(self._labels)]
        reference = rows[0].hypothesis.definition
        self._runs = [runs.describe(row, "table", seed, reference=reference) for row in rows]
        self._results: dict[int, Result] = {}
        self._failures: dict[int, str] = {}

    def missing(self) -> list[int]:
        """Return the rows that have no file of this very run.

        Whatever would be lost, or mixed with another run, is an error without `overwrite`. With it, rows
        of another run that are not computed again are moved to a subfolder.
        """
        stale = False
        for index, (file, run) in enumerate(zip(self._files, self._runs, strict=True)):
            try:
                if result := runs.existing(file, run):
                    self._results[index] = result
            except PipelineError:
                if not self._overwrite:
                    raise
                stale = True
        self._check_table()
        strays = self._rows_of_other_runs()
        if strays and not self._overwrite:
            names = listed([file.name for file in strays])
            raise PipelineError(
                f"{self._path} holds rows of a different ranking ({names}); {MEND} to move them aside"
            )
        if strays:
            aside = next(p for n in itertools.count(1) if not (p := self._path / f"earlier-{n}").exists())
            aside.mkdir()
            for file in strays:
                file.rename(aside / file.name)
        if stale or strays:  # the old table must not outlast the first of its rows
            self._table.unlink(missing_ok=True)
        return [index for index in range(len(self._files)) if index not in self._results]

    def _check_table(self) -> None:
        check_ours(self._table, "rank", self._overwrite)
        if self._overwrite or not (self._table.exists() and self._table.stat().st_size):
            return
        names = [record["model"] for record in read_table(self._table, ["model"])]
        own = tuple(f"{label} (" for label in self._labels)
        if others := [name for name in names if not f"{name} (".startswith(own)]:
            raise PipelineError(
                f"{self._table} also ranks {listed(others)}; name those models too, {MEND} to replace it"
            )

    def _rows_of_other_runs(self) -> list[Path]:
        strays = []
        for file in sorted(set(self._path.glob("[!.]*.h5")) - set(self._files)):
            try:
                run = load(file).settings.get("run", {})
            except PipelineError:
                continue
            is_row = run and runs.RANKS not in run  # a row is computed by one process
            if is_row and any(run.get(name) != self._runs[0][name] for name in COMMON):
                strays.append(file)
        return strays

    def keep(self, index: int, outcome: Result | str) -> None:
        """Save the result of a row, or note why it has none."""
        if isinstance(outcome, str):
            self._failures[index] = outcome
            if self._overwrite:
                self._files[index].unlink(missing_ok=True)
            return
        result = outcome.against(self._results[0] if index else outcome)
        result = replace(
            result, settings={**result.settings, "run": self._runs[index]}, path=self._files[index]
        )
        runs.write(result, self._files[index], self._overwrite)
        self._results[index] = result

    def finish(self) -> Ranking:
        """Write the table of all rows, and return it."""
        failures = {self._labels[index]: why for index, why in sorted(self._failures.items())}
        ranking = tabulate((self._results.pop(index) for index in sorted(self._results)), failures=failures)
        self._check_table()  # again, since another job may share the folder
        ranking.write_csv(self._table, "rank")
        return ranking


def _file_names(labels: list[str]) -> list[str]:
    """Return each row's file name: SFI-sfil.h5 for SFI:sfil."""
    names = [f"{re.sub(r'[^A-Za-z0-9_]+', '-', label).strip('-')[:60] or 'model'}.h5" for label in labels]
    seen: dict[str, int] = {}
    for index, name in enumerate(names):
        if (first := seen.setdefault(name.lower(), index)) != index:
            raise PipelineError(
                f"two different models, {labels[first]} and {labels[index]}, would share the file {name}; "
                'give one another name, with name = "..." in its model file'
            )
    return names
