import json
import math
import pickle
from functools import partial

import numpy as np
import pytest
from scipy.stats import qmc

import pyaspic
from pipelines.hypothesis import from_definition, resolve
from pipelines.priors import Fixed, LogUniform, Normal, Uniform
from pipelines.runtime.errors import PipelineError

T_MODEL = {"potential": "tanh(phi/sqrt(6*alpha))^2", "field": "0:inf"}

in_slow_roll = partial(resolve, dynamics="slow-roll")


def draws(hypothesis, count=64):
    return hypothesis.evaluate(qmc.Sobol(hypothesis.dimension, seed=1).random(count))


@pytest.mark.parametrize(
    ("name", "priors"),
    [
        ("HI", {"w": Fixed(0)}),
        ("LFI2", {"p": Fixed(2), "w": Fixed(0)}),
        ("LFI4", {"p": Fixed(4), "w": Fixed(1 / 3)}),
        ("NI", {"f": LogUniform(10**0.3, 10**2.5), "w": Fixed(0)}),
        ("LI", {"alpha": LogUniform(10**-2.5, 10), "w": Fixed(0)}),
        ("CWI", {"alpha": Fixed(4 * math.e), "Q": Uniform(1e-5, 1e-3), "w": Fixed(0)}),
        ("LCDM", {"n_s": Uniform(0.94, 1), "alpha_s": Fixed(0), "r": Fixed(0)}),
        ("PHENO", {"n_s": Uniform(0.94, 1), "alpha_s": Uniform(-0.3, 0.3), "r": Uniform(0, 0.3)}),
    ],
)
def test_the_papers_models_have_its_priors_and_are_viable_throughout(name, priors):
    hypothesis = resolve(name)
    stated = {key: prior for key, prior in hypothesis.priors.items() if key != "ln_rho_reh"}
    assert stated.keys() == {*priors, "logA"}
    for key, prior in {**priors, "logA": Uniform(2.5, 3.7)}.items():
        assert type(stated[key]) is type(prior)
        assert stated[key].support == pytest.approx(prior.support, rel=1e-14)
    assert not draws(hypothesis, 1024)["status"].any()


def test_reheating_runs_from_a_tev_to_the_end_of_inflation_at_each_point():
    hypothesis = in_slow_roll("NI")
    assert hypothesis.names == ("f", "ln_rho_reh", "logA")
    values = hypothesis.evaluate([[0.2, 0, 0.4], [0.2, 1, 0.4], [0.9, 1, 0.8], [0.9, 0.25, 0.8]])
    amplitude = 1e-10 * np.exp(values["logA"])
    highest = pyaspic.model("NI").ln_rho_reh_max(f=values["f"], P_star=amplitude)
    assert not values["status"].any()
    assert values["log10_E_reh"][0] == pytest.approx(3, abs=1e-5)
    assert values["ln_rho_reh"][1:] == pytest.approx([*highest[1:3], 0.25 * highest[3] - 0.75 * 141.705])
    direct = pyaspic.model("NI").predict(
        f=values["f"], w=0, ln_rho_reh=values["ln_rho_reh"], P_star=amplitude
    )
    for name in ("n_s", "alpha_s", "r", "delta_N_star"):
        assert values[name] == pytest.approx(getattr(direct, name), rel=1e-12)


@pytest.mark.parametrize("name", ["HIGGS", "SI", "SFI:sfi2", "FI:fi1", "BI:bistg", "NMLFI3"])
def test_one_call_of_the_solver_gives_what_two_do(name):
    direct = draws(resolve(name))
    stepwise = draws(resolve(name, priors={"ln_rho_reh": "uniform(-141.705, 0 + ln_rho_reh_max)"}))
    np.testing.assert_array_equal(direct["status"], stepwise["status"])
    viable = direct["status"] == 0
    for key, column in stepwise.items():
        assert direct[key][viable] == pytest.approx(column[viable], rel=1e-8)


