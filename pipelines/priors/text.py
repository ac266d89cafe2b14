"""Reading priors from the text that a user types."""

import functools
import re
from numbers import Real

from pipelines.priors.distributions import Dependent, Fixed, LogUniform, Normal, Prior, Uniform
from pipelines.runtime.errors import PipelineError, unknown_name
from pyaspic import InputError
from pyaspic.formula import parse

MAX_LENGTH = 2000

_FORMS = "uniform(lo, hi), loguniform(lo, hi), normal(mean, sigma), normal(mean, sigma, lo, hi) or a number"
_KINDS = {
    "uniform": "uniform",
    "flat": "uniform",
    "loguniform": "loguniform",
    "normal": "normal",
    "gaussian": "normal",
    "fixed": "fixed",
}
_COUNTS = {"uniform": (2,), "loguniform": (2,), "normal": (2, 4), "fixed": (1,)}
_CALL = re.compile(r"([A-Za-z][A-Za-z0-9_ -]*)(?:\((.*)\)|\[(.*)\])")
# The names that an argument may be given, by the kind of prior and its place.
_LOWER, _UPPER = ("lo", "low", "lower", "min"), ("hi", "high", "upper", "max")
_KEYWORDS = {
    "uniform": (_LOWER, _UPPER),
    "loguniform": (_LOWER, _UPPER),
    "normal": (("mean", "mu"), ("sigma", "sd", "std"), _LOWER, _UPPER),
    "fixed": (("value",),),
}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"([-+]?{_NUMBER}) ?- ?({_NUMBER})")
_WITH_ERROR = re.compile(rf"[-+]?{_NUMBER} ?\+ ?- ?{_NUMBER}")
# A minus sign pasted from a paper.
_DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")


def _tidy(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise PipelineError(f"a prior may have {MAX_LENGTH} characters, and this has {len(text)}; shorten it")
    return " ".join(text.translate(_DASHES).split())


def split_arguments(text: str) -> list[str]:
    """Split `text` at the commas that no parenthesis encloses."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def parse_term(text: str) -> float | str:
    """Return the value of `text`, or `text` itself if it is a formula in other quantities."""
    text = _tidy(text)
    try:
        return float(text)
    except ValueError:
        pass
    if _WITH_ERROR.fullmatch(text):
        raise PipelineError(f"{text!r} may be a sum or a value with its error; write a - b or normal(a, b)")
    try:
        formula = parse(text, role="value")
    except InputError as error:
        raise PipelineError(str(error).removesuffix(".")) from error
    return formula.text if formula.names else float(formula.evaluate({}))


def parse_number(text: str) -> float:
    """Return the value of a number or of constant arithmetic, such as ``1/3``, ``10^2.5`` or ``-inf``."""
    value = parse_term(text)
    if isinstance(value, str):
        raise PipelineError(f"{text!r} is not a number; write one such as 0.5, 1e-3 or 2*pi")
    return value


def _value(text: str) -> Prior:
    if (ends := _RANGE.fullmatch(text)) and float(ends[1]) < float(ends[2]):
        raise PipelineError(
            f"{text!r} may be a range or a difference; write uniform({ends[1]}, {ends[2]}) or one number"
        )
    term = parse_term(text)
    return Dependent("fixed", term, term) if isinstance(term, str) else Fixed(term)


def _without_keyword(argument: str, keywords: tuple[str, ...]) -> str:
    name, equals, value = (part.strip() for part in argument.rpartition("="))
    if equals and name.lower() not in keywords:
        raise PipelineError(f"{argument!r} stands in the place of {keywords[0]}; write {_FORMS}")
    return value


def _distribution(kind: str, arguments: list[str], text: str) -> Prior:
    if len(arguments) not in _COUNTS[kind] or not all(arguments):
        raise PipelineError(
            f"{text!r} has the wrong number of values; write {_FORMS}, with a point as the decimal mark"
        )
    arguments = list(map(_without_keyword, arguments, _KEYWORDS[kind]))
    if kind == "fixed":
        return _value(arguments[0])
    if kind == "normal":
        return Normal(*map(parse_number, arguments))
    lo, hi = map(parse_term, arguments)
    if isinstance(lo, str) or isinstance(hi, str):
        return Dependent("uniform" if kind == "uniform" else "loguniform", lo, hi)
    return Uniform(lo, hi) if kind == "uniform" else LogUniform(lo, hi)


@functools.lru_cache(maxsize=1024)  # a ranking reads the same few texts for every row
def parse_prior(text: str) -> Prior:
    """Read a prior such as ``uniform(0, 1)``, ``loguniform(2, 10^2.5)``, ``normal(1, 0.1)`` or ``1/3``.

    A fixed value, and the bounds of a uniform or log-uniform prior, may be formulas in other quantities.

    Raises
    ------
    PipelineError
        If `text` is not a prior that can be normalised.
    """
    text = _tidy(text)
    call = _CALL.fullmatch(text)
    arguments = split_arguments(call[2] or call[3] or "") if call else []
    if call and (kind := _KINDS.get(re.sub(r"[ _-]", "", call[1]).lower())):
        return _distribution(kind, arguments, text)
    try:
        return _value(text)
    except PipelineError as error:
        if call and len(arguments) > 1:
            raise unknown_name("kind of prior", call[1].strip(), _COUNTS) from error
        raise PipelineError(f"{error}. A prior is {_FORMS}") from error


def as_prior(name: str, prior: object) -> Prior:
    """Return `prior`, which may be a `Prior`, its text or a number; an error says that it is `name`'s."""
    try:
        if isinstance(prior, Prior):
            return prior
        if isinstance(prior, str):
            return parse_prior(prior)
        if isinstance(prior, Real) and not isinstance(prior, bool):
            return parse_prior(str(prior))
        raise PipelineError(f"{prior!r} does not say which distribution is meant; write {_FORMS}")
    except PipelineError as error:
        raise PipelineError(f"prior on {name}: {error}") from error


def split_assignment(text: str) -> tuple[str, str]:
    """Return the name and the text of its prior, from ``name=prior``."""
    name, equals, prior = (part.strip() for part in _tidy(text).partition("="))
    name = "N_star" if re.fullmatch(r"N_?\{?(\*|\\ast|\\star)\}?", name) else name
    if not (equals and re.fullmatch(r"(?!\d)[\w\\][\w\\{}\[\] *]*", name) and prior):
        raise PipelineError(f"cannot read the prior {text!r}; write name=prior, as in 'f=loguniform(2, 316)'")
    return name, prior


def parse_assignment(text: str) -> tuple[str, Prior]:
    """Read ``name=prior``, as the option ``--prior`` takes it."""
    name, prior = split_assignment(text)
    return name, as_prior(name, prior)
