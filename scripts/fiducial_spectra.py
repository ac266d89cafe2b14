"""Compute again, with CAMB, the stored spectra at which every copy of the data is checked."""

from typing import Any

import numpy as np

from pipelines.command import Parser, run
from pipelines.likelihoods.fiducial import BAO_Z, COSMOLOGY, FILE, FORMAT_VERSION, LMAX
from pipelines.runtime.errors import import_extra
from pipelines.runtime.files import atomic


def main(argv: list[str] | None = None) -> None:
    """Write the stored spectra."""
    Parser("data.fiducial", __doc__).parse_args(argv)
    camb = import_extra("camb", "train")
    settings = {"lens_potential_accuracy": 1, "halofit_version": "takahashi", "WantTensors": True}
    results = camb.get_results(camb.set_params(**COSMOLOGY, **settings, lmax=LMAX + 200, max_l_tensor=1200))
    powers = results.get_cmb_power_spectra(lmax=LMAX, CMB_unit="muK")
    tt, ee, bb, te = powers["total"].T
    outputs = {"tt": tt, "te": te, "ee": ee, "bb": bb[:1001], "pp": powers["lens_potential"][:2501, 0]}
    outputs["bb_tensor"] = powers["tensor"][:1001, 2] / COSMOLOGY["r"]
    redshifts = np.array(BAO_Z)
    outputs["bao_DM"] = results.angular_diameter_distance(redshifts) * (1 + redshifts)
    outputs["bao_H"] = results.hubble_parameter(redshifts)
    outputs["rdrag"] = results.get_derived_params()["rdrag"]
    stored: dict[str, Any] = {key: np.asarray(values, np.float32) for key, values in outputs.items()}
    with atomic(FILE) as partial:
        np.savez_compressed(partial, format_version=FORMAT_VERSION, bao_z=redshifts, **stored)


if __name__ == "__main__":
    run(main)
