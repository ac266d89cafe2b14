"""Which columns of a chain are n_s, alpha_s and r, at which scale they are defined, and under which prior.

Every sampled column must be known by its name, by the role that the run's files give it, or by the user's
word. Any other might be primordial, and a likelihood must not be averaged over what a model fixes.
"""

import json
import re
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from emulator.channels import PIVOT
from pipelines.likelihoods.user.chain.reading import Chains
from pipelines.likelihoods.user.chain.run import parse_number
from pipelines.likelihoods.user.description import parameter_called, plain_name
from pipelines.runtime.errors import PipelineError, unknown_name
from pipelines.runtime.text import read_text
from pyaspic import InputError
from pyaspic.formula import parse

SHAPE = ("r", "n_s", "alpha_s")
#: The customary endings of a name that leave out the decimal point of its scale, as in CosmoMC's r02.
SHORT_PIVOTS = {"05": 0.05, "005": 0.05, "02": 0.002, "002": 0.002, "0002": 0.002, "bb": 0.01}
#: Labels, as `plain_name` spells them, that agree with a parameter's name but would not identify it alone.
LOOSE_LABELS = {"n_s": ("n",), "alpha_s": ("alpha", "dnsdlogk", "dndlogk"), "r": ("rcmb",)}
#: The settings of CAMB, CosmoMC and CLASS for each pivot. A later group holds if the earlier ones are absent.
PIVOT_KEYS: dict[str, list[tuple[str, ...]]] = {
    "n_s": [("pivot_scalar", "k_pivot", "pivot_k")],
    "r": [("pivot_tensor", "tensor_pivot_k"), ("k_pivot", "pivot_k")],
}
#: Two columns count as proportional if what a straight line leaves is below this share of their spread.
LINEAR = 1e-3
#: Higher orders in slow roll, and another pivot, change n_t = -r/8 by less than this share.
CONSISTENCY = 0.3
EXAMPLE = "chain:ROOT{alpha_s: COLUMN, nuisance: [COLUMN, COLUMN]}"


class Meaning(NamedTuple):
    """One of `SHAPE`, and the k in 1/Mpc at which it is defined, if the spelling gives that."""

    parameter: str
    pivot: float | None


@dataclass(frozen=True)
class Choices:
    """What the user says of a chain's columns: the spelling to read each one as, and the nuisance ones."""

    read_as: tuple[tuple[str, str], ...] = ()
    nuisance: tuple[str, ...] = ()

    def __str__(self) -> str:
        options = {**dict(self.read_as), **({"nuisance": self.nuisance} if self.nuisance else {})}
        return json.dumps(options, sort_keys=True, ensure_ascii=False) if options else ""


@dataclass(frozen=True)
class Reading:
    """What was understood of a chain's columns.

    Attributes
    ----------
    columns
        The chain's names of r, n_s and, if it varies, alpha_s.
    pivots
        For n_s and r, the k in 1/Mpc and where that is stated.
    marginalised
        The other parameters that it samples.
    """

    columns: dict[str, str]
    pivots: dict[str, tuple[float, str]]
    marginalised: list[str]

    def __str__(self) -> str:
        scales = {ours: f", at k = {k:g}/Mpc ({source})" for ours, (k, source) in self.pivots.items()}
        parts = [f"{ours} is {name}{scales.get(ours, '')}" for ours, name in self.columns.items()]
        if self.marginalised:
            parts.append(f"it is marginalised over {', '.join(self.marginalised)}")
        return f"Columns of the chain: {'; '.join(parts)}."


