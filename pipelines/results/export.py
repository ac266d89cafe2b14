"""A result's samples in the classes of anesthetic and GetDist."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from pipelines.priors import parse_prior
from pipelines.results.labels import latex

if TYPE_CHECKING:
    from anesthetic import NestedSamples, Samples
    from getdist import MCSamples

    from pipelines.results.record import Record

BOOKKEEPING = ("weight", "log_l", "log_l_birth")
# anesthetic's volumes go wrong on -inf and on floors as low as -1e100; this one is safe.
ZERO_LIKELIHOOD = -1e20


def _parameters(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: x for name, x in columns.items() if name not in BOOKKEEPING}


def anesthetic_samples(result: Record) -> Samples:
    """Return the weighted posterior as `anesthetic.Samples`."""
    from anesthetic import Samples

    columns = _parameters(result.posterior)
    return Samples(
        columns,
        weights=result.posterior["weight"],
        logL=result.posterior["log_l"],
        labels={name: f"${latex(name)}$" for name in columns},
        label=result.label,
    )


def nested_samples(result: Record, dead: Mapping[str, np.ndarray]) -> NestedSamples:
    """Return the dead points as `anesthetic.NestedSamples`."""
    from anesthetic import NestedSamples

    columns = _parameters(dead)
    return NestedSamples(
        columns,
        logL=np.maximum(dead["log_l"], ZERO_LIKELIHOOD),
        logL_birth=dead["log_l_birth"],
        labels={name: f"${latex(name)}$" for name in columns},
        label=result.label,
    )


def getdist_samples(result: Record) -> MCSamples:
    """Return the weighted posterior as `getdist.MCSamples`, without its constant columns.

    Its `loglikes` are -ln L, without the prior.
    """
    from getdist import MCSamples

    columns = {name: x for name, x in _parameters(result.posterior).items() if np.ptp(x) > 0}
    supports = {name: parse_prior(result.priors[name]).support for name in result.names}
    return MCSamples(
        samples=np.column_stack(list(columns.values())),
        weights=result.posterior["weight"],
        loglikes=-result.posterior["log_l"],
        names=[name if name in result.names else f"{name}*" for name in columns],
        labels=[latex(name) for name in columns],
        ranges={name: [end if np.isfinite(end) else None for end in ends] for name, ends in supports.items()},
        label=result.label,
        sampler="uncorrelated",
    )
