"""Ops that hold graphs of their own: calls, branches and loops, with their derivatives."""
