"""One call from a graph to an embedding, and what to do with the result."""

from pyg_gmembed.embedding._embedding import Embedding, load
from pyg_gmembed.embedding._fit import fit
from pyg_gmembed.embedding._transform import AddMixtureEmbedding

__all__ = ["AddMixtureEmbedding", "Embedding", "fit", "load"]
