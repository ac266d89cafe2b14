"""A command replaces or removes only the files that it wrote itself, and that nobody has edited."""

import shutil

import pytest

from pipelines.runtime.errors import PipelineError
from pipelines.runtime.outputs import write_folder

FILES = {"methods.tex": b"We use\n", "old.bib": b"@misc{a}\n", "page.html": b"<html></html>"}


def test_a_second_call_replaces_the_first_and_spares_a_copy(tmp_path):
    write_folder(tmp_path, FILES, "report")
    shutil.copy(tmp_path / "old.bib", tmp_path / "copy.bib")
    write_folder(tmp_path, {"methods.tex": b"We used\n"}, "report")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy.bib", "methods.tex"]
    assert (tmp_path / "methods.tex").read_text().startswith("We used\n% pyaspic report ")


def test_an_edited_file_stops_the_whole_call(tmp_path):
    write_folder(tmp_path, FILES, "report")
    edited = (tmp_path / "methods.tex").read_text().replace("We", "I")
    (tmp_path / "methods.tex").write_text(edited)
    with pytest.raises(PipelineError, match="holds methods.tex, edited"):
        write_folder(tmp_path, {"new.tex": b"\n", **FILES}, "report")
    assert (tmp_path / "methods.tex").read_text() == edited and not (tmp_path / "new.tex").exists()
    write_folder(tmp_path, FILES, "report", overwrite=True)
    assert (tmp_path / "methods.tex").read_text().startswith("We use")
