"""A partition in words and pictures."""
