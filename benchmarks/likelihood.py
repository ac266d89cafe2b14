"""The cost of ln L on one thread beside CAMB, without and with a modulation; and the compact forms' error.

    python benchmarks/likelihood.py [smooth] [peer] [modulated] [modulated-peer] [forms]

`smooth` and `modulated` need only the package, but for one row. The others need the released files, and the
peers CAMB and Cobaya. Times are processor times.
"""

import argparse
import logging
import time

import numpy as np
from threadpoolctl import threadpool_limits

import emulator
import pyaspic
from emulator.recipe import recipe_of
from emulator.solvers import TABLE_K, power_law
from pipelines.command import run
from pipelines.hypothesis import resolve
from pipelines.likelihoods import fiducial, joint, load, load_integrated
from pipelines.likelihoods.released.bicep_keck import BK15_MAPS
from pipelines.likelihoods.released.search import find_release
from pipelines.posterior import Posterior
from pipelines.runtime.errors import import_extra

BATCH = 1000
#: Holds the posteriors of the paper's models, from CWI's n_s to LFI4's r.
BOX = {
    "omega_b": (0.0219, 0.0228),
    "omega_cdm": (0.117, 0.127),
    "theta_star": (1.0403, 1.0418),
    "tau": (0.035, 0.075),
    "logA": (3.0, 3.09),
    "n_s": (0.93, 0.985),
    "alpha_s": (-0.02, 0.01),
    "r": (0.0, 0.3),
    "A_planck": (0.993, 1.007),
    "A_act": (0.993, 1.007),
    "P_act": (0.98, 1.02),
}


def seconds(call, budget=0.1):
    """Return the median over five rounds of the processor time of `call`."""
    call()
    rounds = []
    for _ in range(5):
        start, count = time.process_time(), 0
        while (spent := time.process_time() - start) < budget:
            call()
            count += 1
        rounds.append(spent / count)
    return float(np.median(rounds))


def header():
    print(f"\n| | In batches of {BATCH:,} (µs a point) | One point (µs) |\n|---|---|---|")


def show(label, function, batch):
    """Print the cost of `function` a point, in a batch and alone."""
    one = {name: x[:1] for name, x in batch.items()} if isinstance(batch, dict) else batch[:1]
    many, alone = seconds(lambda: function(batch)) / BATCH, seconds(lambda: function(one))
    print(f"| {label} | {many * 1e6:.1f} | {alone * 1e6:.0f} |", flush=True)


def time_ours(rng, data_dir):
    header()
    like = joint("planck18+bk15")
    for model in ("HI", "LFI", "LI", "CWI", "NI"):
        posterior = Posterior(resolve(model), like)
        cube = rng.random((BATCH, len(posterior.names)))
        show(f"{model}, unit cube to ln L, compact planck18+bk15", posterior.loglike, cube)
        show("of which priors and dynamics", posterior.parameters, cube)
    points = {name: rng.uniform(*bounds, BATCH) for name, bounds in BOX.items()}
    show("emulator and compact planck18+bk15", like.loglike, points)
    emulated = {name: points[name] for name in like.emulator.inputs}
    show("of which emulator", like.emulator.coefficients, emulated)
    newer = Posterior(resolve("NI"), joint("p-act+planck18-lensing+bk15+desi-dr2"))
    show(
        "NI, compact p-act+planck18-lensing+bk15+desi-dr2",
        newer.loglike,
        rng.random((BATCH, len(newer.names))),
    )
    exact = joint("planck18+bk15", "exact", data_dir)
    foregrounds = {name: np.full(BATCH, value) for name, value in fiducial.NUISANCE.items()}
    show("emulator and exact planck18+bk15", exact.loglike, foregrounds | points)


def time_peer(rng, data_dir):
    """Time CAMB, and Cobaya's plik_lite, SimAll, lensing and BK15 on the same files."""
    get_model = import_extra("cobaya", "cobaya").get_model
    import_extra("camb", "train")

    class BK15(import_extra("cobaya.likelihoods.bicep_keck_2018", "cobaya").bicep_keck_2018):
        install_options = {}  # the class reads either release, but looks for BK18's folder

    folder = find_release("bk15", data_dir).folder.resolve()
    release = folder / "bicep_keck_2015/BK15_cosmomc/data/BK15"
    options = {"maps_use": " ".join(f"{name}_B" for name in BK15_MAPS.split())}
    if not (release / "BK15_covmat_dust.dat").exists():
        early = folder / "bicep_keck_2015/BK15_simd/BK15_covmat_dust.dat"
        names = [line for line in early.read_text().splitlines() if line.startswith("#")][-1]
        options |= {"covmat_fiducial": str(early), "covmat_cl": names[1:]}
    likelihoods = {
        "planck_2018_highl_plik.TTTEEE_lite_native": None,
        "planck_2018_lowl.EE": None,
        "planck_2018_lensing.native": None,
        "bk15": {
            "external": BK15,
            "dataset_file": str(release / "BK15_dust.dataset"),
            "dataset_params": options,
        },
    }
    nuisance = {name: fiducial.NUISANCE[name] for name in load("planck18+bk15", data_dir).nuisance}
    model = get_model(
        {
            "theory": {"camb": {"path": "global", "extra_args": {"lens_potential_accuracy": 1}}},
            "likelihood": likelihoods,
            "params": fiducial.COSMOLOGY | nuisance,
        },
        packages_path=str(folder.parent),
        debug=logging.ERROR,
        stop_at_error=True,
    )
    with threadpool_limits(1):  # again, now that CAMB's OpenMP is loaded
        start = time.process_time()
        model.loglike({}, cached=False)
        whole = time.process_time() - start
    inputs = [(like, like.current_state["params"]) for like in model.likelihood.values()]
    alone = seconds(lambda: [like.logp(**values) for like, values in inputs])
    header()
    print(f"| CAMB and Cobaya's likelihoods, without Commander | | {whole * 1e6:,.0f} |")
    print(f"| of which likelihoods | | {alone * 1e6:,.0f} |")


