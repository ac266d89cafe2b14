"""Evidences on the real data: their errors, their edge cases and the agreement between commands."""

import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.compare import compare
from pipelines.evidence import evidence, repeat
from pipelines.hypothesis import resolve
from pipelines.rank import rank
from pipelines.results import Budget, load
from pipelines.runtime.errors import PipelineError

KEPT = Path(__file__).parent / "fixtures" / "result-1.h5"
PLATEAU = "(1-exp(-sqrt(2/3)*phi))^2"
REHEATING = [
    {},
    {"priors": {"w": "-0.3"}},
    {"priors": {"ln_R_rad": "0"}},
    {"priors": {"N_star": "uniform(50, 55)"}},
    {"priors": {"ln_rho_reh": "uniform(lowest, ln_rho_reh_max)", "lowest": "-80"}},
    {"reheating": "rreh"},
]


@settings(max_examples=6)
@given(
    models=st.permutations(["NI", "LFI4", "LCDM"]),
    reheating=st.sampled_from(REHEATING),
    dynamics=st.sampled_from(["exact", "slow-roll"]),
    seed=st.integers(0, 3),
)
def test_evidence_rank_and_compare_give_one_bayes_factor(tmp_path_factory, models, reheating, dynamics, seed):
    options = {**reheating, "dynamics": dynamics, "seed": seed}
    ranking = rank(models, output=tmp_path_factory.mktemp("ranking"), **options)
    alone = [evidence(model, **options) for model in models if model != "LCDM"]
    for table in (ranking, compare(alone), compare(alone[::-1])):
        rows = {row.result.label: row.result for row in table.rows}
        for result in alone:
            assert (rows[result.label].log_bayes, rows[result.label].log_bayes_err) == (
                result.log_bayes,
                result.log_bayes_err,
            )


def test_a_models_own_reheating_does_not_reach_the_reference():
    assert evidence("LFI4").reference.priors["w"] == "0"
    assert evidence("LFI", priors={"p": "uniform(2, 3)", "w": "(p - 2)/(p + 2)"}).reference.priors["w"] == "0"


def test_shared_errors_cancel_as_far_as_they_are_alike():
    ours = Budget({"sampling": 0.3}, {"emulator": [1.0, 2.0], "response": [0.5]})
    theirs = Budget({"sampling": 0.4}, {"emulator": [1.0, 0.8]})
    assert ours.total == pytest.approx(math.sqrt(0.09 + 5 + 0.25))
    assert ours.parts_against(theirs) == pytest.approx({"sampling": 0.5, "emulator": 1.2, "response": 0.5})


def test_the_total_error_is_its_listed_parts(quick_result):
    result, twin = load(quick_result.path), evidence("SI")
    assert result.log_z_errors.keys() >= {"sampling", "emulator", "compact likelihood"}
    assert result.log_z_err == pytest.approx(math.hypot(*result.log_z_errors.values()))
    assert f"emulator {result.log_bayes_errors['emulator']:.3f}" in " ".join(str(result).split())
    assert twin.log_bayes_errors["emulator"] < 0.2 * twin.log_z_errors["emulator"]


def test_data_that_do_not_depend_on_the_spectrum_give_a_value_beyond_the_emulator():
    result = evidence("NI", "desi-dr2")
    assert result.statistics["edge_share"] > 0.01 and not result.is_bound
    assert result.log_bayes == pytest.approx(0, abs=3 * result.log_bayes_err) and result.log_bayes_err < 0.03


def test_data_that_hardly_depend_on_n_s_give_a_value_with_a_small_error():
    result = evidence("NI", "bk15", against=None)
    assert not result.is_bound and 0 < result.log_z_errors["emulator's edge"] < 0.02
    # Below f = 3 n_s leaves the emulator, and r is too small to see. That part is like a power law.
    above, hidden = (
        evidence("NI", "bk15", priors={"f": "loguniform(3, 316.228)"}, against=None),
        math.log(3 / 1.99526),
    )
    without = evidence("LCDM", "bk15", priors={"n_s": "uniform(0.85, 0.89)", "r": "0.003"}, against=None)
    share = hidden / math.log(316.228 / 1.99526)
    expected = above.log_z + math.log(1 - share + share * math.exp(without.log_z - above.log_z))
    assert result.log_z == pytest.approx(expected, abs=0.05)


def test_a_likelihood_that_is_zero_says_so():
    with pytest.raises(PipelineError, match="likelihood of planck18-lowe is zero .*tau = 0.4"):
        evidence("HI", "planck18-lowe", priors={"tau": "0.4"}, against=None)


def test_a_tiny_viable_part_gives_a_value():
    wide, usual = (
        evidence("HI", priors={"ln_rho_reh": f"uniform(-100, {top})"}, against=None)
        for top in (1e10 - 100, 0)
    )
    assert wide.log_z == pytest.approx(usual.log_z - math.log(1e8), abs=3 * wide.log_z_err)
    assert wide.log_z_err < 0.2


def test_slow_roll_refuses_a_feature_and_takes_the_smooth_potential():
    def slow_roll(potential):
        return evidence(resolve(potential=potential, field="0:8"), dynamics="slow-roll")

    assert slow_roll(PLATEAU).log_bayes == pytest.approx(0, abs=0.05)
    with pytest.raises(PipelineError, match="has a feature.*--dynamics exact"):
        slow_roll(f"{PLATEAU} * (1 + 1e-3*tanh((phi - 5.4)/0.01))")


def test_a_file_of_the_first_release_is_repeated_in_slow_roll():
    kept = load(KEPT)
    again = repeat(kept, sampler=None)
    assert (kept.dynamics, again.dynamics, again.reference.hypothesis["dynamics"]) == ("slow-roll",) * 3
    assert again.log_bayes == pytest.approx(kept.log_bayes, abs=4 * again.log_bayes_err)
    assert kept.log_z_errors == {"sampling": kept.log_z_err}
    exact = repeat(kept, sampler=None, dynamics="exact")
    assert f"to {exact.log_bayes:.3f}" in " ".join(str(again).split())


def test_cosmology_may_be_fixed_altogether():
    fixed = {
        "omega_b": 0.0224,
        "omega_cdm": 0.12,
        "theta_star": 1.0411,
        "tau": 0.054,
        "A_planck": 1,
        "logA": 3.045,
    }
    result = evidence("HI", priors={**fixed, "ln_rho_reh": "uniform(-60.001, -60)"}, against=None)
    assert result.log_z == pytest.approx(result.rebuild().loglike(result.cube[:1])[0], abs=0.01)


def test_the_exact_likelihood_is_guided_by_the_compact_table_and_agrees_with_it(data_dir):
    exact = evidence("NI", likelihood="exact", data_dir=data_dir, against=None)
    assert exact.settings["method"] == "marginal" and "BBdust" in exact.posterior
    assert exact.log_z == pytest.approx(evidence("NI", against=None).log_z, abs=0.06)
