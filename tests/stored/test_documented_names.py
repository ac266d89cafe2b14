"""Every name that the manual of release 0.2.0 shows is still there, and takes the arguments that it took.

A line leaves api.txt only together with an upgrade step in the changelog.
"""

import inspect
import pkgutil
from pathlib import Path

DOCUMENTED = Path(__file__).with_name("0.2.0") / "api.txt"


def missing(name, *arguments):
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return [name]
    taken = inspect.signature(found).parameters if arguments else ()
    return [f"{name}({argument})" for argument in arguments if argument not in taken]


def test_no_documented_name_or_argument_is_gone():
    lines = DOCUMENTED.read_text().splitlines()
    assert len(lines) > 200 and missing("pipelines.evidence:evidence", "absent")
    assert [gone for line in lines for gone in missing(*line.split())] == []
