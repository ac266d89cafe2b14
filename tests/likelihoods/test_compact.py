import dataclasses
import itertools
import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from scipy import optimize

import emulator
from pipelines import compact
from pipelines.compact import main
from pipelines.likelihoods import fiducial, joint, load, load_smooth, register_function, registry
from pipelines.likelihoods.compact import store
from pipelines.likelihoods.projection import Projected, survey
from pipelines.likelihoods.user import FUNCTIONS
from pipelines.results.labels import data_title
from pipelines.runtime.errors import PipelineError

SUMS = ["planck18+bk15+desi-dr2", "p-act+planck18-lensing+bk15+desi-dr2", "act-dr6+planck18-lowe"]


@pytest.mark.parametrize("data", SUMS)
def test_compact_equals_the_smooth_likelihood_of_the_emulated_spectra(data, near, data_dir, shipped_copies):
    shipped_copies(data)
    like, points = joint(data), near(200)
    expected = load_smooth(data, data_dir).loglike(like.spectra(points), **points)
    # Single precision errs in proportion to the distance from the best fit.
    assert (np.abs(like.loglike(points) - expected) < 2e-3 * np.sqrt(1 + expected.max() - expected)).all()


@pytest.mark.parametrize("data", SUMS)
def test_exact_equals_the_exact_likelihood_of_the_emulated_spectra(data, near, data_dir, shipped_copies):
    like, points = joint(data, " Exact", data_dir), fiducial.NUISANCE | near(70)
    expected = load(data, data_dir).loglike(like.spectra(points), **points)
    np.testing.assert_allclose(like.loglike(points), expected, rtol=0, atol=1e-6)
    shipped_copies(data)
    assert like.notes == joint(data).notes
    assert like.identity["data_files"] != joint(data).identity["data_files"]


def test_shipped_forms_are_those_of_the_released_files_and_the_shipped_emulators(data_dir, shipped_copies):
    pytest.importorskip("astropy")
    shipped_copies("planck18+p-act+bk15+desi-dr2")
    lines = []
    compact.derive(data_dir=data_dir, report=lines.append)
    assert [line for line in lines if "up to date" not in line and "skipped" not in line] == []
    assert sum("up to date" in line for line in lines) == len(list(store.SHIPPED.glob("*.npz")))


def test_default_describes_itself():
    like = joint()
    assert list(like.priors) == ["omega_b", "omega_cdm", "theta_star", "tau", "A_planck"]
    assert json.loads(json.dumps(like.identity)) == joint("BK15 + planck18").identity
    assert "plik_lite" in like.notes[0] and "pre-release covariance" in like.notes[1]
    assert "1810.05216" in like.citations["bk15"]
    centre = like.emulator.centre
    assert like.derived(centre)["H0"] == pytest.approx(like.spectra(centre)["H0"])


def test_batches_of_any_size_and_plain_numbers_agree(near):
    like, points = joint(), near(2100) | {"alpha_s": 0.0}
    whole = like.loglike(points)
    for part in (slice(0), slice(2099, None), slice(1010, 1040)):
        piece = like.loglike({name: x[part] if np.ndim(x) else x for name, x in points.items()})
        np.testing.assert_allclose(piece, whole[part], atol=0.02, rtol=1e-5)
    with pytest.raises(PipelineError, match="different lengths"):
        like.loglike(points | {"tau": points["tau"][:2049]})
    scan = like.loglike(like.emulator.centre | {"A_planck": np.linspace(0.99, 1.01, 1100)})
    assert scan[-1] == pytest.approx(like.loglike(like.emulator.centre | {"A_planck": 1.01}), abs=0.02)


@pytest.mark.parametrize("data", SUMS[:2])
def test_no_corner_gives_nan_or_a_false_mode(data):
    like = joint(data)
    names = like.emulator.inputs
    lo, hi = np.array([like.emulator.ranges[name] for name in names]).T
    nuisance = {name: 1.0 for name in like.priors if name not in names}

    def log_l(cube):
        values = (lo + (hi - lo) * np.atleast_2d(cube)).clip(lo, hi)
        return like.loglike(dict(zip(names, values.T, strict=True)) | nuisance)

    def minus_log_l_and_slope(x):
        steps = 2e-4 * np.eye(len(x))
        up, down = (x + steps).clip(0, 1), (x - steps).clip(0, 1)
        values = -log_l(np.vstack([x, up, down])).clip(-1e6)
        return values[0], (values[1 : len(x) + 1] - values[len(x) + 1 :]) / np.diag(up - down)

    corners = np.array(list(itertools.product((0.0, 1.0), repeat=len(names))))
    centre = (np.array([like.emulator.centre[name] for name in names]) - lo) / (hi - lo)
    values = log_l(np.vstack([corners, np.random.default_rng(0).random((20000, len(names)))]))
    assert not np.isnan(values).any() and values.max() < log_l(centre)
    starts = np.random.default_rng(1).random((200, len(names)))
    # The low-l likelihoods are zero over much of the ranges, and there they have no slope to follow.
    for corner in starts[np.isfinite(log_l(starts))][:15]:
        top = optimize.minimize(
            minus_log_l_and_slope, corner, jac=True, bounds=[(0, 1)] * len(names), method="SLSQP"
        )
        for _ in range(3):
            top = optimize.minimize(minus_log_l_and_slope, top.x, jac=True, bounds=[(0, 1)] * len(names))
        # A climb can stall at a wall of zero likelihood. That is no mode if ln L rises towards the centre.
        way = log_l(top.x + np.linspace(0, 1, 200)[:, None] * (centre - top.x))
        assert way[0] > way[-1] - 1 or (way[1:] > way[0]).all()


