"""SPT-3G's bins, non-linear lensing and the finest oscillations, through the documented functions."""

import csv
from pathlib import Path

import numpy as np
import pytest
from numpy import cos, exp, log

from pipelines.evidence import evidence
from pipelines.likelihoods import joint, load

with (Path(__file__).parents[1] / "reference/features/fine.csv").open() as file:
    ROWS = list(csv.DictReader(file))
FINEST = {
    "126 radians an e-fold": lambda k: 1 + 0.05 * cos(126 * log(k / 0.05) + 2),
    "linear frequency 75": lambda k: 1 + 0.03 * cos(75 * k / 0.05) * exp(-(k**4)),
    "linear frequency 100": lambda k: 1 + 0.05 * cos(100 * k / 0.05 + 1) * exp(-(k**4)),
}
GAINS = dict.fromkeys(("A_planck", "A_act", "P_act", "Tcal", "Ecal"), 1.0)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['data']}-{row['case']}")
def test_the_finest_oscillations_of_planck_2018_x_are_those_from_camb(row):
    like, modulation, expected = joint(row["data"]), FINEST[row["case"]], float(row["delta_chi2"])
    point = {name: float(row.get(name, 0)) for name in like.emulator.inputs} | GAINS
    assert not like.too_fine(modulation).any()
    change = -2 * (like.loglike(point, modulation) - like.loglike(point))
    assert change[0] == pytest.approx(expected, abs=0.15 + 0.01 * abs(expected))


@pytest.mark.parametrize("data", ["planck18+bk15", "spa+bk18-r"])
@pytest.mark.parametrize("running", [-0.01, 0.01, 0.02])
def test_non_linear_lensing_follows_a_modulation(data, running):
    """The emulator's running has that effect in it: 0.07 to 0.5 in ln L here."""
    like = joint(data)
    point = like.emulator.centre | GAINS | {"alpha_s": 0.0, "r": 0.0}

    def modulation(k):
        return exp(running / 2 * log(k / 0.05) ** 2)

    missing = abs(like.loglike(point | {"alpha_s": running}) - like.loglike(point, modulation))
    assert missing < 0.05
    assert missing < abs(like.systematics(point, [1], modulation)["response"][1]) < 0.25


def test_spt_meets_the_test_value_of_its_release(data_dir):
    if not (path := data_dir / "spt_candl_data/tests/SPT3G_D1_TnE_test_spec.txt").is_file():
        pytest.skip("needs the folder tests of spt_candl_data")
    spectra = dict(zip(("tt", "te", "ee"), np.pad(np.loadtxt(path).T[1:4], ((0, 0), (2, 0))), strict=True))
    log_prior = -((0.003 / 0.006) ** 2 + (0.001 / 0.0036) ** 2) / 2
    found = load("spt3g-d1", data_dir).loglike(spectra, Tcal=1.001, Ecal=0.999)
    assert found + log_prior == pytest.approx(-83.209, abs=0.04)


def test_spts_windows_add_little_to_the_error_of_a_bayes_factor():
    """Flat bins left 0.14."""
    assert 0 < evidence("LI", "spa+bk18-r").log_bayes_errors["SPT's windows"] < 0.05
