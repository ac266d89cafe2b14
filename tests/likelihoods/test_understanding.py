"""A chain, a Gaussian or a function has one reading, or the user is told what to type."""

import re
from pathlib import Path

import numpy as np
import pytest

from pipelines.evidence import evidence
from pipelines.hypothesis import resolve
from pipelines.likelihoods import joint, register_function
from pipelines.runtime.errors import PipelineError

RNG = np.random.default_rng(0)
ROWS = 3000
N_S, R = RNG.normal(0.966, 0.003, ROWS), np.abs(RNG.normal(0, 0.02, ROWS))
RUNNING, OTHER = RNG.normal(0.004, 0.002, ROWS), RNG.normal(1, 0.1, ROWS)
MISFIT = RNG.chisquare(6, ROWS)
POINTS = {"n_s": np.array([0.966, 0.963, 0.969]), "r": np.array([0.0, 0.01, 0.03]), "alpha_s": np.zeros(3)}
FREE = "{prior: {min: -3, max: 3}}"


def rows(columns, weight=1.0):
    return np.column_stack(np.broadcast_arrays(weight, MISFIT, *columns.values()))


@pytest.fixture
def getdist(tmp_path_factory):
    """Write a chain. Each key is a line of .paramnames, and `beside` holds further files by their ending."""

    def write(columns, header="", **beside):
        root = tmp_path_factory.mktemp("chain") / "run"
        np.savetxt(f"{root}.txt", rows(columns), "%.7e", header=header)
        for ending, text in {"paramnames": "\n".join(columns), **beside}.items():
            Path(f"{root}.{ending}").write_text(text)
        return f"chain:{root}"

    return write


@pytest.fixture
def cobaya(tmp_path_factory):
    """Write a chain whose columns are sampled, unless `params` describes them."""

    def write(columns, more="", weight=1.0, **params):
        root = tmp_path_factory.mktemp("chain") / "run"
        header = f"weight minuslogpost {' '.join(columns)}"
        np.savetxt(f"{root}.1.txt", rows(columns, weight), "%.7e", header=header)
        entries = "".join(f"  {name}: {x}\n" for name, x in (dict.fromkeys(columns, FREE) | params).items())
        Path(f"{root}.updated.yaml").write_text(f"params:\n{entries}sampler: {{mcmc: null}}\n{more}\n")
        return f"chain:{root}"

    return write


def refusal(data):
    try:
        joint(data)
    except Exception as error:
        return str(error) if isinstance(error, PipelineError) else f"a traceback: {error!r}"
    return ""


def assert_same(data, plain, within=1e-4):
    assert refusal(data) == ""
    np.testing.assert_allclose(joint(data).loglike(POINTS), joint(plain).loglike(POINTS), atol=within)


def test_r_at_two_scales_leaves_the_tensor_tilt_free(getdist):
    assert "tensor tilt free" in refusal(f"chain:{Path(__file__).with_name('chains')}/two_r/run")
    assert "tensor tilt free" in refusal(getdist({"ns": N_S, "r": R, "r0.01": R[::-1]}))
    assert "samples n_s twice" in refusal(getdist({"ns": N_S, "r": R, "ns02": N_S[::-1]}))


@pytest.mark.parametrize("name", ["running", "dnsdlnk", r"dns_dlnk \mathrm{d}n_s/\mathrm{d}\ln k"])
def test_the_running_is_read_under_its_usual_names(name, getdist):
    assert_same(getdist({"ns": N_S, "r": R, name: RUNNING}), getdist({"ns": N_S, "r": R, "nrun": RUNNING}))


@pytest.mark.parametrize("line", ["alpha", "a_s", "p7", "r001", "A_osc", r"xi \alpha_s", "tau n_t"])
def test_a_sampled_column_in_doubt_is_asked_about(line, getdist):
    data, name = getdist({"ns": N_S, "r": R, line: RUNNING}), line.split()[0]
    answers = re.findall(r"\{.*?\}", refusal(data))
    assert answers == [f"{{nuisance: [{name}]}}", f"{{alpha_s: {name}}}"]
    assert_same(data + answers[0], getdist({"ns": N_S, "r": R}))
    assert_same(data + answers[1], getdist({"ns": N_S, "r": R, "nrun": RUNNING}))
    like = joint(data + answers[1])
    assert joint(like.identity["data"]).identity == like.identity


