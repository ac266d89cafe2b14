"""The prior that a chain gave to n_s, alpha_s and r, which must be divided out of it."""

import re
from collections.abc import Collection

import numpy as np

from pipelines.likelihoods.user.chain import Chains
from pipelines.likelihoods.user.chain.columns import run_settings
from pipelines.runtime.errors import PipelineError

#: Two columns count as proportional if what a straight line leaves is below this share of their spread.
LINEAR = 1e-3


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
        total += _stated(chains, parent) + log_slope
        parents.add(parent)
    for name, text in (chains.description.info.get("prior") or {}).items():
        named = set(re.findall(r"\w+", str(text))) & chains.columns.keys()
        if named and not named & parents:
            continue
        if not named or named - parents or f"minuslogprior__{name}" not in chains.columns:
            raise PipelineError(
                f"the prior {name} of the chain {chains.root} may tie n_s, alpha_s or r to other parameters, "
                "so it cannot be divided out; give a chain without it"
            )
        total -= chains.columns[f"minuslogprior__{name}"]
    return total


def _parent(chains: Chains, column: str) -> tuple[str, np.ndarray | float]:
    """Return the sampled parameter that `column` is a function of, and ln |d parent / d column|."""
    sampled, x = chains.description.sampled, chains.columns[column]
    if sampled is None or column in sampled:
        return column, 0.0
    forms = [(x, 0.0), *([(np.log(x), -np.log(x))] if x.min() > 0 else [])]
    for name in (name for name in sampled if np.ptp(chains.columns.get(name, 0)) > 0):
        for values, log_slope in forms:
            if 1 - np.corrcoef(values, chains.columns[name])[0, 1] ** 2 < LINEAR**2:
                return name, log_slope
    raise PipelineError(
        f"the chain {chains.root} derives {column} from other parameters, so its prior is unknown; "
        f"give a chain that samples {column} or its logarithm"
    )


def _stated(chains: Chains, name: str) -> np.ndarray | float:
    x = chains.columns[name]
    if chains.description.writer != "Cobaya":
        pattern = rf"^\s*prior\[{re.escape(name)}\]\s*=\s*(\S+)\s+(\S+)"
        match = re.search(pattern, run_settings(chains), re.MULTILINE)
        prior = {"dist": "norm", "loc": match[1], "scale": match[2]} if match else {}
    else:
        prior = chains.description.info["params"][name]["prior"]
    kind = prior.get("dist", "uniform") if isinstance(prior, dict) else "uniform"
    try:
        if kind == "uniform":
            return 0.0
        if kind in ("norm", "halfnorm", "truncnorm") and "min" not in prior:
            return -0.5 * ((x - float(prior.get("loc", 0))) / float(prior.get("scale", 1))) ** 2
        if kind in ("loguniform", "reciprocal") and "min" not in prior:
            return -np.log(x - float(prior.get("loc", 0)))
    except (TypeError, ValueError):
        pass
    raise PipelineError(
        f"the chain {chains.root} gives {name} the prior {prior}, which cannot be divided out; "
        "give a chain with a uniform, normal or log-uniform one"
    )
