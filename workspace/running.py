"""Runs one pass, or a whole recipe, with every file written at the very end or not at all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graphwright.core.errors import CheckError, InputError, blaming
from graphwright.core.io.load import TEXT_SUFFIXES, Source, load
from graphwright.core.io.save import DATA_SUFFIXES, require_model_name
from graphwright.core.io.staging import staged
from graphwright.core.model import Model
from graphwright.passes.contract import Check, FilePath, Pass, R, RecipeStep, Result
from graphwright.passes.driver import drafted_pass
from graphwright.passes.options import Option


@dataclass(frozen=True)
class ModelRun:
    """What a recipe did to one model."""

    name: str
    steps: tuple[tuple[RecipeStep, Result], ...]
    output: Path | None

    @property
    def model(self) -> Model:
        return self.steps[-1][1].model


@dataclass(frozen=True)
class RecipeResult:
    runs: tuple[ModelRun, ...]
    """One for each model, in the order given."""

    @property
    def model(self) -> Model:
        """What became of the first model."""
        return self.runs[0].model

    @property
    def steps(self) -> list[Result]:
        return [result for run in self.runs for _, result in run.steps]

    def to_json(self) -> dict[str, Any]:
        return {
            "steps": [
                {"model": run.name, "pass": step.command_name(), **result.to_json()}
                for run in self.runs
                for step, result in run.steps
            ],
            "outputs": [str(run.output) for run in self.runs if run.output],
        }


def run_step(step: Pass[R], source: Source, output: FilePath | None) -> R:
    """What a pass's own function and command do."""
    step.validate()
    model = load(source)
    _require_separate_report(step, source, model, output)
    found = step.analyze(model) if output is None else None
    drafting = step.further_files(found, None) if found else drafted_pass(step, model, output)
    with drafting as result, _drafted_report(step, result):
        return result


def run_recipe(
    steps: Sequence[RecipeStep], sources: Sequence[Source], output: FilePath | None
) -> RecipeResult:
    models = [load(source) for source in sources]
    outputs = _outputs(steps, models, output)
    runs = []
    with ExitStack() as drafts:
        for source, model, path in zip(sources, models, outputs, strict=True):
            own = steps if len(models) == 1 else [_kept_apart(step, model) for step in steps]
            for step in own:
                _require_separate_report(step, source, model, path)
            with blaming(model.name):
                runs.append(ModelRun(model.name, tuple(_chain(own, model, path, drafts)), path))
    return RecipeResult(tuple(runs))


def _chain(
    steps: Sequence[RecipeStep], original: Model, output: Path | None, drafts: ExitStack
) -> Iterator[tuple[RecipeStep, Result]]:
    passes = {number: step for number, step in enumerate(steps, 1) if isinstance(step, Pass)}
    forms = [step.external_data for step in passes.values() if step.external_data != "auto"]
    model = original
    for number, step in enumerate(steps, 1):
        with blaming(f"step {number} ({step.command_name()})"):
            if isinstance(step, Check):
                result = step.judge(original, model)
                has_failed = not result.verdict.has_passed
            else:
                # Only the last model is written, in the form that any step has asked for.
                written = replace(step, external_data=forms[-1]) if forms else step
                path = output if number == max(passes) else None
                result = drafts.enter_context(drafted_pass(written, model, path))
                drafts.enter_context(_drafted_report(step, result))
                has_failed = result.verdict.status == "missed"
            if has_failed:
                ending = "; nothing was written" if output else ""
                raise CheckError(result.verdict.summary + ending)
        model = result.model
        yield step, result


def _outputs(
    steps: Sequence[RecipeStep],
    models: Sequence[Model],
    output: FilePath | None,
) -> Sequence[Path | None]:
    """Several models go into a folder, each under its own name."""
    names = [model.name.casefold() for model in models]
    if not names:
        raise InputError("name at least one model")
    if twice := next((m.name for m in models if names.count(m.name.casefold()) > 1), None):
        raise InputError(f"two of the models are named {twice}; run the recipe on each by itself")
    if output is None:
        return [None] * len(models)
    if not any(isinstance(step, Pass) for step in steps):
        raise InputError("the recipe only checks, so there is nothing to write; leave out -o")
    path = Path(output).expanduser()
    is_folder = path.is_dir() or os.fspath(output).endswith(("/", os.sep))
    if len(models) == 1 and not is_folder:
        require_model_name(path)
        return [path]
    if not is_folder and (path.exists() or path.suffix.lower() in (".onnx", *TEXT_SUFFIXES)):
        raise InputError(f"with several models, -o names a folder, and {output} is none")
    return [path / f"{model.name}.onnx" for model in models]


def _kept_apart(step: RecipeStep, model: Model) -> RecipeStep:
    """Each model's further outputs, such as a report, go into a folder of its name."""

    def moved(option: Option, path: Path) -> Path:
        return path.parent / model.name / path.name if option.writes else path

    return step.with_paths(moved)


@contextmanager
def _drafted_report(step: Pass[R], result: R) -> Iterator[None]:
    if step.report is None:
        yield
        return
    from graphwright.views.reporting import report_of

    with staged(step.report) as draft:
        draft.write_text(report_of(step, result), encoding="utf-8")
        yield


def _require_separate_report(
    step: RecipeStep, source: Source, model: Model, output: FilePath | None
) -> None:
    if not isinstance(step, Pass) or step.report is None:
        return
    taken: list[FilePath] = [file.path for file in model.files]
    if isinstance(source, str | os.PathLike):
        taken.append(source)  # A model in ONNX text does not list its file.
    if output is not None:
        taken += [output, *(f"{output}{suffix}" for suffix in DATA_SUFFIXES)]
    if Path(step.report).expanduser().resolve() in {Path(p).expanduser().resolve() for p in taken}:
        raise InputError("the report needs a file of its own, not the model's")
