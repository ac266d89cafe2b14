import logging
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import pyaspic
from pipelines.hypothesis import resolve
from pipelines.likelihoods import joint, load
from pipelines.likelihoods.names import select
from pipelines.priors import Normal, Uniform
from pipelines.runtime.errors import PipelineError

cobaya = pytest.importorskip("cobaya", reason="needs the cobaya extra")

EXAMPLE = Path(__file__).parents[2] / "examples" / "cobaya.yaml"
THEIRS = "planck_2018_highl_plik.TTTEEE_lite_native+planck_2018_lowl.EE+planck_2018_lensing.native"
OURS = "planck18-highl+planck18-lowe+planck18-lensing"
COSMOLOGY = {"omega_b": 0.0224, "omega_cdm": 0.12, "theta_star": 1.0411, "tau": 0.055, "logA": 3.045}


@pytest.fixture(autouse=True)
def root_logger():
    """Cobaya reconfigures it."""
    logger = logging.getLogger()
    level, handlers = logger.level, logger.handlers[:]
    yield
    logger.level, logger.handlers = level, handlers


@pytest.fixture
def packages(data_dir, tmp_path):
    (tmp_path / "data").symlink_to(data_dir)
    return str(tmp_path)


def model_of(params, likelihood="one", packages=None, **slow_roll):
    theory = {"pipelines.cobaya.Spectra": None} | (
        {"pipelines.cobaya.SlowRoll": slow_roll} if slow_roll else {}
    )
    info = {"theory": theory, "likelihood": {likelihood: None}, "params": COSMOLOGY | params}
    return cobaya.get_model(info, packages_path=packages)


def test_our_theory_with_cobayas_likelihoods_gives_our_exact_form(packages, data_dir):
    model = cobaya.get_model(EXAMPLE, packages_path=packages)
    exact, hypothesis = joint(OURS, "exact", data_dir), resolve("NI")
    for u_f, fraction, gain in [(0.3, 0.8, 1.0), (0.22, 0.1, 1.002), (0.9, 1.0, 0.997)]:
        ours = hypothesis.evaluate(np.array([[u_f, fraction, (3.045 - 2.5) / 1.2]]))
        ours |= COSMOLOGY | {"A_planck": gain}
        point = COSMOLOGY | {
            "log10_f": np.log10(ours["f"][0]),
            "reheating_fraction": fraction,
            "A_planck": gain,
        }
        log_l, derived = model.loglikes(point, as_dict=True)
        assert derived["n_s"] == pytest.approx(ours["n_s"][0], abs=1e-10)
        ours = {name: ours[name] for name in (*exact.emulator.inputs, *exact.priors)}
        assert sum(log_l.values()) == pytest.approx(exact.loglike(ours)[0], abs=1e-6)


def test_example_runs(packages, tmp_path):
    sampler = {"mcmc": {"max_samples": 20, "seed": 1, "measure_speeds": False}}
    override = {"sampler": sampler, "output": str(tmp_path / "chains/ni")}
    chain = cobaya.run(EXAMPLE, packages_path=packages, override=override)[1].products()["sample"]
    assert len(chain) == 20
    assert chain["n_s"].mean() == pytest.approx(0.96, abs=0.01)
    assert chain["chi2"].min() < 1030


def test_cobayas_bao_reads_our_distances(packages, data_dir):
    primordial = {"n_s": 0.965, "alpha_s": 0, "r": 0}
    model = model_of(primordial, "bao.desi_dr2.desi_bao_all", packages)
    expected = joint("desi-dr2", "exact", data_dir).loglike(COSMOLOGY | primordial)
    assert model.loglike({}, return_derived=False) == pytest.approx(expected[0], abs=1e-6)


