"""PyG's graphs as plain arrays, and features back onto them."""

LENGTH_ATTR = "edge_length"
WEIGHT_ATTR = "edge_weight"
