"""Measuring an embedding against its graph, in bounded memory."""
