"""The official layouts, and files that are missing, cut short or swapped."""

import contextlib
import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

from pipelines.compact import derive, main
from pipelines.likelihoods import fiducial, foregrounds, joint, load, load_integrated
from pipelines.likelihoods.datasets import PLANCK_LENSING as LENSING
from pipelines.likelihoods.registry import DATASETS
from pipelines.likelihoods.released import bicep_keck
from pipelines.likelihoods.released.search import find_release
from pipelines.likelihoods.released.source import Source
from pipelines.priors import Uniform
from pipelines.runtime.errors import PipelineError

BK15 = "bicep_keck_2015/BK15_cosmomc/data/BK15"
LENSING_FILES = f"planck_supp_data_and_covmats/lensing/2018/{LENSING}"
FILES = [
    ("planck18-highl", "planck_2018_pliklite_native/cl_cmb_plik_v22.dat"),
    ("planck18-highl", "planck_2018_pliklite_native/c_matrix_plik_v22.dat"),
    ("planck18-highl", "planck_2018_pliklite_native/blmin.dat"),
    ("planck18-highl", "planck_2018_pliklite_native/bweight.dat"),
    ("planck18-lowt", "planck_2018_lowT_commander/commander.npz"),
    ("planck18-lowe", "planck_2018_lowE_native/prob_table.txt"),
    ("planck18-lensing", f"{LENSING_FILES}_window/window3.dat"),
    ("planck18-lensing", f"{LENSING_FILES}_lens_delta_window/window9.dat"),
    ("bk15", f"{BK15}/BK15_dust.dataset"),
    ("bk15", f"{BK15}/bandpass_BK15_150.txt"),
    ("bk15", f"{BK15}/windows/BK15_bpwf_bin2.txt"),
    ("bk15", "bicep_keck_2015/BK15_simd/BK15_covmat_dust.dat"),
    ("desi-dr2", "bao_data/desi_bao_dr2/desi_gaussian_bao_ALL_GCcomb_mean.txt"),
]


@pytest.mark.parametrize(("name", "file"), FILES)
def test_missing_or_truncated_file_gives_one_line_and_no_number(name, file, copy_of):
    root = copy_of(file.partition("/")[0])
    path = root / file
    whole = path.read_bytes()
    quarter = whole[: len(whole) // 4]
    for content in (quarter, quarter.rpartition(b"\n")[0], b"", None):
        path.unlink() if content is None else path.write_bytes(content)
        with pytest.raises(PipelineError, match=f"pyaspic data --download {name}$") as caught:
            load(name, root)
        assert "\n" not in str(caught.value)
    assert f"{path.name} is missing" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "file", "other"),
    [
        (
            "planck18-lowe",
            "planck_2018_lowE_native/prob_table.txt",
            "planck_sroll2_lowE_native/sroll2_prob_table.txt",
        ),
        ("planck18-highl", "planck_2018_pliklite_native/blmin.dat", "planck_2018_pliklite_native/blmax.dat"),
        ("planck18-lensing", f"{LENSING_FILES}_window/window3.dat", f"{LENSING_FILES}_window/window4.dat"),
        ("bk15", f"{BK15}/BK15_cl_hat.dat", f"{BK15}/BK15_fiducial_dust.dat"),
    ],
)
def test_swapped_file_of_the_same_shape_is_found(name, file, other, copy_of, data_dir):
    root = copy_of(file.partition("/")[0])
    shutil.copyfile(copy_of(Path(other).parts[0]) / other, root / file)
    with pytest.raises(PipelineError, match="damaged or swapped"):
        load(name, root)


def test_absent_data_say_how_to_get_them(tmp_path):
    with pytest.raises(PipelineError, match="--download bk18"):
        load("bk18")
    with pytest.raises(PipelineError, match="does not exist"):
        joint(form="exact", data_dir=tmp_path / "typo")


@pytest.mark.parametrize(("name", "folder"), [("desi-dr2", "bao_data"), ("bk15", "bicep_keck_2015")])
def test_windows_line_ends_change_nothing(name, folder, copy_of, data_dir):
    root = copy_of(folder)
    for path in (path for path in root.rglob("*") if path.is_file()):
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert find_release(name, root).digest == find_release(name, data_dir).digest


