import numpy as np
import pytest
from scipy import special

from pipelines.likelihoods import load
from pipelines.likelihoods.bicep import HamimecheLewis, PowerSums, map_pairs
from pipelines.likelihoods.foregrounds import IntegratedBicep


def function_of(function, matrices):
    values, vectors = np.linalg.eigh(matrices)
    return vectors * function(values)[..., None, :] @ vectors.mT


@pytest.mark.parametrize(("maps", "points"), [(1, 3), (2, 1), (11, 17), (12, 40)])
def test_transform_equals_its_definition(maps, points):
    rng = np.random.default_rng(maps)

    def covariances(*shape):
        draws = rng.normal(size=(*shape, maps, 2 * maps)) * np.geomspace(0.1, 10, maps)[:, None]
        return draws @ draws.mT

    data, fiducial, model = covariances(3), covariances(3), covariances(points, 3)
    inverse_root, root = function_of(lambda e: e**-0.5, model), function_of(np.sqrt, fiducial)
    ratio = inverse_root @ data @ inverse_root
    expected = root @ function_of(lambda e: np.sign(e - 1) * np.sqrt(2 * (e - np.log(e) - 1)), ratio) @ root
    i, j = map_pairs(maps)
    found = HamimecheLewis(data[:, i, j], fiducial[:, i, j], maps)(np.moveaxis(model[..., i, j], 0, -1))
    np.testing.assert_allclose(np.moveaxis(found, -1, 0), expected[..., i, j], rtol=1e-8, atol=1e-8)


def test_power_sums_equal_direct_ones():
    rng = np.random.default_rng(0)
    x, weights, exponents = rng.uniform(0.01, 40, 900), rng.random((3, 900)), np.linspace(-5, 5, 21)
    np.testing.assert_allclose(
        PowerSums(x, weights, 0.5)(exponents), weights @ x[:, None] ** exponents, rtol=1e-12
    )


def test_foreground_integral_equals_a_plain_average_over_the_prior(spectra, data_dir):
    # A_d and A_s are drawn from the corner that holds the posterior, whose prior mass is put back.
    like, points = load("bk15", data_dir), 2**15
    corner = {"BBdust": 10 / 15, "BBsync": 10 / 50}
    rng = np.random.default_rng(0)
    draws = {
        name: prior.transform(corner.get(name, 1) * rng.random(points))
        for name, prior in like.nuisance.items()
    }
    (exact,) = like.terms
    summary = exact.distinct_windows @ spectra["bb"][3]
    log_l = exact.score(np.broadcast_to(summary[:, None], (len(summary), points)), draws)
    plain = special.logsumexp(log_l) + np.log(np.prod(list(corner.values())) / points)
    assert IntegratedBicep(exact).loglike({"bb": spectra["bb"][3]}, {}) == pytest.approx(plain, abs=0.08)
