"""Plumbing that every layer may use. It knows nothing of graphs or mixtures."""
