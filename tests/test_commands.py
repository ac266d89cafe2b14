"""The `pyaspic` command, and what all commands have in common."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from pipelines.command import COMMANDS

ROOT = Path(__file__).parents[1]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def pyaspic(*words, **options):
    """Run what the installed script runs."""
    script = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["pyaspic"]
    code = "from {0} import {1}; {1}()".format(*script.split(":"))
    command = [sys.executable, "-c", code, *words]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def test_alone_it_lists_every_command():
    sources = [*ROOT.glob("pipelines/[!_]*.py"), *ROOT.glob("pipelines/*/__main__.py")]
    runnable = [path for path in sources if 'if __name__ == "__main__"' in path.read_text()]
    names = {path.relative_to(ROOT).parts[1].removesuffix(".py") for path in runnable}
    assert set(re.findall(r"^  (\w+)  +\w", pyaspic().stdout, re.MULTILINE)) == names


def test_a_misspelt_command_gets_the_nearest():
    job = pyaspic("evidnce", "--model", "NI")
    assert job.returncode == 1 and job.stderr.startswith(
        "error: unknown command 'evidnce'; did you mean evidence"
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_each_module_runs_and_gives_its_help_without_the_slowest_libraries(name):
    command = [sys.executable, "-X", "importtime", "-m", f"pipelines.{name}", "--help"]
    job = subprocess.run(command, capture_output=True, encoding="utf-8")
    imported = set(re.findall(r"\| +(\w+)$", job.stderr, re.MULTILINE))
    assert job.stdout.startswith(f"usage: pyaspic {name} ") and "Warning" not in job.stderr
    assert "argparse" in imported and not imported & {"camb", "cobaya", "emcee", "keras", "pandas"}


@pytest.mark.parametrize("words", [["--help"], ["evidence", "--help"]])
def test_the_first_help_that_a_user_reads_needs_no_numpy(words):
    job = pyaspic(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert job.stdout.startswith("usage: pyaspic ") and "argparse" in job.stderr and "numpy" not in job.stderr


def test_accents_and_greek_in_an_ascii_locale(tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | ASCII_LOCALE}
    (tmp_path / "Kähler.toml").write_bytes((ROOT / "tests/models/fixtures/title-accent.toml").read_bytes())
    job = pyaspic("check", "--model", "Kähler.toml", "--output", "é.png", **options)
    assert job.stdout.startswith("Kähler: Kähler moduli") and "saved as é.png" in job.stdout, job.stderr
    job = pyaspic("check", "--potential", "φ^α", "--field=0:inf", "--prior", "α=1", "--no-figure", **options)
    assert "alpha = 1" in job.stdout, job.stderr
