"""Compiled routines on plain arrays. They check no bounds: their callers validate first."""
