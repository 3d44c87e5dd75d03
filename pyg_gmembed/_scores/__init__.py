"""Stands in until its last importers take the scores from `pyg_gmembed.metrics`."""
