"""Known faults of a stored evidence. The changelog explains each."""

import numpy as np

from pipelines.hypothesis import from_definition
from pipelines.hypothesis.solver import EXACT
from pipelines.results.statement import Definition


def doubts(label: str, definition: Definition) -> list[str]:
    """Return a note if the evidence of a stored hypothesis is known to be doubtful."""
    if not (model := definition["model"]):
        return []
    is_first_release, causes = "dynamics" not in definition, []
    if (
        is_first_release
        and definition["reheating"] != "rhow"
        and _has_range(definition, "ln_R_rad", "ln_R_reh")
    ):
        causes.append("counts reheating that nothing can produce")
    if is_first_release and model.get("model") == "RCIPI":
        causes.append("may have missed a narrow hilltop")
    if "potential" in model:
        try:
            hypothesis = from_definition(definition)
            if hypothesis.ignores_scale:
                causes.append("ignores the scale that its priors state")
            if is_first_release and np.any(hypothesis.with_dynamics(EXACT).probes()["has_feature"] == 1):
                causes.append("does not see the features of its potential")
        except ValueError:
            causes.append("reads its formula in a way that is now refused")
    mend = "renew it with pyaspic evidence --repeat FILE --dynamics exact"
    return [
        f"The evidence of {label} goes back to release 0.1.0, and {' and '.join(causes)}; {mend}."
    ] * bool(causes)


def _has_range(definition: Definition, *names: str) -> bool:
    return any("," in definition["priors"].get(name, "") for name in names)
