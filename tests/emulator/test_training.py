import importlib.util
import os
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

import emulator
from emulator.cache import SolverCache
from emulator.recipe import parse_recipe, read_recipe
from emulator.solvers import TABLE_K, Table, power_law
from emulator.solvers.worker import call_solver
from emulator.training import train as train_emulator
from pipelines import trust
from pipelines.compact import main
from pipelines.likelihoods import joint
from pipelines.likelihoods.compact import store
from pipelines.runtime.errors import PipelineError
from pipelines.train import train

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("camb", "classy", "emcee", "tensorflow"))),
    reason="needs the train extra",
)

SMALL = """
solver = "{solver}"
data = "planck18-lowt+planck18-lowe"
[parameters]
tau = [0.04, 0.08]
logA = [2.9, 3.2]
r = [0.0, 0.1]
n_s = 0.965
omega_b = 0.0224
omega_cdm = 0.12
H0 = 67.5
[outputs]
lmax = 50
bao_z = [0.51]
[accuracy]
median = 0.05
percentile_99 = 0.3
[sampling]
initial_calls = 8
calls_per_round = 6
validation_calls = 2
spectra_per_call = 2
temperature = 2
[settings]
"""
CAMB = SMALL.format(solver="camb") + (
    "lmax = 100\nlens_potential_accuracy = 0\nmnu = 0.0\nnum_massive_neutrinos = 0\n"
    "max_l_tensor = 300\nmax_eta_k_tensor = 600.0\n"
)
CLASS = SMALL.format(solver="class").replace("per_call = 2", "per_call = 1") + (
    "l_max_scalars = 60\nl_max_tensors = 60\ndelta_l_max = 100\n"
)
LOW_L = ("planck18-lowt", "planck18-lowe")
POINT = {"tau": 0.057, "logA": 3.05, "r": 0.04}


@pytest.fixture
def command(tmp_path, data_dir, monkeypatch):
    monkeypatch.setenv("PYASPIC_CACHE", str(tmp_path / "cache"))

    def write(text):
        (tmp_path / "small.toml").write_text(text)
        files = [tmp_path / "small.toml", "--output", tmp_path / "small.h5", "--data-dir", data_dir]
        return [sys.executable, "-m", "pipelines.train", *files]

    return write


