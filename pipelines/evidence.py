"""Compute the Bayesian evidence of an inflation model, and its Bayes factor against Higgs inflation.

examples:
  pyaspic evidence --model NI
  pyaspic evidence --model NI --prior 'f=loguniform(2,316)' --prior w=-0.2
  pyaspic evidence --potential 'tanh(phi/sqrt(6*alpha))^2' --field=0:inf \\
      --prior 'alpha=loguniform(0.01,100)'
  pyaspic evidence --repeat ni.h5
"""

from __future__ import annotations

import argparse
import operator
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines import command, comparison, likelihoods, mpi, samplers
from pipelines.command import DEFAULT_DATA, DEFAULT_REFERENCE
from pipelines.hypothesis import Hypothesis, dynamics_of, resolve
from pipelines.hypothesis.height import AmbiguousHeight
from pipelines.hypothesis.modulations import ModulationLike, read_modulation
from pipelines.inference import infer
from pipelines.likelihoods.names import select, stored_data
from pipelines.posterior import Posterior
from pipelines.results import Result, load, runs, save
from pipelines.results.old_formats import doubts, is_first_release, renewed
from pipelines.runtime import cache
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.files import check_writable, digest

if TYPE_CHECKING:
    from pipelines.priors import Prior
    from pyaspic import Model

__all__ = ["evidence", "repeat"]


def evidence(
    model: str | Path | Model | Hypothesis,
    data: str = DEFAULT_DATA,
    *,
    priors: Mapping[str, Prior | str] | None = None,
    reheating: str | None = None,
    dynamics: str | None = None,
    height: str | None = None,
    modulation: ModulationLike | None = None,
    against: str | Path | Model | Hypothesis | Result | None = DEFAULT_REFERENCE,
    likelihood: str = "compact",
    data_dir: str | Path | None = None,
    emulator: str | Path | None = None,
    sampler: str | None = None,
    seed: int = 0,
    verify: int = 0,
    output: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
    parallel: bool = False,
) -> Result:
    """Return the evidence of `model` on `data`, and its Bayes factor against a reference.

    Parameters
    ----------
    model
        A name such as "NI" or "SFI:sfil", a TOML file, a `pyaspic.Model` or a `Hypothesis`.
    data
        Data sets joined by "+".
    priors
        Priors that replace the defaults. Those on A_s, cosmology, nuisance and reheating apply to the
        reference too.
    reheating, dynamics
        "rhow", "rrad" or "rreh", and "exact" or "slow-roll", for the model and the reference. By default
        the dynamics is exact, unless a `Hypothesis` is given that says otherwise.
    height, modulation
        The model's height, "fitted" or "stated", and a factor on its scalar spectrum, as
        `pipelines.hypothesis.resolve` takes them.
    against
        The reference: a model, whose run is cached; a `Result` or its file; or None for ln Z alone.
    likelihood, data_dir, emulator
        "compact" or "exact", the folder of the released files, and an emulator other than the shipped one.
    sampler, seed
        "polychord" or "ultranest", for nested sampling of all parameters, and the random seed. By default
        `pipelines.inference.infer` takes its quick way, which PolyChord checks if it is installed.
    verify
        How many posterior points to recompute with the mode equations, the Boltzmann solver and the exact
        likelihood.
    output
        A file to write, or an existing folder, in which the file gets a name of its own. If it already
        holds this very run, that is returned.
    overwrite
        Whether to compute anew and replace whatever `output` holds.
    progress
        Whether to show progress on standard error.
    parallel
        Whether UltraNest may sample the model and its reference at once, in two processes, as
        the command does. The numbers are the same.

    Raises
    ------
    PipelineError
        For a request that cannot be met, and rather than return a doubtful number.
    """
    against = None if isinstance(against, str) and against.strip().lower() == "none" else against
    dynamics = comparison.common_dynamics([model, against], dynamics)
    hypothesis = resolve(model, priors=priors, reheating=reheating, height=height, modulation=modulation)
    hypothesis = comparison.under(hypothesis, {}, None, dynamics)
    joint = likelihoods.joint(data, form=likelihood, data_dir=data_dir, emulator=emulator)
    posterior = Posterior(hypothesis, joint)
    job = Computation(
        None if sampler is None else samplers.choose_sampler(sampler),
        sampler is None and samplers.default_sampler() == "polychord",
        operator.index(seed),
        runs.emulator_setting(emulator),
        progress,
        parallel,
    )
    reference = _reference(against, posterior, priors or {}, reheating, dynamics)

    run = job.describe_both(posterior, reference)
    path = None if output is None else Path(output).expanduser()
    if path and mpi.on_root(path.is_dir):
        path /= runs.default_name(hypothesis.label, run)
    result = None
    if path and not overwrite:
        result = mpi.on_root(lambda: runs.existing(path, run) if path.is_file() else None)
    if path and (result is None or verify):
        mpi.on_root(lambda: check_writable(path))
    if result is None:
        result = job.bayes_factor(posterior, reference, anew=overwrite)
        result = replace(result, settings={**result.settings, "run": run})
        if path:
            mpi.on_root(partial(runs.write, result, path, overwrite))
        job.discard_checkpoint(posterior)
    else:
        job.say(f"{path} already holds this run")
    if verify and result.verification.get("points") != verify:
        result = mpi.on_root(partial(_verified, result, posterior, verify, data_dir, path, progress))
    return replace(result, path=path)


