"""`graphwright.verify`."""

from collections.abc import Mapping, Sequence

from graphwright.core.errors import InputError
from graphwright.core.io.load import Source, load
from graphwright.runtime.compare.models import Verification, compare_models
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.session import TIME_LIMIT

_MOST_SECONDS = 86_400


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
    if not 0 < time_limit <= _MOST_SECONDS:
        raise InputError(f"the time limit must be above 0 and at most {_MOST_SECONDS:,} seconds")
    return compare_models(
        load(a),
        load(b),
        dims=dims,
        shapes=shapes,
        inputs=inputs,
        exact=exact,
        time_limit=time_limit,
    )
