"""Compiled functions in files: a graph and its values, with no source and no pickle."""

from wavesim.portable.functions import LoadedFunction, load_function, save_function

__all__ = ["LoadedFunction", "load_function", "save_function"]