def split_choices(named: str) -> tuple[str, Choices]:
    """Return the path and the choices in ``ROOT{alpha_s: COLUMN, nuisance: [COLUMN]}``."""
    start = re.search(r"\{[^{}/]*:", named) if named.endswith("}") else None
    if start is None:
        return named, Choices()
    path, text = named[: start.start()].strip(), named[start.start() :]
    try:
        pairs = [(key.value, value) for key, value in yaml.compose(text, yaml.BaseLoader).value]
        listed = [value for key, value in pairs if key == "nuisance"]
        nuisance = [each.value for x in listed for each in (x.value if x.id == "sequence" else [x])]
        read_as = [(key, value.value) for key, value in pairs if key != "nuisance"]
        if not all(isinstance(word, str) for word in [*nuisance, *(x for pair in read_as for x in pair)]):
            raise TypeError
    except (yaml.YAMLError, TypeError, ValueError, RecursionError):
        raise PipelineError(f"cannot read {text}; write {EXAMPLE}") from None
    parameters = [meaning.parameter for key, _ in read_as if (meaning := _meaning(key))]
    columns = [*(name for _, name in read_as), *set(nuisance)]
    if len(set(parameters)) < len(read_as) or len(set(columns)) < len(columns):
        raise PipelineError(
            f"{text} may name each column once, under n_s, alpha_s, r (or r0.002 for another scale) or "
            f"nuisance; write {EXAMPLE}"
        )
    return path, Choices(tuple(sorted(read_as)), tuple(sorted(set(nuisance))))


def understand(chains: Chains, choices: Choices) -> Reading:
    """Return what the columns of a chain are.

    Raises
    ------
    PipelineError
        If n_s or r is missing, if the chain varies what inflation fixes, or if a column is in doubt.
    """
    description = chains.description
    varied = [name for name, x in chains.columns.items() if x.min() != x.max()]
    sampled = [name for name in varied if description.sampled is None or name in description.sampled]
    for name in {name for _, name in choices.read_as} - set(varied):
        raise unknown_name("varying column", name, varied)
    for name in set(choices.nuisance) - {*chains.columns, *dict(description.settings)}:
        raise unknown_name("column", name, chains.columns)
    chosen = {name: meaning for key, name in choices.read_as if (meaning := _meaning(key))}
    meanings = {name: meaning for name in varied if (meaning := _meaning(name))} | chosen
    nuisance = set(choices.nuisance)
    # A toy likelihood may take n_s and r themselves as its nuisance parameters. Then the roles say nothing.
    if not any(meanings[name].parameter != "alpha_s" for name in description.nuisance & meanings.keys()):
        nuisance |= description.nuisance - chosen.keys()
    meanings = {name: meaning for name, meaning in meanings.items() if name not in nuisance}
    columns = _shape_columns(chains, meanings, sampled, chosen)
    labelled = {ours: _labelled_pivot(chains, name, meanings[name], chosen) for ours, name in columns.items()}
    parents = [_parent(chains, name)[0] for name in columns.values()]
    if len(set(parents)) < len(parents):
        raise PipelineError(
            f"the chain {chains.root} derives one of {', '.join(columns.values())} from another; give a "
            "chain that samples each of them"
        )
    pivots = _pivots(
        chains, columns, {ours: meanings[name].pivot for ours, name in columns.items()}, labelled
    )
    others = [name for name in sampled if name not in parents]
    _check_sampled(chains, [name for name in others if name not in nuisance], columns)
    _check_fixed(chains, chains.columns[columns["r"]], nuisance)
    return Reading(columns, pivots, others)


def to_our_pivot(x: dict[str, np.ndarray], scalar: float, tensor: float) -> tuple[dict, np.ndarray]:
    """Return the samples at 0.05/Mpc, and the Jacobian that keeps a flat prior flat. n_t is -r/8."""
    running, shift = x.get("alpha_s", 0.0), np.log(tensor / PIVOT)
    n_s = x["n_s"] - running * np.log(scalar / PIVOT)
    growth = np.exp((x["r"] / 8 + n_s - 1 + running * shift / 2) * shift)
    return x | {"n_s": n_s, "r": x["r"] * growth}, growth * (1 + x["r"] * shift / 8)


def log_prior(chains: Chains, columns: Collection[str]) -> np.ndarray:
    """Return ln of the prior density of `columns` in each row, up to a constant.

    A prior that the files do not state is flat in the parameter that was sampled.

    Raises
    ------
    PipelineError
        If the files show a prior that cannot be divided out.
    """
    total, parents = np.zeros(len(chains.weight)), set(columns)
    for column in columns:
        parent, log_slope = _parent(chains, column)
        total += _stated_prior(chains, parent) + log_slope
        parents.add(parent)
    for name, text in chains.description.joint_priors.items():
        named = set(re.findall(r"\w+", text)) & {*chains.columns, *dict(chains.description.settings)}
        if named and not named & parents:
            continue
        if (
            not named
            or (named & chains.columns.keys()) - parents
            or f"minuslogprior__{name}" not in chains.columns
        ):
            raise PipelineError(
                f"the prior {name} of the chain {chains.root} may tie n_s, alpha_s or r to other parameters, "
                "so it cannot be divided out; give a chain without it"
            )
        total -= chains.columns[f"minuslogprior__{name}"]
    return total


