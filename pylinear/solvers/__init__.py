"""Methods of minimisation. `choice.Solver` picks one from the problem and the shape of the data."""
