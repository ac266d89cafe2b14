"""Markov chains that move as one population: Metropolis steps guided by a mixture, and tempering."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pipelines.runtime.errors import PipelineError
from pipelines.samplers.fitting import fit
from pipelines.samplers.mixture import Mixture
from pipelines.samplers.problem import EDGE, NothingViable, Points, Target, log_prior, to_probit
from pipelines.samplers.weights import effective_size, log_sum, normalised, resample

LogDensity = Callable[[Points], np.ndarray]

# A jump is a fresh draw from the mixture, a local step has the shape of a nearby component, and a
# blind step does without the mixture, so that it works where the fit is poor.
JUMP, LOCAL = 0.6, 0.3  # their shares; the rest are blind


def walk(
    points: Points, log_density: LogDensity, guide: Mixture, target: Target, rng: np.random.Generator
) -> Iterator[tuple[Points, float]]:
    """Yield the population after each step, with the mean number of jumps accepted so far.

    Every step leaves `log_density` invariant and calls the likelihood once, on the whole population.
    """
    count, dimension = points.z.shape
    everyone = np.arange(count)
    density, joint = log_density(points), guide.log_joint(points.z)
    log_guide = log_sum(joint)
    jumps = 0.0
    while True:
        kind = np.asarray(rng.random(count))
        jump, blind = kind < JUMP, kind >= JUMP + LOCAL
        local = ~(jump | blind)
        below = np.cumsum(np.exp(joint - log_guide), axis=0) < rng.random(count)
        component = below[:-1].sum(axis=0)

        z = points.z.copy()
        z[jump] = guide.draw(int(jump.sum()), rng)
        z[local] = guide.shifted(z[local], component[local], _local_steps(int(local.sum()), dimension, rng))
        z[blind] += _blind_steps(points.z, int(blind.sum()), rng)

        trial = target.at(z)
        trial_density, trial_joint = log_density(trial), guide.log_joint(z)
        trial_guide = log_sum(trial_joint)
        correction = np.where(blind, 0, log_guide - trial_guide)
        correction += np.where(local, trial_joint[component, everyone] - joint[component, everyone], 0)
        accept = trial_density + correction + rng.standard_exponential(count) > density

        points = Points(np.where(accept[:, None], z, points.z), np.where(accept, trial.log_l, points.log_l))
        density = np.where(accept, trial_density, density)
        joint = np.where(accept, trial_joint, joint)
        log_guide = np.where(accept, trial_guide, log_guide)
        jumps += np.mean(accept & jump)
        yield points, jumps


def mix(
    points: Points,
    log_density: LogDensity,
    guide: Mixture,
    target: Target,
    rng: np.random.Generator,
    *,
    steps: int,
    jumps: float = np.inf,
) -> Points:
    """Move the population for `steps` steps, or until its members have made `jumps` jumps on average."""
    stages = enumerate(walk(points, log_density, guide, target, rng), 1)
    return next(moved for step, (moved, made) in stages if step >= steps or made >= jumps)


def disperse(
    seeds: Points,
    count: int,
    log_density: LogDensity,
    target: Target,
    rng: np.random.Generator,
    patience: int = 2,
) -> Points:
    """Return `count` points that have spread from a few `seeds` until they fill `log_density`.

    That is taken to be so once the volume of their fit has been steady, to 0.3 in its logarithm, for
    `patience` rounds.
    """
    points = seeds[resample(np.ones(len(seeds)), count, rng)]
    log_volumes = [-np.inf] * patience
    for _ in range(10 * patience):
        guide = fit(points.z, target.axes, finest=64, lookahead=patience + 1)
        points = mix(points, log_density, guide, target, rng, steps=6)
        log_volumes.append(-np.median(guide.log_density(points.z)))
        if np.ptp(log_volumes[-patience - 1 :]) < 0.3:
            break
    return points


def _local_steps(count: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Return symmetric whitened steps: short in every direction, or long in one, as along a ridge."""
    step = rng.standard_normal((count, dimension))
    short = np.exp(rng.uniform(-1, 1, (count, 1))) * 1.3 / np.sqrt(dimension)
    long = np.exp(rng.uniform(0, 3, (count, 1))) * np.eye(dimension)[rng.integers(dimension, size=count)]
    return step * np.where(rng.random((count, 1)) < 0.5, short, long)


