"""Laplace's approximation."""

import itertools

import numpy as np

from pipelines.estimators.estimate import Estimate, problem_of, sample_of
from pipelines.results import Result
from pipelines.runtime.errors import PipelineError
from pipelines.samplers import Problem
from pipelines.samplers.fitting import moments
from pipelines.samplers.mixture import cholesky, log_volume
from pipelines.samplers.problem import Target

STEP = 0.1  # posterior standard deviations: far above the rounding of a single-precision emulator
MOST_ITERATIONS = 200
CONVERGED = 1e-3  # nats still to gain


def laplace(result: Result, problem: Problem | None = None) -> Estimate:
    """Return ln Z = ln(L prior) + (d ln 2 pi - ln det H) / 2, at the peak of the posterior.

    H is the curvature of -ln(L prior). The expansion is in probit coordinates, in which every prior
    is a unit normal, so a parameter that the data leave free is integrated exactly. The
    approximation has no error of its own: it is as good as the posterior is one Gaussian.

    `problem` is ``result.rebuild(...).problem``; give it if the run needs files that must be named.
    """
    sample, target = sample_of(result), Target(problem_of(problem or result))
    frame = cholesky(moments(sample.points, sample.weight)[1])
    peak = sample.points[sample.log_posterior.argmax()]
    for _ in range(MOST_ITERATIONS):
        height, slope, curvature = _expansion(target, peak, frame)
        values, directions = np.linalg.eigh(curvature)
        newton = directions @ (slope @ directions / np.maximum(np.abs(values), 0.05))
        trials = target.at(peak + np.outer(0.5 ** np.arange(10), frame @ newton))
        if trials.log_posterior.max() < height + CONVERGED:
            break
        peak = trials.z[trials.log_posterior.argmax()]
    if values.min() <= 0 or slope @ newton > 0.1:
        raise _no_peak("the posterior has no smooth peak")
    log_z = height + log_volume(frame) + 0.5 * np.log(2 * np.pi / values).sum()
    return Estimate("laplace", float(log_z), None)


def _expansion(target: Target, centre: np.ndarray, frame: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return ln(L prior), its gradient and minus its Hessian along the columns of `frame`."""
    steps = STEP * frame.T
    corners = [a * steps[:, None] + b * steps[None] for a, b in itertools.product((0.5, -0.5), repeat=2)]
    values = target.at(centre + np.reshape(corners, (-1, len(centre)))).log_posterior
    if not np.isfinite(values).all():
        raise _no_peak("the posterior peaks where the model stops being viable")
    up_up, up_down, down_up, down_down = values.reshape(4, len(centre), len(centre))
    slope = (up_up - down_down).diagonal() / (2 * STEP)
    return float(up_down[0, 0]), slope, (up_down + down_up - up_up - down_down) / STEP**2


def _no_peak(cause: str) -> PipelineError:
    return PipelineError(f"{cause}, so Laplace's approximation does not apply; use another estimator")
