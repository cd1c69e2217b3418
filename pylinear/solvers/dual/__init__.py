"""Methods that work on the dual problem of one target, whose duals are all in memory."""
