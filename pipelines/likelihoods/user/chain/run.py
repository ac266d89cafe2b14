"""The files of one run of another sampler, and what they say about its columns, priors and settings.

GetDist's own loader is not used: it builds arbitrary Python objects from a chain's YAML file, and
unpickles a cache.
"""

import ast
import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from pipelines.likelihoods.user.description import parameter_called
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.text import read_text

Limits = dict[str, tuple[float, float]]

DESCRIPTIONS = (".updated.yaml", ".paramnames")
#: Cobaya's samplers, by whether they are nested ones.
IS_NESTED = {"mcmc": False} | dict.fromkeys(
    ("polychord", "multinest", "ultranest", "dynesty", "nautilus"), True
)
#: MontePython names a chain DATE_STEPS__NUMBER.txt, and its columns in DATE_STEPS_.paramnames.
_MONTEPYTHON_CHAIN = re.compile(r"(.+_)_\d+\.txt")


@dataclass(frozen=True)
class Description:
    """The layout of a run's chains.

    Attributes
    ----------
    writer
        "Cobaya", "MontePython", "PolyChord", "MultiNest", or "GetDist" for any other.
    names
        The columns after the first two. Cobaya's are in each chain's header instead.
    sampled
        The parameters that are not derived, or None if the files do not say.
    labels
        The parameters' labels, in LaTeX.
    limits
        The ends of their priors where these are known, infinite on an open side.
    priors
        The priors that the files state, as Cobaya writes them.
    joint_priors
        By its name, the text of each further prior, which may involve several parameters.
    nuisance
        The parameters that, according to the files, do not reach the code that computes the spectra.
    settings
        The fixed parameters and the options of that code, as (name, text).
    scales
        The factors that take columns to physical values.
    nested
        Whether a nested sampler wrote the chains, so that they have no burn-in. None if unknown.
    temperature
        The samples follow the posterior to the power 1 / `temperature`.
    """

    writer: str
    names: list[str]
    sampled: list[str] | None
    labels: dict[str, str]
    limits: Limits
    priors: dict[str, dict[str, str]] = field(default_factory=dict)
    joint_priors: dict[str, str] = field(default_factory=dict)
    nuisance: frozenset[str] = frozenset()
    settings: list[tuple[str, str]] = field(default_factory=list)
    scales: dict[str, float] = field(default_factory=dict)
    nested: bool | None = None
    temperature: float = 1.0


def root_of(named: str | Path) -> Path:
    """Return the common root of chains, given that, one of their files, or a folder with one run.

    The root of a MontePython run whose chains carry several dates is its folder.
    """
    path = Path(named).expanduser()
    if path.name and _is_described(path):
        return path
    if not path.is_dir():
        if path.is_file() and has_several_dates(path.parent):
            return path.parent
        stem = re.sub(r"\.(txt|paramnames|ranges|(updated|input)\.yaml)$", "", path.name)
        roots = [path.parent / name for name in (stem, re.sub(r"[._]\d+$", "", stem)) if name]
        return next(filter(_is_described, roots), path) if stem != path.name else path
    roots = sorted(
        {
            path / file.name.removesuffix(ending)
            for ending in DESCRIPTIONS
            for file in path.glob(f"?*{ending}")
        }
    )
    if not roots or has_several_dates(path):
        return path.resolve()
    if len(roots) > 1:
        raise PipelineError(f"{path} holds several runs; name one of {', '.join(map(str, roots))}")
    return roots[0]


def is_root(root: Path) -> bool:
    """Return whether there is a description of chains with this root."""
    return (bool(root.name) and _is_described(root)) or has_several_dates(root)


def find_run(root: Path) -> tuple[Description, list[Path]]:
    """Return the description of the chains at `root`, and their files."""
    if not is_root(root):
        if root.name:
            _chain_files(root, "GetDist")  # if they are missing too, that is the better message
        raise PipelineError(
            f"neither {root}.paramnames nor {root}.updated.yaml exists; put it beside the chains"
        )
    if not _is_described(root):
        return _describe_folder(root), _montepython_chains(root)
    description = _describe(root)
    return description, _chain_files(root, description.writer)