def test_the_note_says_what_was_understood(getdist):
    columns = {
        "omegabh2": OTHER,
        "ns n_s  # 0.3": N_S,
        "r02 r_{0.002}": R,
        "calPlanck": OTHER[::-1],
        "x*": R**2,
    }
    assert (
        "Columns of the chain: r is r02, at k = 0.002/Mpc (by its name); n_s is ns, at k = 0.05/Mpc (by "
        "default); it is marginalised over omegabh2, calPlanck."
    ) in joint(getdist(columns)).notes


def test_cobayas_file_tells_a_nuisance_parameter_from_a_primordial_one(cobaya):
    columns = {"ns": N_S, "r": R, "alpha_s": OTHER, "gain": OTHER[::-1]}
    more = "theory: {camb: {input_params: [ns, r, nrun]}}\nlikelihood: {a: {input_params: [alpha_s, gain]}}"
    assert_same(cobaya(columns, more), cobaya({"ns": N_S, "r": R}))
    assert "samples gain, which may" in refusal(cobaya(columns, more, nrun="'lambda gain: gain - 1'"))


@pytest.mark.parametrize("line", ["r02 r_{0.02}", "r0.05 r_{0.002}", r"r \log_{10} r", "r 10^{2}r", "r n_s"])
def test_a_name_that_contradicts_its_label_is_refused(line, getdist):
    data = getdist({"ns": N_S, line: R})
    assert "by its name, but has the label" in refusal(data)
    assert_same(f"{data}{{r0.02: {line.split()[0]}}}", getdist({"ns": N_S, "r0.02": R}))


@pytest.mark.parametrize(
    ("params", "more", "message"),
    [
        ({"nrun": "0.01"}, "", "sets nrun at 0.01"),
        ({"nt": "{value: 0.4}"}, "", "sets nt at 0.4"),
        ({}, "theory: {classy: {extra_args: {n_t: 1}}}", "sets n_t at 1"),
        ({}, "theory: {camb: {extra_args: {tensor_parameterization: 3}}}", "does not define r at one scale"),
        ({"k_pivot": "0.05"}, "theory: {classy: {extra_args: {k_pivot: 0.002}}}", "has both k_pivot"),
    ],
)
def test_settings_that_change_the_spectra_are_not_passed_over(params, more, message, cobaya):
    assert message in refusal(cobaya({"ns": N_S, "r": R}, more, **params))


def test_a_derived_tensor_tilt_must_be_that_of_inflation(getdist):
    assert "sets nt by a rule of its own" in refusal(getdist({"ns": N_S, "r": R, "nt*": N_S - 1}))
    assert refusal(getdist({"ns": N_S, "r": R, "nt*": -R / 8 * (2 - R / 8 - N_S)})) == ""


@pytest.mark.parametrize("rule", ["r: -r/8", "r, ns: -r/8.0*(2.0 - ns - r/8.0)", "r: -0.125*np.abs(r)"])
def test_cobayas_tensor_tilt_may_be_a_function_without_a_column(rule, cobaya):
    columns = {"ns": N_S, "r": R}
    assert_same(cobaya(columns, nt=f"{{value: 'lambda {rule}', derived: false}}"), cobaya(columns))


@pytest.mark.parametrize("rule", ["r: r/8", "r: -r/4", "ns: ns - 1", "x: -x/8", "r: open(r)"])
def test_any_other_function_for_the_tensor_tilt_is_refused(rule, cobaya):
    assert "sets nt at lambda" in refusal(cobaya({"ns": N_S, "r": R}, nt=f"'lambda {rule}'"))


def test_the_usual_nuisance_parameters_and_labels_raise_no_question(getdist):
    usual = ["acib143", "ncib", "cal1", "BBTdust", "Delta_dust", "gamma_corr", "DES_b1", "DES_AIA"]
    nuisance = {name: np.roll(OTHER, shift) for shift, name in enumerate(usual)}
    data = getdist({"ns n": N_S, "r": R, r"nrun \alpha": RUNNING, **nuisance})
    assert_same(data, getdist({"ns": N_S, "r": R, "nrun": RUNNING}))


def test_cosmomcs_settings_are_read(getdist):
    columns = {"ns": N_S, "r": R, "tau": OTHER}
    assert "sets nrun at -0.02" in refusal(getdist(columns, ranges="nrun -0.02 -0.02"))
    assert "may tie" in refusal(getdist(columns, inputparams="linear_combination[a] = ns tau"))
    usual = "param[nt] = 0\nparam[nrun] = 0 0 0 0 0\nlinear_combination[b] = tau\npivot_k = 0.05"
    assert_same(getdist(columns, inputparams=usual), getdist(columns))


