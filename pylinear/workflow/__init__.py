"""From a data set and settings to a model, a score or predictions."""
