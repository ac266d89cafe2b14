"""The methods paragraph, in plain text with citations, and the BibTeX that it needs."""

from collections.abc import Sequence
from importlib import resources

from pipelines.results import Reference, Result
from pipelines.results.statement import model_statement, own_priors
from pipelines.results.summary import stated
from pipelines.tables.entries import listed
from pipelines.tables.ranking import Ranking

# A sentence, and the keys to cite at its end.
Sentence = tuple[str, list[str]]

MOST_STATED = 8
EXCLUDED = -10  # in ln B
METHODS = {
    "marginal": "sampling each model's own parameters against the likelihood with A_s, cosmology and "
    "nuisance integrated out, and correcting that with the full likelihood",
    "importance": "importance sampling of all parameters, started from a tempered population",
    "nested": "importance sampling of all parameters, started from and checked against "
    "nested sampling with {}",
    "reweighted": "reweighting a posterior under wider priors",
}
DYNAMICS = {
    "exact": "the exact equations of motion, without the slow-roll approximation",
    "slow-roll": "the slow-roll approximation at second order, whose own error is not in the errors quoted",
}
SAMPLERS = {
    "polychord": ("PolyChord", ["Handley2015letter", "Handley2015"]),
    "ultranest": ("UltraNest", ["Buchner2021"]),
}
SOLVERS = {"camb": ("CAMB", ["Lewis2000"]), "class": ("CLASS", ["Blas2011"])}


def definition(result: Result | Reference) -> str:
    """Return the whole model: its Lagrangian, its own priors, and the conditions on them."""
    conditions = " and ".join(result.hypothesis["conditions"])
    parts = [model_statement(result.hypothesis), stated(own_priors(result.hypothesis))]
    return "; ".join(filter(None, [*parts, conditions and f"requiring {conditions}"]))


def titled_definition(result: Result) -> str:
    """Return `definition` after the model's title, unless that only repeats the potential."""
    text = definition(result)
    return text if text.startswith(result.title) else f"{result.title}: {text}"


def paragraph(rankings: Sequence[Ranking]) -> list[Sentence]:
    """Return the sentences that say how the evidences of `rankings` were computed."""
    results = [row.result for ranking in rankings for row in ranking.rows]
    versions = sorted({result.provenance["versions"].get("pyaspic", "") for result in results} - {""})
    sentences: list[Sentence] = [
        (
            f"We compute Bayesian evidences with {' '.join(['pyaspic', ', '.join(versions)]).strip()}, "
            "which joins the predictions of inflation to an emulator of the CMB spectra, "
            "following the approach of",
            ["Sorensen2024"],
        ),
        *_dynamics(rankings),
    ]
    for solver in sorted({result.settings.get("solver", "") for result in results} & SOLVERS.keys()):
        sentences.append((f"The emulator is trained on {SOLVERS[solver][0]}", SOLVERS[solver][1]))
    previous = None
    for ranking in rankings:
        first = ranking.rows[0].result
        sentences.append(
            (f"We use the data {ranking.data}, in their {first.identity['form']} form", list(first.citations))
        )
        if (shared := stated(first.shared_priors)) != previous:
            sentences.append((f"With them, all models share the priors {shared}", []))
        previous = shared
    if predicting := {
        row.model for r in rankings for row in r.rows if "logA" not in row.result.hypothesis["priors"]
    }:
        sentences.append(
            (f"The prior on logA does not apply to {listed(sorted(predicting))}, where A_s is derived", [])
        )
    sentences += [
        (note.rstrip("."), [])
        for note in dict.fromkeys(n for r in results for n in r.settings.get("data_notes", []))
    ]
    definitions = dict.fromkeys(
        (row.model, definition(row.result)) for ranking in rankings for row in ranking.rows
    )
    if len(definitions) <= MOST_STATED:
        sentences += [(f"For {model}, {text}", []) for model, text in definitions]
    else:
        sentences.append(("Each model and its priors are stated in the table of models", []))
    if any("ln_rho_reh_max" in text for _, text in definitions):
        sentences.append(
            (
                "Densities are in reduced Planck units, and ln_rho_reh_max is that of instantaneous "
                "reheating; a prior with such a bound is normalised at each value of the other parameters",
                [],
            )
        )
    sentences.append(
        (
            "Where a model gives no viable inflation its likelihood is zero; its prior is not rescaled",
            [],
        )
    )
    return [*sentences, *_integration(rankings), *_errors(rankings), *_reading(rankings)]


