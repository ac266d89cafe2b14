"""The report as one HTML page, with its figures inside it."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources

import jinja2

from pipelines.figures import style
from pipelines.report import methods
from pipelines.report.content import Plate
from pipelines.results.summary import SHOWN_AS, brief, spread
from pipelines.tables.ranking import Ranking
from pipelines.tables.sensitivity import Sensitivity

PIXELS_PER_INCH = 130


@dataclass(frozen=True)
class Section:
    """The part of the page for one data set."""

    ranking: Ranking
    plates: list[Plate]


def page(
    title: str,
    sections: Sequence[Section],
    studies: Sequence[Sensitivity],
    study_plate: Plate | None,
    sentences: Sequence[methods.Sentence],
    bibliography: Mapping[str, str],
) -> str:
    """Return the page. Every name and formula in it is escaped, and it loads nothing from elsewhere."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["typeset"] = lambda text: text.replace("+/-", "\N{PLUS-MINUS SIGN}").strip()
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        title=title,
        sections=sections,
        studies=studies,
        study_plate=study_plate,
        sentences=sentences,
        bibliography=bibliography,
        image=lambda plate: base64.b64encode(style.render(plate.figure, ".svg")).decode(),
        width=lambda plate: round(PIXELS_PER_INCH * plate.figure.get_figwidth()),
        brief=brief,
        spread=spread,
        definition=methods.titled_definition,
        shown_as=SHOWN_AS,
    )
