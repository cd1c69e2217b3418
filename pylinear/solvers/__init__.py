"""Methods of minimisation. `solver.Solver` runs the one that `choice` picks."""
