"""Both nested samplers against known evidences, and what `run` promises around them."""

import dataclasses
import gc
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import types

import numpy as np
import pytest
from anesthetic import NestedSamples
from scipy.special import ndtri

from benchmarks import known_evidences
from pipelines import mpi, samplers
from pipelines.runtime.errors import PipelineError
from pipelines.samplers import Nested, Problem, nested_run

BELL = Problem(2, lambda cube: -0.5 * np.sum(((cube - 0.5) / 0.05) ** 2, axis=1))


def assert_evidence(found, log_z):
    assert found.log_z_err <= 0.01
    assert found.log_z == pytest.approx(log_z, abs=4 * found.log_z_err)
    assert found.nested.log_z == pytest.approx(log_z, abs=4 * found.nested.log_z_err)


def test_constant_likelihood_leaves_a_normal_prior_as_it_is(sampler):
    found = samplers.run(Problem(3, lambda cube: np.full(len(cube), -7.0)), sampler=sampler, seed=1)
    assert_evidence(found, -7)
    assert found.kl == pytest.approx(0, abs=0.02)
    assert found.weight @ ndtri(found.cube) ** 2 == pytest.approx(np.ones(3), abs=0.06)


@pytest.mark.parametrize("fraction", [0.1, 1e-3])
def test_zero_likelihood_keeps_its_share_of_the_prior(sampler, fraction):
    problem = Problem(3, lambda cube: np.where(cube[:, 2] < fraction, BELL.loglike(cube[:, :2]), -np.inf))
    found = samplers.run(problem, sampler=sampler, seed=2)
    assert_evidence(found, np.log(fraction * 2 * np.pi * 0.05**2))
    assert found.viable_fraction == pytest.approx(fraction, abs=4 * found.viable_fraction_err)

    dead = found.nested
    read_back = NestedSamples(dead.cube, logL=dead.log_l, logL_birth=dead.log_l_birth)
    assert read_back.logZ() == pytest.approx(dead.log_z, abs=0.1)


def test_two_modes_get_their_own_shares(sampler):
    def loglike(cube):
        first, second = (-0.5 * np.sum(((cube - centre) / 0.02) ** 2, axis=1) for centre in (0.25, 0.75))
        return np.logaddexp(first + np.log(3), second)

    found = samplers.run(Problem(3, loglike), sampler=sampler, seed=3)
    assert_evidence(found, np.log(4 * (2 * np.pi * 0.02**2) ** 1.5))
    assert found.weight[found.cube[:, 0] < 0.5].sum() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("family", [known_evidences.plateau, known_evidences.inflation_like])
def test_steps_and_curved_posteriors(sampler, family):
    problem, log_z = family(np.random.default_rng(4))
    assert_evidence(samplers.run(problem, sampler=sampler, seed=4), log_z)


def test_one_dimension_in_single_precision(sampler):
    problem = Problem(1, lambda cube: BELL.loglike(cube).astype(np.float32))
    assert_evidence(samplers.run(problem, sampler=sampler, seed=5), np.log(0.05 * np.sqrt(2 * np.pi)))


def test_the_search_finds_a_narrow_mode_that_the_nested_run_misses(sampler):
    def loglike(cube):
        spike = -0.5 * np.sum(((cube - [0.1, 0.9]) / 5e-4) ** 2, axis=1) + 2 * np.log(0.05 / 5e-4)
        return np.logaddexp(BELL.loglike(cube), spike - np.log(2))

    found = samplers.run(Problem(2, loglike), sampler=sampler, seed=6)
    assert found.log_z == pytest.approx(np.log(1.5 * 2 * np.pi * 0.05**2), abs=4 * found.log_z_err)
    assert "dead points do not describe it" in found.notes[0]


def test_seed_fixes_the_run_and_nothing_else_is_touched(sampler, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    global_state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (samplers.run(BELL, sampler=sampler, seed=seed) for seed in (7, 7, 8))
    assert first.log_z == again.log_z != other.log_z
    np.testing.assert_array_equal(first.cube, again.cube)
    np.testing.assert_array_equal(first.nested.cube, again.nested.cube)
    np.testing.assert_array_equal(np.random.get_state()[1], global_state)  # noqa: NPY002
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "error"),
    [(lambda: 1 / 0, ZeroDivisionError), (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt)],
)
def test_fault_inside_the_nested_run_comes_out_as_it_is(sampler, fault, error, capfd):
    calls = iter(range(10**6))

    def loglike(cube):
        if next(calls) == 100:
            fault()
        return BELL.loglike(cube)

    with pytest.raises(error):
        samplers.run(Problem(2, loglike), sampler=sampler, seed=0)
    gc.collect()  # crashes if the exception went through pypolychord
    assert capfd.readouterr().out == ""


