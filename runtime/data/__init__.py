"""Real samples for a model, read from the forms in which people keep them."""
