"""Rank inflation models by their Bayesian evidence. The same command goes on after an interruption.

examples:
  pyaspic rank --output ranking
  pyaspic rank --models NI LI 'SFI:*' mine.toml --output few
  pyaspic rank --data p-act+planck18-lensing+bk15+desi-dr2 --output act
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from pipelines import command, likelihoods, mpi
from pipelines.command import DEFAULT_DATA, DEFAULT_REFERENCE
from pipelines.hypothesis import Hypothesis, all_labels
from pipelines.hypothesis.core import PriorLike
from pipelines.inference import infer
from pipelines.inference.runs import emulator_setting
from pipelines.marginal import Marginal, usable_marginal
from pipelines.posterior import Posterior
from pipelines.results import Result
from pipelines.results.thinning import thinned
from pipelines.runtime.progress import progress_bar
from pipelines.studies.ranking_folder import Folder
from pipelines.studies.selection import select
from pipelines.tables.ranking import TABLE_NAME, Ranking

__all__ = ["marginal_evidence", "rank", "select"]


FEW_ROWS = 8  # these are done before other processes have started


def marginal_evidence(posterior: Posterior, table: Marginal | None = None, *, seed: int = 0) -> Result:
    """Return a row of a ranking: the result of `pipelines.inference.infer`, with 1,500 samples.

    `table` is the `pipelines.marginal.marginal` of the same likelihood and shared priors; by default it is
    taken from the package or the cache, or made. The result has no reference until `Result.against` gives
    it one.

    Raises
    ------
    PipelineError
        If the model is viable nowhere, and rather than return a doubtful number.
    """
    return thinned(infer(posterior, seed=seed, table=table))


def rank(
    models: Iterable[str | Path | Hypothesis] | None = None,
    data: str = DEFAULT_DATA,
    *,
    output: str | Path,
    priors: Mapping[str, PriorLike] | None = None,
    reheating: str | None = None,
    dynamics: str | None = None,
    height: str | None = None,
    against: str | Path | Hypothesis = DEFAULT_REFERENCE,
    likelihood: str = "compact",
    data_dir: str | Path | None = None,
    emulator: str | Path | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> Ranking:
    """Rank `models` on `data`, and write a result file for each and ``ranking.csv`` to the folder `output`.

    Rows that the folder already holds are kept. A model that fails becomes a row with its reason.

    Parameters
    ----------
    models
        Names such as ``NI``, ``SFI:sfil`` or ``SFI:*``, model files, or hypotheses. By default, all.
    priors, reheating
        They apply to every row that has such a parameter, the reference included.
    height
        "fitted" or "stated", for every typed potential. Models of the catalogue are left alone.
    against
        The reference, which is a row too.
    overwrite
        Whether to replace files of a different run, and a table that is not this ranking's. Without it
        they are an error, before any work.
    data, dynamics, likelihood, data_dir, emulator, seed, progress
        As for `pipelines.evidence.evidence`.

    Raises
    ------
    PipelineError
        For a request that cannot be met, or if the reference fails.
    """
    joint = likelihoods.joint(data, form=likelihood, data_dir=data_dir, emulator=emulator)
    rows = select(
        all_labels() if models is None else models, against, priors or {}, reheating, joint, dynamics, height
    )
    folder = Folder(Path(output).expanduser(), rows, seed, overwrite)
    missing = mpi.on_root(folder.missing)
    if missing:
        table = usable_marginal(joint, rows[0].shared_priors, progress=progress)
        setting = {"emulator": emulator_setting(emulator)}

        def row(hypothesis: Hypothesis) -> Result:
            result = marginal_evidence(Posterior(hypothesis, joint), table, seed=seed)
            return replace(result, settings={**result.settings, **setting})

        def row_or_reason(task: tuple[int, Hypothesis]) -> Result | str:
            try:
                return row(task[1])
            except (ValueError, ArithmeticError) as error:  # ours, and those of linear algebra
                return str(error)

        if 0 in missing:
            mpi.on_root(lambda: folder.keep(0, row(rows[0].hypothesis)))
        # Those with the most parameters go first, so that no long row is left to the end.
        tasks = sorted(((i, rows[i].hypothesis) for i in missing if i), key=lambda task: -task[1].dimension)
        outcomes = mpi.spread(row_or_reason, tasks, brief=len(tasks) <= FEW_ROWS)
        shown, done = progress and mpi.is_root(), len(rows) - len(tasks)
        for (index, _), outcome in progress_bar(outcomes, len(rows), "Models", shown, done):
            folder.keep(index, outcome)
    return mpi.on_root(folder.finish)


def main(argv: list[str] | None = None) -> None:
    """Run the command."""
    parser = command.Parser("rank", __doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        action="extend",
        metavar="MODEL",
        help="names, MODEL:label, MODEL:* for all its priors, TOML files, or 'all' (the default)",
    )
    parser.add_argument(
        "--output", required=True, metavar="DIR", help="folder for the results and their table"
    )
    command.add_prior_options(parser)
    command.add_data_options(parser)
    group = parser.add_argument_group("run")
    command.add_dynamics_option(group)
    command.add_height_option(group)
    group.add_argument(
        "--against", default=command.DEFAULT_REFERENCE, metavar="MODEL", help="the reference (default HI)"
    )
    group.add_argument(
        "--seed", type=command.whole_number, default=0, metavar="N", help="random seed (default 0)"
    )
    group.add_argument(
        "--overwrite", action="store_true", help="replace rows and a table that are not of this run"
    )
    group.add_argument("--quiet", action="store_true", help="show no progress")
    args = parser.parse_args(argv)

    ranking = rank(
        args.models,
        args.data,
        output=args.output,
        priors=command.priors_from(args.prior),
        reheating=args.reheating,
        dynamics=args.dynamics,
        height=args.height,
        against=args.against,
        likelihood=args.likelihood,
        data_dir=args.data_dir,
        emulator=args.emulator,
        seed=args.seed,
        overwrite=args.overwrite,
        progress=not args.quiet,
    )
    print(f"{ranking}\n\nSaved as {Path(args.output) / TABLE_NAME}")


if __name__ == "__main__":
    command.run(main)
