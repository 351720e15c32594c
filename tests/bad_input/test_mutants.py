"""A few dozen of the mutants that `benchmarks.bad_input` runs by the thousand."""

import math

import onnx
import pytest

from graphwright import optimize
from graphwright.cli.main import COMMANDS
from graphwright.core.errors import InputError
from graphwright.core.io.load import parse_text
from graphwright.core.limits import MAX_NESTING
from graphwright.passes.registry import PASSES
from graphwright.runtime.inputs.feeds import FeedMaker, FeedPlan
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.tests.bad_input import companions
from graphwright.tests.bad_input.mutants import Mutant, make_mutant
from graphwright.tests.bad_input.trial import FAULT, REFUSAL, RESULT, start_worker, try_mutant

pytestmark = pytest.mark.xdist_group("mutants")

HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'
RARE = {
    "domain not imported": 2738,
    "empty prediction": 3072,
    "endless number": 629,
    "header of an array": 704,
    "tag of a picture": 1484,
    "custom operator after a Loop": 100027,
    "SequenceMap without a body": 101191,
    "more groups than heads": 101952,
    "over 32 axes": 101971,
    "output without a name": 102123,
    "endless size of a piece": 102222,
    "NaN among integers": 200253,
    "tensors as a list of axes": 200687,
    "list as the axis of a lowered node": 300820,
    "missing input of a written-out node": 301298,
    "normalization without channels": 311498,
}


@pytest.fixture(scope="module")
def worker():
    with start_worker() as child:
        yield child


def try_text(worker, text):
    return try_mutant(worker, Mutant(1, "", "", "mutant.onnxtxt", text.encode()))


def test_each_ends_in_a_result_or_one_line(worker):
    endings = [ending for seed in range(36) for ending in try_mutant(worker, make_mutant(seed))]
    assert [ending for ending in endings if ending.outcome == FAULT] == []
    assert {RESULT, REFUSAL} <= {ending.outcome for ending in endings}
    assert {ending.command for ending in endings} >= {*COMMANDS, *PASSES} - {"app", "rules"}


@pytest.mark.parametrize("origin", companions.LINES)
def test_a_companion_file_gives_a_result_until_it_is_damaged(worker, origin):
    name, content = next(iter(companions.clean_files(origin).items()))
    assert {e.outcome for e in try_mutant(worker, Mutant(0, origin, "", name, content))} == {RESULT}


@pytest.mark.parametrize("part", ["versions", "weights"])
def test_a_stored_version_with_a_changed_value_does_not_open(worker, part):
    files = companions.clean_files("workspace")
    name = next(name for name in sorted(files) if f"/{part}/" in name)
    content = files[name].replace(b'["", 19]', b'["", 20]') if part == "versions" else bytes(4608)
    assert content != files[name]
    (ending,) = try_mutant(worker, Mutant(0, "workspace", "", name, content))
    assert ending.outcome == REFUSAL


@pytest.mark.parametrize("seed", RARE.values(), ids=RARE)
def test_a_rare_damage_is_no_fault(worker, seed):
    assert [end for end in try_mutant(worker, make_mutant(seed)) if end.outcome == FAULT] == []


def test_no_command_recurses_on_depth(worker):
    depth = 1200  # Python allows 1,000 frames.
    chain = " ".join(f"t{index + 1} = Sin(t{index})" for index in range(depth))
    text = graph_with(f"t0 = Sin(t) {chain} y = Sin(t{depth})")
    assert [end for end in try_text(worker, text) if end.outcome != RESULT] == []


def graph_with(nodes, shape="N, 2"):
    return f"""{HEADER} g (float[{shape}] x) => (float[N, 2] y) <float[2, 2] w = {{1, 2, 3, 4}}>
        {{ t = MatMul(x, w) {nodes} }}"""


FOUND = {
    "a node without outputs": graph_with("y = Relu(t) = Relu(t)"),
    "a node without inputs": graph_with("y = Identity()"),
    "a vendor's node without outputs": graph_with("y = Relu(t) z = Abs(t) = local.Log(z)"),
    "an opset far below 1": graph_with("y = Relu(t)").replace("18", str(-(1 << 62))),
    "an endless axis beside an empty one": graph_with("y = Relu(t)", f"N, {1 << 62}, 2"),
    "a Constant of words": graph_with('y = Constant<value_ints = ["a"]>()'),
    "a Constant past 64 bits": graph_with("y = Constant<value_int = 1e30>()"),
    "more elements than a float counts": graph_with("y = Relu(t)", f"{1 << 62}, " * 30 + "2"),
}


@pytest.mark.parametrize("name", FOUND)
def test_what_once_crashed_or_hung(worker, name):
    assert [end for end in try_text(worker, FOUND[name]) if end.outcome == FAULT] == []


def test_a_graph_without_outputs_is_not_optimized_away():
    with pytest.raises(InputError, match="no outputs"):
        optimize(parse_text(HEADER + "g (float[2] x) => () { y = Relu(x) }"))


def test_guesses_for_an_input_of_unknown_rank_stay_small():
    model = parse_text(graph_with("y = Relu(t)", shape=""))
    maker = FeedMaker(model, given_sizes(model))
    shapes = [maker.identity(FeedPlan(), guess)[0][0] for guess in maker.guesses()]
    assert {len(shape) for shape in shapes} == {0, 1, 2, 3, 4}
    assert max(map(math.prod, shapes)) < 2_000_000


def calling(length, calls=1, last="Relu"):
    """Functions, each of which calls the next so many times."""
    text = graph_with("y = local.F0(t)")
    for index in range(length):
        op = f"local.F{index + 1}" if index < length - 1 else last
        nodes = " ".join(f"t{n + 1} = {op}(t{n})" for n in range(calls))
        text += f"""<domain: "local", opset_import: ["" : 18, "local" : 1]>
            F{index} (t0) => (t{calls}) {{ {nodes} }}"""
    return text


def in_remarks(model, text):
    node = model.graph.node[1]
    node.attribute[0].doc_string = model.graph.initializer[0].doc_string = text
    for described in (model, node):
        described.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=text)


def in_a_domain(model, text):
    model.opset_import.add(domain=text, version=1)


def in_a_location(model, text):
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value=text)


@pytest.mark.parametrize(
    ("place", "outcome"), [(in_remarks, RESULT), (in_a_domain, REFUSAL), (in_a_location, REFUSAL)]
)
def test_text_that_is_not_utf8_is_refused_only_in_a_name(worker, place, outcome):
    model = onnx.parser.parse_model(graph_with("y = Softmax<axis = 1>(t)"))
    place(model, "Gr__e")
    content = model.SerializeToString().replace(b"Gr__e", "Größe".encode("cp1252"))
    endings = try_mutant(worker, Mutant(1, "", "", "mutant.onnx", content))
    assert [(end.command, end.outcome) for end in endings if end.outcome != outcome] == []


def test_the_limits_count_function_calls():
    assert parse_text(calling(MAX_NESTING)).functions
    for text, cause in [
        (calling(MAX_NESTING + 1), "more than 30 levels"),
        (calling(2, last="local.F0"), "calls itself"),
        (calling(20, calls=2), "1,000,000 nodes"),
    ]:
        with pytest.raises(InputError, match=cause):
            parse_text(text)
