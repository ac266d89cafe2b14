"""Priors on one parameter, and the text in which a user states them."""

from pipelines.priors.distributions import Dependent, Fixed, LogUniform, Normal, Prior, Uniform
from pipelines.priors.text import as_prior, parse_assignment, parse_number, parse_prior

__all__ = [
    "Dependent",
    "Fixed",
    "LogUniform",
    "Normal",
    "Prior",
    "Uniform",
    "as_prior",
    "parse_assignment",
    "parse_number",
    "parse_prior",
]
