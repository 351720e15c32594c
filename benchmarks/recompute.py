"""Recomputation: the planners against each other and the optimum, and the saving as measured.

    python -m graphwright.benchmarks.recompute --corpus DIR [--only plans|mlp|minilm|resnet50]

The rival is MegEngine's search, here with 20 genetic rounds, which our planner does not see.
Each measurement is a fresh process, and each ratio compares two runs under the same settings.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from onnx import TensorProto, helper, numpy_helper

import graphwright
from graphwright.analysis.sized import SizedModel
from graphwright.benchmarks.recompute_oracle import (
    fewest_added_flops,
    random_problem,
    training_chain,
)
from graphwright.benchmarks.tables import print_table
from graphwright.core.editor import Editor
from graphwright.core.model import Model
from graphwright.passes.recompute.arena import best_arena
from graphwright.passes.recompute.blocks import plan_for_splits
from graphwright.passes.recompute.export import export
from graphwright.passes.recompute.measure import measure
from graphwright.passes.recompute.megengine import SearchOptions, plan_like_megengine
from graphwright.passes.recompute.planner import Planner
from graphwright.passes.recompute.problem import cheapest_within, unchanged
from graphwright.passes.recompute.study import Study, plan_for_tensors, study_model
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.inputs.trials import sample_trials

MIB = 1 << 20
_PARTS = ("plans", "mlp", "minilm", "resnet50")
_RIVAL = SearchOptions(generations=20)


def mlp(layers: int, batch: int, width: int) -> Model:
    random, nodes, weights = np.random.default_rng(0), [], []
    for i in range(layers):
        values = random.standard_normal((width, width), np.float32) / np.float32(width**0.5)
        weights.append(numpy_helper.from_array(values, f"w{i}"))
        nodes.append(helper.make_node("MatMul", [f"a{i}", f"w{i}"], [f"z{i}"]))
        nodes.append(helper.make_node("Tanh", [f"z{i}"], [f"a{i + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"a{i}", TensorProto.FLOAT, [batch, width])
        for i in (0, layers)
    )
    graph = helper.make_graph(nodes, "mlp", [first], [last], weights)
    opsets = [helper.make_opsetid("", 18)]
    return graphwright.load(helper.make_model(graph, opset_imports=opsets, ir_version=10))


def worked_example() -> None:
    chain = training_chain(8)
    splits = [(15,), (4, 15), (2, 5, 15), (3, 7, 15), (1, 5, 6, 15), (2, 5, 6, 15)]
    plans = {f"split at {each}": plan_for_splits(chain, each) for each in splits}
    plans["MegEngine, thresholds"] = plan_like_megengine(chain).plan
    plans["MegEngine, genetic"] = plan_like_megengine(chain, None, _RIVAL).plan
    plans["Graphwright"] = Planner(chain).plan().plan
    rows = [
        (name, plan.peak, " ".join(chain.tasks[index].label for index in plan.copies) or "none")
        for name, plan in plans.items()
    ]
    print_table(["Plan", "Peak", "Copies"], rows, "Eight layers forward and back")


def against_the_optimum() -> None:
    rows = []
    for count, graphs in ((8, 20), (11, 20)):
        budgets = ours = theirs = 0
        # Seeds that the tests do not use.
        for problem in (random_problem(1000 + seed, count) for seed in range(graphs)):
            planner = Planner(problem)
            for budget in range(problem.lower_bound, unchanged(problem).peak):
                if (best := fewest_added_flops(problem, budget)) is not None:
                    plan = planner.plan(budget).plan
                    rival = plan_like_megengine(problem, budget, _RIVAL).plan
                    budgets += 1
                    ours += plan.peak <= budget and plan.added_flops == best
                    theirs += rival.peak <= budget and rival.added_flops == best
        rows.append((count, graphs, budgets, ours, theirs))
    headers = ["Nodes", "Graphs", "Budgets that can be met", "Graphwright optimal", "MegEngine"]
    print_table(headers, rows, "Against exhaustive search over every order and every copy")


def planning_time() -> None:
    step = graphwright.training_step(mlp(154, 1024, 32), verify=False).model
    started = time.process_time()
    graphwright.recompute(step, verify=False)
    rows = [("an MLP's training step", step.node_count, f"{time.process_time() - started:.1f}")]
    started = time.process_time()
    Planner(training_chain(1000)).plan()
    rows.append(("1,000 layers forward and back", 2000, f"{time.process_time() - started:.1f}"))
    print_table(["Graph", "Nodes", "CPU s"], rows, "Planning time")


def against_megengine(name: str, study: Study) -> None:
    """At five of the rival's own peaks, from its lowest up."""
    problem, rivals = study.problem, plan_like_megengine(study.problem, None, _RIVAL).frontier
    rows = []
    for rival in dict.fromkeys(rivals[(len(rivals) - 1) * i // 5] for i in range(5)):
        refined = plan_like_megengine(problem, rival.peak, _RIVAL).plan
        ours = cheapest_within([study.planner.plan(rival.peak).plan], rival.peak)
        shares = (
            f"{p.added_flops / problem.flops:.2%}" if p else "no plan" for p in (refined, ours)
        )
        rows.append((f"{rival.peak / MIB:.1f}", *shares))
    print_table(["MiB", "MegEngine", "Graphwright"], rows, f"{name}: added FLOPs at equal peak")


def measured_step(name: str, model: Model, **sizes: object) -> None:
    step = graphwright.training_step(model, **sizes)
    started = time.process_time()
    study = study_model(SizedModel(step.model), SearchOptions())
    result = plan_for_tensors(study)
    seconds = time.process_time() - started
    reordered = study.planner.frontier[-1]
    plain = export(Editor(study.model), study.problem, reordered.schedule).model
    tied = plan_for_tensors(study, anchors=True).model
    feed = sample_trials(step.model)[0].trial.feed
    rows = []
    for runtime, label, before, after in (
        ("planned", "the plan's", plain, result.model),
        ("usual arena", "the plan's, usual arena", plain, result.model),
        ("no arena", "the plan's, arena off", plain, result.model),
        ("default", "defaults, anchored", step.model, tied),
    ):
        runs = 3 if runtime == "planned" else 1
        old = measure(before, feed, runtime, best_arena(study.problem, reordered).shape, runs)
        new = measure(after, feed, runtime, result.arena_after.shape, runs)
        rows.append(
            (
                label,
                f"{old.peak_bytes / MIB:.0f} → {new.peak_bytes / MIB:.0f}",
                f"{old.peak_bytes / new.peak_bytes:.2f}",
                f"{old.peak_bytes / reordered.peak - 1:+.1%}",
                f"{new.peak_bytes / result.peak_after_bytes - 1:+.1%}",
                f"{old.seconds:.2f} → {new.seconds:.2f}",
                f"{new.seconds / old.seconds - 1:+.0%}",
            )
        )
    headers = ["Settings", "Peak MiB", "Times lower", "Over prediction, before", "After"]
    print_table([*headers, "Seconds", "More time"], rows, f"{name}: measured")
    same = compare_models(step.model, result.model, inputs=feed, exact=True)
    print(
        f"\n{step.model.node_count:,} nodes, planned in {seconds:.1f} CPU s. Predicted MiB: "
        f"{result.peak_before_bytes / MIB:.0f} as written, {reordered.peak / MIB:.0f} reordered, "
        f"{result.peak_after_bytes / MIB:.0f} for {result.extra_compute:.1%} more FLOPs, "
        f"or {result.arena_after.bytes / MIB:.0f} with the arena's gaps. "
        f"Step {step.check.summary}. Plan {same.summary}."
    )
    against_megengine(name, study)


@click.command(help=__doc__)
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--rivals-python", hidden=True, expose_value=False)
@click.option("--only", type=click.Choice(_PARTS), multiple=True, default=_PARTS)
def main(corpus: Path, only: Sequence[str]) -> None:
    if "plans" in only:
        worked_example()
        against_the_optimum()
        planning_time()
    if "mlp" in only:
        measured_step("64-layer MLP, 2 MiB activations", mlp(64, 4096, 128))
    if "minilm" in only:
        dims = {"batch_size": 8, "sequence_length": 256}
        measured_step("MiniLM, 8 × 256", graphwright.load(corpus / "minilm.onnx"), dims=dims)
    if "resnet50" in only:
        resnet, shapes = (
            graphwright.load(corpus / "resnet50.onnx"),
            {"pixel_values": (4, 3, 224, 224)},
        )
        measured_step("ResNet-50, batch 4", resnet, shapes=shapes, loss="cross-entropy")


if __name__ == "__main__":
    main()