def parse_number(text: str) -> float:
    """Return a number as YAML, Python or Fortran writes it, or NaN."""
    try:
        return float(text.lower().replace(".inf", "inf").replace("d", "e"))
    except ValueError:
        return math.nan


def _beside(root: Path, ending: str) -> Path:
    return root.with_name(root.name + ending)


def _is_described(root: Path) -> bool:
    return any(_beside(root, ending).is_file() for ending in DESCRIPTIONS)


def _montepython_chains(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*.txt")) if _MONTEPYTHON_CHAIN.fullmatch(path.name)]


def has_several_dates(folder: Path) -> bool:
    """Return whether a folder holds a MontePython run whose chains have no common root."""
    chains = _montepython_chains(folder) if (folder / "log.param").is_file() else []
    return len({_MONTEPYTHON_CHAIN.sub(r"\1", path.name) for path in chains}) > 1


def _chain_files(root: Path, writer: str) -> list[Path]:
    """Return ``ROOT.1.txt`` and so on, or ``ROOT_1.txt`` and so on, or ``ROOT.txt``.

    A numbered file that has a description of its own is another run.
    """
    texts = [path for path in sorted(root.parent.glob("*.txt")) if path.name.startswith(root.name)]
    texts = [path for path in texts if path.stem == root.name or not _is_described(path.with_suffix(""))]
    endings = ("",) if writer in ("PolyChord", "MultiNest") else (r"\.\d+", r"_\d+", "")
    found = [[path for path in texts if re.fullmatch(end, path.stem[len(root.name) :])] for end in endings]
    kinds = list(filter(None, found))
    if not kinds:
        raise PipelineError(
            f"there are no chains {root}.txt, {root}_1.txt or {root}.1.txt; give their common root"
        )
    if len(kinds) > 1 and not (found[0] and writer == "Cobaya"):
        raise PipelineError(
            f"both {kinds[0][0]} and {kinds[1][0]} could be chains of {root}; move away those of another run"
        )
    return kinds[0]


def _describe(root: Path) -> Description:
    if _beside(root, ".updated.yaml").is_file():
        return _cobaya(_beside(root, ".updated.yaml"))
    plain = _getdist(root)
    if _beside(root, ".stats").is_file() or _beside(root, "_dead-birth.txt").is_file():
        return replace(plain, writer="PolyChord", nested=True)
    if any(_beside(root, ending).is_file() for ending in ("stats.dat", "ev.dat", "phys_live.points")):
        return replace(plain, writer="MultiNest", nested=True)
    if root.with_name("log.param").is_file():
        return _montepython(root.with_name("log.param"), plain)
    if root.name.endswith("_") and plain.sampled == plain.names:
        return replace(plain, sampled=None)  # it may be MontePython's, which does not star derived columns
    return plain


def _describe_folder(folder: Path) -> Description:
    """Describe a MontePython run, which need not have named its columns again at every date."""
    paths = sorted(folder.glob("*_.paramnames"))
    descriptions = [_describe(path.with_suffix("")) for path in paths]
    if not descriptions:
        raise PipelineError(f"{folder} holds no DATE_STEPS_.paramnames; put it beside the chains")
    for path, description in zip(paths, descriptions, strict=True):
        if description.names != descriptions[0].names:
            raise PipelineError(f"{paths[0]} and {path} name different columns; keep the files of one run")
    return descriptions[0]


def _getdist(root: Path) -> Description:
    """Read ``ROOT.paramnames``, ``ROOT.ranges``, and the settings of CosmoMC and GetDist."""
    lines = _words(_beside(root, ".paramnames"))
    labels = {name.removesuffix("*"): " ".join(label) for name, *label in lines}
    if len(labels) < len(lines):
        raise PipelineError(f"{root}.paramnames has a name twice; give each column one line")
    sampled = [name for name, *_ in lines if not name.endswith("*")]
    limits, ini = _ranges(_beside(root, ".ranges")), _ini(_beside(root, ".inputparams"))
    # GetDist's record of the temperature follows any cooling.
    temperature = (ini | _ini(_beside(root, ".properties.ini"))).get("temperature", "1")
    if math.isnan(parse_number(temperature)):
        raise PipelineError(f"the chains {root} have the temperature {temperature}; write it as a number")
    settings = [(name, repr(low)) for name, (low, high) in limits.items() if low == high]
    priors, joint_priors = {}, {}
    for key, text in ini.items():
        kind, _, name = key.removesuffix("]").partition("[")
        if kind == "prior":
            mean, sigma, *_ = *text.split(), ""
            priors[name] = {"dist": "norm", "loc": mean, "scale": sigma}
        elif kind == "linear_combination":
            joint_priors[name] = text
        elif not name or (kind == "param" and name not in labels):
            settings.append((name or key, text.split()[0]))
    return Description(
        "GetDist",
        list(labels),
        sampled,
        labels,
        limits,
        priors,
        joint_priors,
        settings=settings,
        temperature=parse_number(temperature),
    )


def _lines(path: Path) -> list[str]:
    """Return the lines of a file without their comments, and none if it is absent."""
    lines = read_text(path).splitlines() if path.is_file() else []
    return [kept for line in lines if (kept := line.partition("#")[0].strip())]


def _words(path: Path) -> list[list[str]]:
    return [line.split() for line in _lines(path)]


def _ini(path: Path) -> dict[str, str]:
    pairs = (map(str.strip, line.partition("=")[::2]) for line in _lines(path))
    return {key if "[" in key else key.lower(): text for key, text in pairs if text}


def _ranges(path: Path) -> Limits:
    limits = {}
    for name, *ends in _words(path):
        low, high = (
            open_end if end.upper() in ("N", "NONE") else parse_number(end)
            for end, open_end in zip([*ends, "", ""], (-math.inf, math.inf), strict=False)
        )
        if math.isnan(low) or math.isnan(high):
            raise PipelineError(
                f"{path} gives no two limits for {name}; write them as in: {name} 0.5 1.5, with N for none"
            )
        limits[name] = (low, high)
    return limits


def _montepython(path: Path, plain: Description) -> Description:
    """Read ``data.parameters['name'] = [start, low, high, step, scale, role]``, without running the file."""
    entries, arguments = dict[str, str](), dict[str, str]()
    for line in _lines(path):  # as in Python, the last assignment holds
        if match := re.match(r"""data\.parameters\[\s*['"](.+?)['"]\s*\]\s*=\s*(\[.*\])""", line):
            entries[match[1].replace("*", "")] = match[2]
        elif line.startswith("data.cosmo_arguments"):
            arguments |= dict(re.findall(r"""['"](\w+)['"]\s*(?:\]\s*=|:)\s*['"]?([^,}'"]*)""", line))
    sampled, limits, scales, nuisance = [], {}, {}, set()
    for name in plain.names:
        try:
            _, low, high, _, scale, role = ast.literal_eval(entries.pop(name.replace("*", "")))[:6]
            scales[name] = float(scale)
            # The whole number -1 means no limit, and -1.0 is one.
            low, high = (
                open_end if end is None or repr(end) == "-1" else end * scales[name]
                for end, open_end in ((low, -math.inf), (high, math.inf))
            )
        except (KeyError, SyntaxError, TypeError, ValueError, OverflowError, MemoryError) as error:
            raise PipelineError(
                f"{path} has no entry of plain numbers for the column {name}; give the log.param of this run"
            ) from error
        arguments.pop(name, None)  # its starting value
        if role not in ("derived", "derived_lkl"):
            sampled.append(name)
            limits[name] = (low, high)
        if role == "nuisance":
            nuisance.add(name)
    for name, entry in entries.items():  # those that are no column are fixed
        cells = [cell.strip(" '\"") for cell in entry[1:-1].split(",")]
        if cells[5:6] == ["cosmo"]:
            value = parse_number(cells[0]) * parse_number(cells[4])
            arguments[name] = entry if math.isnan(value) else repr(value)
    return replace(
        plain,
        writer="MontePython",
        sampled=sampled,
        # A label shows the factor by which its column is scaled.
        labels={name: re.sub(r"^\$?10\^\{[-+]?\d+\}", "", label) for name, label in plain.labels.items()},
        limits=plain.limits | limits,
        nuisance=frozenset(nuisance),
        settings=[(name, text.strip()) for name, text in arguments.items() if text.strip() != "None"],
        scales=scales,
    )


class _TextLoader(yaml.BaseLoader):
    """Builds only text, lists, dicts and None."""

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and node.value.lower() in ("", "~", "null") else node.value


def _cobaya(path: Path) -> Description:
    try:
        return _cobaya_info(yaml.load(read_text(path), _TextLoader))
    except PipelineError:
        raise
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise PipelineError(f"{path} does not describe chains; give the file as Cobaya wrote it") from error


def _cobaya_info(info: dict[str, Any]) -> Description:
    params = {name: _entry(entry) for name, entry in info["params"].items()}
    priors = {name: _prior(entry["prior"]) for name, entry in params.items() if entry.get("prior")}
    values = _texts({name: entry.get("value") for name, entry in params.items()})
    theories, likelihoods, samplers = (_block(info.get(key)) for key in ("theory", "likelihood", "sampler"))
    arguments = [item for theory in theories.values() for item in _texts(theory.get("extra_args")).items()]
    # Cobaya's post cools a chain.
    temperatures = [each.get("temperature") or 1 for each in samplers.values() if not info.get("post")]
    is_nested = {IS_NESTED.get(name.rpartition(".")[2].lower()) for name in samplers}
    return Description(
        "Cobaya",
        [],
        list(priors),
        _texts({name: entry.get("latex") for name, entry in params.items()}),
        {name: limits for name, prior in priors.items() if (limits := _limits(prior))},
        priors,
        # The text of a prior that was a Python function is not saved.
        {name: _texts(info["prior"]).get(name, "") for name in info.get("prior") or {}},
        _cobaya_nuisance(list(theories.values()), list(likelihoods.values()), values),
        [*values.items(), *arguments],
        nested=is_nested.pop() if len(is_nested) == 1 else None,
        temperature=max(map(float, temperatures), default=1.0),
    )


def _cobaya_nuisance(theories: list[dict], likelihoods: list[dict], values: dict[str, str]) -> frozenset[str]:
    """Return the parameters that go only to components which do not take n_s, if some theory takes it."""
    inputs = [set(component.get("input_params") or ()) for component in (*theories, *likelihoods)]
    takes_tilt = ["n_s" in map(parameter_called, names) for names in inputs]
    if not any(takes_tilt[: len(theories)]):
        return frozenset()
    primordial = set[str]().union(*(names for names, takes in zip(inputs, takes_tilt, strict=True) if takes))
    while (
        feeding := set(re.findall(r"\w+", " ".join(values.get(name, "") for name in primordial))) - primordial
    ):
        primordial |= feeding
    return frozenset(set().union(*inputs) - primordial)


def _entry(entry: Any) -> dict[str, Any]:
    """Expand the short forms of a parameter: a value, or a list that begins with its limits."""
    if isinstance(entry, list):
        return {"prior": entry[:2]}
    return entry if isinstance(entry, dict) else {"value": entry}


def _prior(prior: Any) -> dict[str, str]:
    return _texts(dict(zip(("min", "max"), prior, strict=True)) if isinstance(prior, list) else prior)


def _limits(prior: dict[str, str]) -> tuple[float, float] | None:
    if {"min", "max"} <= prior.keys():
        return parse_number(prior["min"]), parse_number(prior["max"])
    if prior.get("dist", "uniform") == "uniform" and {"loc", "scale"} <= prior.keys():
        return parse_number(prior["loc"]), parse_number(prior["loc"]) + parse_number(prior["scale"])
    return None


def _block(block: Any) -> dict[str, dict[str, Any]]:
    """Return the options of each component in a block, which may be null or a bare name."""
    entries = block if isinstance(block, dict) else {block: None} if isinstance(block, str) else {}
    return {name: options if isinstance(options, dict) else {} for name, options in entries.items()}


def _texts(mapping: Any) -> dict[str, str]:
    return {str(key): value for key, value in (mapping or {}).items() if isinstance(value, str)}
