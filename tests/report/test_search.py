"""`pyaspic models search` takes the words and formulas of papers."""

import pytest

from pipelines.models import listing
from pipelines.runtime.errors import PipelineError


def found(words):
    try:
        return {line.split()[0] for line in listing(words).splitlines()}
    except PipelineError:
        return set()


@pytest.mark.parametrize("words", ["R^3", "f(R)", "R**3", "R³", "R^{3}", "f(R) cubic"])
def test_a_search_finds_the_cubic_corrections(words):
    assert {"CCSI1", "CCSI2", "CCSI3"} <= found(words)


@pytest.mark.parametrize(("words", "model"), [("Kähler", "KMII"), ("α-attractor", "SATI"), ("R^2", "SI")])
def test_a_search_takes_the_spelling_of_papers(words, model):
    assert model in found(words)
