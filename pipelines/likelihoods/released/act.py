"""ACT DR6 with its foregrounds marginalised out: the official SACC file, or candl's text copy."""

from pathlib import Path

import numpy as np

from pipelines.likelihoods.gaussian import Band, Bandpowers
from pipelines.likelihoods.released.source import Source
from pipelines.runtime.errors import import_extra

OFFICIAL = "ACTDR6CMBonly/v1.0"
BINS = 45
FIRST_CENTRE, LAST_CENTRE = 600, 6500
DIVISORS = {output: ("A_act", "A_act") + ("P_act",) * output.count("e") for output in ("tt", "te", "ee")}
SACC_TYPES = {"tt": "cl_00", "te": "cl_0e", "ee": "cl_ee"}


def read_act(source: Source) -> Bandpowers:
    """Read TT, TE and EE in the bins centred between l = 600 and 6500."""
    place = source.find(OFFICIAL, "candl_data/ACT_DR6_CMB_only_v0")
    if place == source.root / OFFICIAL:
        return _read_sacc(source, place / "dr6_data_cmbonly.fits")
    edges = source.table(source.root / "act_dr6_binning/BIN_ACTPOL_50_4_SC_large_bin_at_low_ell", None, 3)
    first, last, _ = edges[edges[:, 2] >= FIRST_CENTRE][:BINS].T[:, :, None]
    ell = np.arange(last.max() + 1)
    window = ((ell >= first) & (ell <= last)) / (last - first + 1)
    bands = [Band(output, window, index * BINS, DIVISORS[output]) for index, output in enumerate(DIVISORS)]
    data = source.table(place / "ACT_DR6_CMB_only_bdp.txt", 3 * BINS)
    return Bandpowers(bands, data, source.table(place / "ACT_DR6_CMB_only_cov.txt", 3 * BINS, 3 * BINS))


def _read_sacc(source: Source, path: Path) -> Bandpowers:
    sacc = import_extra("sacc", "act")
    bands: list[Band] = []
    kept: list[int] = []
    with source.reading(path):
        file = sacc.Sacc.load_fits(str(path))
        for output, kind in SACC_TYPES.items():
            (tracers,) = file.get_tracer_combinations(kind)
            centres, _, indices = file.get_ell_cl(kind, *tracers, return_ind=True)
            indices = indices[(centres >= FIRST_CENTRE) & (centres <= LAST_CENTRE)]
            stored = file.get_bandpower_windows(indices)
            weight = source.accept(path, stored.weight.T, BINS, None)
            used = weight.any(axis=0)
            ell = stored.values[used].astype(int)
            window = np.zeros((BINS, ell.max() + 1))
            window[:, ell] = weight[:, used]
            bands.append(Band(output, window, len(kept), DIVISORS[output]))
            kept += indices.tolist()
        covariance = source.accept(path, file.covariance.dense[np.ix_(kept, kept)], 3 * BINS, 3 * BINS)
        return Bandpowers(bands, source.accept(path, file.mean[kept], 3 * BINS), covariance)
