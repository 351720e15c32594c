"""Exports a partition: as local functions in one model, or as a model for each piece."""
