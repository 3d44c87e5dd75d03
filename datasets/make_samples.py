"""Write the sample graphs beside this file, from the package's own generators."""

from pathlib import Path

from pyg_gmembed.datasets import RandomTree, SphereGraph

here = Path(__file__).parent

tree = RandomTree(300, seed=1)[0]
lines = [f"{u} {v}\n" for u, v in tree.edge_index.T.tolist() if u < v]
(here / "tree.edges").write_text("".join(lines))

globe = SphereGraph(300, num_neighbors=5)[0]
edges = zip(*globe.edge_index.tolist(), (6371 * globe.edge_length).tolist(), strict=True)
lines = [f"p{u},p{v},{km:.0f}\n" for u, v, km in edges if u < v]
(here / "globe.csv").write_text("from,to,distance\n" + "".join(lines))