def test_units_and_ell_factors():
    model = model_of({"n_s": 0.965, "alpha_s": 0, "r": 0})
    model.add_requirements({"Cl": {"TT": 100, "pp": 100}})
    model.loglike({})
    scaled, raw = model.provider.get_Cl(ell_factor=True), model.provider.get_Cl(units="1")
    assert scaled["tt"][220] == pytest.approx(5730, rel=0.02)
    assert raw["tt"][10] * 2.7255e6**2 * 110 / (2 * np.pi) == pytest.approx(scaled["tt"][10])
    assert raw["pp"][10] * 110**2 / (2 * np.pi) == pytest.approx(scaled["pp"][10])


def test_typed_potential_and_points_without_inflation():
    params = {"w": 0, "ln_rho_reh": {"prior": {"min": -150, "max": 0}}, "r": None}
    model = model_of(params, potential="phi**2", field="0:100")
    expected = pyaspic.model("LFI").solve(p=2, w=0, ln_rho_reh=-80, P_star=1e-10 * np.exp(3.045)).r
    assert model.loglike({"ln_rho_reh": -80})[1] == pytest.approx([expected])
    assert model.loglike({"ln_rho_reh": -1})[0] == -np.inf


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        (
            {"n_s": {"prior": {"min": 0.5, "max": 1}}, "alpha_s": 0, "r": 0},
            {},
            "prior of n_s reaches outside",
        ),
        ({"f": 7, "w": 0}, {"model": "NI"}, "give reheating as"),
        ({"f": 7, "ln_R_rad": 0, "n_s": 0.96}, {"model": "NI"}, "predicts n_s"),
    ],
)
def test_mistakes_in_the_input_are_named(params, options, message):
    with pytest.raises(cobaya.LoggedError, match=message):
        model_of(params, **options)


def test_cobayas_likelihoods_as_data(near, data_dir):
    theirs, ours, points = joint(THEIRS.upper(), data_dir=data_dir), joint(OURS, "exact", data_dir), near(5)
    np.testing.assert_allclose(theirs.loglike(points), ours.loglike(points), rtol=0, atol=1e-6)
    assert theirs.priors == ours.priors
    assert joint(theirs.identity["data"], data_dir=data_dir).identity == theirs.identity
    assert any("1807.06210" in entry for entry in theirs.citations.values())


def test_undeclared_calibration_is_passed_on(reference, copy_of):
    spectra, nuisance, expected = reference("planck_2018_lowE")
    like = load("cobaya:planck_2018_lowl.EE", copy_of("planck_2018_lowE_native"))
    np.testing.assert_allclose(like.loglike(spectra, **nuisance), expected, rtol=0, atol=1e-6)


TOY = """
from cobaya.likelihood import Likelihood

class Toy(Likelihood):
    params = {
        "a": {"prior": {"min": 0, "max": 10}},
        "b": {"prior": {"dist": "norm", "loc": 1, "scale": 2}},
        "held": 3,
    }

    @classmethod
    def get_defaults(cls, **options):
        tie = "lambda a, b: stats.norm.logpdf(a + b, loc=4, scale=3)"
        return super().get_defaults(**options) | {"prior": {"tie": tie}}

    def get_requirements(self):
        return {"Cl": {"tt": 50}}

    def logp(self, **values):
        return -values["held"] * self.provider.get_Cl(ell_factor=True)["tt"][50] / 1000
"""


def test_another_packages_likelihood_with_a_joint_prior(spectra, tmp_path, monkeypatch):
    (tmp_path / "toy_survey.py").write_text(TOY)
    monkeypatch.syspath_prepend(tmp_path)
    like = load("toy_survey.Toy")
    assert like.nuisance == {"a": Uniform(0, 10), "b": Normal(1, 2)}
    norm = np.diff(stats.norm.cdf([0, 10], 3, np.hypot(2, 3))) / 10
    expected = -3e-3 * spectra["tt"][:, 50] + stats.norm.logpdf(2.5, 4, 3) - np.log(norm)
    np.testing.assert_allclose(like.loglike(spectra, a=2, b=0.5), expected, atol=0.003)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("planck18+planck_NPIPE_highl_CamSpec.TTTEEE", "same sky twice"),
        ("planck_2018_lowl.EEE", "did you mean planck_2018_lowl.EE"),
        ("planck_2018_lowl.TT", "cobaya-install planck_2018_lowl.TT"),
        ("cobaya:one", "not a likelihood of CMB spectra"),
    ],
)
def test_mistakes_in_data_names_are_named(data, message):
    with pytest.raises(PipelineError, match=message):
        joint(data)


