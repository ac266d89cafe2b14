"""What release 0.2.0 stored opens whole. That release wrote the files in 0.2.0/: never write them again.

pyaspic evidence --potential 'tanh(phi/sqrt(6*alpha))^2' --field=0:inf --prior 'alpha=loguniform(0.01,100)'
    (typed.h5, cut to 300 samples by that release's own thinning)
pyaspic rank --models LI --output ranking
pyaspic forecast mock litebird --spectra bb --model HI --output mock.json
"""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from pipelines.compare import compare
from pipelines.evidence import repeat
from pipelines.likelihoods import joint
from pipelines.results import load, save
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.outputs import check_ours

STORED = Path(__file__).with_name("0.2.0")
RESULTS = ("typed.h5", "ranking/HI.h5", "ranking/LI.h5")


def leaves(value, place=()):
    if not isinstance(value, dict):
        return {place: value}
    return {key: leaf for name, part in value.items() for key, leaf in leaves(part, (*place, name)).items()}


def contents(path):
    """Return every attribute, JSON value and column of a result file, by its place."""
    with h5py.File(path) as file:
        return leaves(
            {
                **{name: value for name, value in file.attrs.items() if name != "format_version"},
                "run": {name: json.loads(text) for name, text in file["run"].attrs.items()},
                "posterior": {name: column[()] for name, column in file["posterior"].items()},
                "cube": file["cube"][()],
            }
        )


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_loses_nothing_on_its_way_through_this_release(name, tmp_path):
    save(load(STORED / name), tmp_path / "again.h5")
    stored, again = contents(STORED / name), contents(tmp_path / "again.h5")
    np.testing.assert_equal({place: again.get(place) for place in stored}, stored)


def test_a_result_prints_and_exports_its_numbers():
    result = load(STORED / "typed.h5")
    assert "-0.461 +/- 0.007" in str(result) and "tanh(phi/sqrt(6*alpha))^2" in str(result)
    assert result.to_pandas().loc["n_s", "mean"] == pytest.approx(0.9617, abs=3e-4)
    assert result.to_pandas("chi2").loc["total", "chi2"] == pytest.approx(1761.72, abs=0.005)


@pytest.mark.parametrize("name", RESULTS)
def test_its_samples_have_their_likelihood_again(name):
    result = load(STORED / name)
    log_l = result.rebuild().problem.loglike(result.cube[:50])
    np.testing.assert_allclose(log_l, result.posterior["log_l"][:50], atol=0.05)


def test_repeating_it_gives_its_bayes_factor():
    stored = load(STORED / "typed.h5")
    again = repeat(stored)
    assert abs(again.log_bayes - stored.log_bayes) < 3 * np.hypot(again.log_bayes_err, stored.log_bayes_err)


def test_a_ranking_is_read_from_its_folder():
    rows = compare([STORED / "ranking"]).rows
    assert [(row.model, round(row.result.log_bayes, 2)) for row in rows] == [("HI", 0), ("LI", -3.22)]


def test_its_table_counts_as_ours_until_it_is_edited(tmp_path):
    table = Path(shutil.copy(STORED / "ranking/ranking.csv", tmp_path))
    check_ours(table, "rank")
    table.write_bytes(table.read_bytes().replace(b"LI", b"Li"))
    with pytest.raises(PipelineError, match="was edited"):
        check_ours(table, "rank")


def test_mock_data_peak_at_their_fiducial_model():
    likelihood = joint(f"mock:{STORED / 'mock.json'}")
    fiducial = json.loads((STORED / "mock.json").read_text())["fiducial"]
    point = {name: fiducial[name] for name in likelihood.emulator.inputs}
    at_fiducial, without_tensors = likelihood.loglike(point | {"r": np.array([fiducial["r"], 0])})
    assert at_fiducial == pytest.approx(0, abs=1e-3) and without_tensors < -5
