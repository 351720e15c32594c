"""The parts of the Depth page."""
