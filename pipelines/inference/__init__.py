"""From a hypothesis and data to a result. `infer` is the one way to ln Z that every command takes."""

from pipelines.inference.evidence import infer
from pipelines.inference.reconstruction import power_law_posterior

__all__ = ["infer", "power_law_posterior"]
