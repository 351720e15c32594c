"""`graphwright.verify`."""

from collections.abc import Mapping, Sequence

from graphwright.core.io.load import Source, load
from graphwright.passes.verify import Verify
from graphwright.runtime.compare.models import Verification
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.session import TIME_LIMIT


def verify(
    a: Source,
    b: Source,
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    inputs: Inputs = (),
    exact: bool = False,
    time_limit: float = TIME_LIMIT,
) -> Verification:
    """Run two models on the same inputs, and say whether `b` can stand in for `a`.

    Without `inputs`, several sets are generated to suit `a`. With `exact`, not even rounding may
    differ. `time_limit` is in seconds, for one run. A difference is a result, not an exception.
    """
    check = Verify(dims=dims, shapes=shapes, inputs=inputs, exact=exact, time_limit=time_limit)
    check.validate()
    return check.compare(load(a), load(b))