def _meaning(spelling: str) -> Meaning | None:
    """Return what a name or a label such as ``r0p002`` or ``n_{s,0.002}`` stands for, if it is in `SHAPE`."""
    plain = plain_name(re.sub(r"(?<![\d.])0[_p](?=\d)", "0.", spelling))
    match = re.fullmatch(r"(.*?)(?:(?:k\*?=?)?(0?\.\d+)(?:mpc(?:-1)?)?|(\d+|bb))?", plain)
    parameter = parameter_called(match[1]) if match else None
    if match is None or parameter not in SHAPE:
        return None
    pivot = float(match[2]) if match[2] else SHORT_PIVOTS.get(match[3])
    return None if (match[2] or match[3]) and not pivot else Meaning(parameter, pivot)


@cache
def _known_parameters() -> dict[str, set[str]]:
    lists = tomllib.loads(read_text(Path(__file__).with_name("known_parameters.toml")))
    return {kind: set(map(str if kind == "exact" else plain_name, x.split())) for kind, x in lists.items()}


def _is_known(name: str, *kinds: str) -> bool:
    return any((name if kind == "exact" else plain_name(name)) in _known_parameters()[kind] for kind in kinds)


def _shape_columns(
    chains: Chains, meanings: dict[str, Meaning], sampled: list[str], chosen: Collection[str]
) -> dict[str, str]:
    """Return the column of each parameter: the user's, or the sampled one, or one with a known prior."""
    columns = {}
    for ours in SHAPE:
        named = [name for name, meaning in meanings.items() if meaning.parameter == ours]
        if len(free := [name for name in named if name in sampled]) > 1:
            consequence = "the tensor tilt" if ours == "r" else "the spectrum between them"
            star = ", or end the name of a derived column in * in .paramnames" * bool(
                chains.description.names
            )
            raise PipelineError(
                f"the chain {chains.root} samples {ours} twice, as {free[0]} and {free[1]}, which leaves "
                f"{consequence} free where a model of inflation fixes it; give a chain that samples one{star}"
            )
        usable = [name for name in named if name in chosen] or free
        usable = usable or [name for name in named if _find_parent(chains, name)] or named[:1]
        if len({meanings[name].pivot or PIVOT for name in usable}) > 1:
            raise PipelineError(
                f"both {' and '.join(usable)} of the chain {chains.root} could be {ours}; add "
                f"{{{ours}: COLUMN}} after its path"
            )
        if usable:
            columns[ours] = usable[0]
        elif ours != "alpha_s":
            raise PipelineError(
                f"the chain {chains.root} has no {ours} that varies, among "
                f"{', '.join(list(chains.columns)[:12])}; give a chain that samples it, or name its column "
                f"by adding {{{ours}: COLUMN}} after its path"
            )
    return columns


def _labelled_pivot(chains: Chains, name: str, meaning: Meaning, chosen: Collection[str]) -> float | None:
    """Return the scale in a column's label, which must agree with its name unless the user has chosen."""
    label = chains.description.labels.get(name, "")
    shown = _meaning(re.sub(r"_\{?(\*|\\star|\\ast)\}?", "", label)) if label else meaning
    if shown and shown.parameter == meaning.parameter and len({shown.pivot, meaning.pivot} - {None}) < 2:
        return shown.pivot
    if name in chosen or plain_name(label) in LOOSE_LABELS[meaning.parameter]:
        return None
    scale = f" at k = {meaning.pivot:g}/Mpc" if meaning.pivot else ""
    raise PipelineError(
        f"the column {name} of the chain {chains.root} is {meaning.parameter}{scale} by its name, but has "
        f"the label {label}; correct one of them, or say what it is by adding, for example, "
        f"{{{meaning.parameter}{f'{meaning.pivot or PIVOT:g}' * (meaning.parameter == 'r')}: {name}}} "
        "after its path"
    )


