"""Cobaya's likelihoods as our data: their names, their options, and the sky that each is known to cover.

Options are typed after the name or kept in a file. Either way they become part of the data's name, as JSON,
so that a result records them. Nothing here imports the likelihood's package.
"""

import json
import re
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import Any

import yaml

from pipelines.likelihoods.user.description import sky_labels
from pipelines.runtime.errors import PipelineError, import_extra, unknown_name
from pipelines.runtime.text import read_text

SUFFIXES = (".yaml", ".yml")
#: Cobaya would run the text of these options as Python, or load code from where they point.
CODE = ("external", "class", "python_path", "prior")
#: The options that we read ourselves, and do not pass to the likelihood.
OUR_OPTIONS = ("params", "sky")
#: The keys of a parameter that only Cobaya's samplers and plots read.
HINTS = {"ref", "proposal", "latex", "renames"}
EXAMPLE = "NAME{option: value, params: {A: {prior: {min: 0, max: 2}}}}"


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, and refuses a key that is given twice, as Cobaya does."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.YAMLError("a key is given twice")
        return mapping


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+0123456789.")
)


def likelihood_name(typed: str, others: Iterable[str]) -> str:
    """Return Cobaya's spelling of a likelihood, which may be another package's, with any options.

    `others` are further names to offer if there is none.
    """
    built_in = _built_in()
    name, options = split_options(typed)
    if name.lower() in built_in:
        return _with_options(built_in[name.lower()], options)
    package = name.partition(".")[0]
    if all(word.isidentifier() for word in name.split(".")) and find_spec(package):
        return _with_options(name, options)
    if package in {"candl", *_known()["classes"]} - {each.split(".")[0] for each in built_in.values()}:
        raise PipelineError(f"{name} needs the package {package}; install it with pip")
    raise unknown_name("data set", name, [*others, *built_in.values()])


def is_built_in(spelling: str) -> bool:
    """Return whether a likelihood comes with Cobaya, and has no option that could point to other code."""
    name, options = split_options(spelling)
    return name in _built_in().values() and options.keys() <= set(OUR_OPTIONS)


def is_known_package(name: str) -> bool:
    """Return whether `name` is a package of likelihoods, which needs neither a dot nor ``cobaya:``."""
    return name.lower() in _known()["classes"]


def split_options(typed: str) -> tuple[str, dict[str, Any]]:
    """Return the name and the options in ``NAME{...}``, or in a Cobaya input file with one likelihood."""
    name, brace, rest = typed.partition("{")
    if brace:
        options = _load(brace + rest, f"the options of {name}")
    elif typed.lower().endswith(SUFFIXES):
        name, options = _from_file(typed)
    else:
        return typed, {}
    if not isinstance(options, dict) or not isinstance(options.get("params", {}), dict):
        raise PipelineError(f"the options of {name} must be a mapping, as in {EXAMPLE}")
    if refused := [key for key in CODE if key in options]:
        raise PipelineError(
            f"the option {refused[0]} would have Cobaya run code; name the likelihood's class"
        )
    if not isinstance(options.get("sky", []), list | str):
        raise PipelineError(f"the option sky of {name} must be a list, as in sky: [TE, lensing] or sky: []")
    if "params" in options:
        options["params"] = {key: _parameter(key, entry) for key, entry in options["params"].items()}
    return name.strip(), options


def known_sky(classes: Iterable[str], options: dict[str, Any], title: str = "") -> set[str] | None:
    """Return the labels of `DataSet.sky` that a likelihood covers, or None if it is not known.

    Parameters
    ----------
    classes
        Its dotted name, and then those of its base classes, if it has been loaded.
    options
        The user's `sky` among them holds. Otherwise they say which data a class for many data sets reads.
    title
        The name that a candl data set gives itself.
    """
    if "sky" in options:
        return set(sky_labels(options["sky"]))
    for name in classes:
        package, *within = name.lower().removeprefix("cobaya.likelihoods.").split(".")
        if package == "candl":
            return {"lensing"} if options.get("lensing") is True else _candl_sky(options, title)
        if package == "muse3glike" and options.get("components") == ["ϕϕ"]:
            return {"lensing"}
        entries = _known()["classes"].get(package, {})
        if labels := entries.get(within[-1] if within else "") or entries.get("all"):
            return set(labels)
    return None


