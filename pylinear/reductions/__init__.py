"""From labels and rows to subproblems, and from the subproblems' scores to an answer."""

# The score of a target that needs no model, as when a cell lacks its class. It is finite, so that
# it can be stored and printed, and beyond any score that is computed.
CERTAIN = 1e30
