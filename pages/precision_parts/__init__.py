"""The parts of the Precision page."""
