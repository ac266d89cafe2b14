"""SPT-3G, the newer lensing, the prior on tau and BK18's curve, and the stand-ins that they rest on."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import emulator
from pipelines.evidence import evidence
from pipelines.likelihoods import joint, load
from pipelines.likelihoods.compact import store
from pipelines.likelihoods.datasets import BK18_CURVE, BK18_CURVE_FILE, SPT_FOLDER, SPT_WINDOWS
from pipelines.likelihoods.names import select
from pipelines.likelihoods.released import lensing, spt
from pipelines.likelihoods.released.bicep_keck import FIXED
from pipelines.likelihoods.released.source import Source
from pipelines.runtime.errors import PipelineError

REFERENCE = Path(__file__).parents[1] / "reference" / "likelihoods"
POWER_LAW = {"alpha_s": "0", "n_s": "uniform(0.9,1.05)", "r": "uniform(0,0.2)"}
GAINS = dict.fromkeys(("A_planck", "A_act", "P_act", "Tcal", "Ecal"), 1.0)


@pytest.fixture(scope="module")
def data_dir(data_dir):
    folders = (SPT_FOLDER, "act_dr6_lensing_with_cmb", "act_planck_spt_lensing", "bk18_r_curve_from_figure")
    if not all((data_dir / folder).is_dir() for folder in folders):
        pytest.skip(f"the test values were made with the copies in {', '.join(folders)}")
    return data_dir


@pytest.fixture(scope="module")
def power_law():
    return evidence("PHENO", "spa+bk18-r", priors=POWER_LAW, against=None)


def write_windows(root, window_of, scale=1):
    (root / SPT_WINDOWS.released).mkdir()
    for output in spt.BINS:
        window = window_of(output) * scale
        path = root / SPT_WINDOWS.released / f"{output.upper()}_lxl_window_functions.txt"
        np.savetxt(path, np.c_[np.arange(window.shape[1]), window.T][2:], fmt="%g")


def points_of(result, like):
    return {name: result.posterior[name] for name in (*like.emulator.inputs, *like.priors)}


def test_spt_equals_candl_given_the_same_windows(reference, copy_of):
    root = copy_of(SPT_FOLDER)
    write_windows(root, lambda output: (np.arange(4050) - 400) // 50 == np.c_[: spt.BINS[output]], 1 / 50)
    spectra, nuisance, expected = reference("spt3g_d1_lite_tophat")
    found = load("spt3g-d1", root).loglike(spectra, **nuisance)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def test_spts_bins_have_the_edges_of_the_released_windows(data_dir):
    if not (path := data_dir / "spt_window_edges/edge_samples.txt").is_file():
        pytest.skip("needs the weights that were read from SPT's windows")
    windows = [spt.fitted_window(output) for output in spt.BINS]
    for spectrum, ell, weight in np.loadtxt(path):
        below = round((ell - spt.LMIN) / spt.WIDTH) - 1
        assert windows[int(spectrum)][below, int(ell)] == pytest.approx(weight, abs=1e-3 / spt.WIDTH)


@pytest.mark.parametrize(
    ("name", "chi2", "precision", "at_acts_fiducial"),
    [
        ("planck-pr4-lensing", 2 * 4.394469, 2e-6, None),
        ("act-dr6-lensing", 2 * 6.935266, 2e-6, 14.131),
        ("act-planck-spt-lensing", 37.579, 1e-3, 38.667),
    ],
)
def test_lensing_meets_its_test_values(name, chi2, precision, at_acts_fiducial, spectra, data_dir):
    pytest.importorskip("astropy")
    like = load(name, data_dir)
    with np.load(REFERENCE / "lensing-case0.npz") as file:
        case0 = {key: spectra[key][:1] for key in ("tt", "te", "ee")} | dict(file)
    assert -2 * like.loglike(case0, A_planck=1) == pytest.approx(chi2, abs=precision)
    if at_acts_fiducial:
        table = np.loadtxt(data_dir / lensing.CANDL / "tests/ACT_DR6_Lens_and_CMB_test_spec.txt")
        _, tt, te, ee, bb, _, kk = np.pad(table.T, ((0, 0), (2, 0)))
        pp = np.r_[kk[:3000] / lensing.KAPPA, case0["pp"][0, 3000:]]
        fiducial = {"tt": tt, "te": te, "ee": ee, "bb": bb, "pp": pp}
        assert -2 * like.loglike(fiducial) == pytest.approx(at_acts_fiducial, abs=2e-3)


def test_compact_equals_exact_over_the_posterior(power_law, data_dir):
    pytest.importorskip("astropy")
    compact, exact = (joint("spa+bk18-r", form, data_dir) for form in ("compact", "exact"))
    points = {name: x[:500] for name, x in points_of(power_law, compact).items()}
    assert 2 * np.abs(compact.loglike(points) - exact.loglike(points)).max() < 0.05


@pytest.mark.parametrize(
    ("more", "n_s", "sigma", "limit"), [("", 0.9682, 0.0032, 0.034), ("+desi-dr2", 0.9727, 0.0029, 0.035)]
)
def test_a_power_law_has_the_published_posterior(more, n_s, sigma, limit):
    result = evidence("PHENO", "spa+bk18-r" + more, priors=POWER_LAW, against=None)
    weight, tilt, r = (result.posterior[name] for name in ("weight", "n_s", "r"))
    assert weight @ tilt == pytest.approx(n_s, abs=5e-4)
    assert np.cov(tilt, aweights=weight) ** 0.5 == pytest.approx(sigma, rel=0.1)
    assert np.quantile(r, 0.95, weights=weight, method="inverted_cdf") == pytest.approx(limit, abs=0.002)
    assert {"spa", "spt3g_d1", "joint_lensing", "bk18"} <= result.citations.keys()


def test_each_stand_in_enters_the_error(power_law):
    parts = power_law.budget.parts
    assert all(0.01 < parts[name] < 1 for name in ("SPT's windows", "Planck's lensing bins", "BK18's curve"))


def test_a_trial_measures_the_change_of_ln_z(power_law, data_dir):
    like, source = joint("spa+bk18-r"), Source(data_dir)
    points, weight = points_of(power_law, like), power_law.posterior["weight"]
    spectra = like.spectra({name: x[:600] for name, x in points.items()})
    gains = {name: points[name][:600] for name in ("Tcal", "Ecal")}
    moved, fitted = (read(source).loglike(spectra, gains) for read in (spt.read_spt_moved, spt.read_spt))
    expected = np.log(np.average(np.exp(moved - fitted), weights=weight[:600]))
    assert abs(expected) > 0.015
    assert like.systematics(points, weight)["SPT's windows"][0] == pytest.approx(expected, abs=0.005)


def test_a_modulation_is_seen_alike_by_both_forms_and_by_the_trials(data_dir):
    def wave(k):
        return 1 + 0.03 * np.cos(60 * np.log(k))

    compact, point = joint("spt3g-d1+tau-prior+bk18-r"), FIXED | GAINS | {"r": 0.02}
    change = compact.loglike(point, wave) - compact.loglike(point)
    exact = load("spt3g-d1+tau-prior+bk18-r", data_dir)
    after, before = (exact.loglike(compact.spectra(point, each), tau=0.05, **GAINS) for each in (wave, None))
    assert abs(change) > 1 and change == pytest.approx(after - before, abs=0.05)
    with_wave, without = (compact.systematics(point, [1], each)["SPT's windows"] for each in (wave, None))
    assert np.abs(with_wave - without).max() > 0.005


def test_the_curve_is_that_of_its_file_in_its_own_cosmology(data_dir):
    r, like = np.loadtxt(data_dir / "bk18_r_curve_from_figure/third_party_smooth_curve.txt")[:, :2].T
    # The emulator's n_t = -r/8 adds tensor power on BICEP/Keck's scales, near k = 0.01/Mpc.
    found = joint("bk18-r").loglike(FIXED | {"r": r[:40] * (0.01 / 0.05) ** (r[:40] / 8)})
    np.testing.assert_allclose(found, np.log(like[:40]), atol=0.025)


def test_the_curve_sees_the_tensor_power_and_not_r_alone():
    like = joint("bk18-r")
    raised = like.loglike(FIXED | {"r": 0.03})
    assert like.loglike(FIXED | {"r": 0.02, "logA": FIXED["logA"] + np.log(1.5)}) == pytest.approx(
        raised, abs=0.1
    )
    assert like.loglike(FIXED | {"r": 0.02}, tensor=lambda k: 1.5 + 0 * k) == pytest.approx(raised, abs=0.1)


def test_past_the_end_of_the_curve_there_is_only_a_bound(power_law):
    result = evidence("LFI", "spa+bk18-r", priors={"p": "2"}, against=None)
    assert result.is_bound
    assert "beyond the end of BK18's curve" in result.notes[0]
    assert not power_law.is_bound


def test_the_prior_on_tau():
    assert joint("tau-prior").loglike(FIXED | {"r": 0, "tau": [0.051, 0.063]}) == pytest.approx([0, -2])


def test_released_windows_are_used_where_they_are(copy_of):
    root, point = copy_of(SPT_FOLDER), FIXED | GAINS | {"r": 0}
    fitted = joint("spt3g-d1", data_dir=root.parent)
    write_windows(root, lambda output: spt.fitted_window(output, spt.SHIFT))
    released = joint("spt3g-d1", data_dir=root)
    assert SPT_WINDOWS.note in fitted.notes and SPT_WINDOWS.note not in released.notes
    assert released.identity != fitted.identity
    assert "SPT's windows" not in released.systematics(point, [1])
    # These windows are moved as the trial's are.
    shift = released.loglike(point) - fitted.loglike(point)
    assert shift == pytest.approx(fitted.systematics(point, [1])["SPT's windows"][0], abs=0.005)


def test_a_compact_form_with_flat_bins_is_not_taken_for_todays():
    act = emulator.load("act")
    flat = dataclasses.replace(store.find("spt3g-d1", act), notes=("SPT-3G D1 is read in flat bins.",))
    store.write(flat, store.location("spt3g-d1", act, shipped=False))
    with pytest.raises(PipelineError, match="derive it again with: pyaspic compact"):
        joint("spt3g-d1")


def test_the_released_curve_is_used_and_checked(data_dir, tmp_path):
    rows = np.loadtxt(data_dir / "bk18_r_curve_from_figure/collaboration_curve.txt")
    (path := tmp_path / BK18_CURVE_FILE).parent.mkdir()
    np.savetxt(path, rows)
    like = joint("bk18-r", data_dir=tmp_path)
    assert BK18_CURVE.note not in like.notes
    assert like.loglike(FIXED | {"r": 0}) == pytest.approx(np.log(rows[0, 1]), abs=1e-3)
    np.savetxt(path, rows[:60])
    with pytest.raises(PipelineError, match="cut short"):
        joint("bk18-r", data_dir=tmp_path)


def test_acts_own_corrections_follow_their_formula(tmp_path):
    rng, length = np.random.default_rng(0), 12
    ell, order = np.arange(length), ("tt", "ee", "bb", "te")
    fiducial, spectra = rng.uniform(1, 2, (2, 5, length)) * (ell > 1)
    binning, derivatives, bias = (rng.normal(size=size) for size in ((3, length), (4, 14, 14), (5, 13, 13)))
    normalisation, names = rng.uniform(1, 2, 14), lensing.CORRECTIONS["planck"]
    np.savetxt(tmp_path / "cosmo2017_10K_acc3_lensedCls.dat", np.c_[ell, fiducial[:4].T][2:])
    np.savetxt(tmp_path / "cosmo2017_10K_acc3_lenspotentialCls.dat", np.c_[ell, fiducial.T, ell, ell][2:])
    np.savetxt(tmp_path / names[0], [np.arange(14), normalisation])
    np.save(tmp_path / names[1], derivatives)
    for name, matrix in zip((*order, "kk"), bias, strict=True):
        np.savetxt(tmp_path / names[2].format(name.upper()), matrix)
    plain = lensing.Bins({"pp": binning * np.pi / 2}, np.zeros(3))
    bins = lensing.corrected(Source(tmp_path), tmp_path, "planck", plain)
    found = sum(bins.windows[name] @ x for name, x in zip((*order, "pp"), spectra, strict=True))

    changes = (spectra - fiducial) * [
        *[2 * np.pi / (ell * (ell + 1)).clip(1)] * 4,
        np.full(length, np.pi / 2),
    ]
    kappa = np.pi / 2 * spectra[4] + np.einsum("sLl,sl->L", bias[:, :length, :length], changes)
    gain = -2 * np.einsum("sLl,sl->L", derivatives[:, :length, :length], changes[:4]) / normalisation[:length]
    np.testing.assert_allclose(found - bins.constant, binning @ (kappa + gain * np.pi / 2 * fiducial[4]))


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("spa+bk15+bk18-r", "use spa+bk18-r or spa+bk15"),
        ("spa+sroll2", "use p-act+spt3g-d1+act-planck-spt-lensing or spa"),
        ("act-dr6-lensing+planck-pr4-lensing", "use act-planck-spt-lensing, which has their covariance"),
        ("planck18+spa", "use spa or planck18+spt3g-d1"),
    ],
)
def test_the_same_sky_is_refused(typed, advice):
    with pytest.raises(PipelineError, match="same sky twice") as refusal:
        select(typed)
    assert advice in str(refusal.value)
