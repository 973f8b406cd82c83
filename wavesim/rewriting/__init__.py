"""Rewriting Python source, so that its control flow can depend on tensors in compiled code.

Each branch and loop body becomes a nested function that a hook runs. On plain values a hook does
what Python would. The hooks are in `tracing`.
"""

from wavesim.rewriting.functions import REPLACEMENTS, hook, is_library, nested_code, with_loops

__all__ = ["REPLACEMENTS", "hook", "is_library", "nested_code", "with_loops"]
