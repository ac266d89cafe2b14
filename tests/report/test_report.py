import itertools
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from pipelines.compare import compare
from pipelines.figures.ranking import ranking_figure
from pipelines.figures.style import styled
from pipelines.report import highlighted, report
from pipelines.runtime.errors import PipelineError
from pipelines.tables.ranking import tabulate

AWKWARD = r"[<script>x</script> & 50% $\input{a}_^# α"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def written(natural, integrated, tmp_path_factory):
    results = [integrated("HI"), replace(natural, label=AWKWARD, title=AWKWARD)]
    others = [replace(result, identity={**result.identity, "data": "retired"}) for result in results]
    return report([*results, *others], tmp_path_factory.mktemp("report"), title=AWKWARD).parent


def test_the_page_is_self_contained_and_keeps_names_as_text(written, natural):
    page = Page((written / "report.html").read_text())
    assert "script" not in page.tags and AWKWARD in page.text
    assert page.text.count("contours are left out: unknown data") == 1
    assert f"{natural.log_bayes:.2f} ±" in page.text
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert sum(link.startswith("data:image") for link in page.links) == len(list(written.glob("*.pdf"))) == 8


@styled
def test_the_names_of_300_models_fit_on_a_page_without_touching(invented):
    values = np.linspace(2, -40, 300)
    drawing = ranking_figure(compare(invented(f"GMSSMI:gmssm{i}", value) for i, value in enumerate(values)))
    drawing.draw_without_rendering()
    labels = [label for axes in drawing.axes for label in axes.get_yticklabels()]
    assert len(labels) == 300 and min(label.get_fontsize() for label in labels) >= 6
    assert drawing.get_figheight() < 9.5
    assert min(axes.get_window_extent().width for axes in drawing.axes) > 0.4 * drawing.dpi
    assert not any(
        a.get_window_extent().overlaps(b.get_window_extent()) for a, b in itertools.pairwise(labels)
    )


def test_the_models_in_colour_are_the_best_that_can_be_told_apart(invented, integrated):
    places = {
        "A": 0.95,
        "A:other": 0.99,
        "twin": 0.951,
        "B": 0.955,
        "C": 0.96,
        "D": 0.97,
        "E": 0.975,
        "F": 0.98,
    }
    baseline = integrated("LCDM").hypothesis
    results = [
        invented(name, 9 - i, n_s, hypothesis={**baseline, "label": name.partition(":")[0]})
        for i, (name, n_s) in enumerate(places.items())
    ]
    ranking = compare([integrated("HI"), *results])
    assert [row.model for row in highlighted(ranking, None)] == ["A", "B", "C", "D", "E", "HI"]
    assert [row.model for row in highlighted(ranking, ["TWIN"])] == ["twin"]


def test_only_rows_of_the_same_physics_are_set_against_each_other(integrated):
    def ranking(*results, against="HI"):
        return compare([integrated("HI"), integrated("LI"), *results], against=against)

    plain, narrow = ranking(integrated("NI")), ranking(integrated("NI", f="loguniform(5, 10)"))
    assert {ours.model for ours, _ in plain.pairs(plain)} == {"HI", "LI", "NI"}
    assert {ours.model for ours, _ in plain.pairs(narrow)} == {"HI", "LI"}
    assert plain.shares_reference(narrow) and not plain.shares_reference(ranking(against="LI"))
    slow = compare([integrated(name, "slow-roll") for name in ("HI", "LI")])
    assert not plain.pairs(slow) and not plain.shares_reference(slow)


def test_a_name_in_another_letter_case_is_not_guessed(invented):
    ranking = compare([invented("Ab", 0), invented("aB", -1)])
    assert [row.model for row in highlighted(ranking, ["Ab"])] == ["Ab"]
    assert compare([row.result for row in ranking.rows], against="aB").reference.label == "aB"
    with pytest.raises(PipelineError, match="may be Ab or aB"):
        highlighted(ranking, ["ab"])


def test_a_reference_that_equals_a_row_counts_once(integrated):
    rows = tabulate([integrated("SI")], with_reference=True).rows
    assert {row.model: (row.same_as, row.probability) for row in rows} == {"SI": ("", 1), "HI": ("SI", 0)}


def test_data_whose_names_differ_only_in_punctuation_keep_their_own_files(integrated, tmp_path):
    result = integrated("LCDM")
    report([replace(result, identity={**result.identity, "data": name}) for name in ("a_b", "a.b")], tmp_path)
    assert len(list(tmp_path.glob("table*.tex"))) == 2


def test_the_output_may_name_the_page_itself(integrated, tmp_path):
    assert "Methods" in report([integrated("LCDM")], tmp_path / "page.HTM").read_text()
