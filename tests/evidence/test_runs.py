"""Nothing is lost, and nothing of another run is reused."""

import errno
import fcntl
import multiprocessing
import os
import random
import resource
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from pipelines import command
from pipelines import comparison as computation
from pipelines.evidence import evidence, main
from pipelines.results import load, runs
from pipelines.runtime.errors import PipelineError

SMALL = {"logA": "3.05", "tau": "0.05"}


def run(model="LCDM", priors=None, **options):
    return evidence(model, priors={**SMALL, **(priors or {})}, **options)


@pytest.fixture
def sampled(monkeypatch):
    """A list that grows by one with each evidence that is computed."""
    made, real = [], computation.infer
    monkeypatch.setattr(
        computation, "infer", lambda *args, **options: made.append(1) or real(*args, **options)
    )
    return made


def test_the_reference_is_cached_under_all_that_affects_it(toy, sampled, monkeypatch):
    def runs_needed(**options):
        sampled.clear()
        run("HI", **options)
        return len(sampled)

    toy()
    assert [runs_needed(), runs_needed()] == [1, 0]
    assert runs_needed(priors={"w": "0.1"}) == 1
    assert runs_needed(dynamics="slow-roll") == 1
    assert runs_needed(priors={"tau": "0.06"}) == 1
    assert runs_needed(priors={"logA": "3"}) == 1
    assert runs_needed(reheating="rrad") == 1
    assert runs_needed(seed=np.int64(1)) == 1
    toy({"n_s": (0.96, 0.004)})
    assert runs_needed() == 1
    monkeypatch.setattr(runs, "code_digest", lambda: "another release")
    assert runs_needed() == 1


def test_a_damaged_cache_is_made_anew(toy, tmp_path):
    toy()
    first = run()
    (cached,) = tmp_path.glob("cache/derived/reference-*")
    cached.write_bytes(cached.read_bytes()[:5000])
    assert run().log_bayes == first.log_bayes


def test_another_run_is_not_overwritten_unless_asked(toy, sampled):
    toy()
    first = run(output="out.h5", against=None)
    assert run(output="out.h5", against=None).log_z == first.log_z and len(sampled) == 1
    for change, named in [
        ({"seed": 1}, "seed"),
        ({"priors": {"tau": "0.06"}}, "priors"),
        ({"against": "HI"}, "reference"),
    ]:
        with pytest.raises(PipelineError, match=rf"different run.*differs in: {named}\).*--overwrite"):
            run(output="out.h5", **{"against": None, **change})
    assert len(sampled) == 1 and load("out.h5").log_z == first.log_z
    run(output="out.h5", against=None, seed=1, overwrite=True)
    assert load("out.h5").settings["seed"] == 1


def test_a_foreign_file_is_not_overwritten(toy):
    toy()
    Path("notes.h5").write_text("mine")
    with pytest.raises(PipelineError, match="exists and is not a result"):
        run(output="notes.h5")
    assert Path("notes.h5").read_text() == "mine"


def test_a_result_written_meanwhile_by_another_job_is_not_overwritten(toy, monkeypatch):
    toy()
    theirs = run(output="theirs.h5", against=None, seed=1)
    real = computation.infer
    monkeypatch.setattr(computation, "infer", lambda *a, **k: theirs.path.rename("out.h5") and real(*a, **k))
    with pytest.raises(PipelineError, match="different run"):
        run(output="out.h5", against=None)
    assert load("out.h5").log_z == theirs.log_z


def test_default_names_never_collide(toy):
    toy()
    names = [run(output=".", against=None, **change).path for change in ({}, {}, {"seed": 1})]
    assert names[0] == names[1] != names[2] and len(list(Path().glob("LCDM-*.h5"))) == 2


def test_an_unwritable_output_is_found_before_the_work(toy):
    joint = toy()
    Path("file").touch()
    with pytest.raises(PipelineError, match="cannot write"):
        run(output="file/out.h5")
    assert joint.calls == 0


