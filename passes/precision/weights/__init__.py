"""Weights alone, as 4- or 8-bit integers in blocks. Activations stay float in the file.

`matrices` sees each stored weight as a matrix, and `inputs` collects what its layers read.
`rounding` turns it into integers, `packing` lays those out in tensors, and `forms` makes the
layers read them. `sensitivity` measures what each rounding costs, `allocation` orders the weights
by what a further byte buys, and `search` finds how far along that order to go.
"""