def repeat(
    source: str | Path | Result,
    *,
    data_dir: str | Path | None = None,
    emulator: str | Path | None = None,
    modulation: ModulationLike | None = None,
    **options: Any,
) -> Result:
    """Run a stored result anew, with its model, priors, data, reference, dynamics, sampler and seed.

    `options` are those of `evidence` for the output, the progress, and other dynamics, height, sampler
    or seed.
    A `modulation` that was a Python function is not stored, and must be given again.
    """
    stored = source if isinstance(source, Result) else load(source)
    factor = None if modulation is None else read_modulation(modulation)
    hypothesis = renewed(stored.hypothesis, factor)
    if factor and _numbers(hypothesis.definition) != _numbers(stored.hypothesis):
        raise PipelineError(
            f"this is not the modulation of the stored {stored.label}: its name or values differ"
        )
    is_nested = stored.settings.get("method") == "nested" and not is_first_release(stored)
    settings = {
        "dynamics": stored.dynamics or (stored.reference and dynamics_of(stored.reference.hypothesis)),
        "sampler": stored.settings.get("sampler") if is_nested else None,
        "seed": stored.settings.get("seed", 0),
    }
    return evidence(
        hypothesis,
        stored_data(stored.data),
        against=renewed(stored.reference.hypothesis) if stored.reference else None,
        likelihood=stored.identity["form"],
        data_dir=data_dir,
        emulator=emulator or stored.settings.get("emulator"),
        **{**settings, **options},
    )


