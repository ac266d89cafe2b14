"""Computing a model and its reference, each from where an earlier job left it."""

import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines import mpi
from pipelines.inference import infer, runs
from pipelines.posterior import Posterior
from pipelines.results import Result, load, save
from pipelines.runtime import cache
from pipelines.runtime.errors import PipelineError
from pipelines.runtime.files import digest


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
