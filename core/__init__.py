"""The model, its editor, its files and its shapes: what every other layer builds on."""
