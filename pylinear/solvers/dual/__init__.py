"""Methods that work on the dual problem of one target, with the rows in memory."""