@pytest.mark.parametrize(
    "request_",
    [{"model": name} for name in ("NI", "FI:fi1", "PHENO", "FLEXKNOT:2")]
    + [{"model": "NI", "priors": {"M4": "loguniform(1e-12, 1e-6)"}, "dynamics": "slow-roll"}],
)
def test_a_brief_evaluation_is_a_part_of_the_whole_one(request_):
    hypothesis = resolve(**request_)
    cube = np.random.default_rng(0).random((16, hypothesis.dimension))
    whole, brief = hypothesis.evaluate(cube), hypothesis.evaluate(cube, brief=True)
    assert brief.keys() >= {*hypothesis.priors, "status", "logA", "n_s", "alpha_s", "r"}
    assert "delta_phi" not in brief
    np.testing.assert_equal(brief, {name: whole[name] for name in brief})


def test_a_box_on_reheating_keeps_its_impossible_part_with_a_status():
    values = draws(resolve("HI", priors={"ln_rho_reh": "uniform(-200, 0)"}))
    highest = pyaspic.model("HI").ln_rho_reh_max(P_star=1e-10 * np.exp(values["logA"]))
    late, hot = values["ln_rho_reh"] < -187.77, values["ln_rho_reh"] > highest
    assert late.any() and hot.any()
    assert ((values["status"] != 0) == (late | hot)).all()
    assert np.isnan(values["n_s"][values["status"] != 0]).all()


def test_reheating_may_be_given_as_an_energy_and_back():
    hypothesis = resolve("HI", priors={"log10_E_reh": "uniform(6, 12)"})
    assert hypothesis.names == ("log10_E_reh", "logA")
    values = hypothesis.evaluate([[0.5, 0.5]])
    assert values["ln_rho_reh"] == pytest.approx(4 * math.log(1e9 / 2.4285e18), abs=1e-3)
    assert hypothesis.with_priors({"ln_rho_reh": -80}).names == ("logA",)


@pytest.mark.parametrize(("form", "name"), [("rrad", "ln_R_rad"), ("rreh", "ln_R_reh")])
def test_other_parameterisations_replace_w_and_rho(form, name):
    for hypothesis in (
        in_slow_roll("LFI4", reheating=form.upper()),
        in_slow_roll("LFI4", priors={name: "uniform(-9, 0)"}),
    ):
        assert (hypothesis.reheating, list(hypothesis.priors)) == (form, ["p", name, "logA"])
        values = draws(hypothesis)
        direct = pyaspic.model("LFI").predict(
            p=4, P_star=1e-10 * np.exp(values["logA"]), **{name: values[name]}
        )
        viable = values["status"] == 0
        assert viable.mean() > 0.7
        assert values["r"][viable] == pytest.approx(direct.r[viable], rel=1e-12)


def test_replacing_a_derived_parameter_drops_what_only_it_used():
    assert "vol" in resolve("KMIII").names
    assert "vol" in resolve("KMIII", priors={"beta": 3000}).names
    hypothesis = resolve("KMIII", priors={"beta": 3000, "alpha": "loguniform(1e8, 1e9)"})
    assert hypothesis.names == ("alpha", "ln_rho_reh", "logA")
    assert not hypothesis.other_priors


def test_a_prior_may_go_on_a_new_quantity():
    values = draws(resolve("NI", priors={"f": "1/sqrt(s)", "s": "uniform(0.001, 0.04)"}))
    assert values["f"] ** -2 == pytest.approx(values["s"])


def test_priors_on_other_names_are_kept_apart():
    hypothesis = resolve("ni", priors={"tau": "normal(0.054, 0.007)", "F": 7, "LOGA": "uniform(3, 3.1)"})
    assert hypothesis.other_priors == {"tau": Normal(0.054, 0.007)}
    assert (hypothesis.priors["f"], hypothesis.priors["logA"]) == (Fixed(7), Uniform(3, 3.1))


