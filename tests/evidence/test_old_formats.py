"""Results that release 0.1.0 got wrong are marked, and do not spoil new ones."""

from dataclasses import replace

import pytest

from pipelines.compare import compare
from pipelines.evidence import evidence, repeat
from pipelines.hypothesis import resolve
from pipelines.report import latex, methods
from pipelines.sensitivity import sensitivity

STEP = "(1 - exp(-sqrt(2/3)*phi))^2*(1 + 2e-5*tanh((phi - 5.37)/0.005))"


def as_first_release(result, hypothesis=None, error=0.0, **priors):
    """Return `result` as 0.1.0 would have stored it for `hypothesis`, with ln Z too high by `error`."""
    definition = dict(hypothesis.definition if hypothesis else result.hypothesis)
    del definition["dynamics"]
    definition.pop("height", None)
    definition["priors"] = definition["priors"] | priors
    provenance = {**result.provenance, "code": "earlier"}
    return replace(
        result, hypothesis=definition, budget=None, log_z=result.log_z + error, provenance=provenance
    )


@pytest.fixture(scope="module")
def unbounded():
    right = evidence("HI", reheating="rreh", dynamics="slow-roll")
    return right, as_first_release(right, error=1.0)


def test_each_known_fault_is_named_in_the_summary_and_in_a_table(quick_result, unbounded):
    stepped = as_first_release(quick_result, resolve(potential=STEP, field="0:inf"))
    for old, cause in ((unbounded[1], "counts reheating"), (stepped, "does not see the features")):
        assert cause in " ".join(str(old).split()) and cause in str(compare([old]))
    assert "0.1.0" not in str(as_first_release(quick_result)) + str(unbounded[0])


def test_such_a_reference_is_computed_anew(unbounded):
    right, old = unbounded
    assert evidence("NI", reheating="rreh", dynamics="slow-roll", against=old).reference.log_z == right.log_z


def test_a_change_of_the_code_is_not_taken_for_the_effect_of_a_prior(unbounded):
    old = unbounded[1]
    stated, same = sensitivity(old.against(old), [{"ln_R_reh": old.priors["ln_R_reh"]}]).outcomes
    assert same.log_bayes == pytest.approx(stated.log_bayes, abs=0.01)


def test_a_scale_that_was_ignored_is_rebuilt_as_it_was_and_repeated_as_it_is_read_today():
    fitted = evidence(resolve(potential="V0*tanh(phi)^2", field="0:inf"), dynamics="slow-roll")
    old = as_first_release(fitted, V0="1e-6")
    assert "ignores the scale" in " ".join(str(old).split())
    assert old.rebuild().loglike(old.cube[:8]) == pytest.approx(old.posterior["log_l"][:8], abs=0.01)
    again = repeat(old)
    assert again.is_bound and again.log_bayes < -20 and "0.1.0" not in str(again)


def test_a_study_of_the_priors_honours_the_scale_that_was_ignored():
    fitted = evidence(resolve(potential="V0*tanh(phi)^2", field="0:inf"), dynamics="slow-roll")
    old = as_first_release(fitted, V0="loguniform(1e-12, 1e-8)")
    stated, excluded = sensitivity(old, [{"V0": "loguniform(1e-3, 1)"}], dynamics="exact").outcomes
    assert stated.log_bayes == pytest.approx(repeat(old, dynamics="exact").log_bayes) and excluded.is_bound


def test_a_renewed_result_takes_the_quick_road_and_keeps_its_reference_beside_the_old_one():
    slow = evidence("NI", dynamics="slow-roll")
    nested = {**slow.settings, "method": "nested", "sampler": "ultranest"}
    old = replace(as_first_release(slow), settings=nested)
    renewed = repeat(old, dynamics="exact")
    table = compare([old, evidence("HI", dynamics="slow-roll"), renewed])
    assert renewed.settings["method"] == "marginal"
    assert {row.model: row.result.log_bayes for row in table.rows}["NI"] == renewed.log_bayes


def test_the_latex_keeps_a_warning_and_a_planck_mass_that_was_a_parameter(quick_result):
    typed = resolve(potential="1 + cos(phi/f)", field="0:pi*f", priors={"f": "uniform(5, 9)"})
    old = as_first_release(quick_result, typed, Mpl="uniform(0.5, 3)")
    old.hypothesis["model"] = old.hypothesis["model"] | {"potential": "1 + cos(phi/(f*Mpl))"}
    table = compare([old])
    assert "goes back to release 0.1.0" in latex.ranking_table(table, "tab")
    assert methods.priors_table([table]).count("Mpl") >= 2
