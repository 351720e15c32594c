"""The graph canvas: a model becomes boxes and wires, then a layout, then a scene to draw."""
