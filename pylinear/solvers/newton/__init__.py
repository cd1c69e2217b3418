"""Newton's method, for an L2 penalty. It runs wherever the rows are."""
