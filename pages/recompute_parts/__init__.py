"""The parts of the Recompute page."""
