"""Trades compute for memory: frees a tensor early, and makes it again when it is needed."""
