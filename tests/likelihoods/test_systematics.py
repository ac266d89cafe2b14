import dataclasses

import numpy as np
import pytest

import emulator
from pipelines.likelihoods import joint, load
from pipelines.likelihoods.systematics import surfaces
from pipelines.likelihoods.systematics.surfaces import Coordinates, fit_surface
from pipelines.runtime.errors import PipelineError

MEAN = {
    "omega_b": 0.02236,
    "omega_cdm": 0.12,
    "theta_star": 1.0411,
    "tau": 0.054,
    "logA": 3.044,
    "n_s": 0.965,
}
WIDTH = {"omega_b": 1e-4, "omega_cdm": 2e-4, "theta_star": 2e-4, "tau": 0.007}
norm = np.linalg.norm


def posterior(points=400, **held):
    """Points as good as Planck's best, with `held` fixed."""
    rng = np.random.default_rng(0)
    drawn = MEAN | {name: rng.normal(MEAN[name], width, points) for name, width in WIDTH.items()}
    drawn["logA"] = MEAN["logA"] + 2 * (drawn["tau"] - MEAN["tau"])
    return drawn | {"alpha_s": 0.0, "r": 0.004, "A_planck": 1.0, "A_act": 1.0, "P_act": 1.0} | held, np.ones(
        points
    )


@pytest.mark.parametrize("data", ["planck18+bk15", "p-act+planck18-lensing+bk15+desi-dr2"])
def test_errors_are_small_cancel_between_near_models_and_grow_far_out(data):
    like = joint(data)
    here, beside, far = (like.systematics(*posterior(n_s=n_s)) for n_s in (0.965, 0.9652, 0.88))
    assert list(here) == ["emulator", "compact likelihood"]
    for key, vector in here.items():
        assert 0.001 < norm(vector) < 0.03
        assert norm(vector - beside[key]) < 0.2 * norm(vector)
    assert norm(far["emulator"]) > 10 * norm(here["emulator"])


def test_only_the_weights_matter_and_not_the_number_of_points():
    like, (points, weight) = joint(), posterior(3000)
    whole = like.systematics(points, weight)["emulator"]
    assert norm(like.systematics(*posterior(300))["emulator"] - whole) < 0.2 * norm(whole)
    points["tau"][1000:], weight[1000:] = np.nan, 0
    assert norm(like.systematics(points, 7 * weight)["emulator"] - whole) < 0.2 * norm(whole)


@pytest.mark.parametrize("weight", [[1, 1], [0, 0, 0], [1, -1, 1], [1, np.nan, 1]])
def test_wrong_weights_are_refused(weight):
    with pytest.raises(PipelineError, match="a weight of 0 or more for each of the 3 points"):
        joint().systematics(posterior(3)[0], weight)


def test_exact_form_has_the_emulators_error_alone(data_dir):
    exact, compact = (
        joint("planck18", form, data_dir).systematics(*posterior()) for form in ("exact", "compact")
    )
    assert not exact["compact likelihood"].any()
    assert norm(exact["emulator"] - compact["emulator"]) < 0.05 * norm(compact["emulator"])


def test_error_of_the_compact_form_covers_its_true_shift(data_dir):
    like, (points, weight) = joint("planck18"), posterior()
    shift = np.mean(
        load("planck18", data_dir).loglike(like.spectra(points), A_planck=1) - like.loglike(points)
    )
    vector = like.systematics(points, weight)["compact likelihood"]
    assert abs(shift - vector[0]) < 2 * norm(vector[1:]) < 0.02


def test_an_untested_emulator_gets_the_errors_of_its_training():
    planck, data = emulator.load("planck"), "planck18-lowt+planck18-lowe"
    own = dataclasses.replace(planck, priors={"tau": (0.03, 0.08)})
    worse = dataclasses.replace(
        own, accuracy=planck.accuracy | {"chi2": planck.accuracy["chi2"] | {"median": 1.0}}
    )
    tested, untested, bad = (
        norm(joint(data, emulator=each).systematics(*posterior())["emulator"])
        for each in (planck, own, worse)
    )
    assert tested < untested < 0.03 and 0.4 < bad < 0.8
    assert norm(joint(data, emulator=own).systematics(*posterior(alpha_s=0.2))["emulator"]) > 5 * untested


def test_a_surface_finds_a_known_error_and_says_where_it_does_not_know():
    rng = np.random.default_rng(1)
    columns = {"a": rng.normal(size=300), "b": rng.normal(size=300)}
    errors = 0.01 * np.sin(columns["a"]) + 0.02 + rng.normal(0, 0.002, 300)
    coordinates = Coordinates(["a", "b"], [0, 0], [1, 1])
    surface = fit_surface(coordinates, columns, np.zeros(300), errors, np.arange(300), [], "")
    for a in (-1.0, 0.0, 1.5):
        shift, loadings = surface.loadings({"a": np.array([a])}, np.zeros(1), np.ones(1))
        assert shift == pytest.approx(0.01 * np.sin(a) + 0.02, abs=0.002) and norm(loadings) < 0.006
    assert norm(surface.loadings({"a": np.array([8.0])}, np.zeros(1), np.ones(1))[1]) > 0.01


def test_response_error_grows_with_the_feature_and_holds_what_cambs_lensing_leaves_out():
    like, (points, weight) = joint("planck18"), posterior(50)
    plain = like.systematics(points, weight, modulation=1)
    assert norm(plain["response"]) < 1e-3
    np.testing.assert_allclose(plain["emulator"], like.systematics(points, weight)["emulator"], atol=1e-5)
    small, large = (
        norm(
            like.systematics(points, weight, lambda k, size=size: 1 + size * np.cos(18 * np.log(k)))[
                "response"
            ]
        )
        for size in (0.003, 0.03)
    )
    assert 0.003 < small < large / 4 < 0.1
    # CAMB's own Python lensing, at all angles, gives a chi^2 lower by 3.26 at this point.
    point = {
        "omega_b": 0.022351,
        "omega_cdm": 0.120255,
        "theta_star": 1.04106,
        "tau": 0.054184,
        "logA": 3.045032,
    }
    point |= {"n_s": 0.964197, "alpha_s": 0, "r": 0, "A_planck": 1}
    fine = like.systematics(point, [1], lambda k: 1 + 0.05 * np.cos(100 * np.log(k / 0.05) + 0.5))
    assert fine["response"][0] == pytest.approx(3.26 / 2, rel=0.05)


def test_a_damaged_file_of_errors_is_refused():
    path = surfaces.location(None, ship=False)
    path.parent.mkdir(parents=True)
    path.write_bytes(surfaces.location(None, ship=True).read_bytes()[:-99])
    with pytest.raises(PipelineError, match="damaged"):
        joint().systematics(*posterior())
