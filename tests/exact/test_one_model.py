"""A catalogue model and its typed form are one model, whatever the unit or the origin of the field."""

import csv
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pyaspic
from pipelines.evidence import evidence
from pipelines.hypothesis import resolve
from pyaspic import Status, from_formula

PIVOT = {"N_star": 50, "P_star": 2.1e-9}
LOOP = "1 + a*log(phi)"
TWISTED = "1 - 32/(93*1.0369277551433699)*(phi/phi0)^2*exp(-phi/phi0)"
#: On a part of their priors these cancel as they are typed, and then no double resolves them.
CANCELLING = {"AHI", "CNAI", "GMSSMI", "GRIPI", "MSSMI", "ORIPI", "RIPI", "TI"}

with (Path(__file__).parents[1] / "reference/aspic/index.csv").open() as file:
    TYPED = {
        row["model"]: (row["potential"], row["dphi_dx"]) for row in csv.DictReader(file) if row["potential"]
    }

#: (unit, origin), in x = (phi - origin*unit)/unit. "canonical" is the unit that makes the kinetic factor 1.
CHANGES = {
    "plain": ("1", "0"),
    "reflected": ("(-1)", "0"),
    "GeV": ("2.435e18", "0"),
    "tiny": ("1e-25", "0"),
    "shifted": ("1", "300"),
    "canonical": ("canonical", "0"),
}


def draws(label, count, seed=0, decades=0):
    """Inputs of `solve` at points of a named prior, each moved by up to so many `decades`."""
    hypothesis, rng = resolve(label), np.random.default_rng(seed)
    values, model = hypothesis.evaluate(rng.random((count, hypothesis.dimension))), hypothesis.model
    names = [*model.parameters, *{"x_end"} & hypothesis.priors.keys()]
    kept = np.isfinite(sum((values[name] for name in names), np.zeros(count)))
    factors = 10 ** (decades * rng.uniform(-1, 1, (len(names), kept.sum())) ** 3)
    inputs = {name: values[name][kept] * factor for name, factor in zip(names, factors, strict=True)}
    return model, inputs | {"ln_R_rad": rng.uniform(-10, 0, kept.sum()), "P_star": 2.1e-9}


def typed_solution(model, inputs, change, method="solve"):
    """Solve the typed form on the whole line, with `start` on the catalogue's branch."""
    potential, stretch = TYPED[model.name]
    unit, origin = CHANGES[change]
    unit = f"({stretch})" if unit == "canonical" else unit
    parameters = {name: inputs[name] for name in model.parameters}
    factor = pyaspic.formula.parse(unit).evaluate(parameters)
    has_end = "x_end" in inputs or model.name == "PLI"
    typed = pyaspic.from_formula(
        re.sub(r"\bx\b", f"(phi/{unit} - {origin})", potential) + " + 0*begin",
        "-inf:inf",
        "parameter" if has_end else None,
        kinetic=f"({stretch}/{unit})^2",
        start=None if has_end else "begin",
    )
    if has_end:
        places = {"begin": 0.0, "x_end": (inputs.get("x_end", 100) + float(origin)) * factor}
    else:
        first, last = model.branch(**parameters)
        inside = model.trajectory(-5.0, last, **parameters)
        inside = (np.where(np.isnan(inside), first, inside) + last) / 2
        places = {"begin": (inside + float(origin)) * factor + 0 * inputs["ln_R_rad"]}
    return getattr(typed, method)(**inputs | places)


def differences(ours, theirs):
    """Count the ways in which two solutions differ, at the points where either is anywhere near the data."""
    near = (np.abs(ours.n_s - 1) < 0.15) | (np.abs(theirs.n_s - 1) < 0.15)
    pairs = zip(ours.status[near], theirs.status[near], strict=True)
    found = Counter(f"{Status(a).name}/{Status(b).name}" for a, b in pairs if a != b)
    apart = (
        (np.abs(ours.n_s - theirs.n_s) > np.where(getattr(ours, "smooth", True), 2e-5, 1e-3))
        | (np.abs(ours.r / theirs.r - 1) > 1e-3)
        | (np.abs(ours.delta_N_star - theirs.delta_N_star) > 2e-3)
    )
    return found + Counter(values=int((near & apart).sum()))


def assert_same(ours, theirs):
    assert not np.any(ours.status) and not np.any(theirs.status)
    assert ours.n_s == pytest.approx(theirs.n_s, abs=2e-5)
    assert ours.r == pytest.approx(theirs.r, rel=1e-3, abs=0)


