"""From result files to the files of a report."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.figures import style
from pipelines.figures.ranking import moved
from pipelines.report import content, folder, latex, methods
from pipelines.report.page import Section, page
from pipelines.results import Result
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.files import check_writable
from pipelines.runtime.table import csv_text
from pipelines.tables.entries import Source, read
from pipelines.tables.ranking import COLUMNS, Ranking, ranking_of
from pipelines.tables.sensitivity import Sensitivity, read_csv

__all__ = ["report"]

PAGE = "report.html"


def report(
    inputs: Iterable[Source | Sensitivity],
    output: str | Path = "report",
    *,
    against: str | None = None,
    highlight: Sequence[str] | None = None,
    title: str = "Bayesian comparison of inflation models",
    overwrite: bool = False,
    data_dir: str | Path | None = None,
    emulator: str | Path | None = None,
) -> Path:
    """Write the report of `inputs` to the folder `output`, and return the path of its page.

    Beside the page go a LaTeX table and PDF figures for each data set, ``priors.tex``, ``methods.tex``
    and ``references.bib``. If `output` ends in ``.html``, it names the page itself.

    Parameters
    ----------
    inputs
        Results, their files or folders, on one data set or several; and studies of sensitivity or
        their CSV files.
    against
        The reference, as for `pipelines.compare.compare`.
    highlight
        Up to six models whose tracks and posteriors are drawn. By default they are the best ones.
    overwrite
        Whether to replace files that an earlier report did not write, or that were edited since.
    data_dir, emulator
        Where the likelihood is, for the data's contours, if it is not a shipped one.
    """
    target = Path(output).expanduser()
    if target.suffix.lower() in (".html", ".htm"):
        target, page_name = target.parent, target.name
    else:
        page_name = PAGE
    check_writable(target / page_name)
    listed = [inputs] if isinstance(inputs, Source) else list(inputs)
    studies = [
        item if isinstance(item, Sensitivity) else read_csv(str(item)) for item in listed if _is_study(item)
    ]
    rankings = _rankings(
        [item for item in listed if not isinstance(item, Sensitivity) and not _is_study(item)], against
    )
    for study in studies:
        if study.data not in [ranking.data for ranking in rankings]:
            raise PipelineError(
                f"the sensitivity of {study.model} is on {study.data}, and no result is; leave it out"
            )
    chosen = [content.highlighted(ranking, highlight) for ranking in rankings]

    files: dict[str, bytes] = {}
    sections = []
    for ranking, rows in zip(rankings, chosen, strict=True):
        tag = "" if len(rankings) == 1 else "-" + re.sub(r"[^A-Za-z0-9]+", "-", ranking.data)
        plates = list(content.plates(ranking, rows, data_dir, emulator))
        if ranking is not rankings[0] and ranking.shares_reference(rankings[0]):
            plates.append(content.versus(rankings[0], ranking))
        sections.append(Section(ranking, [replace(plate, name=plate.name + tag) for plate in plates]))
        files[f"table{tag}.tex"] = latex.ranking_table(ranking, f"tab:evidence{tag}").encode()
        files[f"table{tag}.csv"] = csv_text(COLUMNS, ranking.records()).encode()
    in_memory = [item for item in listed if isinstance(item, Result)]
    drawn = (
        [study for study in studies if moved(study)]
        if studies
        else content.reweighted_studies(chosen[0], in_memory)
    )
    study_plate = content.prior_bounds(drawn) if drawn else None
    for plate in [*(plate for section in sections for plate in section.plates), *filter(None, [study_plate])]:
        files[f"{plate.name}.pdf"] = style.render(plate.figure, ".pdf")

    sentences = methods.paragraph(rankings)
    bibliography = methods.bibliography(rankings, sentences)
    files["priors.tex"] = latex.priors_table(rankings).encode()
    files["methods.tex"] = latex.methods(sentences).encode()
    files["references.bib"] = ("\n\n".join(bibliography.values()) + "\n").encode()
    files[page_name] = page(title, sections, studies, study_plate, sentences, bibliography).encode()
    if not overwrite:
        folder.check_free(target, files)
    folder.write(target, files)
    return target / page_name


def _is_study(item: object) -> bool:
    return isinstance(item, Sensitivity) or (
        isinstance(item, str | Path) and Path(item).suffix.lower() == ".csv"
    )


def _rankings(sources: Sequence[Source], against: str | None) -> list[Ranking]:
    """Return one ranking for each data set among `sources`, in the order in which they first come."""
    if not sources:
        raise PipelineError("a report needs results; give result files or their folders")
    groups: dict[str, list[Source]] = {}
    holders: dict[str, list[Source]] = {}
    for source in sources:
        for result in read([source], columns=()):
            groups.setdefault(result.data, []).append(
                result.path if result is not source and result.path else result
            )
            holders.setdefault(result.data, []).append(source)
    return [ranking_of(read(group), holders[data], against) for data, group in groups.items()]
