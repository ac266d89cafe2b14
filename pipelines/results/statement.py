"""A stored hypothesis in words, and the digests that tell it from another."""

from collections.abc import Mapping
from typing import Any

import pyaspic
from pipelines.runtime.files import digest

# The `definition` of a hypothesis, as results and their references store it.
Definition = Mapping[str, Any]


def model_statement(definition: Definition) -> str:
    """Return the potential, kinetic factor, field range and end of inflation. Empty without a potential."""
    return "; ".join(f"{name} {text}" for name, text in model_facts(definition).items())


def model_facts(definition: Definition) -> dict[str, str]:
    """Return the clauses of `model_statement`, each under the words that begin it."""
    further = {}
    if modulation := definition.get("modulation"):
        further = {
            "ln P(k) is" if modulation["kind"] == "knots" else "P(k) is multiplied by": modulation["text"]
        }
    if not (stored := definition["model"]):
        return further
    end = "parameter" if "x_end" in definition["priors"] else stored.get("x_end")
    if "potential" in stored:
        facts = {
            "V =": stored["potential"],
            "kinetic factor K =": stored["kinetic"],
            "Jordan-frame coupling F =": stored.get("coupling"),
            "gravity in the": stored.get("coupling") and f"{formalism(stored)} formalism",
            "e-folds and reheating in": stored.get("coupling") and "the Einstein frame",
            "phi from": " to ".join(stored["field"]),
            "branch number": stored.get("branch"),
            "on the branch through phi =": stored.get("start"),
        }
    else:
        model = pyaspic.model(stored["model"])
        end = end or model.declaration.fixed_end
        frame = "the Jordan frame" if model.declaration.ln_omega4 != "0" else ""
        facts = {"V =": model.formula, "x =": model.x, "reheating densities in": frame}
    facts["inflation ends at"] = "x_end" if end == "parameter" else f"x_end = {end}" if end else "eps1 = 1"
    return {name: str(text) for name, text in facts.items() if text} | further


def formalism(model: Mapping[str, Any]) -> str:
    """Return "metric" or "Palatini", for a stored potential with a coupling to gravity."""
    return "Palatini" if model.get("formalism") == "palatini" else "metric"


def physics_key(definition: Definition) -> str:
    """Return a digest of the model and its own priors, whatever their names and dynamics."""
    model = {key: part for key, part in (definition["model"] or {}).items() if key != "name"}
    beside = ("label", "title", "dynamics", "other_priors", "height")
    return digest({**{key: part for key, part in definition.items() if key not in beside}, "model": model})


def potential_key(definition: Definition) -> str:
    """Return what all priors on one potential have in common."""
    model = definition["model"] or {"model": definition["label"]}
    if modulation := definition.get("modulation"):
        return digest([definition["model"], "knots" if modulation["kind"] == "knots" else modulation])
    return model.get("model") or digest(
        [model.get(key) for key in ("potential", "kinetic", "coupling", "formalism")]
    )


def own_priors(definition: Definition) -> dict[str, str]:
    """Return the priors of the model and of reheating."""
    return {name: prior for name, prior in definition["priors"].items() if name != "logA"}
