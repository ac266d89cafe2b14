"""The stated prior is the prior, and the emulator is never asked about a point outside its range."""

import math

import numpy as np
import pytest
from scipy import special, stats

from pipelines import likelihoods, samplers
from pipelines.evidence import evidence
from pipelines.hypothesis import Hypothesis, resolve
from pipelines.inference import bounds
from pipelines.posterior import Posterior
from pipelines.results import load
from pipelines.runtime.errors import PipelineError
from pyaspic import Status

SMALL = {"logA": "3.05", "tau": "0.05"}


def run(model, priors=None, **options):
    return evidence(model, priors={**SMALL, **(priors or {})}, **{"against": None, **options})


def by_quadrature(model, priors, loglike):
    """Return ln Z of a model with one free parameter, and its predictions, on a fine grid."""
    values = resolve(model, priors={**SMALL, **priors}).evaluate((np.arange(20000)[:, None] + 0.5) / 20000)
    log_l = np.where(values["status"] == 0, loglike(values), -np.inf)
    return special.logsumexp(log_l) - math.log(len(log_l)), values


def test_evidence_and_information_of_a_gaussian(toy):
    toy({"n_s": (0.965, 0.004), "tau": (0.06, 0.01)})
    # The dimensionality is a variance, which one run's samples give only to 0.1.
    results = [run("LCDM", {"tau": "uniform(0.01, 0.4)"}, seed=seed) for seed in range(8)]
    log_z = math.log(2 * math.pi * 0.004 * 0.01 / (0.06 * 0.39))
    assert [result.log_z for result in results] == pytest.approx([log_z] * 8, abs=0.03)
    expected = {"kl": -1 - log_z, "dimensionality": 2, "complexity": 2, "max_log_l": 0, "viable_fraction": 1}
    means = {name: np.mean([result.statistics[name] for result in results]) for name in expected}
    assert means == pytest.approx(expected, abs=0.1)


def test_the_part_of_a_prior_without_inflation_keeps_its_weight(toy):
    toy({"n_s": (0.965, 1e3)})
    priors = {"ln_rho_reh": "uniform(-60, 20)"}
    result = run("HI", priors)
    highest = run("HI").posterior["ln_rho_reh_max"].mean()
    fraction = (highest + 60) / 80
    assert result.statistics["viable_fraction"] == pytest.approx(fraction, abs=0.002)
    assert result.log_z == pytest.approx(math.log(fraction), abs=0.03)
    assert result.posterior["ln_rho_reh"].max() <= highest + 1e-6
    assert f"ln Z = {result.log_z - math.log(result.statistics['viable_fraction']):.2f}" in str(result)


def test_the_sampler_is_told_how_well_a_model_could_fit():
    posterior = Posterior(resolve("HI"), likelihoods.joint())
    best = samplers.integrate(posterior.problem, seed=0).log_l.max()
    assert best - 10 < Posterior(resolve("LFI4"), posterior.joint).problem.ceiling < best + 3


def test_a_model_viable_nowhere_is_an_error_with_its_reason():
    hypothesis = resolve("HI", priors={"ln_rho_reh": "uniform(-5, 0)"})
    with pytest.raises(PipelineError, match=r"at none of .*reheating density is above .* \(100%\)"):
        evidence(hypothesis)


def test_points_that_the_solver_cannot_resolve_widen_the_error_or_are_refused(toy, monkeypatch):
    def evaluate(hypothesis, cube, **options):
        values = real(hypothesis, cube, **options)
        return {**values, "status": np.where(values["n_s"] > 0.99, Status.UNRESOLVED, 0)}

    toy()
    real = Hypothesis.evaluate
    monkeypatch.setattr(Hypothesis, "evaluate", evaluate)
    result = run("LCDM")
    assert result.log_z_err == pytest.approx(math.log(6 / 5), abs=0.002)
    assert "cannot resolve the model on 16.7%" in result.notes[0]
    with pytest.raises(PipelineError, match="cannot resolve LCDM on 75.0%"):
        run("LCDM", {"n_s": "uniform(0.98, 1.02)"})


LARGE_FIELD = {"p": "uniform(0.5, 4)", "ln_rho_reh": "-60"}


def test_points_beyond_an_edge_of_negligible_likelihood_are_excluded(toy):
    toy({"r": (0, 0.03)}, {"r": (0, 0.2)})
    log_z, values = by_quadrature("LFI", LARGE_FIELD, lambda v: -0.5 * (v["r"] / 0.03) ** 2)
    assert (values["r"] > 0.2).mean() > 0.1
    result = run("LFI", LARGE_FIELD)
    assert not result.is_bound
    assert result.log_z == pytest.approx(log_z, abs=0.03)
    assert result.posterior["r"].max() <= 0.2