@pytest.mark.parametrize("name", TYPED)
def test_each_typed_form_has_the_exact_solution_of_the_catalogue(name):
    model, inputs = draws(name, 24, seed=2)
    ours = model.solve(**inputs)
    for change in CHANGES:
        found = differences(ours, typed_solution(model, inputs, change))
        if name in CANCELLING or change == "shifted":
            del found["OK/UNRESOLVED"]
        assert not found, change


@pytest.mark.parametrize(
    ("options", "ln_B"),
    [
        ({"potential": LOOP, "field": "0:inf", "x_end": 0.01, "priors": {"a": "loguniform(0.01, 1)"}}, None),
        ({"potential": LOOP, "field": "0:1e19", "priors": {"a": "loguniform(0.003, 10)"}}, -3.23),
        (
            {
                "potential": "1 + a*log(phi/2.435e18)",
                "kinetic": "1/2.435e18^2",
                "field": "0:inf",
                "priors": {"a": "loguniform(0.003, 10)"},
            },
            -3.23,
        ),
        ({"potential": LOOP, "field": "0:inf", "priors": {"a": "loguniform(1e-16, 1)"}}, -5.08),
    ],
)
def test_loop_inflation_has_one_evidence(options, ln_B):
    typed, built_in = evidence(resolve(**options)), evidence("LI", priors={"alpha": options["priors"]["a"]})
    assert typed.log_z == pytest.approx(built_in.log_z, abs=0.03)
    if ln_B:
        assert built_in.log_bayes == pytest.approx(ln_B, abs=0.05)


def test_twisted_inflation_has_one_evidence():
    priors = {"s": "uniform(1, 100)", "phi0": "1e-5/sqrt(s)", "x_end": "loguniform(2*phi0, 20*phi0)"}
    typed, built_in = (
        evidence(resolve(potential=TWISTED, field="0:inf", priors=priors)),
        evidence("TWI:twiB1"),
    )
    assert built_in.log_z == pytest.approx(typed.log_z, abs=0.04)


def test_the_field_reaches_an_end_anywhere_on_a_short_steep_slope():
    """The potential's eps1 reaches 1e10 there, but V falls by only 18%, so the field's stays below 1."""
    phi0, x_end = 1e-6, 1e-6 * (2 + np.geomspace(1e-4, 18, 60))
    built_in = pyaspic.model("TWI").solve(phi0=phi0, x_end=x_end, **PIVOT)
    assert_same(built_in, from_formula(TWISTED, "0:inf", "parameter").solve(phi0=phi0, x_end=x_end, **PIVOT))

    def motion(x, state):
        flow = pyaspic.model("TWI").flow(x, phi0=phi0)
        return [-(3 - state[0] ** 2 / 2) * (flow.dV / flow.V / state[0] - 1), -1 / state[0]]

    start = [np.sqrt(2 * built_in.eps1[0]), 0]
    speed, efolds = solve_ivp(motion, (built_in.x_star[0], x_end[0]), start, "LSODA", rtol=1e-8, atol=1e-20).y
    assert speed.max() ** 2 / 2 < 0.6 and efolds[-1] == pytest.approx(50, abs=1e-2)


@pytest.mark.parametrize("method", ["solve", "predict"])
@pytest.mark.parametrize(
    ("model", "plain", "inputs", "x_end"),
    [
        (from_formula(LOOP, "0:inf", "parameter"), "LI", {"a": 0.5}, [0.3, 0.14, 0.1, 1e-9, 0]),
        (from_formula(LOOP, "-inf:inf", "parameter", start=3), "LI", {"a": 0.5}, [0.3, 0.1, 0]),
        (from_formula("phi^p", "0:inf", "parameter"), "LFI", {"p": 2}, [0.9, 0.1, 0]),
        (from_formula("1 - (phi/mu)^p", "-inf:inf", "parameter"), "SFI", {"p": 4, "mu": 9}, [8.9, 9, 90]),
        (pyaspic.model("BI"), "BI", {"p": 4, "mu": 3}, [1.05, 1, 0.5]),
        (pyaspic.model("KKLTI"), "KKLTI", {"p": 2, "mu": 3}, [0.2, 0.01]),
    ],
)
def test_inflation_ends_at_eps1_of_1_if_that_comes_before_x_end(model, plain, inputs, x_end, method):
    stated = getattr(model, method)(**inputs, x_end=x_end, **PIVOT)
    own = {"alpha" if name == "a" else name: value for name, value in inputs.items()}
    assert_same(stated, getattr(pyaspic.model(plain), method)(**own, **PIVOT))


