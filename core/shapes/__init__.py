"""What can be proved of each tensor without running the model: type, shape, and small values."""
