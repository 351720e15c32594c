"""What the planner knows of a model at some sizes. Many budgets can be planned from one study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from graphwright.analysis.sized import SizedModel
from graphwright.analysis.violations import require_none
from graphwright.core import dtypes
from graphwright.core.collector import collection_paused
from graphwright.core.editor import Editor
from graphwright.core.errors import CheckError
from graphwright.core.history import History
from graphwright.core.model import Address, Model
from graphwright.core.progress import report_progress
from graphwright.core.steps import Recorder, Step
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.anchors import add_anchors
from graphwright.passes.recompute.arena import best_arena
from graphwright.passes.recompute.check import check_recomputed, check_schedule
from graphwright.passes.recompute.expansion import runs_out_of_turn, write_out
from graphwright.passes.recompute.export import Exported, export
from graphwright.passes.recompute.measure import Runtime, measure
from graphwright.passes.recompute.megengine import SearchOptions, plan_like_megengine
from graphwright.passes.recompute.peak import Peak, explain_peak
from graphwright.passes.recompute.planner import DEFAULT_EXTRA_COMPUTE, Planner
from graphwright.passes.recompute.problem import Planned, Problem, live_bytes, unchanged
from graphwright.passes.recompute.reading import read_problem, require_plannable, tensors_behind
from graphwright.passes.recompute.result import Measured, RecomputeResult, Strategy, Tradeoff
from graphwright.passes.recompute.settings import PLANNED, attach_settings
from graphwright.passes.recompute.storage import VIEWS, TensorBytes, tensor_bytes
from graphwright.runtime.concrete import ConcreteTensor
from graphwright.runtime.inputs.sizes import Dims, Sizes
from graphwright.runtime.inputs.supplied import Feed, Inputs
from graphwright.runtime.inputs.trials import sample_trials
from graphwright.runtime.settings import RuntimeSettings


class BudgetError(CheckError):
    """No plan that was found fits the budget."""

    budget: int
    lowest: Peak
    least_bytes: int
    """The budget that the leanest plan needs; before any run, that of its tensors alone."""
    address: Address | None
    """Of the node that sets the lowest peak."""

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {
            "met": False,
            "budget_bytes": self.budget,
            "lowest_peak_bytes": self.least_bytes,
            "peak_node": self.address,
        }


@dataclass(frozen=True, eq=False)
class Study:
    """A model as a scheduling problem, with all that a result needs beside the schedule."""

    model: Model
    """What is planned: the original, with some operators written out."""
    history: History
    """The steps from the original to `model`."""
    sizes: Sizes
    tensors: TensorBytes
    problem: Problem
    options: SearchOptions
    input_bytes: int
    weight_bytes: int
    notes: tuple[str, ...]
    other_data_bytes: int | None
    """How much more other inputs of the same shapes may take. None if nothing bounds it."""

    @property
    def original(self) -> Model:
        return self.history.original

    @cached_property
    def planner(self) -> Planner:
        with collection_paused():
            return Planner(self.problem, self.options)


def study_model(
    original: SizedModel,
    options: SearchOptions,
    keep: Sequence[str] = (),
    endpoints: Sequence[str] = (),
) -> Study:
    require_plannable(original.model)
    editor = Editor(original.model)
    write_out(editor, original.tensors)
    sized = original.rewritten_as(editor.model()) if editor.steps else original
    model, concrete, costs = sized.model, sized.tensors, sized.costs
    tensors = tensor_bytes(model, concrete)
    problem = read_problem(model, tensors, costs, keep)
    ends = tensors_behind(model, endpoints)
    marked = (problem.producer[b] for b, name in enumerate(problem.names) if name in ends)
    written_out = {node.op for step in editor.steps for node in step.removed}
    return Study(
        model,
        editor.history(),
        original.sizes,
        tensors,
        problem,
        replace(options, endpoints=frozenset(marked)),
        input_bytes=sum(concrete[port.name].bytes or 0 for port in model.required_inputs),
        weight_bytes=costs.weight_bytes,
        notes=tuple(_notes(sized, tensors, written_out)),
        other_data_bytes=_other_data_bytes(model, concrete),
    )


def _other_data_bytes(model: Model, concrete: Mapping[str, ConcreteTensor]) -> int | None:
    """A size may grow to its bound, and a branch that one run passed over may be taken."""
    more = 0
    for graph in model.graphs.values():
        in_branch = graph.id in model.owners and model.owners[graph.id].op == "If"
        made = (name for node in graph.nodes if node.op != "Constant" for name in node.outputs)
        for tensor in (concrete[name] for name in made if name):
            if tensor.varies or in_branch:
                if (most := tensor.at_worst.bytes) is None:
                    return None
                more += most if in_branch else most - (tensor.bytes or 0)
    return more


def _notes(sized: SizedModel, tensors: TensorBytes, written_out: set[str]) -> Iterator[str]:
    model, concrete = sized.model, sized.tensors
    if tensors.unknown:
        first = tensors.unknown[0]
        yield (
            f"the peaks leave out {len(tensors.unknown):,} of the tensors, whose size is not known "
            f"({first!r}: {concrete[first].why})"
        )
    yield from sized.notes
    if model.owners:
        yield "the peaks leave out the tensors inside If, Loop and Scan bodies"
    if written_out:
        yield f"written out, so the runtime keeps to the plan: {', '.join(sorted(written_out))}"
    if late := next((n for n in model.graph.nodes if runs_out_of_turn(model, n)), None):
        cure = "" if late.is_standard else "; first run optimize with --enable inline-function"
        yield f"ONNX Runtime runs {late.op} out of turn, which may undo the plan{cure}"
    if any(concrete[name].dtype == dtypes.FLOAT16 for name in tensors.of):
        yield "on a CPU the runtime widens most float16 tensors, which the peaks leave out"


def unplanned_peak(model: Model, *, dims: Dims = None, inputs: Inputs = ()) -> Peak:
    """The model's peak as it is. Nothing is run, so tensors of unknown size are left out."""
    require_plannable(model)
    sized = SizedModel(model, dims, inputs=inputs, run="never")
    problem = read_problem(model, tensor_bytes(model, sized.tensors), sized.costs)
    return explain_peak(problem, tuple(range(len(problem.tasks))))


