"""From a table of edges to a graph, by one set of rules for files and DataFrames."""
