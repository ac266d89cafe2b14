"""The likelihood of (n_s, alpha_s, r), with A_s, cosmology and nuisance integrated out once."""

from pipelines.marginal.store import marginal, usable_marginal
from pipelines.marginal.table import SHAPE, Marginal

__all__ = ["SHAPE", "Marginal", "marginal", "usable_marginal"]
