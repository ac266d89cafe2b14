"""Likelihoods that the user gives: a chain, a Gaussian, mock data, or a Python function."""
