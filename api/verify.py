"""`graphwright.verify`."""

from typing import Any

from graphwright.api.passes import declare_options
from graphwright.core.io.load import Source, load
from graphwright.passes.verify import Verify
from graphwright.passes.verify_result import Comparison


def verify(a: Source, b: Source | None = None, **options: Any) -> Comparison:
    """Run two models on the same inputs, and say whether `b` can stand in for `a`.

    Without `inputs` or `data`, several sets are generated to suit `a`. With a `provider` and no
    `b`, the one model runs there and on the CPU. A difference is a result, not an exception.
    """
    check = Verify(**options)
    check.validate()
    return check.compare(load(a), None if b is None else load(b))


declare_options(verify, Verify)