def test_a_greek_letter_is_its_name():
    typed = resolve(potential="tanh(φ/sqrt(6*α))²", field="0:∞", priors={"α": 2})
    assert typed.priors == resolve(**T_MODEL, priors={"alpha": 2}).priors


def test_the_unphysical_range_above_the_end_of_inflation_is_solved_if_asked_for():
    values = draws(resolve("HI", priors={"ln_rho_reh": "uniform(ln_rho_reh_max, 0)"}))
    assert not values["status"].any()
    assert (values["ln_rho_reh"] > values["ln_rho_end"]).all()


@pytest.mark.parametrize("reheating", ["rhow", "rrad"])
def test_inflation_that_ends_after_nucleosynthesis_is_not_viable(reheating):
    priors = {"mu": 0.5} | ({"ln_R_rad": 0} if reheating == "rrad" else {})
    hypothesis = in_slow_roll("SFI:sfi2", priors=priors)
    values = draws(hypothesis)
    assert set(map(hypothesis.status_name, values["status"])) == {"ENERGY_TOO_LOW"}
    assert np.isnan(values["n_s"]).all()


def test_parameters_that_differ_in_case_alone_stay_apart():
    hypothesis = resolve(potential="phi^q + Q*phi^4", field=(0, math.inf), priors={"q": 2, "Q": 1e-4})
    assert (hypothesis.priors["q"], hypothesis.priors["Q"]) == (Fixed(2), Fixed(1e-4))


@pytest.mark.parametrize(
    "request_",
    [
        {"model": "LCDM"},
        {"model": "BI:bistg", "priors": {"tau": 0.05, "min_efolds": 70}},
        {"model": "HI", "priors": {"log10_E_reh": "uniform(4, 9)"}},
        {
            **T_MODEL,
            "priors": {"alpha": "loguniform(1, 9)"},
            "reheating": "rreh",
            "x_end": 1.5,
            "kinetic": "2",
        },
    ],
)
def test_definition_and_pickle_give_the_same_hypothesis(request_):
    hypothesis = resolve(**request_)
    stored = from_definition(json.loads(json.dumps(hypothesis.definition)))
    for copy in (stored, pickle.loads(pickle.dumps(hypothesis)), hypothesis.with_priors({})):
        assert (copy.definition, copy.names) == (hypothesis.definition, hypothesis.names)
        np.testing.assert_equal(draws(copy), draws(hypothesis))


@pytest.mark.parametrize("field", ["0:inf", " 0 : Inf ", "0,inf", "[0, inf]", (0, math.inf), ["0", "inf"]])
def test_a_typed_potential_predicts_as_the_built_in(field):
    typed = draws(
        in_slow_roll(potential=T_MODEL["potential"], field=field, priors={"alpha": "loguniform(1e-3, 1e3)"})
    )
    built_in = draws(in_slow_roll("SATI:sati1"))
    for name in ("n_s", "r", "ln_rho_reh"):
        assert typed[name] == pytest.approx(built_in[name], rel=1e-8)


def test_a_field_range_may_depend_on_the_parameters():
    typed = in_slow_roll(
        potential="1 + cos(phi/f)", field="0:pi*f", priors={"f": in_slow_roll("NI").priors["f"]}
    )
    assert draws(typed)["n_s"] == pytest.approx(draws(in_slow_roll("NI"))["n_s"], rel=1e-8)


def test_the_end_of_inflation_may_be_a_value_or_have_a_prior():
    hybrid = {"potential": "1 + (phi/30)^2", "field": "0:25"}
    assert draws(in_slow_roll(**hybrid, x_end="1/2"))["x_end"] == pytest.approx(0.5)
    values = draws(in_slow_roll(**hybrid, priors={"x_end": "uniform(0.1, 2)"}))
    built_in = pyaspic.model("VHI").predict(
        p=2,
        mu=30,
        x_end=values["x_end"] / 30,
        w=0,
        ln_rho_reh=values["ln_rho_reh"],
        P_star=1e-10 * np.exp(values["logA"]),
    )
    assert values["r"] == pytest.approx(built_in.r, rel=1e-8)


