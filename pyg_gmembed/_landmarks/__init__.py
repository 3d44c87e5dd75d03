"""Landmarks: their choice, the table of distances to them, and the bounds that follow."""
