"""Transforms fitted to the training rows: scaling and kernel mappings."""