def test_several_branches_are_refused_and_not_counted_as_unviable():
    with pytest.raises((PipelineError, pyaspic.InputError), match="branch"):
        draws(resolve(potential="(1 - (phi/mu)^2)^2", field="0:inf", priors={"mu": "uniform(15, 30)"}))


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"model": "NII"}, "did you mean.* NI"),
        ({"model": "SFI:sfill"}, "did you mean sfil"),
        ({"model": "sfil"}, "write SFI:sfil"),
        ({"model": "LCDM:wide"}, "no labelled priors"),
        ({"model": "VHI:vhi2"}, "cannot be defined.*floating-point"),
        ({"model": "NI", "priors": {"w": -1}}, "reaches -1"),
        ({"model": "NI", "priors": {"w": "uniform(-1, 1)"}}, "reaches -1"),
        ({"model": "NI", "priors": {"w": "normal(0, 0.5)"}}, "reaches -1"),
        ({"model": "NI", "priors": {"f": "uniform(5, 2)"}}, "prior on f.*reversed"),
        ({"model": "NI", "priors": {"n_s": "uniform(0.9, 1)"}}, "predicts n_s"),
        ({"model": "NI", "priors": {"x_end": 1}}, "predicts x_end"),
        ({"model": "NI", "priors": {"A_s": 2e-9}}, "put the prior on logA"),
        ({"model": "NI", "priors": {"logA": "uniform(3, f)"}}, "logA.*numbers"),
        ({"model": "NI", "priors": {"f": 5, "F": 6}}, "two priors"),
        ({"model": "NI", "priors": {"f": "uniform(1, fmax)"}}, "unknown quantity 'fmax'"),
        ({"model": "NI", "priors": {"f": "uniform(1, -ln_rho_reh)"}}, "circle"),
        ({"model": "NI", "priors": {"f": "100*tau", "tau": "uniform(0.04, 0.07)"}}, "cannot depend on tau"),
        ({"model": "NI", "priors": {"tau": "f/100"}}, "is a formula"),
        ({"model": "NI", "priors": {"w": 0, "ln_R_rad": 0}}, "different ways"),
        ({"model": "NI", "priors": {"w": 0}, "reheating": "rreh"}, "different ways"),
        ({"model": "NI", "priors": {"ln_rho_reh": -90, "log10_E_reh": 9}}, "same quantity"),
        ({"model": "NI", "reheating": "rhoe"}, "did you mean rhow"),
        ({"model": "LCDM", "reheating": "rrad"}, "no reheating"),
        ({"model": "BI", "x_end": "parameter"}, "no prior on x_end"),
        ({"model": "NI", "field": "0:1"}, "goes with a potential"),
        ({"model": "NI", **T_MODEL}, "not both"),
        ({"model": "NI", "priors": {f"a{i}": 1 for i in range(10**5)}}, "may have 100 priors"),
        (T_MODEL, "no prior on alpha"),
        ({"potential": "phi^2"}, "needs the range"),
        ({"potential": "phi^2", "field": "0-10"}, "two ends"),
        ({"potential": "phi^2", "field": "0:"}, "two ends"),
        ({"potential": "phi^2", "field": "0:inf", "x_end": "parameter"}, "no prior on x_end"),
        ({"potential": "phi^2", "field": "0:inf", "x_end": 2, "priors": {"x_end": 3}}, "give one"),
        *(
            (
                {"potential": f"phi^{name}", "field": "0:inf", "priors": {name: 2}},
                f"{name}.*(rename|another name)",
            )
            for name in ("r", "w", "tau", "n_s", "logA", "weight", "x_star")
        ),
    ],
)
def test_mistakes_are_named(request_, cause):
    with pytest.raises((PipelineError, pyaspic.InputError), match=cause):
        resolve(**request_)
