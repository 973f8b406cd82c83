"""Tensors, the graph, and the one `apply` through which every op runs."""