def test_a_hybrid_end_may_lie_on_or_below_a_hump():
    p, mu, x_end = np.meshgrid([2, 4, 6], np.geomspace(0.3, 3, 12), np.linspace(0.05, 2, 14))
    built_in = pyaspic.model("VHI").solve(p=p, mu=mu, x_end=x_end, **PIVOT)
    typed = from_formula("1 + (phi/mu)^p", "0:inf", "parameter").solve(p=p, mu=mu, x_end=mu * x_end, **PIVOT)
    assert not differences(built_in, typed)
    assert not built_in.status[x_end > 1].any()


def test_loop_inflation_keeps_its_digits_at_any_coupling():
    alpha = np.geomspace(1e-30, 1, 16)
    for method in ("solve", "predict"):
        built_in = getattr(pyaspic.model("LI"), method)(alpha=alpha, **PIVOT)
        assert_same(built_in, getattr(from_formula(LOOP, "0:inf"), method)(a=alpha, **PIVOT))


@pytest.mark.parametrize("origin", ["300", "(-7.3)", "1e4"])
@pytest.mark.parametrize(
    ("potential", "branch", "scales"),
    [
        ("tanh(X/s)^2", 2, (1e-3, 30)),
        ("(1 - exp(-X/s))^2", None, (1e-2, 0.5)),
        ("1 - (X/s)^4", 2, (0.3, 30)),
        ("X^2/(s^2 + X^2)", 1, (1e-2, 30)),
        ("(X/s)^2 - 4/3*(X/s)^3 + (X/s)^4/2", 2, (1, 30)),
    ],
)
def test_a_branch_is_found_however_far_from_the_origin(potential, branch, scales, origin):
    centred, moved = (
        from_formula(potential.replace("X", X), "-inf:inf", branch=branch).solve(
            s=np.geomspace(*scales, 20), **PIVOT
        )
        for X in ("phi", f"(phi - {origin})")
    )
    assert_same(moved, centred)


@pytest.mark.parametrize("unit", ["2.435e18", "1e-20", "-1"])
@pytest.mark.parametrize("formalism", ["metric", "palatini"])
def test_the_jordan_frame_gives_the_einstein_frame_in_any_unit(formalism, unit):
    h, xi = f"(phi/{unit})".replace("/-1", "*(-1)"), np.geomspace(1e-3, 1e6, 10)
    field = "-inf:0" if unit == "-1" else "0:inf"
    jordan = from_formula(
        f"{h}^4", field, kinetic=f"1/({unit})^2", coupling=f"1 + xi*{h}^2", formalism=formalism
    )
    name, more = ("NMLFI1", {"p": 4}) if formalism == "metric" else ("PHIGGS", {})
    assert_same(jordan.solve(xi=xi, **PIVOT), pyaspic.model(name).solve(xi=xi, **more, **PIVOT))


def test_what_rounding_hides_is_unresolved_and_no_verdict():
    assert (
        from_formula(LOOP, "0:inf").solve(a=[-0.01, -0.02, -0.03], **PIVOT).status == Status.UNRESOLVED
    ).all()
    inflection = from_formula("phi^2 - 4*phi^3/3 + phi^4/2", "0:inf", kinetic="s^2", start=0.9)
    status = inflection.solve(s=np.geomspace(1e-4, 1, 200), **PIVOT).status
    assert set(status) == {Status.OK, Status.UNRESOLVED}


def test_a_branch_that_does_not_end_is_not_replaced_by_another():
    lifted = from_formula("1 + (1 - phi^2/400)^2 + exp(phi - 60)", "-inf:inf", start=5)
    assert lifted.solve(**PIVOT).status == Status.NO_END


@pytest.mark.parametrize("phi0", [0.5, 1, 2.5])
def test_a_steep_hilltop_beside_an_inflection_point_has_a_verdict(phi0):
    alpha = 1 + phi0**4 * np.geomspace(1e-6, 3e-3, 400)
    typed = from_formula("X^2 - 4*alpha*X^3/3 + alpha*X^4/2".replace("X", "(phi/phi0)"), "0:phi0")
    ours, theirs = (model.solve(alpha=alpha, phi0=phi0, **PIVOT) for model in (pyaspic.model("GRIPI"), typed))
    assert set(theirs.status) == {Status.OK, Status.NO_SLOW_ROLL}
    assert not differences(ours, theirs)
