"""Pictures of models and searches. They need matplotlib, the `plot` extra."""
