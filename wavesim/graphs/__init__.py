"""Graphs as things of their own: built first and run later, or listed."""
