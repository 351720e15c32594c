"""The panels of the Open page."""
