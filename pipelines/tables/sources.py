"""Results as users hand them over: in memory, as files, or as the folder of a ranking."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pipelines.results import Result, load
from pipelines.results.constraints import PREDICTIONS
from pipelines.runtime.errors import PipelineError
from pipelines.tables.entries import listed
from pipelines.tables.ranking import TABLE_NAME, Ranking, tabulate
from pipelines.tables.spreadsheet import read_table

Source = str | Path | Result


def read(sources: Iterable[Source], columns: Collection[str] = PREDICTIONS) -> Iterator[Result]:
    """Yield the results one at a time, with just these `columns` of a file's samples.

    A folder gives all of its ``.h5`` files.
    """
    for source in sources:
        if isinstance(source, Result):
            yield source
        elif (folder := Path(source).expanduser()).is_dir():
            paths = sorted(folder.glob("[!.]*.h5"))
            if not paths:
                raise PipelineError(
                    f"the folder {source} holds no .h5 file; give result files or their folder"
                )
            yield from (load(path, columns) for path in paths)
        else:
            yield load(source, columns)


def ranking_of(results: Iterable[Result], sources: Iterable[Source], against: str | None = None) -> Ranking:
    """Rank `results`, and add what the tables in the folders among `sources` say.

    That is the reason for each model that failed, and which files are left from another run.
    """
    paths = sorted({Path(source).expanduser() for source in sources if not isinstance(source, Result)})
    tables = {
        folder: read_table(folder / TABLE_NAME, ("model", "log_z", "reason"))
        for folder in paths
        if (folder / TABLE_NAME).is_file()
    }
    failures = {
        record["model"]: record["reason"]
        for table in tables.values()
        for record in table
        if record["model"] and record["reason"] and not record["log_z"]
    }
    ranking = tabulate(results, against=against, failures=failures)
    notes = []
    for folder, table in tables.items():
        ranked = [record["model"] for record in table if record["log_z"]]
        if strays := [
            row.model
            for row in ranking.rows
            if row.result.path
            and row.result.path.parent == folder
            and not any(f"{name} (".startswith(f"{row.result.label} (") for name in ranked)
        ]:
            notes.append(f"{folder / TABLE_NAME} does not list {listed(strays)}: that is from another run.")
    return replace(ranking, notes=[*ranking.notes, *notes])