def assert_follows_its_solver(folder):
    trained = emulator.load(folder / "small.h5")
    solved = call_solver(read_recipe(folder / "small.toml"), [POINT]).outputs
    predicted = trained.predict(POINT)
    for key, tolerance in {"tt": 2e-3, "ee": 2e-2, "pp": 1e-3}.items():
        np.testing.assert_allclose(predicted[key], solved[key], rtol=tolerance)
    np.testing.assert_allclose(predicted["bao_DM"], solved["bao_DM"], rtol=1e-5)
    assert trained.accuracy["chi2"]["median"] <= 0.05


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A network trained for the shipped low-l fits, so with no released data."""
    folder, fits = (
        tmp_path_factory.mktemp("trained"),
        [store.find(part, emulator.load("planck")).form for part in LOW_L],
    )

    def log_like(outputs):
        return sum(fit.loglike(outputs, {"A_planck": np.ones(len(outputs["tt"]))}) for fit in fits)

    (folder / "small.toml").write_text(CAMB)
    emulator.save(train_emulator(read_recipe(folder / "small.toml"), log_like, folder), folder / "small.h5")
    return folder


def test_a_network_is_trained_without_released_data(trained):
    assert_follows_its_solver(trained)


def test_one_command_gives_an_own_emulator_its_response_and_its_errors(trained, data_dir):
    path, data = trained / "small.h5", "+".join(LOW_L)
    main(
        [
            "--emulator",
            str(path),
            "--data",
            data,
            "--data-dir",
            str(data_dir),
            "--response",
            "--validate",
            "16",
        ]
    )
    like = joint(data, emulator=path)
    point = {name: like.emulator.centre[name] for name in POINT} | {"A_planck": 1.0}
    posterior = {name: np.array([value]) for name, value in (point | {"weight": 1.0}).items()}

    def dip(k):
        return 1 - 0.4 * np.exp(-((np.log(k / 0.0016) / 0.15) ** 2) / 2)

    def spectra(rows, k):
        scalar, tensor = power_law(like.emulator.centre | rows, k)
        return scalar * dip(k), tensor

    assert abs(like.loglike(point, dip) - like.loglike(point)) > 0.3  # so that ignoring the dip would show
    found = trust.verify(
        posterior, like, 2, data_dir, spectra=spectra, loglike=lambda rows: like.loglike(point, dip).repeat(2)
    )
    errors = like.systematics(point, [1], dip)
    assert errors["emulator"][0] != 0
    assert abs(found["log_z_shift"]) < 3 * np.linalg.norm(np.concatenate([*errors.values()])) < 0.15


@pytest.mark.parametrize("text", [CAMB, CLASS], ids=["camb", "class"])
def test_a_table_of_a_power_law_gives_the_power_laws_spectra(text):
    recipe = parse_recipe(text, "small")
    table = Table(TABLE_K, *power_law(recipe.fixed | POINT | {"logA": 3.0, "r": 0.1}, TABLE_K), False)
    tabulated = call_solver(recipe, [POINT], table).outputs
    expected = call_solver(recipe, [POINT | {"logA": 3.0, "r": 0.1}]).outputs
    for key in ("tt", "ee", "bb", "pp", "rdrag"):
        np.testing.assert_allclose(tabulated[key], expected[key], rtol=2e-3)


def test_camb_training_survives_kills_and_loses_no_call(tmp_path, command):
    argv = command(CAMB)
    rng = np.random.default_rng(6)

    def calls():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/solver/*/call-*.h5")}

    kept = {}
    for _ in range(6):
        job = subprocess.Popen(
            argv, start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while job.poll() is None and len(calls()) == len(kept) < 8:
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.6 if len(kept) < 8 else 6))
        os.killpg(job.pid, signal.SIGKILL)
        assert job.wait() == -signal.SIGKILL
        assert kept.items() <= calls().items()
        kept = calls()
        for path in kept:
            with h5py.File(path) as file:
                assert file["outputs/tt"].shape == (2, 51)
    subprocess.run(argv, check=True)
    assert len(kept) >= 6
    assert kept.items() <= calls().items()
    assert_follows_its_solver(tmp_path)

    written = (tmp_path / "small.h5").read_bytes()
    (tmp_path / "other.toml").write_text(CAMB.replace("0.08", "0.09"))
    with pytest.raises(PipelineError, match="--overwrite"):
        train(tmp_path / "other.toml", tmp_path / "small.h5")
    assert train(tmp_path / "small.toml", tmp_path / "small.h5").name == "small"
    assert (tmp_path / "small.h5").read_bytes() == written


def test_class_training_on_two_ranks(tmp_path, command, mpirun):
    done = mpirun(*command(CLASS))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("unseen points") == 1
    assert_follows_its_solver(tmp_path)


def test_camb_and_class_agree():
    texts = CAMB, CLASS.replace("l_max_tensors = 60\n", "")  # low-l BB needs the default range of wavenumbers
    camb, clas = (call_solver(parse_recipe(text, "small"), [POINT]).outputs for text in texts)
    for key, tolerance in {"tt": 0.02, "ee": 0.03, "bb_tensor": 0.05}.items():
        np.testing.assert_allclose(clas[key][:, :10], camb[key][:, :10], rtol=tolerance)
    for key in ("bao_DM", "bao_H", "rdrag", "H0"):
        np.testing.assert_allclose(clas[key], camb[key], rtol=1e-3)


def test_a_failed_point_is_recorded_and_skipped(tmp_path):
    recipe = parse_recipe(CAMB.replace("H0 = 67.5", "theta_star = [0.1, 1.05]"), "small")
    calls = np.array([[[0.05, 3.0, 0.0, 0.1]], [[0.05, 3.0, 0.0, 1.04]]])
    samples = SolverCache(recipe, tmp_path).samples(calls)
    assert (len(samples.failures), samples.points.tolist()) == (1, calls[1].tolist())
    assert SolverCache(recipe, tmp_path).samples(calls, spread=None).failures == samples.failures


def test_a_solver_that_stops_its_process_is_a_failed_point():
    recipe = parse_recipe(CAMB.replace("600.0", "100.0").replace("= 300", "= 50"), "small")
    assert "stopped" in call_solver(recipe, [POINT]).failure


@pytest.mark.parametrize("text", [CAMB, CLASS], ids=["camb", "class"])
def test_an_unknown_solver_parameter_is_an_error(text):
    with pytest.raises(emulator.EmulatorError, match="no_such_thing"):
        call_solver(parse_recipe(text + "no_such_thing = 1\n", "small"), [POINT])


def test_other_settings_do_not_share_calls(tmp_path):
    folders = {
        SolverCache(parse_recipe(text, "small"), tmp_path).folder for text in (CAMB, CAMB + "nnu = 4\n")
    }
    assert len(folders) == 2


def test_the_trust_check_finds_a_small_shift_and_would_find_a_large_one(data_dir, monkeypatch):
    likelihood = joint("planck18")
    point = {"omega_b": 0.02237, "omega_cdm": 0.12, "theta_star": 1.0411, "tau": 0.054, "logA": 3.044}
    point |= {"n_s": 0.965, "alpha_s": 0.0, "r": 0.004, "A_planck": 1.0, "weight": 1.0}
    posterior = {name: np.array([value]) for name, value in point.items()}
    shift = trust.verify(posterior, likelihood, 2, data_dir)["log_z_shift"]
    assert abs(shift) < 0.1
    honest = likelihood.loglike
    monkeypatch.setattr(likelihood, "loglike", lambda columns: honest(columns) - 3)
    assert trust.verify(posterior, likelihood, 2, data_dir)["log_z_shift"] == pytest.approx(shift + 3)


def test_the_trust_check_sees_what_a_power_law_leaves_out_of_the_exact_spectra(data_dir):
    like = joint("planck18")
    point = {"omega_b": 0.02237, "omega_cdm": 0.12, "theta_star": 1.0411, "tau": 0.054, "logA": 3.044}
    point |= {"n_s": 0.965, "alpha_s": 0.0, "r": 0.0, "A_planck": 1.0}
    posterior = {name: np.array([value]) for name, value in (point | {"weight": 1.0}).items()}

    def cubic(k):
        return np.exp(1e-3 * np.log(k / 0.05) ** 3)

    def spectra(rows, k):
        scalar, tensor = power_law(rows, k)
        return scalar * cubic(k), tensor

    expected = like.departure(point, cubic)[0]
    assert abs(expected) > 0.3
    assert trust.verify(posterior, like, 2, data_dir, spectra=spectra)["log_z_shift"] == pytest.approx(
        expected, abs=0.05
    )
    with pytest.raises(PipelineError, match="no primordial spectrum at k = 1"):
        trust.verify(
            posterior, like, 2, data_dir, spectra=lambda rows, k: np.where(k < 1, spectra(rows, k), np.nan)
        )
