"""The parts of the Streams page."""
