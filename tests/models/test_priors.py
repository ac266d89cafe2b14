import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import integrate, stats

from pipelines.priors import (
    Dependent,
    Fixed,
    LogUniform,
    Normal,
    Prior,
    Uniform,
    as_prior,
    parse_assignment,
    parse_prior,
)
from pipelines.runtime.errors import PipelineError

U = np.linspace(0.001, 0.999, 41)
numbers = st.floats(-1e12, 1e12)
positive = st.floats(1e-30, 1e30)


@st.composite
def priors(draw):
    kind = draw(st.sampled_from([Uniform, LogUniform, Normal, Fixed]))
    if kind is Fixed:
        return Fixed(draw(numbers))
    if kind is Normal:
        mean, sigma, below = draw(st.floats(-100, 100)), draw(st.floats(1e-3, 1e3)), draw(st.floats(-20, 20))
        cut = (mean + below * sigma, mean + (below + draw(st.floats(0.1, 10))) * sigma)
        return Normal(mean, sigma, *draw(st.sampled_from([(), cut])))
    lo, hi = sorted(draw(positive if kind is LogUniform else numbers) for _ in range(2))
    assume(hi - lo > 1e-6 * max(abs(lo), abs(hi), 1e-30))
    return kind(lo, hi)


@pytest.mark.parametrize(
    ("prior", "peer"),
    [
        (Uniform(-2, 5), stats.uniform(-2, 7)),
        (LogUniform(1e-3, 40), stats.loguniform(1e-3, 40)),
        (Normal(1, 0.2), stats.norm(1, 0.2)),
        (Normal(1, 0.2, 0.9, 2), stats.truncnorm(-0.5, 5, 1, 0.2)),
        (Normal(0, 1, 12, math.inf), stats.truncnorm(12, math.inf)),
        (Normal(0, 1, -math.inf, -12), stats.truncnorm(-math.inf, -12)),
    ],
    ids=lambda x: str(x) if isinstance(x, Prior) else "",
)
def test_distributions_are_scipys(prior, peer):
    x = peer.ppf(U)
    assert prior.transform(U) == pytest.approx(x, rel=1e-10)
    assert prior.cdf(x) == pytest.approx(U, rel=1e-9)
    beyond = np.concatenate([x, [-100, 100]])
    assert prior.log_density(beyond) == pytest.approx(peer.logpdf(beyond), rel=1e-10)


@pytest.mark.parametrize("kind", ["uniform", "loguniform"])
def test_dependent_prior_is_normalised_at_each_value(kind):
    prior = parse_prior(f"{kind}(1, a^2)")
    for a in (1.5, 7.0):
        at = {"a": np.array(a)}
        assert integrate.quad(lambda x, at=at: np.exp(prior.log_density(x, at)), 1, a**2)[0] == pytest.approx(
            1
        )
        assert prior.transform(U, at) == pytest.approx(parse_prior(f"{kind}(1, {a**2})").transform(U))
        assert prior.cdf(prior.transform(U, at), at) == pytest.approx(U)


def test_dependent_prior_without_a_range_gives_nan():
    values = parse_prior("loguniform(a, 2)").transform(np.full(4, 0.5), {"a": np.array([0.5, 3, -1, np.nan])})
    assert values[0] == pytest.approx(1)
    assert np.isnan(values[1:]).all()


@given(priors())
def test_text_reads_back_as_the_same_prior(prior):
    assert parse_prior(str(prior)) == prior


@given(priors())
def test_quantiles_rise_and_stay_within_the_support(prior):
    x = prior.transform(np.concatenate([[0], U, [1]]))
    assert np.isfinite(x).all()
    assert (np.diff(x) >= 0).all()
    assert prior.support[0] <= x[0] <= x[-1] <= prior.support[1]
    if prior.free:
        assert prior.cdf(x[1:-1]) == pytest.approx(U, abs=1e-6)


