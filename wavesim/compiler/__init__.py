"""From a graph to a plan of fused kernels, for any target.

The passes, in order: `simplify` (with `sparse`, `points` and `sweep`), `prune`, `fusion`,
`lowering` (with `terms`) and `tiling` (with `columns`).
"""
