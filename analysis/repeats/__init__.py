"""Repeated blocks, found from operators and wiring alone.

The `flow` of data is cut into paths. Where a path's operators repeat (`runs`), the nodes between
two repetitions are a `template`, which is then matched all over the graph (`find`). `check`
restates the definition in `blocks`, and `names` gives the labels.
"""