def _check_sampled(chains: Chains, others: list[str], columns: dict[str, str]) -> None:
    """Refuse a sampled column, beside those of n_s, alpha_s and r, that is or may be primordial."""
    doubtful = []
    for name in others:
        label = chains.description.labels.get(name, "")
        if _is_known(name, "tensor_tilt", "primordial") or _meaning(name):
            raise PipelineError(
                f"the chain {chains.root} varies {name}, which a model of inflation fixes; give one that "
                f"does not. If that column is something else, add {{nuisance: [{name}]}} after its path"
            )
        if (
            not _is_known(name, "exact", "cosmology", "nuisance")
            or _is_known(label, "tensor_tilt", "primordial")
            or _meaning(label)
        ):
            doubtful.append(name)
    if doubtful:
        running = f", or {{alpha_s: {doubtful[0]}}} for the running of n_s" * ("alpha_s" not in columns)
        raise PipelineError(
            f"the chain {chains.root} samples {', '.join(doubtful)}, which may describe the primordial "
            f"spectra; say what that is by adding {{nuisance: {_listed(doubtful)}}} after its path for "
            f"parameters of the cosmology, the foregrounds or the instrument{running}"
        )


def _check_fixed(chains: Chains, r: np.ndarray, nuisance: Collection[str]) -> None:
    """Refuse a run whose fixed or derived parameters are not those of a power law with n_t = -r/8 or 0."""
    settings = [(name, text) for name, text in chains.description.settings if name not in chains.columns]
    values: list[tuple[str, str, np.ndarray | float]] = [
        # scc is CLASS's name for the consistency relation.
        *((name, f"at {text}", _setting(chains, text)) for name, text in settings if text != "scc"),
        *((name, f"at {x[0]:g}", x[0]) for name, x in chains.columns.items() if x.min() == x.max()),
    ]
    values += [
        (name, "by a rule of its own", x)
        for name, x in chains.columns.items()
        if _is_known(name, "tensor_tilt")
    ]
    for name, how, x in values:
        if _is_known(name, "tensor_tilt"):
            is_usual = bool(np.all(x == 0) or np.all(np.abs(x + r / 8) <= CONSISTENCY * np.abs(r) / 8))
        else:
            is_usual = not np.any(x) or not (
                _is_known(name, "primordial") or parameter_called(name) == "alpha_s"
            )
        if not is_usual and name not in nuisance:
            raise PipelineError(
                f"the chain {chains.root} sets {name} {how}, which a model of inflation would not; give one "
                f"that leaves it at its default. If it is something else, add {{nuisance: [{name}]}} after "
                "its path"
            )
    for name, text in settings:
        if name == "tensor_parameterization" and text not in ("tensor_param_rpivot", "2"):
            raise PipelineError(
                f"the chain {chains.root} does not define r at one scale, as it has {name} = {text}; give "
                "one with CAMB's usual r"
            )


def _setting(chains: Chains, text: str) -> np.ndarray | float:
    """Return a number, or the values of one of Cobaya's functions of the columns. NaN if it is neither."""
    if not (function := re.fullmatch(r"\s*lambda [\w\s,]*:(.*)", text, re.DOTALL)):
        return parse_number(text)
    fixed = {name: parse_number(value) for name, value in chains.description.settings}
    try:
        return parse(function[1], role="value").evaluate(fixed | chains.columns)
    except InputError:
        return np.nan


