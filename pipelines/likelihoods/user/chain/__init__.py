"""Chains that Cobaya, GetDist, CosmoMC, MontePython, PolyChord or MultiNest saved.

GetDist's own loader is not used: it builds arbitrary Python objects from a chain's YAML file, and
unpickles a cache.
"""

from pipelines.likelihoods.user.chain.description import Description
from pipelines.likelihoods.user.chain.reading import BURN, Chains, read

__all__ = ["BURN", "Chains", "Description", "read"]