@given(
    priors(), st.sampled_from(["", " ", "\t", " \r\n"]), st.sampled_from([str.upper, str.title, str.lower])
)
def test_case_and_spaces_do_not_matter(prior, space, case):
    text = case(str(prior)).replace(" ", "")
    for mark in "(,)":
        text = text.replace(mark, f"{space}{mark}{space}")
    assert parse_assignment(f"{space}f{space}={space}{text}{space}") == ("f", prior)


PIECES = [
    "uniform",
    "log",
    "normal",
    "nan",
    "inf",
    "pi",
    "a",
    "e",
    *"()[],.-+*/^= 0129",
    "1e400",
    "\x00",
    "²",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20))
def test_any_text_is_a_prior_or_a_clear_error(text):
    try:
        prior = parse_prior(text)
    except PipelineError as error:
        assert "\n" not in str(error)
    else:
        assert parse_prior(str(prior)) == prior


@pytest.mark.parametrize(
    ("text", "prior"),
    [
        ("log-uniform(10^-2, 10**2)", LogUniform(0.01, 100)),
        ("Log_Uniform[1e-2, 100]", LogUniform(0.01, 100)),
        ("uniform(\N{MINUS SIGN}1/3, 1)", Uniform(-1 / 3, 1)),
        ("uniform(0, 2*pi)", Uniform(0, 2 * math.pi)),
        ("gaussian(0.054, .007)", Normal(0.054, 0.007)),
        ("normal(0, 1, 0, inf)", Normal(0, 1, 0, math.inf)),
        ("1/3", Fixed(1 / 3)),
        ("sqrt(4)", Fixed(2)),
        ("fixed(2)", Fixed(2)),
        ("1-1e-3", Fixed(0.999)),
        ("normal(mean=1, sigma = 2)", Normal(1, 2)),
        ("2*beta", Dependent("fixed", "2*beta", "2*beta")),
        ("uniform(0, max(a, b))", Dependent("uniform", 0, "max(a, b)")),
    ],
)
def test_spellings(text, prior):
    assert parse_prior(text) == prior


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("f=uniform(3, 1)", "reversed"),
        ("f=loguniform(10, 1)", "reversed"),
        ("f=uniform(1, 1)", "no width"),
        ("f=uniform(nan, 1)", "finite bounds"),
        ("f=loguniform(1, NaN)", "finite bounds"),
        ("f=uniform(0, inf)", "finite bounds"),
        ("f=loguniform(0, 1)", "positive bounds"),
        ("f=loguniform(-3, 2)", "not their logarithms"),
        ("f=loguniform(-3, a)", "positive bounds"),
        ("f=normal(1, 0)", "positive standard deviation"),
        ("f=normal(0, 1, 50, 60)", "no weight"),
        ("f=normal(a, 1)", "not a number"),
        ("f=nan", "finite number"),
        ("f=1/0", "finite number"),
        ("f=uniform(0,5, 1,5)", "decimal mark"),
        ("f=unifrom(1, 2)", "did you mean uniform"),
        ("f=normal(sigma=0.1, mean=5)", "in the place of mean"),
        ("f=uniform(loc=1, scale=2)", "in the place of lo"),
        ("f=g=3", "to the right of '='"),
        ("f=0.1+-0.01", "a value with its error"),
        ("w=0-0.3", "a range or a difference"),
        ("N_star=50\N{EN DASH}60", r"uniform\(50, 60\)"),
        ("f=[1, 2]", "A prior is uniform"),
        ("f=0,5", "A prior is uniform"),
        ("f=uniform(1, 2", "A prior is uniform"),
        ("f=__import__('os').getcwd()", "Cannot read"),
        ("uniform(1, 2)", "name=prior"),
        ("f=", "name=prior"),
        ("f=" + "1+" * 10**6, "shorten it"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(PipelineError, match=cause):
        parse_assignment(text)


@pytest.mark.parametrize("value", [(1, 2), [1, 2], True, None])
def test_a_pair_of_bounds_does_not_say_which_distribution(value):
    with pytest.raises(PipelineError, match="prior on f.*which distribution"):
        as_prior("f", value)
