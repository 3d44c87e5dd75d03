"""Triton kernels, and the code that launches them. Nothing imports this until a GPU is used."""
