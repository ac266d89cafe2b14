"""The newer data sets, their stand-ins, chains as data, and forecasts. Each part prints a Markdown table.

    python benchmarks/data_sets.py [posterior] [compact] [stand-ins] [chains] [forecasts] [speed] [ranking]

`compact` and `chains` need the released files and the published chains in $PYASPIC_DATA.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pipelines.evidence import evidence
from pipelines.forecast import make_mock
from pipelines.hypothesis import all_labels, resolve
from pipelines.hypothesis.reheating import FORM_OF
from pipelines.inference import bounds
from pipelines.likelihoods import joint
from pipelines.marginal import marginal
from pipelines.marginal.table import SHAPE, shape_of
from pipelines.posterior import Posterior

SPA, SPA_DESI, DEFAULT = "spa+bk18-r", "spa+bk18-r+desi-dr2", "planck18+bk15"
POWER_LAW = {"alpha_s": "0", "n_s": "uniform(0.9,1.05)", "r": "uniform(0,0.3)"}
PUBLISHED = {SPA: "SPA_BK_streamlit", SPA_DESI: "SPA_BK_DESI_streamlit"}
#: A model lies within the 95% region if ln L at its mean prediction is less than this below the peak.
REGION = 3.0
SMALL_RUNNING = 1e-3
STEPS = {"omega_b": 2e-5, "omega_cdm": 3e-4, "theta_star": 5e-5, "tau": 2e-3, "logA": 3e-3, "n_s": 1e-3}


def table(*heading: str) -> None:
    print(f"\n| {' | '.join(heading)} |\n|{'---|' * len(heading)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def published_chain(data: str) -> str:
    return f"chain:{Path(os.environ['PYASPIC_DATA'], 'r_ns_2025/chains', PUBLISHED[data])}"


def samples(data: str, seeds: int, priors: dict[str, str] = POWER_LAW) -> dict[str, np.ndarray]:
    runs = [
        evidence("PHENO", data, priors=priors, against=None, seed=seed).posterior for seed in range(seeds)
    ]
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


def posterior(folder: Path) -> None:
    table("Data", "n_s", "r (95%)")
    for data in PUBLISHED:
        x = samples(data, 5)
        mean, sigma = np.average(x["n_s"], weights=x["weight"]), np.cov(x["n_s"], aweights=x["weight"]) ** 0.5
        limit = np.quantile(x["r"], 0.95, weights=x["weight"], method="inverted_cdf")
        row(data, f"{mean:.4f} ± {sigma:.4f}", f"< {limit:.4f}")


def compact(folder: Path) -> None:
    table("Data", "Largest difference in χ² over the posterior")
    x = samples(SPA, 1)
    x["A_planck"] = x["A_act"]
    for data in (
        "spt3g-d1",
        "planck-pr4-lensing",
        "act-dr6-lensing",
        "act-planck-spt-lensing",
        "bk18-r",
        SPA,
    ):
        forms = [joint(data, form) for form in ("compact", "exact")]
        points = {name: x[name] for name in (*forms[0].emulator.inputs, *forms[0].priors)}
        row(data, f"{2 * np.abs(forms[0].loglike(points) - forms[1].loglike(points)).max():.1g}")


def stand_ins(folder: Path) -> None:
    parts = ("SPT's windows", "Planck's lensing bins", "BK18's curve")
    table("Data", "Model", "ln B", *parts)
    for data in PUBLISHED:
        for model, priors in (("ESI", {}), ("SFI", {}), ("LI", {}), ("LFI", {"p": "2/3"}), ("NI", {})):
            result = evidence(model, data, priors=priors)
            label = model + "".join(f", {name} = {value}" for name, value in priors.items())
            value = f"{'< ' * result.is_bound}{result.log_bayes:+.2f} ± {result.log_bayes_err:.2f}"
            row(data, label, value, *(f"{result.log_bayes_errors[part]:.2f}" for part in parts))


def prior_draws(label: str) -> np.ndarray:
    """Return n_s, alpha_s and r at the viable ones of 4,096 draws, which share 256 trajectories."""
    hypothesis = resolve(label)
    cube = np.random.default_rng(0).random((256, hypothesis.dimension)).repeat(16, axis=0)
    for column, name in zip(cube.T, hypothesis.names, strict=True):
        if name in FORM_OF:
            column[:] = (np.arange(len(cube)) % 16 + column) / 16
    values = hypothesis.evaluate(cube)
    return shape_of(values)[values["status"] == 0]


def chains(folder: Path) -> None:
    """Average each chain, and the table of its likelihood, over the same draws from every prior.

    Priors that get only a bound on the chain are left out.
    """
    pairs = [(data, PUBLISHED[data], published_chain(data)) for data in PUBLISHED]
    for name, running in (("our own", "0"), ("our own, with running", "uniform(-0.1,0.1)")):
        x, root = samples(DEFAULT, 10, POWER_LAW | {"alpha_s": running}), folder / f"own{len(pairs)}"
        np.savetxt(f"{root}.txt", np.c_[x["weight"], -x["log_l"], x["n_s"], x["r"], x["alpha_s"]])
        root.with_suffix(".paramnames").write_text("n_s\nr\nalpha_s\n")
        pairs.append((DEFAULT, name, f"chain:{root}"))
    draws = {label: points for label in all_labels() if len(points := prior_draws(label))}
    table("Chain", "Models", "Priors", "Median difference", "Largest", "Largest about the median", "Over 0.3")
    for data, name, chain in pairs:
        posteriors = (Posterior(resolve("HI"), joint(each)) for each in (data, chain))
        ours, theirs = (marginal(each.joint, each.shared_priors).at for each in posteriors)
        like, shifts, means = joint(chain), {}, {}
        for label, points in draws.items():
            log_z = np.logaddexp.reduce(log_l := theirs(points))
            weight, beyond = np.exp(log_l - log_z), like.beyond(dict(zip(SHAPE, points.T, strict=True)))
            if not bounds.beyond_data(beyond, weight).is_bound:
                shifts[label], means[label] = log_z - np.logaddexp.reduce(ours(points)), weight @ points
        inside = [label for label in means if theirs(means[label][None])[0] > -REGION]
        gentle = [label for label in inside if abs(means[label][1]) < SMALL_RUNNING]
        for models, labels in (("small running", gentle), ("all", inside)):
            miss = np.array([shifts[label] - shifts["HI"] for label in labels])
            figures = np.median(miss), np.abs(miss).max(), np.abs(miss - np.median(miss)).max()
            row(name, models, len(miss), *(f"{x:.2f}" for x in figures), (np.abs(miss) > 0.3).sum())


def forecasts(folder: Path) -> None:
    table("Mock", "σ(r) at r = 0", "σ(n_s)")
    for experiment, options in (
        ("litebird", {"spectra": "bb"}),
        ("so", {"spectra": "tt,ee", "tau_error": 0.007}),
        ("so", {"tau_error": 0.007}),
        ("cmb-s4", {"tau_error": 0.007}),
    ):
        mock = make_mock(experiment, "LCDM", output=folder / "mock.json", overwrite=True, **options)
        like = joint(f"mock:{folder / 'mock.json'}")
        point, steps = (
            {name: mock.fiducial[name] for name in like.emulator.inputs},
            np.diag([*STEPS.values()]),
        )
        plus, minus = steps[:, None] + steps, steps[:, None] - steps
        shifts = np.reshape([minus, -minus, plus, -plus], (-1, len(STEPS))).T
        log_l = like.loglike(point | {name: point[name] + x for name, x in zip(STEPS, shifts, strict=True)})
        fisher = np.tensordot([1, 1, -1, -1], log_l.reshape(4, *steps.shape), 1) / 4
        with np.errstate(all="ignore"):
            sigma_r = 1e-4 / np.sqrt(-2 * like.loglike(point | {"r": 1e-4})[0])
            sigma_n_s = STEPS["n_s"] * np.sqrt(np.linalg.inv(fisher)[-1, -1])
        has = {name: name in mock.experiment for name in ("BB", "TT")}
        row(mock.experiment, f"{sigma_r:.1e}" * has["BB"], f"{sigma_n_s:.4f}" * has["TT"])


def timed(folder: Path, words: list[str], repeats: int) -> None:
    table(f"{words[0]} on", "Wall time (s)", "Processor time (s)", "Ratio of processor times")
    first = None
    for data in (DEFAULT, SPA_DESI, published_chain(SPA_DESI)):
        times = []
        for _ in range(repeats):
            scratch = tempfile.mkdtemp(dir=folder)
            began, used = time.perf_counter(), sum(os.times()[2:4])
            command = [sys.executable, "-m", "pipelines", *words, "--data", data]
            options = {"cwd": scratch, "env": os.environ | {"PYASPIC_CACHE": scratch}}
            subprocess.run(command, check=True, capture_output=True, **options)
            times.append((time.perf_counter() - began, sum(os.times()[2:4]) - used))
        wall, processor = np.min(times, axis=0)
        first = first or processor
        row(data.partition(":")[0], f"{wall:.2f}", f"{processor:.2f}", f"{processor / first:.2f}")


PARTS = {
    "posterior": posterior,
    "compact": compact,
    "stand-ins": stand_ins,
    "chains": chains,
    "forecasts": forecasts,
    "speed": lambda folder: timed(folder, ["evidence", "--model", "NI"], 3),
    "ranking": lambda folder: timed(folder, ["rank", "--output", "ranking"], 1),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as name:
            PARTS[part](Path(name))
