import numpy as np
import pytest
from scipy import stats

from pipelines import show
from pipelines.figures import constraints as density
from pipelines.figures.plane import plane


@pytest.mark.parametrize("model", ["HI", "LFI:lfi23", "ESI:esisqrt23"])
def test_show_draws_a_model_without_a_shape_parameter(integrated, model, tmp_path):
    paths = show.draw(integrated(model), tmp_path / "model", suffix=".png")
    assert [path.read_bytes()[:4] for path in paths] == [b"\x89PNG"] * 2


def test_a_density_keeps_its_height_at_the_edge_of_a_prior():
    x = np.random.default_rng(0).uniform(0, 4, 20_000)
    grid, curve = density.curve(x, stats.norm.pdf(x))
    np.testing.assert_allclose(curve, np.exp(-(grid**2) / 2), atol=0.04)


@pytest.mark.parametrize("correlation", [0, 0.99])
def test_the_regions_of_a_normal_have_their_known_areas(correlation):
    x, y = (
        np.random.default_rng(0).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 20_000).T
    )
    grids, values, heights = density.regions(x, y, np.ones(len(x)))
    cell = np.prod([grid[1] - grid[0] for grid in grids])
    areas = np.pi * stats.chi2.ppf(density.LEVELS, 2) * np.sqrt(1 - correlation**2)
    np.testing.assert_allclose([cell * np.sum(values >= height) for height in heights], areas, rtol=0.06)


@pytest.mark.parametrize("dynamics", ["exact", "slow-roll"])
def test_a_track_has_the_dynamics_of_its_result(integrated, dynamics):
    result = integrated("HI", dynamics)
    (axes,) = plane([("HI", result)], None).axes
    n_s, r = axes.lines[0].get_data()
    own = [np.median(result.posterior[name]) for name in ("n_s", "r")]
    assert np.interp(own[0], n_s, r) == pytest.approx(own[1], rel=2e-3)
    assert ("in slow roll" in axes.get_title()) == (dynamics == "slow-roll")
