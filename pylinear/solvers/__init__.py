"""Methods of minimisation. `plan` chooses among them, and `solve` runs the plan."""
