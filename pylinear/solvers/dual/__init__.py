"""Methods that work on the dual problem, with all duals in memory."""