@pytest.mark.parametrize("more", ["prior: null", "prior:", "theory: null\nprior: ~\npost: null"])
def test_an_empty_block_of_cobaya(more, cobaya):
    columns = {"ns": N_S, "r": R, "S": OTHER}
    assert_same(cobaya(columns, more, S="{prior: null, latex: null}"), cobaya({"ns": N_S, "r": R}))


def test_a_truncated_normal_prior_with_plain_bounds(cobaya):
    prior, weight = "{dist: truncnorm, loc: 0, scale: 0.03, min: 0, max: 1}", np.exp(-((R / 0.03) ** 2) / 2)
    columns = {"ns": N_S, "r": R}
    assert_same(cobaya(columns, weight=weight, r=f"{{prior: {prior}}}"), cobaya(columns))


@pytest.mark.parametrize("named_again", [True, False])
def test_a_montepython_folder_is_one_run(named_again, getdist, tmp_path):
    (tmp_path / "log.param").write_text(
        "data.parameters['n_s'] = [0.96, None, None, 0.01, 1, 'cosmo']\n"
        "data.parameters['r'] = [1, 0, None, 1, 0.01, 'cosmo']\n"
        "data.parameters['gain'] = [1, 0, None, 1, 1, 'nuisance']\n"
    )
    table = rows({"n_s": N_S, "r": 100 * R, "gain": OTHER})
    table[::300, 1] = 0  # so that no file has a burn-in
    for day, part in enumerate(np.split(table, 10), 10):
        np.savetxt(tmp_path / f"2026-01-{day}_300__1.txt", part, "%.7e")
        if named_again or day == 10:
            (tmp_path / f"2026-01-{day}_300_.paramnames").write_text("n_s n_{s }\nr 10^{+2}r\ngain gain\n")
    assert_same(f"chain:{tmp_path}", getdist({"ns": N_S, "r": R}), 0.02)
    whole = joint(f"chain:{tmp_path}").identity
    assert joint(f"chain:{tmp_path}/2026-01-12_300__1.txt").identity == whole
    assert f"give the folder {tmp_path}" in refusal(f"chain:{tmp_path}/2026-01-10_300_")
    np.savetxt(tmp_path / "2026-01-01_100__1.txt", table[:100], "%.7e")  # a restart has copied this one
    assert joint(f"chain:{tmp_path}").identity == whole


def test_a_header_is_followed_or_refused(getdist):
    swapped = getdist({"r": R, "ns": N_S}, "mult loglike R N_S", paramnames="ns\nr")
    assert_same(swapped, getdist({"ns": N_S, "r": R}))
    assert "does not describe" in refusal(getdist({"ns": N_S, "r": R}, "weight loglike ns r02"))


@pytest.mark.parametrize(
    ("line", "message"),
    [("Omega_b = 0.049", "Omega_b h^2"), ("theta_star = 0.0104", "100 theta*"), ("logA = -19.98", "10^10")],
)
def test_a_gaussian_of_another_quantity_is_refused(line, message, tmp_path):
    (tmp_path / "a.toml").write_text(f"[mean]\n{line}\n[sigma]\n{line.split()[0]} = 0.001\n")
    assert message in refusal(f"gaussian:{tmp_path}/a.toml")


def test_only_a_file_of_exactly_that_name_keeps_a_plus(tmp_path):
    for name in ("a", "a+bk15.bak"):
        (tmp_path / name).write_text("[mean]\nn_s = 0.97\n[sigma]\nn_s = 0.01\n")
    assert refusal(f"gaussian:{tmp_path}/a+bk15") == ""
    (tmp_path / "a+bk15.bak").rename(tmp_path / "a+bk15")
    assert "rename the one that holds a +" in refusal(f"gaussian:{tmp_path}/a+bk15")


def test_an_argument_that_may_be_ours_is_not_left_at_its_default():
    with pytest.raises(PipelineError, match="did you mean alpha_s"):
        register_function("with-default")(lambda n_s, nrun=0.0: -(n_s**2) - nrun**2)


def test_the_error_covers_a_bend_that_a_gaussian_cannot_see(tmp_path):
    (path := tmp_path / "tilt.toml").write_text("[mean]\nn_s = 0.965\n[sigma]\nn_s = 0.004\n")
    potential = "(1 - exp(-sqrt(2/3)*phi))^2*(1 + 4e-5*tanh((phi - 5.45)/0.04))"
    model = resolve(potential=potential, field="0:inf", priors={"N_star": 55})
    blind, seeing = evidence(model, f"gaussian:{path}"), evidence(model, "planck18")
    assert 0.1 < abs(blind.log_bayes - seeing.log_bayes) < 2 * blind.log_bayes_err