def shift_nested_runs(monkeypatch, shifts):
    """Make successive nested runs wrong by `shifts`; return the list of their sizes."""
    honest, sizes = Nested.from_viable_run, []

    def shifted(*run):
        nested = honest(*run)
        sizes.append(len(nested.log_l))
        return dataclasses.replace(nested, log_z=nested.log_z + shifts[len(sizes) - 1])

    monkeypatch.setattr(Nested, "from_viable_run", shifted)
    return sizes


def test_disagreement_leads_to_a_larger_run(monkeypatch):
    sizes = shift_nested_runs(monkeypatch, [3, 0])
    assert_evidence(samplers.run(BELL, sampler="ultranest", seed=0), np.log(2 * np.pi * 0.05**2))
    assert sizes[1] > 1.5 * sizes[0]


def test_lasting_disagreement_is_an_error(monkeypatch):
    shift_nested_runs(monkeypatch, [3, 3])
    monkeypatch.setattr(nested_run, "EFFORTS", (1, 1))
    with pytest.raises(PipelineError, match="two estimates of ln Z disagree"):
        samplers.run(BELL, sampler="ultranest", seed=0)


def test_collapsed_live_points_are_a_message(monkeypatch):
    def collapse(*_, **__):
        raise np.linalg.LinAlgError("Singular matrix")

    monkeypatch.setattr("ultranest.ReactiveNestedSampler.run", collapse)
    with pytest.raises(PipelineError, match="live points have collapsed"):
        samplers.run(Problem(2, lambda cube: -cube.sum(axis=1)), sampler="ultranest", seed=0)


def test_sampler_names():
    assert samplers.choose_sampler(" UltraNest ") == "ultranest"
    with pytest.raises(PipelineError, match="did you mean ultranest"):
        samplers.choose_sampler("ultranset")


def pretend_polychord(monkeypatch, version):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: version and object())
    monkeypatch.setattr(mpi, "library", lambda: None)
    monkeypatch.setitem(sys.modules, "pypolychord", types.SimpleNamespace(__version__=version))


@pytest.mark.parametrize(("version", "default"), [(None, "ultranest"), ("1.22.2", "polychord")])
def test_polychord_is_the_default_when_installed(monkeypatch, version, default):
    pretend_polychord(monkeypatch, version)
    assert samplers.default_sampler() == default


def test_an_old_polychord_is_passed_over_with_one_line(monkeypatch, capsys):
    pretend_polychord(monkeypatch, "1.20.1")
    assert samplers.default_sampler() == samplers.default_sampler() == "ultranest"
    assert (
        capsys.readouterr().err
        == "PolyChord is passed over: its version is 1.20.1, and we need 1.21.3 or later\n"
    )
    with pytest.raises(PipelineError, match="its version is 1.20.1.*--sampler ultranest"):
        samplers.choose_sampler("polychord")


def test_absent_polychord_is_refused_when_asked_for(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(PipelineError, match="not installed; use --sampler ultranest"):
        samplers.run(BELL, sampler="polychord", seed=0)


@pytest.mark.skipif(not importlib.util.find_spec("pypolychord"), reason="needs pypolychord")
def test_long_temporary_path_is_an_error_and_not_a_crash(monkeypatch, tmp_path):
    (folder := tmp_path / ("x" * 240)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with pytest.raises(PipelineError, match="set TMPDIR"):
        samplers.run(BELL, sampler="polychord", seed=0)


@pytest.mark.skipif(not importlib.util.find_spec("pypolychord"), reason="needs pypolychord")
def test_polychord_runs_twice_without_mpi4py():
    code = """
import sys
sys.modules["mpi4py"] = None
from pipelines.samplers import Problem, run
for seed in range(2):
    print(run(Problem(1, lambda cube: cube[:, 0]), sampler="polychord", seed=seed).log_z)
"""
    done = subprocess.run([sys.executable, "-c", code], env=os.environ, capture_output=True, check=True)
    assert np.array(done.stdout.split(), float) == pytest.approx([np.log(np.e - 1)] * 2, abs=0.03)
