"""Turns a function that is written in NumPy into the core's expression graph.

The function is called once, with a Symbol in place of each array. Each operation on one adds nodes.
"""
