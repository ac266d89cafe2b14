"""The learned harmonic mean, computed by the `harmonic` package in a process of its own.

That package cannot be imported after TensorFlow and pins common libraries, so it may also live in
another virtual environment.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from pipelines.estimators.estimate import Estimate, Sample, sample_of
from pipelines.priors.distributions import normal_quantile
from pipelines.results import Result
from pipelines.runtime.errors import PipelineError
from pipelines.samplers.fitting import moments
from pipelines.samplers.mixture import cholesky, log_volume
from pipelines.samplers.problem import log_prior
from pipelines.samplers.weights import effective_size, resample

INTERPRETER = "PYASPIC_HARMONIC_PYTHON"
BLOCKS = 20  # stretches of the held-out half, whose scatter gives the error
MOST_POINTS = 8000  # in each half
FEWEST_POINTS, FEWEST_FOR_EACH = 1000, 150  # in all, or for each of a few parameters
EDGE_BAND, EDGE_WEIGHT = 0.02, 0.002  # an end is a hard edge if this share of the range has this weight


def harmonic_mean(source: Result | Sample, *, seed: int = 0, python: str | Path | None = None) -> Estimate:
    """Return ln Z from 1/Z = <phi / (L prior)>, the posterior mean with a learned density phi.

    A normalising flow is trained on the first half of the samples and narrowed, and the mean is
    taken over the second (arXiv:2405.05969). The likelihood is not called. The error is the one
    that `harmonic` gives.

    `python` is an interpreter that has `harmonic`; by default ``$PYASPIC_HARMONIC_PYTHON``, else this one.
    """
    interpreter = _interpreter(python)
    sample = source if isinstance(source, Sample) else sample_of(source)
    fewest = min(FEWEST_POINTS, FEWEST_FOR_EACH * max(sample.points.shape[1], 3))
    if (size := effective_size(sample.weight)) < fewest:
        raise PipelineError(
            f"the harmonic mean needs {fewest} effective samples and there are {size:.0f}; sample for longer"
        )
    points, log_posterior = _standardised(sample)
    points = points[:, _interleaved(points, sample.weight)]
    rng, level = np.random.default_rng(seed), np.median(log_posterior)
    count = min(int(size / 2), MOST_POINTS) // BLOCKS * BLOCKS
    halves = np.array_split(np.arange(len(points)), 2)
    train, test = (half[resample(sample.weight[half], count, rng)] for half in halves)
    with tempfile.TemporaryDirectory() as folder:
        given, answer = Path(folder, "given.npz"), Path(folder, "answer.npy")
        np.savez(
            given,
            seed=seed,
            train=points[train],
            test=points[test].reshape(BLOCKS, count // BLOCKS, -1),
            log_posterior=(log_posterior[test] - level).reshape(BLOCKS, -1),  # the flow is single precision
        )
        _work(interpreter, given, answer)
        log_inverse, log_variance = np.load(answer)
    error = np.exp(log_variance / 2 - log_inverse)
    if not error < 0.5:
        raise PipelineError(
            "the flow did not learn this posterior, as a few samples decide the mean; use another estimator"
        )
    return Estimate("harmonic", float(level - log_inverse), float(error))


def _interpreter(python: str | Path | None) -> str:
    if named := python or os.environ.get(INTERPRETER):
        return str(Path(named).expanduser())
    if not importlib.util.find_spec("harmonic"):
        raise PipelineError(
            "this needs the harmonic package; install it with: pip install '.[harmonic]', or in another "
            f"virtual environment whose python is named in {INTERPRETER}"
        )
    return sys.executable


def _work(interpreter: str, given: Path, answer: Path) -> None:
    command: list[str | Path] = [interpreter, Path(__file__).with_name("flow_worker.py"), given, answer]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        raise PipelineError(
            f"{interpreter} cannot be run ({error.strerror}); name a python that has harmonic"
        ) from error
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise PipelineError(
            f"harmonic failed under {interpreter} ({cause}); check that it is installed there"
        )


def _standardised(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and their log posterior in whitened coordinates without hard edges.

    A flow would put mass beyond the edge of a prior, which would raise ln Z. So a coordinate
    whose samples pile up at an end of their range is stretched to infinity there.
    """
    points, log_posterior = sample.points.copy(), sample.log_posterior.copy()
    weight = sample.weight / sample.weight.sum()
    for column in points.T:
        low, high = column.min(), column.max()
        band = EDGE_BAND * (high - low)
        edges = (
            np.array([weight[column < low + band].sum(), weight[column > high - band].sum()]) > EDGE_WEIGHT
        )
        if edges.any():
            below, above = np.where(edges, 1e-4, 0.5) * (high - low)
            width = high - low + below + above
            column[:] = normal_quantile((column - low + below) / width)
            log_posterior += np.log(width) + log_prior(column[:, None])
    mean, covariance = moments(points, weight)
    frame = cholesky(covariance)
    return np.linalg.solve(frame, (points - mean).T).T, log_posterior + log_volume(frame)


def _interleaved(points: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return an order of the whitened columns in which the most dependent pairs are one even and one odd.

    The flow conditions even columns on odd ones and back. It cannot follow a curved degeneracy between two
    even columns, and the mass that it then puts outside the posterior raises ln Z.
    """
    count = points.shape[1]
    covariance = np.cov(np.hstack([points, np.abs(points)]), rowvar=False, aweights=weight)
    squares = covariance**2 / np.outer(np.diag(covariance), np.diag(covariance))
    dependence = squares.reshape(2, count, 2, count).sum(axis=(0, 2))
    np.fill_diagonal(dependence, 0)
    sides: tuple[list[int], list[int]] = ([], [])
    for column in np.argsort(-dependence.max(axis=1)):
        roomy = [side for parity, side in enumerate(sides) if len(side) < (count + 1 - parity) // 2]
        min(roomy, key=lambda side: dependence[column, side].sum()).append(int(column))
    order = np.empty(count, dtype=int)
    order[::2], order[1::2] = sides
    return order
