"""What is particular to the results of earlier releases: their known faults, and how to run them anew.

Release 0.1.0 stored no dynamics and no error budget, and it fitted the height of every potential. Release
0.2.0 stored no height.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

import pyaspic
from pipelines.hypothesis import Hypothesis, from_definition
from pipelines.hypothesis.height import FITTED, STATED, by_rule, stored_height
from pipelines.hypothesis.modulations import Modulation
from pipelines.hypothesis.solver import EXACT
from pipelines.results.record import Record
from pipelines.runtime.errors import PipelineError

Definition = Mapping[str, Any]


def is_first_release(result: Record) -> bool:
    """Return whether release 0.1.0 made `result`. It then had no choice of sampler, and has known faults."""
    return result.budget is None


def renewed(definition: Definition, modulation: Modulation | None = None) -> Hypothesis:
    """Return a stored hypothesis for a new run, with any stated height that its old run had ignored."""
    try:
        hypothesis = from_definition(definition, modulation)
    except (PipelineError, pyaspic.InputError) as error:
        raise PipelineError(
            f"the stored {definition['label']} must be typed anew, since this release refuses it: {error}"
        ) from error
    return hypothesis.with_height(None) if _ignores_height(definition, hypothesis) else hypothesis


def doubts(label: str, definition: Definition) -> list[str]:
    """Return a note if the evidence of a stored hypothesis is known to be doubtful."""
    if not (model := definition["model"]):
        return []
    is_slow_roll_only, causes = "dynamics" not in definition, []
    has_range = any("," in definition["priors"].get(name, "") for name in ("ln_R_rad", "ln_R_reh"))
    if is_slow_roll_only and has_range:
        causes.append("counts reheating that nothing can produce")
    if is_slow_roll_only and model.get("model") == "RCIPI":
        causes.append("may have missed a narrow hilltop")
    if "potential" in model:
        try:
            hypothesis = from_definition(definition)
            if _ignores_height(definition, hypothesis):
                causes.append("ignores the scale that its priors state")
            if is_slow_roll_only and np.any(hypothesis.with_dynamics(EXACT).probes()["has_feature"] == 1):
                causes.append("does not see the features of its potential")
        except ValueError:
            causes.append("reads its formula in a way that is now refused")
    mend = "renew it with pyaspic evidence --repeat FILE --dynamics exact"
    note = f"The evidence of {label} goes back to release 0.1.0, and {' and '.join(causes)}; {mend}."
    return [note] if causes else []


def _ignores_height(definition: Definition, hypothesis: Hypothesis) -> bool:
    if "height" in definition or not hypothesis.model:
        return False
    return (stored_height(definition), by_rule(hypothesis.model, hypothesis.priors)) == (FITTED, STATED)
