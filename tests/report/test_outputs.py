"""No command changes a file that it did not write, unless it is given --overwrite."""

import contextlib
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from pipelines import compare, show
from pipelines.check import main as check
from pipelines.figures import style
from pipelines.models import main as models
from pipelines.plane import main as plane
from pipelines.predict import main as predict
from pipelines.report.__main__ import main as report
from pipelines.results import save
from pipelines.runtime import outputs
from pipelines.runtime.errors import PipelineError

JOBS = {
    "check": lambda result, *more: check(["--model", "HI", "--output", "result-corner.svg", *more]),
    "compare": lambda result, *more: compare.main([result, "--output", "table.csv", *more]),
    "models": lambda result, *more: models(["page", "catalogue.md", *more]),
    "plane": lambda result, *more: plane(["HI", "--output", "result-ns-r.svg", *more]),
    "predict": lambda result, *more: predict(["--model", "HI", "--output", "table.csv", *more]),
    "report": lambda result, *more: report([result, "--output", ".", *more]),
    "show": lambda result, *more: show.main([result, "--format", "svg", *more]),
}


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(scope="module")
def result(integrated, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "result.h5"
    save(integrated("LCDM"), path)
    return str(path)


@pytest.fixture(scope="module")
def written(result, tmp_path_factory):
    """Return the files that each command writes."""
    files = {}
    for name, job in JOBS.items():
        with contextlib.chdir(tmp_path_factory.mktemp(name)):
            job(result)
            files[name] = contents()
    return files


@pytest.mark.parametrize("name", JOBS)
@settings(max_examples=4)
@given(data=st.data())
def test_a_file_that_was_edited_or_is_another_commands_is_kept(result, written, name, data):
    target = data.draw(st.sampled_from(sorted(written[name])))
    ours = written[name][target]
    place = data.draw(st.integers(1, len(ours)))
    others = [files[target] for other, files in written.items() if other != name and target in files]
    theirs = data.draw(st.sampled_from([ours[:place] + b"\nmine" + ours[place:], ours[:8] + b"\n", *others]))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for file, content in (written[name] | {target: theirs}).items():
            Path(file).write_bytes(content)
        before = contents()
        with pytest.raises(PipelineError, match="--overwrite"):
            JOBS[name](result)
        assert contents() == before


@pytest.mark.parametrize("name", JOBS)
def test_a_command_replaces_its_own_files_and_others_only_when_told(result, written, name, tmp_path):
    with contextlib.chdir(tmp_path):
        for file in (*written[name], "notes.txt"):
            Path(file).write_bytes(b"mine")
        JOBS[name](result, "--overwrite")
        assert [file for file, content in contents().items() if content == b"mine"] == ["notes.txt"]
        JOBS[name](result)


def test_a_figure_with_its_checksum_is_still_valid(tmp_path):
    for suffix in style.SUFFIXES:
        style.save(Figure(), tmp_path / f"figure{suffix}", "show")
        content = (tmp_path / f"figure{suffix}").read_bytes()
        assert outputs.is_ours(content, "show") and not outputs.is_ours(content, "check")
    Image.open(tmp_path / "figure.png").verify()
    ElementTree.parse(tmp_path / "figure.svg")
    pdf = (tmp_path / "figure.pdf").read_bytes()
    assert pdf[int(pdf.split()[-2]) :].startswith(b"xref")
