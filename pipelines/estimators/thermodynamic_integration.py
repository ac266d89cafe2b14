"""Thermodynamic integration."""

import numpy as np

from pipelines.estimators.estimate import Estimate, problem_of
from pipelines.results import Result
from pipelines.samplers import Problem
from pipelines.samplers.chains import sample_prior, temper
from pipelines.samplers.problem import Target

PARTICLES = 1000
LADDERS = 4
SPACING = 0.5  # the step in beta times the standard deviation of ln L


def thermodynamic(source: Result | Problem, *, seed: int = 0) -> Estimate:
    """Return ln Z = ln f + the integral from 0 to 1 of <ln L> d beta, where f is the viable fraction.

    The mean is under L**beta x prior, which a tempered population follows; a result's own samples
    are not used. The trapezoid rule is corrected with the slope, d<ln L>/d beta = var(ln L). The
    error is the larger of the scatter of independent ladders and what their particles would give
    if they were independent.
    """
    target, rng = Target(problem_of(source)), np.random.default_rng(seed)
    integrals, variances = [], []
    for _ in range(LADDERS):
        start = sample_prior(target, PARTICLES, rng)
        stages = list(temper(target, start, PARTICLES, rng, next_step=_even_step, jumps=2))
        mean, variance = np.transpose(
            [(stage.points.log_l.mean(), stage.points.log_l.var()) for stage in stages]
        )
        step = np.diff([stage.beta for stage in stages])
        area = step @ (mean[1:] + mean[:-1]) / 2 - step**2 @ np.diff(variance) / 12
        integrals.append(np.log(start.fraction) + area)
        variances.append(stages[-1].log_z_err ** 2)
    variance_of_one = max(np.var(integrals, ddof=1), np.mean(variances))
    return Estimate("thermodynamic", float(np.mean(integrals)), float(np.sqrt(variance_of_one / LADDERS)))


def _even_step(log_l: np.ndarray, most: float) -> float:
    return most if most * log_l.std() <= SPACING else float(SPACING / log_l.std())
