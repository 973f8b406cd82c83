"""From a graph to a plan of fused kernels, for any target.

The passes, in order: `simplify` (with `sparse` and `sweep`), `prune`, `fusion`, `kernel`.
"""

from wavesim.compiler.explain import explain

__all__ = ["explain"]
