"""Measuring the emulator's and the compact forms' errors in ln L, on which a total error rests."""

from collections.abc import Mapping

import numpy as np

from emulator import Emulator
from emulator.cache import SolverCache
from emulator.recipe import recipe_of
from pipelines.likelihoods.factors import compact_factor
from pipelines.likelihoods.released.folders import Folder
from pipelines.likelihoods.released.search import Release
from pipelines.likelihoods.smooth import integrated
from pipelines.likelihoods.systematics import surfaces as store
from pipelines.likelihoods.systematics.surfaces import Coordinates, fit_surface
from pipelines.likelihoods.term import Array, Term, medians
from pipelines.runtime.cache import writable_cache_dir
from pipelines.runtime.errors import PipelineError

FEWEST_CALLS = 16
#: A compact form is tested at so many points, drawn with these widths of the tempered posterior in turn.
FORM_POINTS, FORM_WIDTHS = 96, (0.3, 0.3, 0.6, 1.0, 0.3, 0.6, 1.0, 2.0)


def measure_form(part: str, release: Release, emulator: Emulator, ship: bool) -> None:
    """Store the error of the compact form of `part` against the released files, on the emulator's spectra."""
    coordinates = Coordinates.of(emulator)
    x = np.random.default_rng(0).normal(size=(len(emulator.inputs), FORM_POINTS)) * np.resize(
        FORM_WIDTHS, FORM_POINTS
    )
    columns = {
        name: (centre + scale * row).clip(*emulator.ranges[name])
        for name, centre, scale, row in zip(
            coordinates.names, coordinates.centre, coordinates.scale, x, strict=True
        )
    }
    form, exact = compact_factor(part, emulator, "pyaspic compact").loglike, integrated(release.term)
    nuisance = _at_medians(exact, FORM_POINTS)
    with np.errstate(all="ignore"):
        log_l = form(emulator.coefficients(columns), nuisance)
        errors = exact.loglike(emulator.predict(columns), nuisance) - log_l
    surface = fit_surface(
        coordinates, columns, log_l, errors, np.arange(FORM_POINTS), sorted(nuisance), release.digest
    )
    store.add(store.location(None, ship), {part: surface})


def measure_emulator(
    emulator: Emulator, terms: Mapping[str, tuple[Term, str]], calls: int, data_dir: Folder, ship: bool
) -> str:
    """Store the emulator's error against its solver in each of `terms`, which come with their files' digests.

    Returns a line that says what was done.
    """
    from pipelines.likelihoods.systematics.validation_points import validation_points  # it needs emcee

    if calls < FEWEST_CALLS:
        raise PipelineError(f"the emulator's errors need at least {FEWEST_CALLS} solver calls; 80 is good")
    cache = SolverCache(recipe_of(emulator), writable_cache_dir() / "solver")
    plan = cache.plan(
        ["validation", emulator.digest, calls],
        lambda: validation_points(emulator, cache.recipe, calls, data_dir),
    )
    solved = cache.samples(plan, progress="solver")
    columns = dict(zip(emulator.inputs, solved.points.T, strict=True))
    emulated, call = emulator.predict(columns), np.arange(len(solved.points)) // plan.shape[1]
    surfaces = {}
    for part, (term, digest) in terms.items():
        nuisance = _at_medians(term, len(call))
        with np.errstate(all="ignore"):
            log_l = term.loglike(emulated, nuisance)
            errors = term.loglike(solved.outputs | {"bao_z": emulator.bao_z}, nuisance) - log_l
        surfaces[part] = fit_surface(
            Coordinates.of(emulator), columns, log_l, errors, call, sorted(nuisance), digest
        )
    store.add(path := store.location(emulator, ship), surfaces)
    return f"measured at {len(call)} points of {solved.calls} cosmologies; wrote {path}"


def _at_medians(term: Term, points: int) -> dict[str, Array]:
    return {name: value.repeat(points) for name, value in medians(term.nuisance).items()}
