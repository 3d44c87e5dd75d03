"""Reading graphs and distance matrices from the files that people have."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

__all__ = ["Graph", "ReadError", "ReadWarning", "read_graph", "read_matrix"]