def test_the_error_covers_a_smaller_part_beyond_an_edge(toy):
    toy({"r": (0, 0.1)}, {"r": (0, 0.15)})
    log_z, _ = by_quadrature("LFI", LARGE_FIELD, lambda v: -0.5 * (v["r"] / 0.1) ** 2)
    result = run("LFI", LARGE_FIELD)
    assert not result.is_bound and 0.1 < result.statistics["edge_share"] < 0.5
    assert result.log_z == pytest.approx(log_z, abs=result.log_z_err / 2)


def test_a_posterior_that_leans_on_an_edge_gives_an_upper_bound(toy, tmp_path):
    toy({"r": (0, 0.1)}, {"r": (0, 0.1)})
    log_z, _ = by_quadrature("LFI", LARGE_FIELD, lambda v: -0.5 * (v["r"] / 0.1) ** 2)
    result = load(run("LFI", LARGE_FIELD, output=tmp_path / "lfi.h5").path)
    assert result.is_bound
    assert result.log_z - result.log_z_err < log_z < result.log_z - 0.1
    assert "upper bound" in str(result) and "r > 0.1" in str(result) and "+/-" not in str(result)
    with pytest.raises(PipelineError, match="upper bound, so it cannot be the reference"):
        run("HI", against=result)


def test_a_likelihood_that_rises_beyond_the_edge_gives_no_bound(toy):
    toy({"r": (0.2, 0.03)}, {"r": (0, 0.1)})
    with pytest.raises(PipelineError, match=r"r > 0.1\) and the likelihood still rises"):
        run("LFI", LARGE_FIELD)


def test_a_posterior_wholly_outside_has_an_infinite_error():
    def falling(values):
        return -10 * values["r"]

    found = bounds.beyond_emulator({"r": np.array([0.6, 0.7])}, np.ones(2), {"r": (0, 0.5)}, falling)
    assert found.faces == {"r > 0.5": 1.0}
    assert (found.is_bound, found.shift, found.error) == (True, 0, math.inf)


@pytest.mark.parametrize(
    ("model", "priors", "message"),
    [
        ("NI", {"tau": "uniform(0, 0.4)"}, r"tau=uniform\(0, 0.4\) reaches outside .* \[0.01, 0.4\]"),
        ("NI", {"tau": "0.5"}, "tau=0.5 reaches outside"),
        ("NI", {"tau": "normal(0.05, 0.03)"}, "reaches outside"),
        ("NI", {"logA": "uniform(2, 4)"}, "logA=.* reaches outside"),
        ("PHENO", {"r": "uniform(0, 1)"}, "r=.* reaches outside"),
        ("NI", {"taux": "0.05"}, "unknown parameter 'taux'; did you mean tau"),
        ("NI", {"ff": "5"}, "unknown parameter 'ff'; did you mean f"),
        ("NI", {"H0": "uniform(60, 80)"}, "H0 is derived"),
        ("LCDM", {"w": "0"}, "unknown parameter 'w'"),
        ("NI", {"tau": "0.05", "TAU": "0.06"}, "tau has two priors"),
        ("LCDM", {"n_s": "0.96", **SMALL}, "every parameter is fixed"),
    ],
)
def test_priors_that_cannot_be_applied_are_refused(toy, model, priors, message):
    with pytest.raises(PipelineError, match=message):
        Posterior(resolve(model, priors=priors), toy())


def test_a_normal_prior_may_have_a_faint_tail_beyond_the_emulator(toy):
    toy({"tau": (0.06, 0.01)})
    result = run("LCDM", {"n_s": "0.96", "TAU": "normal(0.05, 0.007)", "tau": "normal(0.05, 0.007)"})
    expected = stats.norm(0.05, math.hypot(0.01, 0.007)).logpdf(0.06) + math.log(
        0.01 * math.sqrt(2 * math.pi)
    )
    assert result.log_z == pytest.approx(expected, abs=0.03)


def test_priors_on_cosmology_amplitude_and_reheating_reach_the_reference(toy):
    toy({"n_s": (0.965, 0.004), "tau": (0.06, 0.005), "logA": (3.05, 0.015)})
    shared = {"tau": "uniform(0.03, 0.09)", "logA": "uniform(2.9, 3.2)"}
    result = run("LFI", {**shared, "p": "1", "w": "0.2"}, against="HI")
    assert {name: result.reference.priors[name] for name in (*shared, "w")} == {**shared, "w": "0.2"}
    assert result.reference.log_z == run("HI", {**shared, "w": "0.2"}).log_z
    assert result.log_bayes == result.log_z - result.reference.log_z != 0


def test_a_reference_with_other_cosmological_priors_is_refused(toy):
    toy()
    with pytest.raises(PipelineError, match="differ in the prior of tau"):
        run("NI", against=run("HI", {"tau": "0.06"}))
    with pytest.raises(PipelineError, match="NI and the reference HI differ in the prior of tau"):
        evidence("NI", against=resolve("HI", priors={"tau": "0.06"}))
