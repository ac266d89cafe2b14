"""Sphinx's settings for the manual. Build it with: sphinx-build docs build/manual"""

import re
from typing import Any

project = "pyaspic"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "pyaspic"
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_default_options = {"members": True, "imported-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_ivar = True


def _examples_as_code(app: Any, kind: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Show the examples in a command's docstring, which is also its ``--help``, as a literal block."""
    if kind == "module":
        lines[:] = re.sub(r"(?m)^e(xamples?):$", r"E\1::\n", "\n".join(lines)).split("\n")


def setup(app: Any) -> None:
    """Connect that to Sphinx, ahead of Napoleon."""
    app.connect("autodoc-process-docstring", _examples_as_code, priority=400)