def test_own_emulator_is_refused_until_the_named_command_has_run(near, data_dir, tmp_path, monkeypatch):
    planck = emulator.load("planck")
    channels = planck.channels | {"tt": planck.channels["tt"] * 1.015625}
    channels = {name: matrix.astype(np.float32).astype(float) for name, matrix in channels.items()}
    emulator.save(dataclasses.replace(planck, channels=channels), path := tmp_path / "my own.h5")
    with pytest.raises(PipelineError, match="no compact form") as caught:
        joint("planck18+bk15", emulator=path)
    monkeypatch.setenv("PYASPIC_DATA", str(data_dir))
    main(shlex.split(str(caught.value).partition("pyaspic compact")[2]))
    like, points = joint("planck18+bk15", emulator=path), near(20)
    expected = load_smooth("planck18+bk15").loglike(like.spectra(points), **points)
    np.testing.assert_allclose(like.loglike(points), expected, atol=0.03, rtol=0)
    assert np.abs(joint().loglike(points) - expected).max() > 10


def test_emulator_that_ends_too_early_is_refused(data_dir, shipped_copies):
    shipped_copies("p-act")
    with pytest.raises(PipelineError, match="l = 6325"):
        joint("p-act", "exact", data_dir, "planck")
    with pytest.raises(PipelineError, match="l = 6325"):
        compact.derive("act-dr6", "planck", data_dir)


def test_emulator_with_other_shapes_of_bb_is_refused_by_the_table():
    planck = emulator.load("planck")
    tilted = planck.channels["bb_tensor"] * (np.arange(planck.channels["bb_tensor"].shape[1]) / 80) ** 3
    with pytest.raises(PipelineError, match="--likelihood exact"):
        joint("bk15", emulator=dataclasses.replace(planck, channels=planck.channels | {"bb_tensor": tilted}))


def test_damaged_foreign_or_newer_file_is_refused(monkeypatch):
    good = store.location("sroll2", None, shipped=True)
    path = store.location("sroll2", None, shipped=False)
    with monkeypatch.context() as patch:
        entry = store.read(good)
        patch.setattr(store, "FORMAT_VERSION", 99)
        store.write(entry, path)
    with pytest.raises(PipelineError, match="format 99"):
        joint("sroll2")
    whole = good.read_bytes()
    for content in (b"", b"text", whole[:-99], whole[:1200] + b"?" + whole[1201:]):
        path.write_bytes(content)
        with pytest.raises(PipelineError, match="damaged"):
            joint("sroll2")
    path.write_bytes(store.location("planck18-lowe", None, shipped=True).read_bytes())
    with pytest.raises(PipelineError, match="holds planck18-lowe"):
        joint("sroll2")


def test_a_misspelt_parameter_is_not_ignored():
    like = joint()
    with pytest.raises(ValueError, match="no parameter 'ns'"):
        like.loglike(like.emulator.centre | {"A_planck": 1.0, "ns": 0.9})


@pytest.mark.parametrize("name", emulator.shipped())
def test_shipped_files_pass_the_checks_that_a_run_skips_for_them(name):
    copy = emulator.load(emulator.file.SHIPPED / f"{name}.h5")
    assert copy is not emulator.load(name) and copy.digest == emulator.load(name).digest
    table = store.find("bk15", copy).form
    assert table.covers(Projected(table, copy, np.float32).summaries(survey(copy)))


def test_identity_is_that_of_the_first_release():
    first = {"planck18+bk15": ("a1c32e1f", "ec0f9e09"), SUMS[1]: ("22ccc25b", "93e4397e")}
    for data, digests in first.items():
        identity = joint(data).identity
        assert (identity["emulator"][:8], identity["data_files"][:8]) == digests


def test_compact_form_imports_no_slow_library(tmp_path, monkeypatch):
    monkeypatch.setenv("PYASPIC_DATA", str(tmp_path))
    monkeypatch.delenv("COBAYA_PACKAGES_PATH")
    code = (
        "import sys; from pipelines.likelihoods import joint; like = joint();"
        "like.loglike(like.emulator.centre | {'A_planck': 1}); print(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True)
    slow = {"scipy.stats", "scipy.interpolate", "scipy.optimize", "scipy.linalg", "tqdm", "getdist", "cobaya"}
    assert not slow & set(run.stdout.split())


def test_all_data_have_a_title_and_a_phrase():
    assert data_title("planck18+desi-dr2+mine+gaussian:/a/survey.toml") == (
        "Planck 2018 + DESI DR2 + mine + Gaussian survey.toml"
    )
    for describe in (registry.title_of, registry.phrase_of):
        assert len(set(map(describe, registry.data_names()))) == len(registry.data_names())
    assert registry.phrase_of("planck18").endswith(" and the Planck 2018 lensing reconstruction")


def test_two_priors_on_one_nuisance_parameter_are_refused(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "mine", None)
    register_function("mine", nuisance={"A_planck": "uniform(0.9, 1.1)"})(
        lambda n_s, A_planck: n_s * A_planck
    )
    with pytest.raises(PipelineError, match="A_planck has the prior .* in one data set and .* in another"):
        joint("planck18+mine")