def test_missing_extra_is_named(monkeypatch):
    for name in [name for name in sys.modules if "from_cobaya" in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "cobaya", None)
    with pytest.raises(PipelineError, match=r"pip install '.\[cobaya\]'"):
        select("planck_2018_lowl.EE")


NEEDY = """
from cobaya.likelihood import Likelihood

class Needy(Likelihood):
    data_set_file: str = "./"

    def initialize(self):
        self.datum = float(open(self.data_set_file).read())

    def get_requirements(self):
        return {"Cl": {"TT": 50}, "gain": None}

    def logp(self, **values):
        theory = self.provider.get_Cl(ell_factor=True)["tt"][50] * self.provider.get_param("gain")
        return -((theory - self.datum) / 100) ** 2 / 2
"""
NEEDY_INPUT = """
likelihood:
  mine:
    class: needy_survey.Needy
    data_set_file: {path}
params:
  gain: {{prior: {{dist: norm, loc: 1, scale: 1e-2}}, latex: g, proposal: 0.01}}
"""


def test_a_likelihood_that_needs_options_and_priors_as_candls_does(spectra, tmp_path, monkeypatch):
    (tmp_path / "needy_survey.py").write_text(NEEDY)
    (datum := tmp_path / "T+E.txt").write_text("1400")
    (file := tmp_path / "needy.yaml").write_text(NEEDY_INPUT.format(path=datum), "utf-8-sig", newline="\r\n")
    monkeypatch.syspath_prepend(tmp_path)
    like = load(str(file))
    assert like.nuisance == {"gain": Normal(1, 0.01)}
    expected = -(((1.01 * spectra["tt"][:, 50] - 1400) / 100) ** 2) / 2
    np.testing.assert_allclose(like.loglike(spectra, gain=1.01), expected)
    file.unlink()
    np.testing.assert_allclose(load(like.name).loglike(spectra, gain=1.01), expected)
    datum = datum.rename(tmp_path / "datum.txt")
    typed = load(f"needy_survey.Needy{{data_set_file: {datum}, params: {{gain: 1.01}}}}")
    np.testing.assert_allclose(typed.loglike(spectra), expected)
    with pytest.raises(PipelineError, match="options and priors that it needs follow its name"):
        load("needy_survey.Needy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("{external: 'lambda: 0'}", "would have Cobaya run code"),
        ("{params: {a: 'lambda b: b'}}", "needs a number or a prior"),
        ("{params: {a: {value: 'lambda b: b'}}}", "needs a number or a prior"),
        ("{a: [1", "cannot read the options"),
        ("{a: 2020-01-01}", "only text, finite numbers and lists"),
    ],
)
def test_options_are_data_and_never_code(options, message):
    with pytest.raises(PipelineError, match=message):
        select(f"planck_2018_lowl.EE{options}")


def test_the_height_is_an_option():
    params = {"N_star": 55, "logA": None}
    typed = {"potential": "0.13/4*phi^4", "field": "0:inf", "coupling": "1+50*phi^2"}
    with pytest.raises(cobaya.LoggedError, match="give the option height"):
        model_of({"N_star": 55}, **typed)
    assert model_of({"N_star": 55}, **typed, height="fitted").loglike({})[0] == 0

    def log_amplitude(M4):
        info = {
            "theory": {"pipelines.cobaya.SlowRoll": {"model": "HI", "height": "stated"}},
            "likelihood": {"one": None},
            "params": params | {"M4": M4},
        }
        return cobaya.get_model(info).loglike({})[1][0]

    assert log_amplitude(2e-10) - log_amplitude(1e-10) == pytest.approx(np.log(2), abs=1e-6)
