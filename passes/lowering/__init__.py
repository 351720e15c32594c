"""Lowers a model's opset: `steps` drives it, and the other modules each treat one kind of node."""
