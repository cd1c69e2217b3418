"""Proximal Newton's method, for a penalty with an L1 norm."""
