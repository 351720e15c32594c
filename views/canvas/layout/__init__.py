"""A layered layout that takes about linear time.

Boxes get `rows`, are strung into straight vertical `chains`, the chains get an `order` from left
to right and then `columns`; `place` turns all that into pixels, and `sheets` wraps a long result.
"""
