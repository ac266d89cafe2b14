"""Saved chains as a sample of likelihood times normalised prior, from which an evidence follows."""

from pathlib import Path

import numpy as np

from pipelines.estimators.estimate import Sample
from pipelines.likelihoods.user.chain.reading import BURN, Chains, read
from pipelines.runtime.errors import PipelineError

# What each program writes in the second column. Others do not say.
WRITTEN = {"Cobaya": "posterior", "MontePython": "likelihood", "PolyChord": "chi2", "MultiNest": "chi2"}
MEANINGS = {"posterior": "-ln(likelihood x prior)", "likelihood": "-ln L", "chi2": "-2 ln L"}
# Against the samples' own Gaussian, -ln(posterior) has a slope of 1 or less, and chi^2 one of 2.
STEEPEST = 1.4


def read_chains(root: str | Path, *, column: str | None = None, burn: float = BURN) -> Sample:
    """Return the samples in ``ROOT.txt``, ``ROOT_1.txt``, ``ROOT.1.txt`` and so on.

    Parameters
    ----------
    column
        What the second column holds, if the program that wrote it is not known: "posterior" for
        -ln(likelihood x normalised prior), "likelihood" for -ln L, or "chi2" for -2 ln L. With the last
        two, the priors are taken to be uniform over the limits in ``ROOT.ranges`` or ``log.param``.
    burn
        The share of rows to drop from the start of each chain. The output of a nested sampler is kept whole.
    """
    run = read(root, burn)
    names = _sampled(run)
    meaning = _meaning(run, column)
    points = np.column_stack([run.columns[name] for name in names])
    log_posterior = -run.minus_log / (2 if meaning == "chi2" else 1)
    if meaning != "posterior":
        log_posterior -= sum(_log_width(run, name) for name in names)
    priors = "" if meaning == "posterior" else ", with uniform priors"
    origin = f"{len(points)} rows of {', '.join(names)}; the second column is {MEANINGS[meaning]}{priors}"
    sample = Sample(points, log_posterior, run.weight, origin)
    _check_consistent(sample, run.root, meaning)
    return sample


def _sampled(run: Chains) -> list[str]:
    description = run.description
    if description.writer == "Cobaya" and (external := description.joint_priors):
        raise PipelineError(
            f"the chains {run.root} have external priors ({', '.join(external)}), which Cobaya does not "
            "normalise, so they define no evidence; declare them as likelihoods if that is meant"
        )
    if not description.sampled:
        raise PipelineError(
            f"the files do not say which columns of {run.root} are sampled and which are derived; put "
            "MontePython's log.param beside the chains, or end just the derived names in * in .paramnames"
        )
    return description.sampled


def _meaning(run: Chains, column: str | None) -> str:
    writer = run.description.writer
    written = WRITTEN.get(writer)
    if column not in MEANINGS and (column is not None or written is None):
        raise PipelineError(
            "these chains do not say whether their second column includes the normalised prior; give "
            "--column posterior if it does, or else --column likelihood for -ln L or --column chi2 for "
            "-2 ln L, with uniform priors over the .ranges file"
        )
    # For a nested sampler's -2 ln L, "likelihood" only confirms that the priors are uniform.
    if written and column not in (None, written) and (written, column) != ("chi2", "likelihood"):
        raise PipelineError(f"{writer}'s chains hold {MEANINGS[written]}; leave out --column")
    if written == "chi2" and column is None:
        raise PipelineError(
            f"{writer} does not record its priors; give --column likelihood if they were uniform over the "
            "limits in the .ranges file"
        )
    return written or str(column)


def _log_width(run: Chains, name: str) -> float:
    low, high = run.description.limits.get(name, (0, 0))
    where = "log.param" if run.description.scales else f"{run.root}.ranges"
    if not 0 < high - low < np.inf:
        raise PipelineError(f"{where} gives no two limits for {name}, so its prior has no volume; add them")
    slack = 1e-4 * (high - low)  # chains are rounded
    if run.columns[name].min() < low - slack or run.columns[name].max() > high + slack:
        raise PipelineError(f"{name} has samples beyond its limits in {where}; give the limits of this run")
    return float(np.log(high - low))


def _check_consistent(sample: Sample, root: Path, meaning: str) -> None:
    """Refuse samples that cannot have been drawn from the density that is stated beside them."""
    if not np.isfinite(sample.points).all():
        raise PipelineError(f"the chains {root} hold values that are not finite; save them again")
    if not np.ptp(sample.log_posterior):
        raise PipelineError(
            f"the second column of the chains {root} is constant; save them with their likelihoods"
        )
    if not np.ptp(sample.points, axis=0).all():
        raise PipelineError(
            f"a sampled parameter never moves in the chains {root}; fix it or mark it as derived"
        )
    weight = sample.weight / sample.weight.sum()
    if 1 / np.square(weight).sum() < 20 * sample.points.shape[1]:
        return  # too few to tell, and too few for any estimator
    centred = sample.points - weight @ sample.points
    scaled = centred / np.sqrt(weight @ centred**2)
    variances, directions = np.linalg.eigh(scaled.T * weight @ scaled)
    if variances[0] < 1e-10:
        raise PipelineError(
            f"a column of the chains {root} follows from the others; end its name in * in .paramnames"
        )
    gaussian = np.sum((scaled @ directions) ** 2 / variances, axis=1) / 2
    (own, cross), (_, stated) = np.cov(gaussian, -sample.log_posterior, aweights=weight)
    if cross > STEEPEST * own and cross**2 > 0.7 * own * stated:
        raise PipelineError(
            f"the second column of the chains {root} varies {cross / own:.1f} times as much as "
            f"{MEANINGS[meaning]} would over these samples; give --column chi2 if it is -2 ln L, and check "
            "that the chains are not tempered"
        )
