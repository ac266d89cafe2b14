"""Oscillations over the ranges of Planck 2018 X, which need the fine grid of k."""

import numpy as np
import pytest

from pipelines.evidence import evidence
from pipelines.likelihoods import joint
from pipelines.runtime.errors import PipelineError


@pytest.mark.parametrize(
    ("formula", "wave"),
    [
        ("1 + 0.02*cos(75*k/0.05)", lambda k: np.cos(75 * k / 0.05)),
        ("1 + 0.02*cos(126*log(k/0.05))", lambda k: np.cos(126 * np.log(k / 0.05))),
    ],
)
def test_the_bayes_factor_is_the_mean_likelihood_ratio_over_the_smooth_posterior(formula, wave):
    try:
        result = evidence("LCDM", "planck18", modulation=formula, against="LCDM")
    except PipelineError as refusal:
        pytest.fail(str(refusal))
    smooth, like = evidence("LCDM", "planck18", against=None).posterior, joint("planck18")
    points = {name: smooth[name] for name in (*like.emulator.inputs, *like.priors)}
    ratio = np.exp(like.loglike(points, lambda k: 1 + 0.02 * wave(k)) - like.loglike(points))
    assert result.log_bayes == pytest.approx(np.log(smooth["weight"] @ ratio), abs=0.06)
