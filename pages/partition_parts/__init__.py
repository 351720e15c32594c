"""The parts of the Partition page."""
