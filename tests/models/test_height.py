"""One rule says whether a potential's height is fitted or stated, and asks where it cannot tell."""

import json
from pathlib import Path

import numpy as np
import pytest

from pipelines import evidence, predict
from pipelines.hypothesis import from_definition, resolve
from pipelines.results import load
from pipelines.runtime.errors import PipelineError

PLATEAU = "(1 - exp(-sqrt(2/3)*phi))^2"
INFLECTION = Path(__file__).parent / "fixtures" / "inflection.toml"
EXPONENTIAL = ["--potential", "L^4*(1-exp(-phi/L))", "--field=0:inf", "--prior", "L=loguniform(0.03,1)"]
EINSTEIN = "(1 + xi*(1 + 6*xi)*phi^2)/(1 + xi*phi^2)^2"


def outcome(potential, names, **options):
    """Return what becomes of the height if the parameters `names` have priors."""
    try:
        model = resolve(
            potential=potential, field="0:inf", priors=dict.fromkeys(names.split(), 0.5), **options
        )
    except PipelineError as error:
        return "asked" if "--height fitted" in str(error) and "--height stated" in str(error) else str(error)
    return "stated" if model.predicts_amplitude else "fitted"


@pytest.mark.parametrize(
    ("potential", "names", "options"),
    [
        ("1 + a*log(phi)", "a", {}),
        ("1 + a*log(phi/2.435e18)", "a", {"kinetic": "1/2.435e18^2"}),
        ("phi^4 - 8/3*(1 - b)*phi^3 + 2*phi^2", "b", {}),
        ("tanh((phi - 300)/sqrt(6*alpha))^2", "alpha", {}),
        ("phi^(2/3)*(1 + b*cos(phi/f + p))", "b f p", {}),
        ("(phi/v)^2 - 4*a*(phi/v)^3/3 + a*(phi/v)^4/2", "a v", {}),
        ("phi^(-b) - b^2*phi^(-b - 2)/6", "b", {}),
        ("tanh(sqrt(xi)*phi)^4/xi^2", "xi", {}),
        ("(phi^2 - v^2)^2", "v", {}),
        ("0.5*phi^2", "", {}),
        ("log10(phi)", "", {}),
        ("(0.01*phi)^2", "", {"kinetic": "1e-4"}),
        ("tanh(0.13*phi)^2", "", {}),
        (f"3/4*{PLATEAU}", "", {}),
        ("(phi/3.7)^4", "", {"kinetic": "1/3.7^2"}),
        ("(0.01*phi - 2)^3", "", {"kinetic": "1e-4"}),
        ("phi^4/4", "xi", {"coupling": "1 + xi*phi^2"}),
        ("phi^4/(1 + xi*phi^2)^2", "xi", {"kinetic": EINSTEIN}),
        ("m^2*phi^2/2", "", {}),
        ("V0*L^4*(1 - exp(-phi/L))", "L", {}),
    ],
)
def test_a_formula_with_a_bare_term_or_a_free_factor_is_fitted(potential, names, options):
    assert outcome(potential, names, **options) == "fitted"


@pytest.mark.parametrize(
    ("potential", "names", "options"),
    [
        ("m^2*phi^2/2", "m", {}),
        ("m^2*phi^2/2 + lambda*phi^4/4", "m lambda", {}),
        ("m^2*f^2*(1 - cos(phi/f))", "m f", {}),
        (f"(g - 1)^2*{PLATEAU}", "g", {}),
        (f"{PLATEAU}/(8*a)", "a", {}),
        ("lambda/4*phi^4", "lambda xi", {"coupling": "1 + xi*phi^2"}),
        ("L^4*(1 - exp(-phi/L))", "L M4", {}),
        ("0.13/4*phi^4", "M4", {}),
    ],
)
def test_a_prior_on_a_pure_factor_states_the_height(potential, names, options):
    assert outcome(potential, names, **options) == "stated"


@pytest.mark.parametrize(
    ("potential", "names", "options"),
    [
        ("L^4*(1 - exp(-phi/L))", "L", {}),
        ("alpha*tanh(phi/sqrt(6*alpha))^2", "alpha", {}),
        ("0.13/4*phi^4", "xi", {"coupling": "1 + xi*phi^2"}),
        ("0.1*phi^4", "xi", {"coupling": "1 + xi*phi^2", "formalism": "palatini"}),
        ("0.13/4*phi^4/(1 + xi*phi^2)^2", "xi", {"kinetic": EINSTEIN}),
        ("phi^2/(4*M^2)", "M", {"coupling": "1 + phi/M^2", "kinetic": "0"}),
        ("a*phi^2", "a", {"coupling": "1 + 2*a*phi", "kinetic": "0"}),
        (f"1e-10*{PLATEAU}", "", {}),
        (f"{PLATEAU}/1e10", "", {}),
        ("2.4e-10*phi", "", {}),
        ("m^2*phi^2/2 + 1e-14*phi^4/4", "m", {}),
        ("(1 + a)*phi^2 + (1 + b)*phi^4", "a b", {}),
    ],
)
def test_any_other_formula_is_asked_about_and_the_option_settles_it(potential, names, options):
    assert outcome(potential, names, **options) == "asked"
    assert [outcome(potential, names, **options, height=h) for h in ("Fitted", "stated")] == [
        "fitted",
        "stated",
    ]