def plan_for_tensors(
    study: Study,
    strategy: Strategy = "graphwright",
    tensor_budget: int | None = None,
    *,
    extra_compute: float = DEFAULT_EXTRA_COMPUTE,
    anchors: bool = False,
    record: bool = False,
) -> RecomputeResult:
    """Plan by the predicted tensors, export and check. The result has not been run yet."""
    steps: list[Step] | None = [] if record else None
    outcome = search(study, strategy, tensor_budget, extra_compute, steps)
    if tensor_budget is not None and outcome.plan.peak > tensor_budget:
        raise over_budget(study, tensor_budget, explain_peak(study.problem, outcome.plan.schedule))
    result = result_of(study, strategy, outcome, anchors=anchors)
    return replace(result, tensor_budget_bytes=tensor_budget, search_steps=tuple(steps or ()))


def search(
    study: Study,
    strategy: Strategy,
    tensor_budget: int | None,
    extra_compute: float = DEFAULT_EXTRA_COMPUTE,
    steps: Recorder = None,
) -> Planned:
    if strategy == "megengine":
        return plan_like_megengine(study.problem, tensor_budget, study.options, steps)
    return study.planner.plan(tensor_budget, extra_compute, steps)


def result_of(
    study: Study, strategy: Strategy, outcome: Planned, *, anchors: bool
) -> RecomputeResult:
    problem, model, plan = study.problem, study.model, outcome.plan
    peak = explain_peak(problem, plan.schedule)
    editor = Editor(study.original)
    editor.extend(study.history)
    exported = export(editor, problem, plan.schedule)
    require_none(check_schedule(problem, plan.schedule, plan.peak), "the plan")
    faults = check_recomputed(
        model, exported.model, exported.originals, study.tensors.of, plan.peak
    )
    require_none(faults, "the recomputed model")
    before = live_bytes(problem, range(len(problem.tasks)))
    if anchors:
        add_anchors(editor, exported.originals)
    arena = best_arena(problem, plan)
    attach_settings(editor, RuntimeSettings(PLANNED, arena.shape))
    return RecomputeResult(
        model=editor.model(),
        history=editor.history(),
        strategy=strategy,
        peak_before_bytes=max(before, default=0),
        peak=peak,
        arena_before=best_arena(problem, unchanged(problem)),
        arena_after=arena,
        flops=problem.flops,
        added_flops=plan.added_flops,
        copies=exported.originals,
        checkpoints=_checkpoints(exported),
        frontier=tuple(Tradeoff(p.peak, p.added_flops, len(p.copies)) for p in outcome.frontier),
        live_before=tuple(zip((task.node for task in problem.tasks), before, strict=True)),
        live_after=tuple(zip(exported.steps, live_bytes(problem, plan.schedule), strict=True)),
        input_bytes=study.input_bytes,
        weight_bytes=study.weight_bytes,
        sizes=study.sizes,
        notes=study.notes,
    )


def over_budget(study: Study, budget: int, lowest: Peak, message: str = "") -> BudgetError:
    error = BudgetError(
        message
        or f"no plan fits in {format_bytes(budget)}; for the tensors alone, the lowest peak found "
        f"is {format_bytes(lowest.bytes)} ({lowest.bytes} bytes), {lowest.describe()}"
    )
    node = lowest.node
    error.address = None if node is None else study.history.address(node)
    error.budget, error.lowest, error.least_bytes = budget, lowest, lowest.bytes
    return error


def _checkpoints(exported: Exported) -> tuple[str, ...]:
    nodes = exported.model.graph.nodes
    computed: set[str] = set()
    behind: dict[str, str] = {}
    for node in nodes:
        if node.op in VIEWS:
            behind[node.output] = behind.get(node.input(0), node.input(0))
        elif node.op != "Constant" and node.id not in exported.originals:
            computed.update(filter(None, node.outputs))
    read = (name for node in nodes if node.id in exported.originals for name in node.inputs)
    sources = (behind.get(name, name) for name in read)
    return tuple(dict.fromkeys(name for name in sources if name in computed))


def planned_feed(model: Model, sizes: Sizes, inputs: Inputs) -> Feed:
    return sample_trials(model, shapes=sizes.shapes, inputs=inputs)[0].trial.feed


def measure_both(
    result: RecomputeResult, runtime: Runtime = "planned", inputs: Inputs = ()
) -> Measured:
    """The real peak and time of the original and of the plan, at the sizes planned for."""
    feed = planned_feed(result.original, result.sizes, inputs)
    report_progress("Measuring the original", 0, 2)
    before = measure(result.original, feed, runtime, result.arena_before.shape)
    report_progress("Measuring the plan", 1, 2)
    return Measured(before, measure(result.model, feed, runtime, result.arena_after.shape))