def test_after_a_full_disk_the_run_goes_on_from_its_checkpoint(toy, monkeypatch, tmp_path):
    from pipelines.samplers import ultranest

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    toy()
    expected = run(against=None, sampler="ultranest")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left.*out.h5"):
        patch.setattr(
            Path,
            "write_bytes",
            lambda path, data: full() if path.parent == tmp_path else path.open("wb").write(data),
        )
        run(output="out.h5", against=None, sampler="ultranest")
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    monkeypatch.setattr(ultranest, "sample", None)
    assert run(output="out.h5", against=None, sampler="ultranest").log_z == expected.log_z
    assert not list(tmp_path.glob("cache/derived/nested-*"))


@pytest.fixture
def start(toy, tmp_path):
    """Return a function that starts the command of `run` in a forked process, on the toy likelihood."""
    toy()

    def job(options, cache, room):
        os.environ["PYASPIC_CACHE"] = str(tmp_path / cache)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        priors = [f"--prior={name}={value}" for name, value in SMALL.items()]
        command.run(lambda: main(["--model", "LCDM", "--sampler", "ultranest", "--quiet", *priors, *options]))

    def launch(*options, cache="shared", room=2**40):
        process = multiprocessing.get_context("fork").Process(target=job, args=(options, cache, room))
        process.start()
        return process

    return launch


def ended(job):
    job.join()
    return job.exitcode


def same_run(result, expected):
    return result.log_bayes == expected.log_bayes and np.array_equal(result.cube, expected.cube)


def wait_for(job, pattern):
    while job.is_alive() and not list(Path().glob(pattern)):
        time.sleep(0.002)


def test_seven_kills_lose_nothing(start):
    """Each job is killed a seeded moment after it reaches a stage, and the next goes on from there."""
    expected, output = run(sampler="ultranest"), Path("out.h5")
    earlier = run(seed=1, against=None, output=output).path.read_bytes()
    stages = ["{}/derived", "{}/derived/nested-*/*.h5", "{}/derived/reference-*", ".partial*"]
    rng = random.Random(6)
    kills = 0
    for attempt in range(40):
        cache, stage = f"cache{attempt // 4}", attempt % 4
        job = start("--output", "out.h5", "--overwrite", cache=cache)
        wait_for(job, stages[stage].format(cache))
        time.sleep(rng.uniform(0, 0.1) * (stage < 3))
        job.kill()
        kills += ended(job) == -signal.SIGKILL
        assert output.read_bytes() == earlier or same_run(load(output), expected)
        if kills == 7:
            break
    assert kills == 7
    assert ended(start("--output", "new.h5", cache=cache)) == 0 and same_run(load("new.h5"), expected)


def test_ctrl_c_gives_one_line(start, capfd):
    job = start()
    wait_for(job, "shared/derived")
    os.kill(job.pid, signal.SIGINT)
    assert ended(job) == 130
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1) and err.startswith("interrupted")


def test_files_that_cannot_grow_give_one_line(start, capfd):
    assert ended(start(room=20_000)) == 1
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1) and "File too large" in err
    assert not list(Path().rglob(".partial*"))


def test_two_jobs_share_a_cache(start):
    jobs = [start("--output", name) for name in ("one.h5", "two.h5")]
    assert list(map(ended, jobs)) == [0, 0]
    one, two = load("one.h5"), load("two.h5")
    assert same_run(one, two) and same_run(one, run(sampler="ultranest"))
    assert len(list(Path().glob("shared/derived/reference-*"))) == 1


def test_a_file_system_without_locks_or_links_will_do(toy, monkeypatch):
    def unsupported(*_):
        raise OSError(524, "Unknown error 524")

    toy()
    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(Path, "hardlink_to", unsupported)
    first = run(output="out.h5")
    assert load("out.h5").log_bayes == first.log_bayes
    with pytest.raises(PipelineError, match="different run"):
        run(output="out.h5", seed=1)


def test_a_cache_that_cannot_be_written_gives_way_to_the_temporary_folder(
    toy, sampled, monkeypatch, tmp_path
):
    toy()
    Path("home").touch()  # nothing can be made below a file, even by root
    monkeypatch.setenv("PYASPIC_CACHE", str(tmp_path / "home" / ".cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert run().log_bayes == run().log_bayes and len(sampled) == 3
    (spare,) = tmp_path.glob("pyaspic-*")
    spare.chmod(0o777)  # others could now put entries there
    run()
    assert len(sampled) == 5