def test_cobayas_folder_is_found(copy_of, tmp_path):
    packages = tmp_path / "cobaya-packages"
    packages.mkdir()
    copy_of("bao_data").rename(packages / "data")
    assert (
        find_release("desi-dr2", None).folder
        == find_release("desi-dr2", packages).folder
        == packages / "data"
    )


def test_commander_in_its_official_text_files(reference, data_dir, tmp_path, shipped_copies):
    shipped_copies("planck18-lowt")
    # The knots are real. A point of the same ln L stands for the official normalising point.
    (exact,) = load("planck18-lowt", data_dir).terms
    grid = np.geomspace(exact.lowest, exact.highest, 400).T
    x, log_slope = exact.gaussianised(grid)
    peak = grid[np.arange(28), (log_slope - x**2 / 2).argmax(axis=1), None]
    scale = brentq(lambda s: exact.score(peak * s, {"A_planck": 1.0}).item(), 1, 1.5, xtol=1e-14)
    folder = tmp_path / "planck_2018_lowT_native"
    folder.mkdir()
    with np.load(data_dir / "planck_2018_lowT_commander/commander.npz") as file:
        tables = {"cl2x_1": file["cl2x"][:, 0].T, "cl2x_2": file["cl2x"][:, 1].T, "mu": file["mu"]}
        np.savetxt(folder / "cov.txt", np.pad(file["cov"], (0, 5)))
    for name, table in (tables | {"mu_sigma": peak[:, 0] * scale}).items():
        np.savetxt(folder / f"{name}.txt", np.concatenate([table, table[..., :5]], axis=-1))
    spectra, nuisance, expected = reference("planck_2018_lowT")
    np.testing.assert_allclose(
        load("planck18-lowt", tmp_path).loglike(spectra, **nuisance), expected, atol=1e-6
    )


def test_act_in_a_sacc_file_with_bins_to_cut(reference, data_dir, tmp_path, shipped_copies):
    shipped_copies("act-dr6")
    sacc = pytest.importorskip("sacc", reason="needs the act extra")
    (exact,) = load("act-dr6", data_dir).terms
    ell = np.arange(2, 8502)
    file, kept = sacc.Sacc(), []
    file.add_tracer("misc", "cmb")
    for band, kind in zip(exact.bands, ("cl_00", "cl_0e", "cl_ee"), strict=True):
        weight = np.zeros((len(ell), 47))
        weight[: band.window.shape[1] - 2, 1:-1] = band.window[:, 2:].T
        weight[500, 0] = weight[7000, -1] = 1
        kept += range(len(file) + 1, len(file) + 46)
        values = np.pad(exact.data[band.rows], 1, constant_values=99)
        file.add_ell_cl(kind, "cmb", "cmb", ell @ weight, values, window=sacc.BandpowerWindow(ell, weight))
    covariance = np.eye(len(file))
    covariance[np.ix_(kept, kept)] = np.loadtxt(
        data_dir / "candl_data/ACT_DR6_CMB_only_v0/ACT_DR6_CMB_only_cov.txt"
    )
    file.add_covariance(covariance)
    (tmp_path / "ACTDR6CMBonly/v1.0").mkdir(parents=True)
    file.save_fits(str(tmp_path / "ACTDR6CMBonly/v1.0/dr6_data_cmbonly.fits"))
    spectra, nuisance, expected = reference("act_dr6_cmbonly")
    np.testing.assert_allclose(load("act-dr6", tmp_path).loglike(spectra, **nuisance), expected, atol=1e-6)


def test_bk15_covariance_in_the_released_layout(reference, copy_of):
    root = copy_of("bicep_keck_2015")
    early = root / "bicep_keck_2015/BK15_simd/BK15_covmat_dust.dat"
    lines = (root / BK15 / "BK15_dust.dataset").read_text().splitlines()
    order = next(line for line in lines if line.startswith("covmat_cl")).split()[2:]
    header = [line for line in early.read_text().splitlines() if line.startswith("#")][-1].split()[1:]
    rows = (300 * np.arange(9)[:, None] + [order.index(name) for name in header]).ravel()
    words = np.full((2700, 2700), "0", object)
    words[np.ix_(rows, rows)] = np.loadtxt(early, object)
    (root / BK15 / early.name).write_text("\n".join(map(" ".join, words.tolist())))
    source = Source(root)
    spectra, nuisance, expected = reference("bk15_BB")
    np.testing.assert_allclose(bicep_keck.read_bk15(source).loglike(spectra, nuisance), expected, atol=1e-6)
    assert source.notes == []
    with pytest.raises(PipelineError, match="not 735.187"):
        load("bk15", root)