def _dynamics(rankings: Sequence[Ranking]) -> list[Sentence]:
    kinds = sorted({kind for ranking in rankings for kind in ranking.dynamics})
    if not kinds:
        return []
    sentences: list[Sentence] = [
        (
            "The treatment of reheating, and most potentials of the catalogue, are those of the "
            "Encyclopaedia Inflationaris, in its enlarged edition",
            ["Martin2024"],
        )
    ]
    slow = [ranking.data for ranking in rankings if ranking.dynamics == ["slow-roll"] and len(kinds) > 1]
    marked = ["the models marked as slow roll"] * any(len(ranking.dynamics) > 1 for ranking in rankings)
    if "exact" in kinds:
        sentences.append((f"The predictions come from {DYNAMICS['exact']}", []))
    if "slow-roll" in kinds:
        which = " and ".join([*marked, *(f"the results on {data}" for data in slow)])
        start = f"For {which}, they come instead" if which else "The predictions come"
        sentences.append((f"{start} from {DYNAMICS['slow-roll']}", []))
    return sentences


def _integration(rankings: Sequence[Ranking]) -> list[Sentence]:
    """Return a sentence for each method that ran, with its models unless it is the commonest."""
    users: dict[tuple[str, str], list[str]] = {}
    for row in (row for ranking in rankings for row in ranking.rows):
        settings = row.result.settings
        users.setdefault((settings["method"], settings.get("sampler") or ""), []).append(row.model)
    sentences: list[Sentence] = []
    for (method, sampler), models in sorted(users.items(), key=lambda item: (-len(item[1]), item[0])):
        name, keys = SAMPLERS.get(sampler, (sampler, []))
        start = f"For {listed(sorted(set(models)))}, they come instead" if sentences else "The evidences come"
        check = f", and are checked with {name}" if name and method != "nested" else ""
        sentences.append((f"{start} from {METHODS.get(method, method).format(name)}{check}", keys))
    return sentences


def _errors(rankings: Sequence[Ranking]) -> list[Sentence]:
    """Return the sentences on the parts of the total error, with the largest that each takes."""
    results = [row.result for ranking in rankings for row in ranking.rows if not row.result.is_bound]
    viable = [result for result in results if result.log_bayes > EXCLUDED] or results
    largest: dict[str, float] = {}
    for source, error in (part for result in viable for part in result.log_bayes_errors.items()):
        largest[source] = max(error, largest.get(source, 0))
    if not largest:
        return []
    parts = ", ".join(f"{source} ({max(error, 0.001):.3f})" for source, error in largest.items())
    among = f" among the models with ln B > {EXCLUDED}" * (len(viable) < len(results))
    text = f"The error on ln B adds in quadrature these parts, each given at its largest{among}: {parts}"
    sentences: list[Sentence] = [(text, [])]
    if any(result.budget and result.budget.shared for result in results):
        sentences.append(("An error that moves a model and its reference alike cancels in it", []))
    if unknown := [row.model for ranking in rankings for row in ranking.rows if not row.result.budget]:
        which = listed(sorted(set(unknown)))
        sentences.append((f"For {which}, the stored error is that of sampling alone", []))
    return sentences


def _reading(rankings: Sequence[Ranking]) -> list[Sentence]:
    references = dict.fromkeys(
        ranking.reference.label
        if any(row.result.is_reference for row in ranking.rows)
        else f"{ranking.reference.label} ({definition(ranking.reference)})"
        for ranking in rankings
    )
    against = " and ".join(references)
    return [
        (f"Bayes factors are against {against}, and are read on the Jeffreys scale", ["Trotta2008"]),
        (
            "Model probabilities give each potential the same prior probability, shared equally among its "
            "priors, and count once a hypothesis that is listed under several names",
            [],
        ),
    ]


def bibliography(rankings: Sequence[Ranking], sentences: Sequence[Sentence]) -> dict[str, str]:
    """Return the BibTeX entry of each key that `sentences` cite."""
    codes = resources.files(__package__).joinpath("codes.bib").read_text(encoding="utf-8").split("\n\n")
    entries = {entry.partition("{")[2].partition(",")[0]: entry for entry in codes}
    for ranking in rankings:
        entries |= ranking.rows[0].result.citations
    return {key: entries[key].strip() for _, keys in sentences for key in keys}
