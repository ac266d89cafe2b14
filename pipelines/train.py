"""Train an emulator from a TOML file that names the solver, the parameters, the outputs and the accuracy.

Solver calls are cached, so the same command goes on from where it was stopped.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import emulator
from emulator.recipe import Recipe, read_recipe, recipe_of
from emulator.tempered import LogLike
from emulator.training import train as train_emulator
from pipelines import mpi
from pipelines.command import Parser, add_data_dir_option, run
from pipelines.likelihoods import load_smooth
from pipelines.likelihoods.term import medians
from pipelines.runtime.cache import writable_cache_dir
from pipelines.runtime.outputs import check_ours

__all__ = ["train"]


def train(
    recipe: str | Path,
    output: str | Path,
    data_dir: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> emulator.Emulator:
    """Train the emulator that the file `recipe` describes, write it to `output`, and return it.

    Solver calls use every core, or under MPI every rank. `data_dir` holds the released files of the
    recipe's data. An `output` that the same recipe made is returned as it is, unless `overwrite` is set.

    Raises
    ------
    PipelineError
        If `output` holds anything else and `overwrite` is not set.
    emulator.EmulatorError
        If the recipe is not valid or its accuracy is not reached.
    """
    output = Path(output).expanduser()
    if mpi.is_root():
        try:
            _train_on_root(read_recipe(recipe), output, data_dir, overwrite, progress)
        finally:
            mpi.broadcast(None)
    else:
        while job := mpi.broadcast(None):
            list(mpi.spread(job, []))
    return emulator.load(output)


def _train_on_root(
    recipe: Recipe, output: Path, data_dir: str | Path | None, overwrite: bool, progress: bool
) -> None:
    if not overwrite and output.is_file() and _made_from(output) == recipe:
        return
    check_ours(output, "train", overwrite, same=lambda path: _made_from(path) == recipe)
    log_like = _log_like(recipe, data_dir)
    report = (lambda line: print(line, flush=True)) if progress else None
    emulator.save(train_emulator(recipe, log_like, writable_cache_dir() / "solver", _spread, report), output)


def _made_from(path: Path) -> Recipe | None:
    try:
        return recipe_of(emulator.load(path))
    except emulator.EmulatorError:
        return None


def _spread(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Wake the other ranks, which wait in `train`, and share the calls with them."""
    return mpi.spread(mpi.broadcast(function), items)


def _log_like(recipe: Recipe, data_dir: str | Path | None) -> LogLike:
    """Return ln L of the recipe's data, with each calibration at the median of its prior."""
    likelihood = load_smooth(recipe.data, data_dir)
    nuisance = medians(likelihood.nuisance)

    def log_like(outputs: Mapping[str, np.ndarray]) -> np.ndarray:
        return likelihood.loglike(outputs, **nuisance)

    return log_like


def main(argv: list[str] | None = None) -> None:
    """Run the command."""
    parser = Parser("train", __doc__)
    parser.add_argument(
        "recipe", metavar="FILE.toml", help="the training file, or planck or act for a shipped one"
    )
    parser.add_argument("--output", metavar="FILE.h5", help="where to write (default: FILE-emulator.h5)")
    add_data_dir_option(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    args = parser.parse_args(argv)

    output = args.output or f"{Path(args.recipe).stem}-emulator.h5"
    trained = train(args.recipe, output, args.data_dir, args.overwrite, progress=True)
    accuracy, chi2 = trained.accuracy, trained.accuracy["chi2"]
    print(
        f"{output}: {accuracy['solver_calls']} solver calls ({accuracy['solver_failures']} failed), "
        f"{accuracy['solver_cpu_seconds'] / 3600:.2f} CPU-hours in the solver\n"
        f"|dchi2| on {chi2['points']} unseen points: median {chi2['median']:.3g}, "
        f"99th percentile {chi2['percentile_99']:.3g}"
    )


if __name__ == "__main__":
    run(main)