def _pivots(
    chains: Chains, columns: dict[str, str], named: dict[str, float | None], labelled: dict[str, float | None]
) -> dict[str, tuple[float, str]]:
    """Return the k of n_s and of r. The settings are what the code used, so they overrule a label."""
    pivots = {}
    for ours, groups in PIVOT_KEYS.items():
        setting = next(filter(None, (_stated_pivot(chains, keys) for keys in groups)), None)
        overruled = ", against its label" * (labelled[ours] not in (None, setting))
        sources = [
            (named[ours], "by its name"),
            (setting, f"by the run's settings{overruled}"),
            (labelled[ours], "by its label"),
        ]
        pivots[ours] = next(((k, source) for k, source in sources if k), (PIVOT, "by default"))
    (scalar, scalar_source), (_, tensor_source) = pivots["n_s"], pivots["r"]
    if tensor_source == "by default" and scalar_source == "by its label":
        pivots["r"] = (scalar, "by the label of n_s")
    elif tensor_source == "by default" and scalar_source == "by its name" and scalar != PIVOT:
        name = columns["r"]
        raise PipelineError(
            f"the chain {chains.root} has n_s at k = {scalar:g}/Mpc, and does not say where {name} is; add "
            f"{{r{scalar:g}: {name}}} or {{r{PIVOT:g}: {name}}} after its path"
        )
    return pivots


def _stated_pivot(chains: Chains, keys: Collection[str]) -> float | None:
    """Return a setting or a fixed parameter. One that cannot be read, or that has two values, is an error."""
    found = [(name, text) for name, text in chains.description.settings if name in keys]
    for name in chains.columns.keys() & set(keys):
        x = chains.columns[name]
        found.append((name, f"{x[0]:.6g}" if x.min() == x.max() else "varying"))
    for name, text in found:
        if not 0 < parse_number(text) < 1:
            raise PipelineError(
                f"the chain {chains.root} has no fixed {name} in 1/Mpc, but {text}; write it as a number"
            )
    if len(values := {parse_number(text) for _, text in found}) > 1:
        stated = " and ".join(f"{name} = {text}" for name, text in found)
        raise PipelineError(f"the chain {chains.root} has both {stated}; remove the one that was not used")
    return values.pop() if values else None


def _find_parent(chains: Chains, column: str) -> tuple[str, np.ndarray | float] | None:
    """Return the sampled parameter that is linear in `column` or its logarithm, and ln |d it / d column|."""
    sampled, x = chains.description.sampled, chains.columns[column]
    if sampled is None or column in sampled:
        return column, 0.0
    forms = [(x, 0.0), *([(np.log(x), -np.log(x))] if x.min() > 0 else [])]
    with np.errstate(all="ignore"):
        fits = [
            (1 - np.corrcoef(values, chains.columns[name])[0, 1] ** 2, name, log_slope)
            for name in sampled
            for values, log_slope in forms
        ]
    exact = [fit for fit in fits if fit[0] < LINEAR**2]
    return min(exact, key=lambda fit: fit[0])[1:] if exact else None


def _parent(chains: Chains, column: str) -> tuple[str, np.ndarray | float]:
    if parent := _find_parent(chains, column):
        return parent
    raise PipelineError(
        f"the chain {chains.root} derives {column} from other parameters, so its prior is unknown; "
        f"give a chain that samples {column} or its logarithm"
    )


def _stated_prior(chains: Chains, name: str) -> np.ndarray | float:
    """Return ln of a sampled parameter's own prior, up to a constant."""
    x, prior = chains.columns[name], chains.description.priors.get(name, {})
    kind, has_limits = prior.get("dist", "uniform"), bool(prior.keys() & {"min", "max"})
    loc, scale = parse_number(prior.get("loc", "0")), parse_number(prior.get("scale", "1"))
    log_density: np.ndarray | float = np.nan
    with np.errstate(all="ignore"):
        if kind == "uniform":
            log_density = 0.0
        # For truncnorm, Cobaya reads min and max as plain bounds. Elsewhere they stand for loc and scale.
        elif kind in ("norm", "halfnorm", "truncnorm"):
            if not has_limits or (kind == "truncnorm" and not prior.keys() & {"a", "b"}):
                log_density = -0.5 * ((x - loc) / scale) ** 2
        elif kind in ("loguniform", "reciprocal") and not has_limits:
            log_density = -np.log(x - loc)
    if not np.isfinite(log_density).all():
        raise PipelineError(
            f"the chain {chains.root} gives {name} the prior {prior}, which cannot be divided out; "
            "give a chain with a uniform, normal or log-uniform one"
        )
    return log_density


def _listed(names: Iterable[str]) -> str:
    return f"[{', '.join(name if name.isidentifier() else json.dumps(name) for name in names)}]"
