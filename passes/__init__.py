"""Passes return a new model and a report, and leave their argument as it was."""
