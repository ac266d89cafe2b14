import subprocess
import sys

import pytest


@pytest.fixture
def run():
    """Return a function that runs a command, and gives all that it printed as one line."""

    def printed(*words):
        job = subprocess.run(
            [sys.executable, "-m", "pipelines", *map(str, words)], capture_output=True, text=True
        )
        return " ".join((job.stdout + job.stderr).split())

    return printed
