"""Results: what an evidence calculation found, and the HDF5 file that keeps it."""

from pipelines.results.budget import Budget
from pipelines.results.record import Record, Reference
from pipelines.results.result import Result, load
from pipelines.results.statistics import information, jeffreys, quantiles
from pipelines.results.storage import FORMAT_VERSION, save

__all__ = [
    "FORMAT_VERSION",
    "Budget",
    "Record",
    "Reference",
    "Result",
    "information",
    "jeffreys",
    "load",
    "quantiles",
    "save",
]
