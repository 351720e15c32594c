"""The graph canvas.

A graph becomes boxes and wires (`wiring`), which get places (`layout`) and make a `scene`. An
`overlay` becomes `paint` for that scene. The browser (`web/`) and `svg` both draw the two.
"""
