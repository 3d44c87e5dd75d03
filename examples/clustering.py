"""Cluster a real graph by k-means under MW2, and draw the clusters' barycentres."""

import argparse

import networkx as nx
from matplotlib import pyplot as plt

import pyg_gmembed as gm
from pyg_gmembed.mixture import kmeans

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--clusters", type=int, default=2)
parser.add_argument("--steps", type=int)
parser.add_argument("--output", default="clustering.png")
args = parser.parse_args()

club = nx.karate_club_graph()  # Zachary (1977): a club that split in two
centres, label = kmeans(gm.fit(club, steps=args.steps).points, args.clusters)
for k in range(args.clusters):
    sides = [club.nodes[node]["club"] for node in club if label[node] == k]
    print(f"cluster {k}:", {side: sides.count(side) for side in sorted(set(sides))})

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
nx.draw_kamada_kawai(club, ax=left, node_color=label.numpy(), node_size=80, edge_color="0.7")
gm.plot.densities(centres, ax=right).set(ylabel="cluster")
figure.savefig(args.output)
