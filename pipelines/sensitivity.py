"""Show how a run's Bayes factor depends on the bounds and shapes of its priors, and on reheating.

examples:
  pyaspic sensitivity ni.h5
  pyaspic sensitivity ni.h5 --prior 'f=loguniform(5,50)' --prior 'f=uniform(2,316)'
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from emulator import EmulatorError
from pipelines import command, mpi
from pipelines.hypothesis import Hypothesis, from_definition
from pipelines.hypothesis.reheating import FORM_OF
from pipelines.inference import comparison, infer, runs
from pipelines.marginal import usable_marginal
from pipelines.posterior import Posterior
from pipelines.priors import Prior, as_prior, parse_assignment
from pipelines.results import Reference, Result, load
from pipelines.results.old_formats import renewed
from pipelines.runtime.cache import code_digest
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.files import check_writable
from pipelines.runtime.outputs import check_ours
from pipelines.runtime.progress import progress_bar
from pipelines.studies.reweighting import reweighted_bounds
from pipelines.studies.variations import Variation, described, reference_of, standard, stated_outcome
from pipelines.tables.sensitivity import Outcome, Sensitivity
from pipelines.tables.sensitivity import read_csv as read_csv
from pyaspic import InputError

__all__ = ["Outcome", "Sensitivity", "read_csv", "reweighted_bounds", "sensitivity"]


FEW_CHANGES = 6  # these are done before other processes have started


def sensitivity(
    source: str | Path | Result,
    changes: Iterable[Mapping[str, Prior | str]] | None = None,
    *,
    rerun: bool = False,
    dynamics: str | None = None,
    keep: str | Path | None = None,
    data_dir: str | Path | None = None,
    emulator: str | Path | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Sensitivity:
    """Return ln B of a finished run under other priors and other assumptions about reheating.

    Parameters
    ----------
    source
        A result with a reference, or its file.
    changes
        Each is one set of priors to try, such as ``{"f": "uniform(2, 316)"}``. By default each bound is
        moved in and out, logarithmic and linear priors are exchanged, and reheating is varied.
    rerun
        Whether to compute the stated model and its reference anew too, in place of their stored values.
        A result of another version of the code implies it.
    dynamics
        "exact" or "slow-roll". By default it is that of the result; any other implies `rerun`.
    keep
        A folder in which to write a result file for each change.
    data_dir, emulator, seed, progress
        As for `pipelines.evidence.evidence`.
    """
    result = source if isinstance(source, Result) else load(source)
    hypothesis, reference = renewed(result.hypothesis), renewed(reference_of(result).hypothesis)
    stored = result.dynamics or reference.dynamics
    dynamics = comparison.common_dynamics([], dynamics or stored)
    hypothesis, reference = (comparison.under(each, {}, None, dynamics) for each in (hypothesis, reference))
    stated = Posterior(hypothesis, result.rebuild_joint(data_dir, emulator))
    if changes is None:
        variations = standard(hypothesis, result.posterior)
    else:
        variations = [
            Variation("asked", ", ".join(change), {name: as_prior(name, p) for name, p in change.items()})
            for change in changes
        ]
        for variation in variations:  # a mistake of the user's is an error, not a row
            Posterior(variation.applied_to(hypothesis), stated.joint)
    if keep:
        mpi.on_root(lambda: check_writable(Path(keep) / "result.h5"))
    usable_marginal(stated.joint, stated.shared_priors, progress=progress)  # once, before the workers need it
    # A change of the code must not pass for the effect of a prior.
    if rerun or stored not in (None, dynamics) or result.provenance.get("code") != code_digest():
        again = infer(stated, seed=seed).against(infer(Posterior(reference, stated.joint), seed=seed))
        result = replace(again, settings=result.settings)
    study = _Study(
        stated, reference_of(result), result.settings.get("emulator"), Path(keep) if keep else None, seed
    )
    tasks = range(len(variations))
    found = mpi.spread(lambda index: study.outcome(variations[index]), tasks, brief=len(tasks) <= FEW_CHANGES)
    outcomes = dict(progress_bar(found, len(variations), "Priors", progress and mpi.is_root()))
    ordered = mpi.broadcast([outcomes[index] for index in sorted(outcomes)])
    label, kind = study.reference.label, dynamics if stored else ""
    return Sensitivity(result.label, result.data, label, [stated_outcome(result), *ordered], kind)


@dataclass(frozen=True)
class _Study:
    stated: Posterior
    reference: Reference
    emulator: str | None
    keep: Path | None
    seed: int

    def outcome(self, variation: Variation) -> Outcome:
        outcome = described(variation, self.stated.hypothesis)
        try:
            posterior = Posterior(variation.applied_to(self.stated.hypothesis), self.stated.joint)
            result = self._against_reference(posterior)
        except (PipelineError, InputError, EmulatorError) as error:
            return replace(outcome, method="failed", reason=str(error))
        if self.keep:
            run = runs.describe(posterior, "table", self.seed, reference=result.log_bayes, **{runs.RANKS: 1})
            result = replace(result, settings={**result.settings, "emulator": self.emulator, "run": run})
            runs.write(result, self.keep / runs.default_name(result.label, run), overwrite=False)
        outcome = replace(
            outcome,
            log_bayes=result.log_bayes,
            log_bayes_err=result.log_bayes_err,
            is_bound=result.is_bound,
            method="rerun",
        )
        if variation.kind == "reheating" or (
            variation.kind == "asked" and variation.priors.keys() <= FORM_OF.keys()
        ):
            outcome = replace(outcome, log_bayes_both=result.log_z - self._changed_reference(variation))
        return outcome

    def _infer(self, hypothesis: Hypothesis) -> Result:
        return infer(Posterior(hypothesis, self.stated.joint), seed=self.seed)

    def _against_reference(self, posterior: Posterior) -> Result:
        result = self._infer(posterior.hypothesis)
        if posterior.shared_priors == self.stated.shared_priors:
            return replace(result, reference=self.reference)
        return result.against(
            self._infer(from_definition(self.reference.hypothesis).with_priors(posterior.shared_priors))
        )

    def _changed_reference(self, variation: Variation) -> float:
        """Return the reference's ln Z under the same reheating; NaN if it has no value."""
        reference = from_definition(self.reference.hypothesis)
        if reference.model is None:
            return self.reference.log_z
        try:
            moved = self._infer(variation.applied_to(reference))
        except PipelineError:
            return math.nan
        return math.nan if moved.is_bound else moved.log_z