def _candl_sky(options: dict[str, Any], title: str) -> set[str] | None:
    """Look a data set up by its title, or by its name in ``PACKAGE.NAME`` or ``FOLDER/NAME.yaml``."""
    path = PurePath(str(options.get("data_set_file", "")))
    name = path.stem if path.suffix in (*SUFFIXES, ".clik") else path.suffix[1:]
    found = [entry["sky"] for entry in _known()["candl"] if {name, title} & set(entry["names"])]
    return set().union(*found) if found else None


@cache
def _known() -> dict[str, Any]:
    return tomllib.loads(read_text(Path(__file__).with_name("known_likelihoods.toml")))


@cache
def _built_in() -> dict[str, str]:
    import_extra("cobaya", "cobaya")
    from cobaya.tools import get_available_internal_class_names

    return {name.lower(): name for name in get_available_internal_class_names("likelihood")}


def _with_options(name: str, options: dict[str, Any]) -> str:
    """Return the one spelling of a name with options. It has no +, so that a sum is split at every one."""
    if not options:
        return name
    try:
        text = json.dumps(options, sort_keys=True, allow_nan=False)
    except (TypeError, ValueError):
        raise PipelineError(f"the options of {name} may hold only text, finite numbers and lists") from None
    return name + re.sub(r'"(?:\\.|[^"])*"|\+', lambda found: _without_plus(found[0]), text)


def _without_plus(token: str) -> str:
    """Escape a plus in JSON text, and drop that of an exponent."""
    return "" if token == "+" else token.replace("+", "\\u002b")


def _from_file(path: str) -> tuple[str, Any]:
    try:
        document = _load(read_text(path), path)
    except OSError as error:
        raise PipelineError(f"cannot read {path}: {error.strerror}") from error
    likelihoods = document.get("likelihood") if isinstance(document, dict) else None
    if (
        not isinstance(likelihoods, dict)
        or len(likelihoods) != 1
        or document.keys() - {"likelihood", "params"}
    ):
        raise PipelineError(f"{path} must have a block likelihood with one entry, and at most a block params")
    ((name, options),) = likelihoods.items()
    if isinstance(options := options or {}, dict):
        name = options.pop("class", name)
        blocks = [block for block in (options.pop("params", None), document.get("params")) if block]
        if not all(isinstance(block, dict) for block in blocks):
            raise PipelineError(f"params in {path} must be a mapping, as in {EXAMPLE}")
        if blocks:  # as in Cobaya, the file's own block overrides the likelihood's
            options["params"] = {key: entry for block in blocks for key, entry in block.items()}
    return str(name), options


def _load(text: str, what: str) -> Any:
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, _Loader)):
            raise yaml.YAMLError("write out what * refers to")
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = getattr(error, "problem", error)
        raise PipelineError(f"cannot read {what} ({cause}); write {EXAMPLE}") from None


def _parameter(name: str, entry: Any) -> Any:
    """Return a parameter's value or prior, without its `HINTS`."""
    if isinstance(entry, dict):
        entry = {key: value for key, value in entry.items() if key not in HINTS}
    try:
        match entry:
            case {"prior": dict(prior)} if len(entry) == 1:
                return {"prior": {key: x if key == "dist" else float(x) for key, x in prior.items()}}
            case {"prior": [low, high]} if len(entry) == 1:
                return {"prior": {"min": float(low), "max": float(high)}}
            case {"value": value} if len(entry) == 1:
                return float(value)
        return float(entry)
    except (TypeError, ValueError, OverflowError):
        raise PipelineError(
            f"the parameter {name} needs a number or a prior, and nothing else but "
            f"{', '.join(sorted(HINTS))}, as in {EXAMPLE}"
        ) from None
