"""The one way in which a command writes a model: draft it, run the draft, and rename it."""

import os
from collections.abc import Callable
from contextlib import nullcontext

from graphwright.core.errors import CheckError, InputError, naming_system_failures
from graphwright.core.io.load import load
from graphwright.core.io.save import ExternalData, drafted
from graphwright.core.model import Model
from graphwright.runtime.compare.models import Verification, compare_models
from graphwright.runtime.inputs.sizes import Dims, Shapes
from graphwright.runtime.inputs.supplied import Inputs


class MismatchError(CheckError):
    """The result differs from the original, or had to be verified and could not be."""

    verification: Verification


def write_verified(
    original: Model,
    result: Model,
    output: str | os.PathLike[str] | None,
    *,
    verify: bool = True,
    require_verified: bool = False,
    external_data: ExternalData = "auto",
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    exact: bool = False,
    explain: Callable[[Verification], str] | None = None,
    compare: Callable[..., Verification] = compare_models,
    before_renaming: Callable[[Verification], None] | None = None,
) -> Verification:
    """Write `result` to `output`, if there is one, unless it differs from `original`.

    What is run is the drafted file, so the check covers the writing too. On a mismatch, `explain`
    may name the cause in a clause. It and `before_renaming` are called while the original's files
    are still in place.
    """
    if require_verified and not verify:
        raise InputError("--require-verified and --no-verify contradict each other")

    # Otherwise a full temporary folder would be blamed on the disk of the output.
    @naming_system_failures()
    def check(candidate: Model) -> Verification:
        found = compare(original, candidate, dims=dims, shapes=shapes, inputs=inputs, exact=exact)
        if found.status == "different":
            cause = explain(found) if explain else ""
            message = f"the result differs from the original: {found.reason}"
            raise _refusal(found, [message, cause, "nothing was written" if output else ""])
        if require_verified and not found.equal:
            message = f"the result is {found.summary}"
            raise _refusal(found, [message, "nothing was written" if output else ""])
        return found

    skipped = Verification("not verified", "verification was turned off")
    with nullcontext() if output is None else drafted(result, output, external_data) as draft:
        verification = check(load(draft) if draft else result) if verify else skipped
        if before_renaming:
            before_renaming(verification)
    return verification


def _refusal(verification: Verification, clauses: list[str]) -> MismatchError:
    error = MismatchError("; ".join(filter(None, clauses)))
    error.verification = verification
    return error
