"""Carrying an embedding over to a changed graph, and placing nodes that training never saw."""
