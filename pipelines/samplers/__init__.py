"""Evidence and posterior of a likelihood on the unit cube.

`integrate` is the quick way. `run` starts from a nested run, and keeps its dead points. Both end with
importance sampling, and check it against a search of the cube and against an independent estimate.
"""

from pipelines.samplers.evidence import Check, Evidence, Importance
from pipelines.samplers.integration import integrate
from pipelines.samplers.nested import Nested
from pipelines.samplers.nested_run import SAMPLERS, choose_sampler, default_sampler, run
from pipelines.samplers.problem import NothingViable, Observables, Problem, Untrusted

__all__ = [
    "SAMPLERS",
    "Check",
    "Evidence",
    "Importance",
    "Nested",
    "NothingViable",
    "Observables",
    "Problem",
    "Untrusted",
    "choose_sampler",
    "default_sampler",
    "integrate",
    "run",
]