def _numbers(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Return what defines a modulation. The description of a table is no part of that."""
    modulation = definition.get("modulation", {})
    return {**modulation, "text": ""} if modulation.get("kind") == "table" else modulation


@dataclass(frozen=True)
class Computation:
    """How a model and its reference are computed. `sampler` and `polychord` are those of `infer`."""

    sampler: str | None
    polychord: bool
    seed: int
    emulator: str | None
    progress: bool
    parallel: bool

    def say(self, message: str) -> None:
        """Show a line of progress."""
        if self.progress and mpi.is_root():
            print(message, file=sys.stderr, flush=True)

    def describe(self, posterior: Posterior) -> runs.Run:
        """Return the digests that identify the run of `posterior`."""
        method = self.sampler or ("table, checked by polychord" if self.polychord else "table")
        ranks = mpi.size() if self.sampler else 1  # a nested run is another one on other ranks
        return runs.describe(posterior, method, self.seed, **{runs.RANKS: ranks})

    def describe_both(self, posterior: Posterior, reference: Posterior | Result | None) -> runs.Run:
        """Return `describe`, with what identifies the reference apart from all that it shares."""
        identity: object = None
        if isinstance(reference, Posterior):
            identity = {**reference.hypothesis.definition, "other_priors": None}
        elif reference:
            identity = [reference.label, reference.log_z]
        return {**self.describe(posterior), "reference": digest(identity)[:24]}

    def bayes_factor(self, posterior: Posterior, reference: Posterior | Result | None, anew: bool) -> Result:
        """Return the result of `posterior` against `reference`. `anew` keeps the first from the cache."""
        if not isinstance(reference, Posterior):
            result = self._computed(posterior)
        elif self.describe(reference) == self.describe(posterior):
            result = reference = (not anew and self._cached(reference)) or self._kept(reference)
        elif cached := self._cached(reference):
            result, reference = self._computed(posterior), cached
        elif self.parallel and self.sampler == "ultranest" and mpi.size() == 1:
            result, reference = self._both_at_once(posterior, reference)
        else:
            result, reference = self._computed(posterior), self._reference(reference)
        return result.against(reference) if reference else result

    def discard_checkpoint(self, posterior: Posterior) -> None:
        """Remove what a killed job would have gone on from."""
        if mpi.is_root() and (folder := self._checkpoint(posterior)):
            shutil.rmtree(folder, ignore_errors=True)

    def _both_at_once(self, posterior: Posterior, reference: Posterior) -> tuple[Result, Result]:
        quiet = replace(self, progress=False)
        done = dict(
            mpi.spread(lambda own: self._computed(posterior) if own else quiet._reference(reference), (1, 0))
        )
        return done[1], done[0]

    def _cached(self, posterior: Posterior) -> Result | None:
        name = self._entry(posterior)
        found = mpi.on_root(lambda: cache.fetch(name, load))
        return found and replace(found, settings={**found.settings, "emulator": self.emulator})

    def _reference(self, posterior: Posterior) -> Result:
        try:
            return self._kept(posterior)
        except PipelineError as error:
            raise PipelineError(f"the reference fails, so choose another with --against: {error}") from error

    def _kept(self, posterior: Posterior) -> Result:
        result, name = self._computed(posterior), self._entry(posterior)
        if mpi.is_root():
            cache.store(name, lambda path: save(result, path))
        self.discard_checkpoint(posterior)
        return result

    def _entry(self, posterior: Posterior) -> str:
        return cache.entry_name("reference", self.describe(posterior), ".h5")

    def _checkpoint(self, posterior: Posterior) -> Path | None:
        if not self.sampler:
            return None
        return (
            cache.writable_cache_dir()
            / cache.ENTRIES
            / cache.entry_name("nested", self.describe(posterior), "")
        )

    def _computed(self, posterior: Posterior) -> Result:
        if self.sampler:
            label, count = posterior.hypothesis.label, len(posterior.names)
            self.say(f"{label}: sampling {count} parameters with {self.sampler}")
        result = infer(
            posterior,
            seed=self.seed,
            sampler=self.sampler,
            polychord=self.polychord,
            progress=self.progress,
            checkpoint=self._checkpoint(posterior),
        )
        return replace(result, settings={**result.settings, "emulator": self.emulator})


def _reference(
    against: Any,
    posterior: Posterior,
    priors: Mapping[str, Prior | str],
    reheating: str | None,
    dynamics: str,
) -> Posterior | Result | None:
    """Return the reference, with all that it must have in common with the model."""
    hypothesis, joint = posterior.hypothesis, posterior.joint
    if against is None:
        return None
    if isinstance(against, str | Path) and Path(against).suffix.lower() in (".h5", ".hdf5"):
        against = load(against)
    if isinstance(against, Result):
        shared = {name: str(prior) for name, prior in posterior.shared_priors.items()}
        against.check_comparable(hypothesis.label, joint.identity, shared)
        against.check_not_bound("be the reference")
        against.check_dynamics(hypothesis.label, hypothesis.dynamics)
        # Its known faults would pass for evidence.
        return Posterior(renewed(against.hypothesis), joint) if is_first_release(against) else against
    try:
        against = resolve(against)
    except AmbiguousHeight as error:
        raise PipelineError(
            f'the reference {error.cause}; add height = "fitted" or "stated" to it'
        ) from error
    common = comparison.common_priors(against, priors, joint, [hypothesis])
    reference = Posterior(
        comparison.under(against, {**common, **posterior.changed_priors}, reheating, dynamics), joint
    )
    comparison.check_shared_priors(posterior, reference)
    return reference


def _verified(
    result: Result,
    posterior: Posterior,
    points: int,
    data_dir: str | Path | None,
    path: Path | None,
    progress: bool,
) -> Result:
    from pipelines import trust

    result.check_not_bound("be verified")
    seed = result.settings["seed"]
    spectra = (
        posterior.hypothesis.spectra
        if result.dynamics == "exact" or posterior.hypothesis.modulation
        else None
    )
    found = trust.verify(
        result.posterior,
        posterior.joint,
        points,
        data_dir,
        seed,
        spectra=spectra,
        loglike=posterior.loglike_at,
        progress=progress,
    )
    result = replace(result, verification=found)
    if path:
        runs.write(result, path, overwrite=False)
    return result


# The options that a stored run fixes.
STORED = (
    *(name for name in command.MODEL_OPTIONS if name != "height"),
    "prior",
    "data",
    "likelihood",
    "against",
)


def make_parser() -> command.Parser:
    """Return the command's parser."""
    parser = command.Parser("evidence", __doc__)
    command.add_model_options(parser)
    command.add_data_options(parser)
    group = parser.add_argument_group("run")
    command.add_dynamics_option(group)
    group.add_argument(
        "--against",
        default=command.DEFAULT_REFERENCE,
        metavar="MODEL",
        help="the reference: a name, a TOML file, a result file, or 'none' (default %(default)s)",
    )
    group.add_argument(
        "--sampler",
        type=command.keyword,
        choices=("polychord", "ultranest"),
        help="nested sampling of all parameters, in place of the quick default",
    )
    group.add_argument("--seed", type=command.whole_number, metavar="N", help="random seed (default 0)")
    group.add_argument(
        "--verify",
        type=command.whole_number,
        default=0,
        metavar="N",
        help="recompute N posterior points with the mode equations, CAMB and the exact likelihood",
    )
    group.add_argument("--repeat", metavar="FILE.h5", help="run a stored result anew, and compare")
    group.add_argument("--output", metavar="FILE.h5", help="default: MODEL-DIGEST.h5, in the current folder")
    group.add_argument(
        "--overwrite", action="store_true", help="compute anew and replace what the output holds"
    )
    group.add_argument("--quiet", action="store_true", help="show no progress")
    return parser


def main(argv: list[str] | None = None) -> None:
    """Run the command."""
    parser = make_parser()
    args = parser.parse_args(argv)

    options: dict[str, Any] = {
        **{
            name: value
            for name in ("dynamics", "height", "sampler", "seed")
            if (value := getattr(args, name)) is not None
        },
        "data_dir": args.data_dir,
        "emulator": args.emulator,
        "verify": args.verify,
        "overwrite": args.overwrite,
        "progress": not args.quiet,
        "parallel": True,
    }
    if args.repeat:
        stored = load(args.repeat)
        _refuse_stored_options(parser, args, stored)
        result = repeat(stored, output=args.output, **options)
        print(f"{result}\n\n{_difference(result, stored, args.repeat)}")
    else:
        result = evidence(
            command.hypothesis_from(args),
            args.data,
            priors=command.priors_from(args.prior),
            reheating=args.reheating,
            against=args.against,
            likelihood=args.likelihood,
            output=_output(args.output),
            **options,
        )
        print(result)
    if result.path:
        print(f"\nSaved as {result.path}; to plot: pyaspic show {shlex.quote(str(result.path))}")


def _output(typed: str | None) -> Path:
    path = Path(typed or ".").expanduser()
    if typed and typed.endswith("/"):
        path.mkdir(parents=True, exist_ok=True)
    return path


def _refuse_stored_options(parser: argparse.ArgumentParser, args: argparse.Namespace, stored: Result) -> None:
    for name in STORED:
        # Naming the stored data again is how the user allows a Cobaya likelihood to be imported.
        if getattr(args, name) != parser.get_default(name) and not (
            name == "data" and select(args.data).name == stored.data
        ):
            raise PipelineError(
                f"--repeat takes --{name.replace('_', '-')} from the file; drop one of the two"
            )


def _difference(result: Result, stored: Result, name: str) -> str:

    changes = [
        what
        for what, ours, theirs in (
            ("the emulator or data", result.identity, stored.identity),
            ("the dynamics", result.dynamics, stored.dynamics),
            ("the height", "logA" in result.hypothesis["priors"], "logA" in stored.hypothesis["priors"]),
            ("the code", result.provenance["code"], stored.provenance.get("code")),
        )
        if ours != theirs
    ]
    if result.log_z == stored.log_z:
        return f"ln Z is exactly that of {name}"
    since = f"; {' and '.join(changes)} changed since" if changes else ""
    shift = result.log_z - stored.log_z
    text = f"ln Z differs by {shift:+.3f} from {name} (error {stored.log_z_err:.3f}){since}"
    return "\n".join([text, *(note.partition(";")[0] for note in doubts(name, stored.hypothesis))])


if __name__ == "__main__":
    command.run(main)
