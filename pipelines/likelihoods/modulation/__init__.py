"""ln L of a primordial spectrum that is a power law with running times a modulation."""
