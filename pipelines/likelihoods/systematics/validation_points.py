"""Where an emulator is tested against its solver: in every posterior that its data sets can give."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from emulator import Emulator
from emulator.cache import Points
from emulator.design import around, over_ranges
from emulator.recipe import Recipe
from emulator.tempered import posterior_draws
from pipelines.likelihoods import Joint, joint
from pipelines.likelihoods.names import select
from pipelines.likelihoods.registry import DATASETS, data_names
from pipelines.likelihoods.released.folders import Folder
from pipelines.likelihoods.term import medians
from pipelines.runtime.errors import PipelineError

SPECTRA_PER_CALL = 5
#: A model may hold n_s several standard deviations from where the data want it, and drag the cosmology along.
STRETCHES: tuple[float, ...] = (1.0, 2.0, 1.5, 3.0, 1.0, 2.0, 1.5, 5.0)
#: Most models have next to no running, and many next to no tensors. The spectra of a call are scaled so.
SHARES = {"alpha_s": (0.0, 0.1, 0.1, 1.0, 1.0), "r": (0.05, 1.0, 0.3, 2.0, 1.0)}


def validation_points(emulator: Emulator, recipe: Recipe, calls: int, data_dir: Folder) -> Points:
    """Return about `calls` cosmologies, each with several primordial spectra.

    Half lie around the posterior of the data that the emulator was trained for. The others lie around that
    of those data with all others that can be added, around that of each part alone, and anywhere.
    """
    recipe = replace(recipe, sampling=replace(recipe.sampling, spectra_per_call=SPECTRA_PER_CALL))
    alone = [part for part in select(recipe.data).parts if part in data_names()]
    sums = [(recipe.data, 0.5, STRETCHES), (_widest_sum(recipe.data, emulator, data_dir), 0.2, STRETCHES)]
    sums += [(part, 0.25 / len(alone), (1.0,)) for part in alone]
    groups = [over_ranges(recipe, max(1, round(0.05 * calls)), recipe.sampling.seed + 2)]
    for seed, (data, share, stretches) in enumerate(sums):
        like = joint(data, data_dir=data_dir, emulator=emulator)
        focus = posterior_draws(emulator, partial(_at_medians, like), seed)
        groups.append(around(recipe, focus, max(1, round(share * calls)), seed, stretches))
    points = np.concatenate(groups)
    for name in SHARES.keys() & emulator.inputs:
        column = points[:, :, emulator.inputs.index(name)]
        column[:] = (column * SHARES[name]).clip(*emulator.ranges[name])
    return points


def _at_medians(like: Joint, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
    return like.loglike(medians(like.priors) | dict(parameters))


def _widest_sum(data: str, emulator: Emulator, data_dir: Folder) -> str:
    for part in DATASETS:
        try:
            data = joint(f"{data}+{part}", data_dir=data_dir, emulator=emulator).identity["data"]
        except PipelineError:
            continue  # it counts the same sky, or has no compact form for this emulator
    return data
