"""Makes one graph of a model, a loss and the gradients of that loss."""