def main(argv: list[str] | None = None) -> None:
    """Run the command."""
    parser = command.Parser("sensitivity", __doc__)
    parser.add_argument("result", metavar="FILE.h5", help="a result of pipelines.evidence or pipelines.rank")
    parser.add_argument(
        "--prior",
        action="append",
        metavar="NAME=PRIOR",
        help="try this prior instead of the standard changes; each --prior is one row",
    )
    parser.add_argument("--rerun", action="store_true", help="compute the stated run anew too")
    command.add_dynamics_option(parser)
    parser.add_argument(
        "--output", metavar="FILE.csv", help="default: FILE-sensitivity.csv; the figure goes beside it"
    )
    parser.add_argument("--keep", metavar="DIR", help="also write a result file for each change")
    command.add_overwrite_option(parser)
    command.add_location_options(parser)
    parser.add_argument(
        "--seed", type=command.whole_number, default=0, metavar="N", help="random seed (default 0)"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    args = parser.parse_args(argv)

    from pipelines.figures import style
    from pipelines.figures.sensitivity import moved, sensitivity_figure

    result = load(args.result)
    changes = args.prior and [dict([parse_assignment(text)]) for text in args.prior]
    # A list of one's own gets its own name, so that it does not replace the standard study.
    table = Path(args.output or f"{Path(args.result).stem}-{'priors' if changes else 'sensitivity'}.csv")
    if table.suffix.lower() != ".csv":
        raise PipelineError(f"the output {table} is a table; end its name in .csv")
    check_ours(table, "sensitivity", args.overwrite)
    style.check_target(table.with_suffix(".pdf"), "sensitivity", args.overwrite)
    study = sensitivity(
        result,
        changes,
        rerun=args.rerun,
        dynamics=args.dynamics,
        keep=args.keep,
        data_dir=args.data_dir,
        emulator=args.emulator,
        seed=args.seed,
        progress=not args.quiet,
    )
    if mpi.is_root():
        study.write_csv(table)
        if moved(study):
            style.save(sensitivity_figure([study]), table.with_suffix(".pdf"), "sensitivity", args.overwrite)
    print(f"{study}\n\nSaved as {table}" + (f" and {table.with_suffix('.pdf')}" if moved(study) else ""))


if __name__ == "__main__":
    command.run(main)
