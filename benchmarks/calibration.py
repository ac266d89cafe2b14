"""Show whether the reported errors on ln Z are honest, on seeded problems with known evidence.

    python benchmarks/calibration.py [--sampler integrate|ultranest|polychord] [--problems 100] [--first 1000]

It fails unless 93% of the problems are within two reported errors and none is beyond five. A
refusal counts as a miss.
"""

import argparse
import time

import numpy as np
from known_evidences import FAMILIES

from pipelines import samplers
from pipelines.runtime.errors import PipelineError


def solve(sampler, seed):
    """Return the family, the distance from the truth in errors (NaN if refused), the error and the time."""
    family = list(FAMILIES)[seed % len(FAMILIES)]
    problem, log_z = FAMILIES[family](np.random.default_rng([seed, 1]))
    start = time.process_time()
    try:
        if sampler == "integrate":
            found = samplers.integrate(problem, seed=seed)
        else:
            found = samplers.run(problem, sampler=sampler, seed=seed)
    except PipelineError as error:
        print(f"{family}, seed {seed}: {error}", flush=True)
        return family, np.nan, np.nan, time.process_time() - start
    return family, (found.log_z - log_z) / found.log_z_err, found.log_z_err, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sampler", choices=(*samplers.SAMPLERS, "integrate"), default="integrate")
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    args = parser.parse_args()
    seeds = np.arange(args.first, args.first + args.problems)
    family, pull, error, seconds = map(
        np.array, zip(*(solve(args.sampler, int(s)) for s in seeds), strict=True)
    )

    print("| Family | Problems | Within two errors | Mean | RMS | Largest (seed) | Median error | CPU time |")
    print(f"|{'---|' * 8}")
    for name in (*FAMILIES, "all"):
        own = ((family == name) | (name == "all")) & np.isfinite(pull)
        if own.any():
            distance = np.abs(pull[own])
            print(
                f"| {name} | {own.sum()} | {np.sum(distance <= 2)} | {pull[own].mean():+.2f} "
                f"| {np.sqrt(np.mean(distance**2)):.2f} "
                f"| {distance.max():.2f} ({seeds[own][distance.argmax()]}) "
                f"| {np.median(error[own]):.4f} | {seconds[own].mean():.2f} s |"
            )
    print(f"\nRefused: {np.isnan(pull).sum()}")
    raise SystemExit(int(np.mean(np.abs(pull) <= 2) < 0.93 or np.any(np.abs(pull) > 5)))


if __name__ == "__main__":
    main()
