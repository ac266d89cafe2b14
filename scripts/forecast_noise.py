"""Derive the short noise tables of the shipped experiments from the published curves.

    python scripts/forecast_noise.py FOLDER

FOLDER holds litebird_residuals/ (github.com/pcampeti/SGWBProbe), so_lat_v3.1.0/
(github.com/simonsobs/so_noise_models) and montepython/ (github.com/brinckmann/montepython_public).
"""

import sys
from pathlib import Path

import numpy as np

from pipelines.experiments import SHIPPED

NODES = 60
SO = "Simons Observatory, arXiv:1808.07445 (github.com/simonsobs/so_noise_models, BSD licence), baseline"


def write(name: str, ell: np.ndarray, noise: np.ndarray, first: int, last: int, credit: str) -> None:
    """Fit ln noise by straight pieces in ln l, and write their ends."""
    nodes, used = np.unique(np.geomspace(first, last, NODES).round()), (ell >= first) & (ell <= last)
    design = np.transpose([np.interp(np.log(ell[used]), np.log(nodes), unit) for unit in np.eye(len(nodes))])
    fit = np.linalg.lstsq(design, np.log(noise[used]))[0]
    print(f"{name}: rms misfit {np.std(design @ fit - np.log(noise[used])):.1%}")
    np.savetxt(SHIPPED / name, np.c_[nodes, np.exp(fit)], "%d %.4e", header=f"A fit to: {credit}\nl  N_l")


def main(folder: Path) -> None:
    """Write all tables."""
    residuals = np.mean([np.load(path) for path in folder.glob("litebird_residuals/*.npy")], axis=0)
    credit = "Campeti et al., arXiv:2007.04241 (github.com/pcampeti/SGWBProbe, MIT licence), mean of all runs"
    write("litebird-bb.txt", np.arange(len(residuals)), residuals, 2, 200, credit)
    for name, pattern, column, first, last in (
        ("so-tt.txt", "SO_LAT_Nell_T_*", 1, 40, 3000),
        ("so-ee.txt", "SO_LAT_Nell_P_*", 1, 30, 5000),
        ("so-kk.txt", "nlkk_*", 7, 30, 3000),
    ):
        rows = np.loadtxt(next(folder.glob(f"so_lat_v3.1.0/{pattern}")))
        write(name, rows[:, 0], rows[:, column], first, last, SO)
    rows = np.loadtxt(folder / "montepython/noise_cmb_s4.dat")
    credit = "Brinckmann et al., arXiv:1808.05955 (github.com/brinckmann/montepython_public, MIT licence)"
    write("cmb-s4-kk.txt", rows[:, 0], rows[:, 3] * np.pi / 2, 30, 3000, credit)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