@pytest.fixture
def bk15_posing_as_bk18(copy_of):
    """Eleven of BK15's maps under BK18's names: the right format, and the wrong numbers."""
    root = copy_of("bicep_keck_2015")
    folder = root / "bicep_keck_2018/BK18_cosmomc/data/BK18lf_dust"
    folder.parent.mkdir(parents=True)
    (root / BK15).rename(folder)
    early = (root / "bicep_keck_2015/BK15_simd/BK15_covmat_dust.dat").rename(folder / "BK15_covmat_dust.dat")
    header = [line for line in early.read_text().splitlines() if line.startswith("#")][-1][1:]
    lines = (folder / "BK15_dust.dataset").read_text().splitlines()
    text = "\n".join(f"covmat_cl = {header}" if line.startswith("covmat_cl") else line for line in lines)
    for old, new in zip(bicep_keck.BK15_MAPS.split()[1:], bicep_keck.BK18_MAPS.split(), strict=True):
        text = text.replace(f"{old}_B", f"{new}_B")
    (folder / "BK18lf_dust.dataset").write_text(text)
    return root


def test_bk18_is_checked_against_its_published_chi2_before_any_use(bk15_posing_as_bk18):
    for use in (load, lambda name, root: derive(name, data_dir=root)):
        with pytest.raises(PipelineError, match="not 543.250"):
            use("bk18", bk15_posing_as_bk18)
    with pytest.raises(PipelineError, match="pyaspic compact --data bk18"):
        joint("planck18+bk18")


@pytest.mark.parametrize(("offset", "is_sound"), [(0.16, True), (-0.16, True), (0.57, False)])
def test_bicep_chi2_may_differ_as_cobaya_allows_but_not_as_another_covariance_does(
    offset, is_sound, bk15_posing_as_bk18, monkeypatch
):
    nuisance = {name: np.array([x]) for name, x in fiducial.NUISANCE.items()}
    chi2 = -2 * bicep_keck.read_bk18(Source(bk15_posing_as_bk18)).loglike(fiducial.spectra(), nuisance).item()
    monkeypatch.setitem(DATASETS, "bk18", dataclasses.replace(DATASETS["bk18"], chi2=chi2 + offset))
    with contextlib.nullcontext() if is_sound else pytest.raises(PipelineError, match="at the test point"):
        assert load("bk18", bk15_posing_as_bk18).name == "bk18"


def test_one_command_makes_a_compact_bk18(bk15_posing_as_bk18, near, monkeypatch):
    exact = bicep_keck.read_bk18(Source(bk15_posing_as_bk18))
    assert exact.nuisance["BBbetadust"] == Uniform(0.8, 2.4)
    chi2 = -2 * exact.loglike(
        fiducial.spectra(), {name: np.array([x]) for name, x in fiducial.NUISANCE.items()}
    )
    monkeypatch.setitem(DATASETS, "bk18", dataclasses.replace(DATASETS["bk18"], chi2=chi2.item()))
    for name, value in {
        "U_NODES": 7,
        "LEVEL_POINTS": 1024,
        "LENSING_POINTS": 128,
        "SHAPE_POINTS": 32,
    }.items():
        monkeypatch.setattr(foregrounds, name, value)
    monkeypatch.setattr("pipelines.likelihoods.systematics.measurement.FORM_POINTS", 8)
    main(["--data", "BK18", "--data-dir", str(bk15_posing_as_bk18)])
    compact, points = joint("bk18"), near(3)
    expected = load_integrated("bk18", bk15_posing_as_bk18).loglike(compact.spectra(points))
    np.testing.assert_allclose(compact.loglike(points), expected, atol=0.2)
