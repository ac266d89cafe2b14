"""The ``pyaspic`` command: ``pyaspic NAME ...`` runs ``python -m pipelines.NAME ...``."""

import runpy
import sys

from pipelines.command import COMMANDS
from pipelines.runtime.errors import unknown_name


def overview() -> str:
    """Return the list of the commands, one to a line."""
    width = max(map(len, COMMANDS))
    return "\n".join(
        [
            "usage: pyaspic COMMAND [OPTIONS]",
            "",
            *(f"  {name:{width}}  {purpose}" for name, purpose in COMMANDS.items()),
            "",
            "pyaspic COMMAND --help gives the options of a command. To begin: pyaspic evidence --model NI",
        ]
    )


def main() -> None:
    """Run the command that the first argument names, or list them all."""
    typed, *options = sys.argv[1:] or ["help"]
    if typed.lower() == "help" and options:
        typed, options = options[0], ["--help"]
    name = typed.lower()
    if name in ("help", "-h", "--help"):
        print(overview())
    elif name == "--version":
        from importlib.metadata import version  # which takes as long as the rest of a command's help

        print(f"pyaspic {version('pyaspic')}")
    elif name in COMMANDS:
        sys.argv[1:] = options
        runpy.run_module(f"pipelines.{name}", run_name="__main__", alter_sys=True)
    elif name.startswith("-"):
        sys.exit(f"error: a command goes before {typed}, as in: pyaspic evidence --model NI")
    else:
        sys.exit(f"error: {unknown_name('command', typed, COMMANDS)}")


if __name__ == "__main__":
    main()