def oscillations(rng, count):
    """Return a function of k that gives an oscillation for each point, of 1 to 100 radians an e-fold."""
    amplitude, frequency, phase = (
        rng.uniform(*bounds, (count, 1)) for bounds in ((0, 0.05), (1, 100), (0, 7))
    )
    return lambda k, rows=count: (
        1 + amplitude[:rows] * np.cos(frequency[:rows] * np.log(k / 0.05) + phase[:rows])
    )


def time_modulated(rng, data_dir):
    points = {name: rng.uniform(*bounds, BATCH) for name, bounds in BOX.items()}
    points["A_planck"] = points["A_act"]
    for data in ("planck18+bk15", "p-act+planck18-lensing+bk15+desi-dr2"):
        time_modulated_on(data, points, oscillations(rng, BATCH))


def time_modulated_on(data, points, modulation):
    like, one = joint(data), {name: x[:1] for name, x in points.items()}
    first = {}
    for label, call in {
        "departure": lambda: like.departure(one, 1.001),
        "loglike with a modulation": lambda: like.loglike(one, 1.001),
        "systematics": lambda: like.systematics(points, np.ones(BATCH)),
    }.items():
        start = time.process_time()
        call()
        first[label] = time.process_time() - start
    values, slow = modulation(like.wavenumbers), 1 + 1e-3 * np.log(like.slow_wavenumbers)
    fine = modulation(like.fine_wavenumbers)
    header()
    for label, function in {
        "an oscillation for each point, as a function": lambda p: like.loglike(
            p, lambda k: modulation(k, len(p["r"]))
        ),
        "the same, as values": lambda p: like.loglike(p, values[: len(p["r"])]),
        "the same, on the fine grid": lambda p: like.loglike(p, fine[: len(p["r"])]),
        "one oscillation for all points": lambda p: like.loglike(p, values[0]),
        "a slow modulation, by `departure`": lambda p: like.departure(p, slow),
    }.items():
        show(f"{data}, {label}", function, points)
    print(
        "\nFirst call, with loading: " + ", ".join(f"{label} {t * 1e3:.0f} ms" for label, t in first.items())
    )


def time_modulated_peer(rng, data_dir):
    """Time CAMB at every multipole with the exact likelihood: a new cosmology, then a further spectrum."""
    camb = import_extra("camb", "train")
    from emulator.solvers.camb_solver import EVERY, camb_parameters

    exact, recipe = load("planck18", data_dir), recipe_of(emulator.load("planck"))
    point = {name: np.mean(bounds) for name, bounds in BOX.items()} | {"r": 0.0}
    cosmology = {name: point[name] for name in ("omega_b", "omega_cdm", "theta_star", "tau")}
    parameters = camb_parameters(cosmology, recipe.settings | {"WantTensors": False}, recipe.lmax)
    parameters.Accuracy.lSampleBoost = EVERY
    power = power_law(point, TABLE_K)[0] * oscillations(rng, 1)(TABLE_K)[0]
    with threadpool_limits(1):
        start = time.process_time()
        results = camb.get_transfer_functions(parameters)
        solved = time.process_time()
        table = camb.initialpower.SplinedInitialPower(ks=TABLE_K, PK=power)
        results.power_spectra_from_transfer(table, silent=True)
        tt, ee, _, te = results.get_lensed_scalar_cls(recipe.lmax, "muK").T
        pp = results.get_lens_potential_cls(recipe.lmax)[:, 0]
        exact.loglike({"tt": tt, "te": te, "ee": ee, "pp": pp}, A_planck=1)
        end = time.process_time()
    header()
    print(f"| CAMB at every multipole, and exact planck18 | | {(end - start) * 1e6:,.0f} |")
    print(f"| the same, reusing one cosmology's transfer functions | | {(end - solved) * 1e6:,.0f} |")


def own_errors(rng, data_dir, count=40):
    """Compare the compact forms with the exact ones on the same emulated spectra."""
    points = {name: rng.uniform(*bounds, count) for name, bounds in BOX.items()}
    points["A_act"] = points["A_planck"]
    print(f"\n| Compact less exact χ², {count} points | Mean | Median size | Largest |\n|---|---|---|---|")
    names = "planck18-highl planck18-lowt planck18-lowe sroll2 planck18-lensing bk15 act-dr6 desi-dr2"
    for name in names.split():
        like = joint(name)
        exact = load_integrated(name, data_dir).loglike(like.spectra(points), **points)
        errors = -2 * (like.loglike(points) - exact)
        print(f"| `{name}` | {errors.mean():+.4f} | {np.median(abs(errors)):.4f} | {abs(errors).max():.4f} |")


PARTS = {
    "smooth": time_ours,
    "peer": time_peer,
    "modulated": time_modulated,
    "modulated-peer": time_modulated_peer,
    "forms": own_errors,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--data-dir")
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"no part {min(unknown)}")
    pyaspic.set_threads(1)
    with threadpool_limits(1):
        for part in args.parts or PARTS:
            PARTS[part](np.random.default_rng(0), args.data_dir)


if __name__ == "__main__":
    run(main)