def _blind_steps(z: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return symmetric steps of every size: along the population's own chords, or in any direction."""
    shape = count, z.shape[1]
    chord = z[rng.integers(len(z), size=count)] - z[rng.integers(len(z), size=count)]
    chord *= 10 ** rng.uniform(-2, 0, (count, 1))
    free = rng.standard_normal(shape) * 10 ** (rng.uniform(-6, 0, (count, 1)) * rng.uniform(0, 1.5, shape))
    return np.where(rng.random((count, 1)) < 0.5, chord, free)


MOST_STAGES = 400
#: (draws, viable points): drawing from the prior ends at the first pair that is reached in both.
ENOUGH = ((2**12, 1000), (2**16, 200), (2**19, 30), (2**21, 8), (2**23, 0))


@dataclass(frozen=True)
class PriorSample:
    """Points of the prior's viable part, and the counts that measure that part."""

    points: Points
    hits: int
    draws: int

    @property
    def fraction(self) -> float:
        """Return the viable fraction of the prior."""
        return self.hits / self.draws

    @property
    def log_fraction_err(self) -> float:
        """Return the binomial error on the logarithm of `fraction`."""
        return float(np.sqrt((1 - self.fraction) / self.hits))


def sample_prior(target: Target, count: int, rng: np.random.Generator, most: float = np.inf) -> PriorSample:
    """Return at least `count` viable points. If the prior yields fewer, they are spread by Metropolis moves.

    Raises `NothingViable` if the `most` draws, or the last of `ENOUGH`, find none.
    """
    found, draws = Points(np.empty((0, target.dimension)), np.empty(0)), 0
    while draws < most and not any(draws >= least and len(found) >= hits for least, hits in ENOUGH):
        cube = np.maximum(rng.random((np.clip(draws, 2**12, 2**16), target.dimension)), EDGE)
        log_l = target.log_l(cube)
        viable = log_l > -np.inf
        found += Points(to_probit(cube[viable]), log_l[viable])
        draws += len(cube)
    hits = len(found)
    if not hits:
        raise NothingViable(draws)
    if hits < count:
        # Fewer than 200 do not outline the viable part, which the chains must then explore.
        fewest, patience = (2000, 8) if hits < 200 else (1000, 2)
        found = disperse(found, max(count, fewest), _log_viable_prior, target, rng, patience)
    return PriorSample(found[rng.permutation(len(found))], hits, draws)


@dataclass(frozen=True)
class Stage:
    """A population that follows L**beta x prior, and the estimate of that density's integral."""

    beta: float
    points: Points
    log_z: float
    log_z_err: float


def largest_step(log_l: np.ndarray, most: float, share: float = 0.5) -> float:
    """Return the step in beta, up to `most`, that leaves this `share` of the sample effective."""

    def is_gentle(step: float) -> bool:
        return effective_size(normalised(step * log_l)) >= share * len(log_l)

    if is_gentle(most):
        return most
    low, high = 0.01 / np.ptp(log_l), most
    while high > 1.02 * low:
        middle = np.sqrt(low * high)
        low, high = (middle, high) if is_gentle(middle) else (low, middle)
    return float(low)


def temper(
    target: Target,
    start: PriorSample,
    count: int,
    rng: np.random.Generator,
    *,
    next_step: Callable[[np.ndarray, float], float] = largest_step,
    jumps: float = 1.2,
) -> Iterator[Stage]:
    """Yield the stages of sequential Monte Carlo with `count` particles, from beta = 0 to 1.

    `next_step` sets each step in beta from ln L and the distance left. Each is followed by moves
    until the particles have made `jumps` independent jumps each.
    """
    beta, points = 0.0, start.points[: 4 * count]
    log_z, variance = np.log(start.fraction), start.log_fraction_err**2
    for _ in range(MOST_STAGES):
        yield Stage(beta, points, float(log_z), float(np.sqrt(variance)))
        if beta == 1:
            return
        step = next_step(points.log_l, 1 - beta)
        beta = 1.0 if step == 1 - beta else beta + step
        weight = normalised(step * points.log_l)
        log_z += log_sum(step * points.log_l) - np.log(len(points))
        variance += max(1 / effective_size(weight) - 1 / len(points), 0)
        guide = fit(points.z, target.axes, weight, finest=count // 30)
        points = points[resample(weight, count, rng)]
        tempered = partial(_log_tempered, beta)
        points = mix(points, tempered, guide, target, rng, steps=int(10 * jumps), jumps=jumps)
    raise PipelineError(
        f"the posterior was not reached in {MOST_STAGES} stages of tempering; the likelihood may be "
        "unbounded, or the priors far too wide"
    )


def _log_tempered(beta: float, points: Points) -> np.ndarray:
    return beta * points.log_l + log_prior(points.z)


def _log_viable_prior(points: Points) -> np.ndarray:
    return np.where(points.log_l > -np.inf, log_prior(points.z), -np.inf)
