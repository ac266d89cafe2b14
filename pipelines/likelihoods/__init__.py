"""Likelihoods of CMB and BAO data, all batched: of spectra (`load`), and of parameters (`joint`)."""

from pipelines.likelihoods.likelihood import Likelihood, load, load_integrated, load_smooth
from pipelines.likelihoods.parameters import Joint, joint
from pipelines.likelihoods.registry import DataSet, register, register_sum
from pipelines.likelihoods.user.function import register_function

__all__ = [
    "DataSet",
    "Joint",
    "Likelihood",
    "joint",
    "load",
    "load_integrated",
    "load_smooth",
    "register",
    "register_function",
    "register_sum",
]
