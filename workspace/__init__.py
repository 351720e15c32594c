"""A user's work: versions of a model, recipes that repeat them, their store, and running jobs."""
