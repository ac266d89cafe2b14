from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pipelines.results import load, save
from pipelines.runtime.errors import PipelineError
from pipelines.tension import main, tension

WIDTH, SHIFT = 0.02, 0.08


@pytest.fixture
def runs(make_result):
    """Two normalised Gaussian likelihoods in two dimensions, `SHIFT` apart, and their product."""
    rng = np.random.default_rng(0)
    centres = np.array([[0.5, 0.5], [0.5 + SHIFT, 0.5]])

    def run(data, used, log_z):
        cube = rng.normal(centres[used].mean(axis=0), WIDTH / np.sqrt(len(used)), (20_000, 2))
        log_l = sum(stats.norm.logpdf(cube, centres[index], WIDTH).sum(axis=1) for index in used)
        return make_result(cube, log_l, log_z=log_z, data=data)

    log_z = stats.norm.logpdf([SHIFT, 0], 0, WIDTH * np.sqrt(2)).sum()
    return run("planck18", [0], 0), run("desi-dr2", [1], 0), run("planck18+desi-dr2", [0, 1], log_z)


def test_gaussians_give_the_chi_squared_of_their_distance(runs):
    found = tension(*runs)
    chi2 = SHIFT**2 / (2 * WIDTH**2)
    exact = {
        "log_ratio": -chi2 / 2 - np.log(4 * np.pi * WIDTH**2),
        "information": -1 - np.log(4 * np.pi * WIDTH**2),
        "log_suspiciousness": 1 - chi2 / 2,
        "dimensionality": 2,
        "sigma": stats.norm.isf(stats.chi2.sf(chi2, 2) / 2),
    }
    for name, value in exact.items():
        measured, error = getattr(found, name)
        assert 0 < error < 0.1
        assert measured == pytest.approx(value, abs=4 * error), name


def test_data_that_share_no_parameter_have_no_sigma(make_result):
    rng = np.random.default_rng(1)

    def run(data, constrained):
        return make_result(np.zeros((5000, 2)), -0.5 * rng.chisquare(constrained, 5000), data=data)

    found = tension(run("planck18", 1), run("bk15", 1), run("planck18+bk15", 2))
    assert found.sigma is None
    assert "no parameter in common" in str(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"identity": {"data": "bk15", "form": "compact", "emulator": "toy"}}, "give one on planck18\\+bk15"),
        (
            {"identity": {"data": "planck18-lensing", "form": "compact", "emulator": "toy"}},
            "independent data",
        ),
        ({"identity": {"data": "desi-dr2", "form": "exact", "emulator": "toy"}}, "same --likelihood"),
        ({"identity": {"data": "desi-dr2", "form": "compact", "emulator": "other"}}, "same --emulator"),
        ({"hypothesis": {"model": "other", "conditions": [], "priors": {}}}, "differ in their model"),
        ({"priors": {"a": "uniform(0, 2)"}}, "prior of a"),
        ({"priors": {"gain": "normal(1, 0.1)"}}, "treats gain differently"),
        ({"is_bound": True}, "only an upper bound"),
    ],
)
def test_runs_that_do_not_belong_together(runs, change, message):
    first, second, both = runs
    with pytest.raises(PipelineError, match=message):
        tension(first, replace(second, **change), both)


def test_command_prints_and_stores(runs, tmp_path, capsys):
    paths = [str(tmp_path / f"{name}.h5") for name in ("a", "b", "ab")]
    for result, path in zip(runs, paths, strict=True):
        save(result, path)
    main([*paths, "--store"])
    sigma = load(paths[2]).diagnostics["tension"]["planck18 against desi-dr2"]["sigma"][0]
    assert f"{sigma:.2f} +-" in capsys.readouterr().out.splitlines()[-1]
    assert sigma == tension(*runs).sigma[0]


def test_runs_with_different_dynamics_are_refused(runs):
    model = {"model": {"model": "NI"}, "conditions": [], "priors": {}}
    first, second, both = (replace(run, hypothesis={**model, "dynamics": "exact"}) for run in runs)
    with pytest.raises(PipelineError, match="differ in their dynamics"):
        tension(replace(first, hypothesis=model), second, both)
