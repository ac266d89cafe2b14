"""Which results enter a table, under which names and against which reference, whatever their order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.hypothesis import dynamics_of
from pipelines.hypothesis.solver import SLOW_ROLL
from pipelines.results import Reference, Result
from pipelines.results.old_formats import doubts
from pipelines.results.statement import physics_key
from pipelines.runtime.errors import PipelineError, unknown_name
from pipelines.runtime.text import typed
from pipelines.tables.naming import Entry, changed_priors, distinct_names

MOST_NAMED = 6

# A label, its model with the priors, and the dynamics.
Key = tuple[str, str, str]


def line_up(results: Sequence[Result], against: str | None) -> tuple[dict[str, Result], list[str]]:
    """Return the results by their names, all with one reference, and notes on what that changed."""
    rows, notes = _latest(results)
    stored = [result.reference for result in rows.values() if result.reference]
    # A reference that is a row is taken from that row, so that its own ln B is zero.
    references = {_key(other): other for other in sorted(stored, key=lambda r: (-r.log_z_err, r.log_z))}
    entries = {key: Entry(other.label, other.hypothesis) for key, other in references.items()}
    entries |= {
        key: Entry(r.label, r.hypothesis, typed(r.path.stem) if r.path else "") for key, r in rows.items()
    }
    names = dict(zip(entries, distinct_names(list(entries.values())), strict=True))

    used = Counter(map(_key, stored))
    if against is not None:
        chosen = _requested(against, names, rows, results)
    elif used:
        usual = [key for key in used if key[2] != SLOW_ROLL] or list(used)
        chosen = min(usual, key=lambda k: (k not in rows, -used[k], changed_priors(entries[k].definition), k))
    else:
        chosen = min(rows, key=lambda key: (rows[key].is_bound, -rows[key].log_z, key))
    reference = rows[chosen].against(rows[chosen]).reference if chosen in rows else references[chosen]
    assert reference is not None
    reference = replace(reference, label=names[chosen])

    for key in sorted(used.keys() - {chosen}) if against is None else ():
        moved = [names[k] for k, result in rows.items() if result.reference and _key(result.reference) == key]
        notes.append(
            f"{listed(sorted(moved))} had the reference {names[key]}. Here every ln B is against "
            f"{names[chosen]}; --against chooses another."
        )
    if len({key[2] for key in (*rows, chosen)} - {""}) > 1:
        notes.append(
            "The results marked as slow roll use that approximation, and its error is not in theirs. "
            "The others solve the equations of motion exactly."
        )
    for key in sorted({*rows, chosen}):
        notes += doubts(names[key], entries[key].definition)
    return {names[key]: replace(result, reference=reference) for key, result in rows.items()}, notes


def listed(names: Sequence[str]) -> str:
    """Return a few of `names` as a phrase."""
    if len(names) > MOST_NAMED:
        return f"{', '.join(names[: MOST_NAMED - 1])} and {len(names) - MOST_NAMED + 1} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def source(result: Result) -> str:
    """Return the label of a result, with its file."""
    return f"{result.label} ({result.path})" if result.path else result.label


def _key(item: Result | Reference) -> Key:
    return item.label, physics_key(item.hypothesis), dynamics_of(item.hypothesis) or ""


def _latest(results: Iterable[Result]) -> tuple[dict[Key, Result], list[str]]:
    """Keep the latest run of each model. A value goes before a bound."""

    def merit(result: Result) -> tuple[object, ...]:
        created = result.provenance.get("created", "")
        return not result.is_bound, created, -result.log_z_err, result.log_z

    rows: dict[Key, Result] = {}
    notes = []
    for result in sorted(sorted(results, key=source), key=merit, reverse=True):
        kept = rows.setdefault(_key(result), result)
        if kept is not result and not (kept.path and kept.path == result.path):
            notes.append(f"{source(result)} is the same model as {source(kept)}, and is left out.")
    return dict(sorted(rows.items())), sorted(notes)


def _requested(
    against: str, names: Mapping[Key, str], rows: Mapping[Key, Result], results: Iterable[Result]
) -> Key:
    """Return the model that `against` names: by its name in the table, its file, or its label."""
    wanted, path = typed(against).strip().lower(), Path(against.strip()).expanduser().resolve()
    labelled = {key for key in names if key[0].lower() == wanted}
    found = (
        {key for key in labelled & rows.keys() if names[key].lower() == wanted}
        or {_key(result) for result in results if result.path and result.path.resolve() == path}
        or {key for key in names if names[key].lower() == wanted}
        or labelled & rows.keys()
        or labelled
    )
    if not found:
        raise unknown_name("reference", against, sorted(names.values()))
    if len(found) > 1:
        choices = " or ".join(sorted(repr(names[key]) for key in found))
        raise PipelineError(f"several models are called {against}; write --against {choices}")
    return found.pop()
