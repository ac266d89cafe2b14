"""The pieces on whose exactness every estimate rests."""

import numpy as np
import pytest
from scipy import stats

from pipelines.samplers import Nested, Problem
from pipelines.samplers.chains import mix
from pipelines.samplers.fitting import fit
from pipelines.samplers.problem import Target, log_prior
from pipelines.samplers.weights import tail_index


def banana(rng, count, width):
    z = rng.standard_normal((count, 2))
    return np.column_stack([z[:, 0], np.sin(2 * z[:, 0]) + width * z[:, 1]])


def test_bent_mixture_is_normalised_and_draws_from_its_own_density():
    rng = np.random.default_rng(0)
    mixture = fit(banana(rng, 2000, 0.1), axes=[0, 1])
    assert any(component.bend.any() for component in mixture.components)
    z = mixture.draw(100_000, rng)
    log_true = stats.norm.logpdf(z[:, 0]) + stats.norm.logpdf(z[:, 1], np.sin(2 * z[:, 0]), 0.1)
    weight = np.exp(log_true - mixture.log_density(z))
    assert weight.mean() == pytest.approx(1, abs=0.01)
    assert weight.std() < 1


def test_moves_keep_their_density_even_with_a_poor_guide():
    rng = np.random.default_rng(1)
    target = Target(Problem(2, lambda cube: np.zeros(len(cube))))
    start = target.at(rng.standard_normal((20_000, 2)))
    guide = fit(banana(rng, 2000, 0.3), axes=[0, 1])
    moved = mix(start, lambda points: log_prior(points.z), guide, target, rng, steps=15)
    assert np.mean(moved.z != start.z) > 0.9
    for values in (*moved.z.T, moved.z.sum(axis=1) / np.sqrt(2)):
        assert stats.kstest(values, "norm").pvalue > 0.001


@pytest.mark.parametrize("index", [0.2, 0.8])
def test_tail_index_of_pareto_weights(index):
    assert tail_index(np.random.default_rng(2).random(100_000) ** -index) == pytest.approx(index, rel=0.1)


def test_nested_error_is_the_scatter_of_perfect_runs():
    rng, live, length = np.random.default_rng(3), 50, 40
    pulls = []
    for _ in range(300):  # ln L = -1000 X, so Z = 1/1000
        log_l = -1000 * np.cumprod(rng.random((length, live)), axis=0)
        birth = np.vstack([np.full(live, -np.inf), log_l[:-1]])
        run = Nested.from_viable_run(np.zeros((log_l.size, 1)), log_l.ravel(), birth.ravel(), 1.0, 0.0)
        pulls.append((run.log_z + np.log(1000)) / run.log_z_err)
    assert np.mean(pulls) == pytest.approx(0, abs=0.2)
    assert np.std(pulls) == pytest.approx(1, abs=0.15)
