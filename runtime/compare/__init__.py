"""Whether two models give the same results."""
