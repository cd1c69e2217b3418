"""Typed Python that Cython compiles.

A loop makes one pass over the arrays that it is given, without the GIL and without bounds checks.
Validation, allocation, convergence and threads are its caller's job.
"""
