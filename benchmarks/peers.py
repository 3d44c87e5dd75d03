"""Other ways to get 128 features for each node of a simple, undirected ``Data``."""

import numpy as np
import torch
from gensim.models import Word2Vec
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.special import iv
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

DIM = 128


def adjacency(data):
    ends = data.edge_index.int().numpy()
    return csr_array((np.ones(ends.shape[1], np.float32), tuple(ends)), (data.num_nodes,) * 2)


def deepwalk(data, seed=0):
    """gensim's skip-gram on 10 walks of 80 nodes, with a window of 10 and one epoch."""
    matrix, rng = adjacency(data), np.random.default_rng(seed)
    degree = np.diff(matrix.indptr)
    walks = [np.concatenate([rng.permutation(np.flatnonzero(degree)) for _ in range(10)])]
    for _ in range(79):
        walks.append(matrix.indices[matrix.indptr[walks[-1]] + rng.integers(degree[walks[-1]])])
    sentences = np.stack(walks, 1).tolist()
    settings = {"vector_size": DIM, "window": 10, "epochs": 1, "min_count": 0, "seed": seed}
    vectors = Word2Vec(sentences, sg=1, workers=torch.get_num_threads(), **settings).wv
    x = np.zeros((len(degree), DIM), np.float32)
    x[vectors.index_to_key] = vectors.vectors
    return x


def prone(data, seed=0, terms=10, mu=0.2, theta=0.5):
    """Zhang et al. (2019): a sparse factorisation, then a Chebyshev band-pass filter."""
    matrix = adjacency(data)
    walk = normalize(matrix, "l1")
    negative = walk.sum(0) ** 0.75
    proximity = walk.copy()
    proximity.data = np.log(walk.data * negative.sum() / negative[walk.indices])
    left, values, _ = randomized_svd(proximity, DIM, n_iter=5, random_state=seed)
    x = normalize(left * np.sqrt(values))

    identity = eye_array(data.num_nodes, dtype=np.float32, format="csr")
    shifted = (1 - mu) * identity - normalize(matrix + identity, "l1")
    before, term = x, shifted @ (shifted @ x) / 2 - x
    filtered = float(iv(0, theta)) * before - 2 * float(iv(1, theta)) * term
    for k in range(2, terms):
        before, term = term, shifted @ (shifted @ term) - 2 * term - before
        filtered += (-1) ** k * 2 * float(iv(k, theta)) * term
    left, values, _ = np.linalg.svd((matrix + identity) @ (x - filtered), full_matrices=False)
    return normalize(left * np.sqrt(values))


def fastrp(data, seed=0, weights=(0, 0, 1, 4), beta=-0.5):
    """Chen et al. (2019): very sparse random projections of the walk's first powers."""
    matrix, rng = adjacency(data), np.random.default_rng(seed)
    walk = normalize(matrix, "l1")
    x = rng.choice(np.float32([-1, 0, 0, 0, 0, 1]), (data.num_nodes, DIM))
    x *= matrix.sum(1).clip(1)[:, None] ** beta
    total = 0
    for weight in weights:
        x = walk @ x
        total = total + weight * normalize(x)
    return total


def attributes_alone(data, seed=0):
    """TF-IDF of counts, or standardised columns of a few other numbers, reduced by PCA."""
    x = data.x.numpy()
    if x.shape[1] <= DIM:
        return (x - x.mean(0)) / x.std(0).clip(1e-12)
    words = TfidfTransformer().fit_transform(csr_array(x))
    return PCA(DIM, random_state=seed).fit_transform(words)


def diffused_attributes(data, seed=0, hops=10, kept=0.1):
    """Those, after personalised PageRank as in APPNP (Gasteiger et al. 2019)."""
    matrix = adjacency(data) + eye_array(data.num_nodes, dtype=np.float32)
    scale = diags_array(matrix.sum(1) ** -0.5)
    walk = scale @ matrix @ scale
    x = start = attributes_alone(data, seed)
    for _ in range(hops):
        x = (1 - kept) * (walk @ x) + kept * start
    return x
