"""A nested run by UltraNest, with a step sampler that calls the likelihood in wide batches."""

import logging
from types import SimpleNamespace
from typing import Any

import numpy as np
from ultranest import ReactiveNestedSampler
from ultranest.mlfriends import AffineLayer, RobustEllipsoidRegion

from pipelines import mpi
from pipelines.runtime.errors import PipelineError
from pipelines.samplers.chains import walk
from pipelines.samplers.fitting import fit
from pipelines.samplers.nested import REMAINDER, TILT, tilted
from pipelines.samplers.problem import Points, Problem, Target, log_prior, to_cube, to_probit

MEMORY = 1500  # earlier points of the chains that are kept to fit the next proposal
ALONE = SimpleNamespace(Get_size=lambda: 1, Get_rank=lambda: 0)  # without it UltraNest starts MPI


def live_points(dimension: int) -> int:
    """Return the number of live points at the least effort."""
    return max(250, 12 * dimension)


class Walkers:
    """UltraNest's step-sampler interface over a population of Metropolis chains.

    A slice sampler needs some five calls a step and several steps a dimension. A chain that jumps
    through a fitted mixture forgets its start in some twenty calls in all.
    """

    def __init__(self, target: Target, count: int, effort: int, rng: np.random.Generator) -> None:
        self.target = target
        self.count = count
        self.jumps = 3.5 * effort**0.5  # independent ones, after which a chain has forgotten its start
        self.nsteps = int(self.jumps * (10 + 2 * target.dimension))
        self.rng = rng
        self.memory = Points(np.empty((0, target.dimension)), np.empty(0))
        self.ready: list[tuple[np.ndarray, np.float64]] = []

    def region_changed(self, *_: Any) -> None:
        """Ignore UltraNest's region: the chains fit their own."""

    def __next__(self, _region: Any, Lmin: float, us: np.ndarray, Ls: np.ndarray, **_: Any) -> tuple:
        while not self.ready:
            self._refill(Points(to_probit(us), Ls)[Ls > Lmin], Lmin)
        cube, log_l = self.ready.pop()
        return cube, cube, log_l, 1

    def _refill(self, live: Points, contour: float) -> None:
        def log_density(points: Points) -> np.ndarray:
            return np.where(points.log_l > contour, log_prior(points.z), -np.inf)

        self.memory = self.memory[self.memory.log_l > contour][-MEMORY:]
        start = live[np.resize(self.rng.permutation(len(live)), self.count)]
        # A guide that has seen the starting points lets the outermost leave too easily, which raises ln Z.
        others = self.memory + live
        guide = fit(others.z[~np.isin(others.log_l, start.log_l)], self.target.axes, finest=8)
        last = start
        for step, (points, jumps) in enumerate(walk(start, log_density, guide, self.target, self.rng), 1):
            if step % 4 == 0:
                self.memory += points[points.log_l != last.log_l]
                last = points
            if jumps >= self.jumps or step >= self.nsteps:
                break
        # A chain that has not moved must be kept, or the points near the contour, which move least,
        # would be too few. Its ln L is raised by a hair, so that UltraNest sees no plateau.
        hair = 1e-3 * TILT * (1 + np.abs(points.log_l)) * self.rng.random(self.count)
        log_l = points.log_l + hair * (points.log_l == start.log_l)
        self.ready = list(zip(to_cube(points.z), log_l, strict=True))


class _Sampler(ReactiveNestedSampler):
    def _update_results(self, *_: Any) -> None:
        """Skip UltraNest's summary, a fifth of the time of a run: only the tree of points is read."""


def sample(target: Target, live: Points, effort: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cube, ln L and birth contour of the dead points of a run that starts from `live`."""
    world = mpi.communicator() or ALONE
    untied = Target(Problem(target.dimension, lambda cube: tilted(target.log_l(cube), cube), target.axes))
    logger = logging.getLogger("ultranest")
    logger.handlers = logger.handlers or [logging.NullHandler()]  # else UltraNest logs to standard output

    state = np.random.get_state()  # noqa: NPY002 (UltraNest draws from NumPy's global generator)
    np.random.seed(seed)  # noqa: NPY002
    try:
        names = [f"u{axis}" for axis in range(target.dimension)]
        sampler = _Sampler(
            names, untied.log_l, vectorized=True, num_test_samples=0, num_bootstraps=2, comm=world
        )
        cube = to_cube(live.z)
        sampler.root.children = list(map(sampler.pointpile.make_node, tilted(live.log_l, cube), cube, cube))
        if target.dimension > 1:
            sampler.transform_layer_class = AffineLayer
        rng = np.random.default_rng([seed, world.Get_rank()])
        sampler.stepsampler = Walkers(untied, max(len(live) // (2 * world.Get_size()), 8), effort, rng)
        sampler.run(
            min_num_live_points=len(live),
            cluster_num_live_points=0,
            frac_remain=REMAINDER,
            dlogz=10,
            max_num_improvement_loops=0,
            update_interval_volume_fraction=0.01,
            region_class=RobustEllipsoidRegion,
            insertion_test_zscore_threshold=np.inf,
            show_status=False,
            viz_callback=None,
        )
    except np.linalg.LinAlgError as error:
        raise PipelineError(
            "UltraNest's live points have collapsed, as the posterior is too thin a part of the prior; "
            "narrow the priors, or leave out --sampler"
        ) from error
    finally:
        np.random.set_state(state)  # noqa: NPY002

    dead = [(node, -np.inf) for node in sampler.root.children]
    for node, _ in dead:
        dead.extend((child, node.value) for child in node.children)
    log_l, birth = np.transpose([(node.value, birth) for node, birth in dead])
    return sampler.pointpile.getu([node.id for node, _ in dead]), log_l, birth
