"""Which columns of a chain are n_s, alpha_s and r, and at which scale they are defined."""

import contextlib
import re

import numpy as np

from emulator.channels import PIVOT
from pipelines.likelihoods.user.chain import Chains
from pipelines.likelihoods.user.chain.files import beside
from pipelines.likelihoods.user.description import parameter_called
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.text import read_text

#: The customary names of r that leave out the decimal point of its scale.
SHORT_PIVOTS = {"05": 0.05, "005": 0.05, "02": 0.002, "002": 0.002, "0002": 0.002}
#: Parameters over which a likelihood of inflation must not be averaged, since every model fixes them.
FIXED_BY_INFLATION = ("nt", "n_t", "nrunrun", "beta_s", "ntrun", "alpha_t")
SCALAR_KEYS = ("pivot_scalar", "k_pivot", "pivot_k")
TENSOR_KEYS = ("pivot_tensor", "tensor_pivot_k", "k_pivot", "pivot_k")


def find_columns(chains: Chains) -> dict[str, str]:
    """Return the chain's names of r, n_s and, if it varies, alpha_s.

    Raises
    ------
    PipelineError
        If n_s or r is missing or fixed, or if the chain varies what inflation fixes.
    """
    sampled = chains.description.sampled
    varied = [name for name, x in chains.columns.items() if x.min() != x.max()]
    for name in varied:
        if name.lower() in FIXED_BY_INFLATION and (sampled is None or name in sampled):
            raise PipelineError(
                f"the chain {chains.root} varies {name}, which a model of inflation fixes; "
                "give one that does not"
            )
    varied.sort(key=lambda name: (name not in (sampled or ()), name.lower() != "r"))
    found: dict[str, str] = {}
    for name in varied:
        found.setdefault("r" if _named_pivot(name) else parameter_called(name) or "", name)
    for ours, names in (("n_s", "n_s or ns"), ("r", "r, or r0.002 for another scale")):
        if ours not in found:
            raise PipelineError(
                f"the chain {chains.root} has no {ours} that varies, among "
                f"{', '.join(list(chains.columns)[:12])}; "
                f"give a chain that samples it, and call its column {names}"
            )
    return {ours: found[ours] for ours in ("r", "n_s", "alpha_s") if ours in found}


def run_settings(chains: Chains) -> str:
    """Return the text of the file that set up the run, without its comments. It is empty if there is none."""
    paths = [beside(chains.root, ending) for ending in (".updated.yaml", ".inputparams")]
    paths.append(chains.root.with_name("log.param"))
    return re.sub("#.*", "", next((read_text(path) for path in paths if path.is_file()), ""))


def pivots(chains: Chains, columns: dict[str, str]) -> tuple[float, float]:
    """Return the k of n_s and that of r, in 1/Mpc, for the `columns` that `find_columns` gave.

    A scale in the name of r's column comes first, then the run's settings, and then a column's label.
    """
    settings = run_settings(chains)
    if re.search(r"tensor_parameterization\W+(value\W+)?(tensor_param_indeptilt|1\b)", settings):
        raise PipelineError(f"the chain {chains.root} defines r by two scales; give one with CAMB's usual r")
    of_tilt, of_r = (_labelled_pivot(chains, columns[name]) for name in ("n_s", "r"))
    scalar, tensor = (
        next(filter(None, (_stated_pivot(chains, settings, key) for key in keys)), None)
        for keys in (SCALAR_KEYS, TENSOR_KEYS)
    )
    tensor = _named_pivot(columns["r"]) or tensor or of_r or (None if scalar else of_tilt)
    return scalar or of_tilt or PIVOT, tensor or PIVOT


def to_our_pivot(x: dict[str, np.ndarray], scalar: float, tensor: float) -> tuple[dict, np.ndarray]:
    """Return the samples at 0.05/Mpc, and the weights that keep a flat prior flat. n_t is -r/8."""
    running, shift = x.get("alpha_s", 0.0), np.log(tensor / PIVOT)
    n_s = x["n_s"] - running * np.log(scalar / PIVOT)
    growth = np.exp((x["r"] / 8 + n_s - 1 + running * shift / 2) * shift)
    return x | {"n_s": n_s, "r": x["r"] * growth}, growth * (1 + x["r"] * shift / 8)


def _stated_pivot(chains: Chains, settings: str, key: str) -> float | None:
    """Return a setting or a fixed parameter. A pivot that is named but cannot be read is an error."""
    entry = chains.description.info.get("params", {}).get(key)
    if isinstance(entry, dict):
        text = str(entry.get("value", "not fixed"))
    elif match := re.search(rf"\b{key}['\"\] \t]*[:=][ \t]*\[?([^,}}\n]*)", settings):
        text = match[1].strip("'\" \t\r")
    else:
        return None
    if text in ("", "null", "None"):
        return None
    with contextlib.suppress(ValueError):
        if 0 < (k := float(text.lower().replace("d", "e"))) < 1 and not np.ptp(chains.columns.get(key, 0)):
            return k
    raise PipelineError(
        f"the chain {chains.root} has no fixed {key} in 1/Mpc, but {text}; write it as a number"
    )


def _named_pivot(name: str) -> float | None:
    match = re.fullmatch(r"r_?\{?(0[._p]\d+|\d+)\}?", name.lower())
    if match is None:
        return None
    return SHORT_PIVOTS.get(match[1]) if match[1].isdigit() else float("0." + match[1][2:])


def _labelled_pivot(chains: Chains, column: str) -> float | None:
    if chains.description.writer == "Cobaya":
        entry = chains.description.info["params"].get(column)
        label = str(entry.get("latex", "")) if isinstance(entry, dict) else ""
    else:
        lines = (line.split() for line in read_text(beside(chains.root, ".paramnames")).splitlines())
        label = next(" ".join(words[1:]) for words in lines if words and words[0].removesuffix("*") == column)
    match = re.search(r"0?\.\d+", label)
    return float(match[0]) if match else None
