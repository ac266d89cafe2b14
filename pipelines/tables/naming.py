"""The names of the models in a table, chosen so that no two different hypotheses look alike."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.hypothesis import dynamics_of
from pipelines.hypothesis.named import by_name
from pipelines.results.statement import Definition, model_facts, own_priors, physics_key
from pipelines.results.summary import stated
from pipelines.runtime.errors import PipelineError


@dataclass(frozen=True)
class Entry:
    """A row or a reference: its label, its hypothesis, and the stem of its file if it has one."""

    label: str
    definition: Definition
    stem: str = ""


def distinct_names(entries: Sequence[Entry]) -> list[str]:
    """Return a name for each entry. Among exact results, those of slow roll say what they are."""
    mixed = len({dynamics_of(entry.definition) for entry in entries} - {None}) > 1
    names = []
    for entry in entries:
        kind = entry.label, dynamics_of(entry.definition)
        namesakes = [other for other in entries if (other.label, dynamics_of(other.definition)) == kind]
        remarks = [_distinction(entry, namesakes)]
        if mixed and dynamics_of(entry.definition) == "slow-roll":
            remarks.append("slow roll")
        names.append(f"{entry.label} ({'; '.join(filter(None, remarks))})" if any(remarks) else entry.label)
    return names


def _distinction(entry: Entry, namesakes: Sequence[Entry]) -> str:
    """Return the stem of the entry's file if those tell the namesakes apart, or else what differs."""
    key = physics_key(entry.definition)
    others = [other for other in namesakes if physics_key(other.definition) != key]
    if not others:
        return ""
    if len({other.stem.lower() for other in namesakes} - {""}) == len(namesakes):
        return entry.stem
    clauses = [set(_clauses(other.definition)) for other in others]
    own = _clauses(entry.definition)
    differing = [clause for clause in own if not all(clause in theirs for theirs in clauses)]
    if all(theirs != set(own) for theirs in clauses):
        return "; ".join(differing)
    return key[:6]  # they differ only in figures that are not printed


def _clauses(definition: Definition) -> list[str]:
    return [
        *(f"{name} {text}" for name, text in model_facts(definition).items()),
        *(stated({name: prior}) for name, prior in own_priors(definition).items()),
        *definition["conditions"],
    ]


def changed_priors(definition: Definition) -> str:
    """Return the priors that are not those which the hypothesis's label has in the catalogue."""
    with contextlib.suppress(PipelineError):  # the label is the user's own
        usual = by_name(definition["label"]).definition
        if usual["model"] == definition["model"]:
            priors = own_priors(definition)
            return stated({name: p for name, p in priors.items() if p != usual["priors"].get(name)})
    return ""
