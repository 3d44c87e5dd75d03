"""Learn the edit distance of some molecules, and draw the nearest ones to an unseen query."""

import argparse

import networkx as nx
from matplotlib import pyplot as plt
from torch_geometric.datasets import TUDataset
from torch_geometric.utils import to_networkx

import pyg_gmembed as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--dataset", default="MUTAG", help="a TU dataset with node labels")
parser.add_argument("--root", default="data")
parser.add_argument("--steps", type=int)
parser.add_argument("--output", default="molecules.png")
args = parser.parse_args()

dataset = TUDataset(f"{args.root}/TU", args.dataset)
query, library = dataset[0], dataset[1:]
emb = gm.fit_graphs(library, steps=args.steps)
print(f"held-out RMSE {emb.evaluate()['rmse']:.2f} edits")

edits, index = emb.nearest(query, k=4)
estimates = emb.distance(query, library[index])
print("edits", *edits.tolist())

titles = [f"{d:.0f} edits (estimate {e:.1f})" for d, e in zip(edits, estimates, strict=True)]
figure, axes = plt.subplots(1, 5, figsize=(12, 2.8), layout="constrained")
for ax, molecule, title in zip(axes, [query, *library[index]], ["query", *titles], strict=True):
    colours = plt.colormaps["tab10"](molecule.x.argmax(1).numpy() % 10)  # one for each element
    graph = to_networkx(molecule, to_undirected=True)
    nx.draw_kamada_kawai(graph, ax=ax, node_color=colours, node_size=70, edge_color="0.5")
    ax.set(title=title, aspect="equal")
figure.savefig(args.output)
