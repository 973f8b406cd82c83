"""The op table: each primitive once, with its NumPy form, its type and its derivatives."""
