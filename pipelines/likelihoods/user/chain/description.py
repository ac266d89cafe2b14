"""What the files beside a chain say about its columns, its priors and its sampler."""

import ast
import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from pipelines.likelihoods.user.chain.files import beside
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.text import read_text

Limits = dict[str, tuple[float, float]]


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
    limits
        The ends of their priors where these are known, infinite on an open side.
    scales
        The factors that take columns to physical values.
    nested
        Whether a nested sampler wrote the chains, so that they have no burn-in. None if unknown.
    temperature
        The samples follow the posterior to the power 1 / `temperature`.
    info
        Cobaya's whole description, with every value as text.
    """

    writer: str
    names: list[str]
    sampled: list[str] | None
    limits: Limits = field(default_factory=dict)
    scales: dict[str, float] = field(default_factory=dict)
    nested: bool | None = None
    temperature: float = 1.0
    info: dict[str, Any] = field(default_factory=dict)


def describe(root: Path) -> Description | None:
    """Return the description of the chains at `root`, or None if they have none."""
    if beside(root, ".updated.yaml").is_file():
        return _cobaya(beside(root, ".updated.yaml"))
    if not beside(root, ".paramnames").is_file():
        return None
    starred = [words[0] for words in _words(beside(root, ".paramnames"))]
    names = [name.removesuffix("*") for name in starred]
    if len(set(names)) < len(names):
        raise PipelineError(f"{root}.paramnames has a name twice; give each column one line")
    sampled = [name for name in starred if not name.endswith("*")]
    plain = Description(
        "GetDist", names, sampled, _ranges(beside(root, ".ranges")), temperature=_temperature(root)
    )
    if beside(root, ".stats").is_file() or beside(root, "_dead-birth.txt").is_file():
        return replace(plain, writer="PolyChord", nested=True)
    if any(beside(root, ending).is_file() for ending in ("stats.dat", "ev.dat", "phys_live.points")):
        return replace(plain, writer="MultiNest", nested=True)
    if root.name.endswith("_") or root.with_name("log.param").is_file():
        return _montepython(root.with_name("log.param"), replace(plain, writer="MontePython"))
    return plain


def _words(path: Path) -> list[list[str]]:
    lines = (line.strip() for line in read_text(path).splitlines())
    return [line.split() for line in lines if line and not line.startswith("#")]


def _ranges(path: Path) -> Limits:
    limits = {}
    for name, *ends in _words(path) if path.is_file() else ():
        try:
            low, high = (math.nan if end.upper() in ("N", "NONE") else float(end) for end in ends[:2])
        except ValueError:
            raise PipelineError(
                f"{path} gives no two limits for {name}; write them as in: {name} 0.5 1.5, with N for none"
            ) from None
        limits[name] = (-math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high)
    return limits


def _temperature(root: Path) -> float:
    """Return GetDist's record of it, which follows any cooling, or else CosmoMC's setting."""
    for path in (beside(root, ending) for ending in (".properties.ini", ".inputparams")):
        text = read_text(path) if path.is_file() else ""
        if match := re.search(r"^\s*temperature[ \t]*=[ \t]*([^\s#]+)", text, re.I | re.M):
            try:
                return float(match[1].lower().replace("d", "e"))
            except ValueError:
                raise PipelineError(f"{path} has the temperature {match[1]}; write it as a number") from None
    return 1.0


def _montepython(path: Path, plain: Description) -> Description:
    """Read ``data.parameters['name'] = [start, low, high, step, scale, role]``, without running the file."""
    if not path.is_file():  # MontePython does not star derived columns, so any star is the user's
        return plain if plain.sampled != plain.names else replace(plain, sampled=None)
    pattern = r"""^\s*data\.parameters\[\s*['"](.+?)['"]\s*\]\s*=\s*(\[.*?\])"""
    entries = {name.replace("*", ""): entry for name, entry in re.findall(pattern, read_text(path), re.M)}
    sampled, limits, scales = [], {}, {}
    for name in plain.names:
        try:
            _, low, high, _, scale, role = ast.literal_eval(entries[name.replace("*", "")])[:6]
            scales[name] = float(scale)
            # The whole number -1 means no limit, and -1.0 is one.
            low, high = (
                open_end if end is None or repr(end) == "-1" else end * scales[name]
                for end, open_end in ((low, -math.inf), (high, math.inf))
            )
        except (KeyError, SyntaxError, TypeError, ValueError) as error:
            raise PipelineError(
                f"{path} has no entry of plain numbers for the column {name}; give the log.param of this run"
            ) from error
        if not str(role).startswith("derived"):
            sampled.append(name)
            limits[name] = (low, high)
    return replace(plain, sampled=sampled, limits=plain.limits | limits, scales=scales)


def _cobaya(path: Path) -> Description:
    try:
        info = yaml.load(read_text(path), yaml.BaseLoader)  # this loader builds only text, lists and dicts
        entries = {name: entry for name, entry in info["params"].items() if isinstance(entry, dict)}
        priors = {name: entry["prior"] for name, entry in entries.items() if "prior" in entry}
        limits = {
            name: (_number(prior["min"]), _number(prior["max"]))
            for name, prior in priors.items()
            if isinstance(prior, dict) and {"min", "max"} <= prior.keys()
        }
        samplers = info.get("sampler") or {}
        options = [entry for entry in samplers.values() if isinstance(entry, dict) and "post" not in info]
        temperature = max((float(entry.get("temperature", 1)) for entry in options), default=1.0)
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise PipelineError(f"{path} does not describe chains; give the file as Cobaya wrote it") from error
    sampler = " ".join(samplers).lower()
    nested = True if re.search("chord|nest|nautilus", sampler) else False if "mcmc" in sampler else None
    return Description("Cobaya", [], list(priors), limits, nested=nested, temperature=temperature, info=info)


def _number(text: str) -> float:
    return float(text.replace(".inf", "inf"))