def test_a_factor_without_a_prior_does_not_undo_one_that_has_a_prior_unasked():
    assert outcome("half*M^2*phi^2", "M") == "asked"
    assert "a prior for half" in outcome("half*M^2*phi^2", "M", height="stated")
    assert outcome("half*M^2*phi^2", "M", height="fitted") == "fitted"


def test_a_shape_whose_terms_can_rescale_it_is_not_taken_at_face_value(run):
    words = ["predict", "--model", INFLECTION, "--prior", "xi=0.325479"]
    assert "inflection.toml has no key height" in run(*words)
    assert "0.9565" in (printed := run(*words, "--height", "fitted")) and "Height: fitted to A_s" in printed


def test_the_choice_reaches_the_evidence_and_is_stored(run, tmp_path):
    words = ["evidence", *EXPONENTIAL, "--output", tmp_path / "stated.h5"]
    assert "with L in front" in run(*words)
    run(*words, "--height", "stated")
    stated = load(tmp_path / "stated.h5")
    assert stated.hypothesis["height"] == "stated" and stated.is_bound and stated.log_bayes < -20
    assert evidence.repeat(stated).log_z == stated.log_z
    assert abs(evidence.repeat(stated, height="fitted").log_bayes) < 1


@pytest.mark.parametrize("potential", ["(6e-6*phi)^2/2", "(phi*1e-3)^4"])
def test_a_number_that_multiplies_the_field_may_be_a_mass(potential):
    assert outcome(potential, "") == "asked"


@pytest.mark.parametrize("height", ["fitted", "stated"])
def test_the_choice_survives_every_copy(height):
    model = resolve(potential="L^4*(1-exp(-phi/L))", field="0:inf", priors={"L": 0.1}, height=height)
    stored = from_definition(json.loads(json.dumps(model.definition)))
    for copy in (stored, stored.with_priors({"L": 0.2}), model.with_dynamics("slow-roll"), resolve(model)):
        assert copy.height == height
    assert resolve(model, modulation="1 + 0*k").height == height


def test_a_model_file_has_a_key_which_the_option_replaces(run, tmp_path):
    (path := tmp_path / "mine.toml").write_text(f'potential = "1e-10*{PLATEAU}"\nfield = "0:inf"\n')
    with pytest.raises(PipelineError, match='the reference .*mine.toml.*height = "fitted"'):
        evidence.evidence("HI", against=path)
    run("rank", "--models", path, "--height", "stated", "--output", tmp_path / "rows")
    rows = [load(tmp_path / "rows" / f"{name}.h5").rebuild_hypothesis().height for name in ("mine", "HI")]
    assert rows == ["stated", "fitted"]
    path.write_text(f'height = "stated"\n{path.read_text()}')
    assert (resolve(path).height, resolve(path, height="fitted").height) == ("stated", "fitted")


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"model": "NI", "height": "stated"}, "needs a value or a prior for M4"),
        ({"model": "HIGGS", "height": "stated"}, "A_s fixes xi"),
        ({"model": "NI", "height": "fitted", "priors": {"M4": 1}}, "drop either"),
        ({"model": "NI", "height": "fixed"}, "did you mean fitted"),
        ({"model": "LCDM", "height": "stated"}, "no potential"),
        ({"potential": "m^2*phi^2", "field": "0:inf", "height": "stated"}, "a prior for m"),
    ],
)
def test_a_choice_that_contradicts_the_model_is_refused(request_, cause):
    with pytest.raises(PipelineError, match=cause):
        resolve(**request_)


def test_predict_calls_no_point_good_that_misses_the_amplitude():
    higgs = {"potential": "lambda/4*phi^4", "coupling": "1 + xi*phi^2", "field": "0:inf"}
    table = predict.predict(**higgs, priors={"lambda": 0.13, "xi": [1000, 16950], "N_star": 55})
    assert table["sigma"][0] == 4 and table["sigma"][1] < 1 and table["enclosed"][0] > 0.9999
    assert "1 of the 2 rows miss the amplitude" in str(table)
    assert np.all(predict.predict("HI", priors={"logA": 3.5, "N_star": 55})["sigma"] == 4)


def test_check_calls_no_prior_good_that_misses_the_amplitude(run):
    printed = run("check", "--model", "HI", "--prior", "M4=1e-8", "--no-figure")
    assert "misses the amplitude" in printed and "covers every viable point" not in printed
