"""What every pass is: frozen options, a `run` and a `check`. `passes.driver` does the rest.

docs/architecture.md walks through writing one.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

from graphwright.analysis.sized import RunPolicy, SizedModel
from graphwright.core.errors import CheckError, InputError
from graphwright.core.history import History
from graphwright.core.io.save import ExternalData
from graphwright.core.model import Model
from graphwright.core.targets.load import names_operator_file, names_target_file, preset_paths
from graphwright.passes.options import Options, always, option
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.sizes import Dims, Shapes, parse_dim, parse_shape
from graphwright.runtime.inputs.supplied import Inputs

FilePath = str | os.PathLike[str]
R = TypeVar("R", bound="Result")

NOT_RUN = Verification("not verified", "verification was turned off")
NOT_COMPARED = Verification("not verified", "it is not meant to equal the original")


@dataclass(frozen=True)
class Verdict:
    """How far a result can be trusted, in the same terms for every pass."""

    status: Literal["verified", "checked", "not verified", "missed", "wrong"]
    """A "verified" model gave the results of its original. A "checked" one is not meant to, and
    passed the pass's own test instead. A "missed" one is sound, but short of its target."""
    summary: str

    @classmethod
    def of(cls, verification: Verification) -> "Verdict":
        if verification.status == "different":
            return cls("wrong", f"the result differs from the original: {verification.reason}")
        return cls("verified" if verification.equal else "not verified", verification.summary)

    @property
    def has_passed(self) -> bool:
        return self.status in ("verified", "checked")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What a pass returns. A pass that has more to report extends it."""

    model: Model
    history: History
    """The steps from the model that the pass was given to `model`."""
    verification: Verification = NOT_RUN
    notes: Sequence[str] = ()
    """What a user should know before relying on it."""

    @property
    def original(self) -> Model:
        return self.history.original

    @property
    def nodes_before(self) -> int:
        return self.original.node_count

    @property
    def nodes_after(self) -> int:
        return self.model.node_count

    @property
    def verdict(self) -> Verdict:
        return Verdict.of(self.verification)

    @property
    def verified(self) -> bool:
        return self.verification.equal

    def __repr__(self) -> str:
        change = f"{self.nodes_before} to {self.nodes_after} nodes in {len(self.history)} steps"
        return f"<{type(self).__name__} from {change}, {self.verdict.status}>"

    def to_json(self) -> dict[str, Any]:
        return {
            "nodes_before": self.nodes_before,
            "nodes_after": self.nodes_after,
            "verdict": {"status": self.verdict.status, "summary": self.verdict.summary},
            "verified": self.verified,
            "verification": self.verification.to_json(),
            "notes": list(self.notes),
            "steps": self.history.to_json(),
        }


class WithdrawnError(CheckError):
    """A check takes its result back, and offers a more careful one. It must not do so forever."""

    result: Result


def target_option() -> Any:
    presets = ", ".join(preset_paths())
    about = f"The device: {presets}, or a .toml file of your own."
    return option(None, about, metavar="T", reads=names_target_file)


def operators_option(meaning: str) -> Any:
    about = f"{meaning}, as Add,Relu or a file that lists them."
    return option(None, about, metavar="OPS", is_repeated=True, reads=names_operator_file)


@dataclass(frozen=True, kw_only=True)
class SizeOptions(Options):
    """The sizes and inputs at which a model is run or measured."""

    dims: Dims = option(
        None, "Give a symbolic dimension a size.", flag="--dim", metavar="NAME=N", parse=parse_dim
    )
    shapes: Shapes = option(
        None,
        "Give an input its whole shape.",
        flag="--shape",
        metavar="INPUT=N,N,…",
        parse=parse_shape,
    )
    inputs: Inputs = option(
        (), "Real inputs, by name. Repeat it for several sets.", metavar="X.npz", reads=always
    )

    @property
    def sizes(self) -> dict[str, Any]:
        """The three as keywords."""
        return {"dims": self.dims, "shapes": self.shapes, "inputs": self.inputs}

    def sized(self, model: Model, run: RunPolicy = "if needed") -> SizedModel:
        return SizedModel(model, self.dims, self.shapes, self.inputs, run=run)


@dataclass(frozen=True, kw_only=True)
class Pass(SizeOptions, ABC, Generic[R]):
    """A change to a model. The docstring of a subclass is the help of its command and function."""

    verify: bool = option(True, "Check the result before writing it (the default).")
    require_verified: bool = option(False, "Fail if the result cannot be checked.")
    external_data: ExternalData = option(
        "auto", "Whether weights go in a file of their own; auto keeps the input's form."
    )
    report: FilePath | None = option(
        None, "Also write a self-contained report.", metavar="R.html", writes=True
    )

    keeps_results: ClassVar[bool] = True
    """Whether the new model is meant to compute what the old one does."""

    @property
    def changes_meaning(self) -> bool:
        """Whether the user has asked for other results, and not for the same in another form."""
        return False

    def validate(self) -> None:
        super().validate()
        if self.require_verified and not self.verify:
            raise InputError("--require-verified and --no-verify contradict each other")

    @abstractmethod
    def run(self, model: Model) -> R:
        """Make the new model through an `Editor`. Nothing is written."""

    def check(self, result: R, written: Model) -> R:
        """The result with its verdict. `written` is its model as the drafted file holds it."""
        return replace(result, verification=compare_models(result.original, written, **self.sizes))

    # Only a few passes need what follows.

    def analyze(self, model: Model) -> R | None:
        """What the pass finds without changing the model, if that is of use by itself."""
        return None

    def repeating(self, result: R) -> Self:
        """The options that give just this result again, if these leave something to chance."""
        return self

    def is_worth_writing(self, result: R) -> bool:
        return result.verdict.status != "missed"

    def further_files(self, result: R, output: FilePath | None) -> AbstractContextManager[R]:
        """Draft and check outputs other than the model, which get their names with it."""
        return nullcontext(result)


@dataclass(frozen=True, kw_only=True)
class Check(SizeOptions, ABC):
    """A step of a recipe that judges the model so far, and leaves it as it is."""

    @abstractmethod
    def judge(self, original: Model, model: Model) -> Result:
        """`original` is the model that the recipe started from."""


RecipeStep = Pass[Any] | Check
