"""Runs any pass: make the model, draft its file, check the draft, and only then rename it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

from graphwright.core.errors import CheckError, naming_system_failures
from graphwright.core.io.load import load
from graphwright.core.io.save import drafted, require_model_name
from graphwright.core.model import Model
from graphwright.passes.contract import FilePath, Pass, R, Verdict, WithdrawnError


def run_pass(step: Pass[R], model: Model) -> R:
    """The checked result, in memory."""
    step.validate()
    with drafted_pass(step, model, None) as result:
        return result


@contextmanager
def drafted_pass(step: Pass[R], model: Model, output: FilePath | None) -> Iterator[R]:
    """The checked result. Its files get their names if the block succeeds."""
    model.require_unchanged_files()
    if output is not None:
        require_model_name(output)  # Before the work, which may be long.
    with drafted_result(step, step.run(model), output) as result:
        yield result


def check_result(step: Pass[R], result: R) -> R:
    """The second half of `run_pass`, for a page that shows the result meanwhile."""
    with drafted_result(step, result, None) as checked:
        return checked


@contextmanager
def drafted_result(step: Pass[R], result: R, output: FilePath | None) -> Iterator[R]:
    if not step.is_worth_writing(result):
        yield result
        return
    drafts = None
    while drafts is None:
        try:
            drafts, result = _drafted_and_checked(step, result, output)
        except WithdrawnError as withdrawn:
            result = cast(R, withdrawn.result)
    with drafts, step.further_files(result, output) as result:
        yield result


def _drafted_and_checked(step: Pass[R], result: R, output: FilePath | None) -> tuple[ExitStack, R]:
    """What is checked is the drafted file, so the check covers the writing too."""
    with ExitStack() as drafts:
        written = result.model
        if output is not None:
            draft = drafts.enter_context(drafted(result.model, output, step.external_data))
            written = load(draft) if step.verify else written
        if step.verify:
            # Otherwise a full temporary folder would be blamed on the disk of the output.
            with naming_system_failures():
                result = step.check(result, written)
        require_accepted(result.verdict, step.require_verified, is_writing=output is not None)
        return drafts.pop_all(), result


def require_accepted(verdict: Verdict, must_be_verified: bool, *, is_writing: bool) -> None:
    ending = "; nothing was written" if is_writing else ""
    if verdict.status == "wrong":
        raise CheckError(verdict.summary + ending)
    if verdict.status == "not verified" and must_be_verified:
        raise CheckError(f"the result is {verdict.summary}{ending}")
