"""Mixed precision: the fastest or smallest model within an error budget.

`scope` and `half` say which nodes may lose precision. `forms` makes each one's quantized form
once, as a piece, and `stitch` joins pieces into a candidate, which `evaluator` runs. `bisection`
and `ranking` choose the candidates, knowing nothing but their errors; `search` joins it all.

`weights` is a second search, which rounds weights alone. `searching` sets up either one.
"""
