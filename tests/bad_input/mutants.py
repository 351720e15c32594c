"""Damaged files, each made from its seed alone: a model, or a file that is read beside one."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from random import Random

import onnx

from graphwright.core.io.load import load
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.tests.bad_input import companions
from graphwright.tests.bad_input.model_edits import MODEL_EDITS, NAMES

_SMALL = (
    *("control_flow", "conv_batch_norm", "crossing", "hard_swish", "late_cycle", "redundant"),
    *("transposes", "two_streams"),
)
_LARGE = ("branchy", "residual_cnn", "sensitive_layer", "training_step", "transformer")
_EDGES = ["ab", "ac", "bd", "cd", "ce", "df", "ef"]
_NODE_LINK = {
    "directed": True,
    "nodes": [{"id": name, "op": "Add", "cost": 2, "bytes": 64} for name in "abcdef"],
    "edges": [{"source": source, "target": target} for source, target in _EDGES],
}
PLAIN_GRAPHS = {
    "mutant.dot": 'digraph g {\n node [op="Add", cost=2];\n a [bytes=64];\n'
    + "".join(f" {source} -> {target};\n" for source, target in _EDGES)
    + " subgraph s { b c } -> f;\n}\n",
    "mutant.json": json.dumps(_NODE_LINK, indent=1),
    "mutant.csv": "source,target,op,cost,bytes\n"
    + "".join(f"{source},{target},Add,2,64\n" for source, target in _EDGES),
}
BUFFERS_FILE = "buffers.csv"
BUFFERS = "id,lower,upper,size\nb1,0,3,4\nb2,3,9,4\nb3,0,9,8\nb4,9,21,4\nb5,0,21,12\n"
_NUMBERS = ["0", "-1", "0.5", "1e99", "1e999", "nan", "inf", "9" * 15, "9" * 19, "9" * 5000, "٣"]
_WORDS = [*NAMES, "null", "true", "[]", "{}", "a", '"\\ud800"']


@dataclass(frozen=True)
class Mutant:
    seed: int
    origin: str
    edit: str
    file_name: str
    content: bytes


def _cut_short(content, random):
    return content[: random.randrange(len(content))]


def _flip_bytes(content, random):
    flipped = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 8])):
        flipped[random.randrange(len(flipped))] ^= 1 << random.randrange(8)
    return bytes(flipped)


def _replace_match(pattern, replacements, content, random):
    match = random.choice(list(re.finditer(pattern, content)))
    return content[: match.start()] + random.choice(replacements).encode() + content[match.end() :]


def _absurd_number(content, random):
    return _replace_match(rb"\b\d+\b", _NUMBERS, content, random)


def _odd_word(content, random):
    return _replace_match(rb'"\w+"|\w+', _WORDS, content, random)


def _remove_line(content, random):
    return _replace_match(rb".+\n", [""], content, random)


def _deep_brackets(content, random):
    openings = [opening * 100_000 for opening in ("{", "[", "(", "<", "seq(", "subgraph {")]
    return _replace_match(rb"(?<=[(\[{<,])", openings, content, random)


_BYTE_EDITS = (_cut_short, _flip_bytes)
_TEXT_EDITS = (
    *_BYTE_EDITS,
    _absurd_number,
    _absurd_number,
    _odd_word,
    _remove_line,
    _deep_brackets,
)


@cache
def _serialized(origin):
    kind, _, name = origin.partition(":")
    if kind == "sample":
        return load(origin).to_proto().SerializeToString()
    (rule,) = (rule for rule in BUILT_IN if rule.name == name)
    return rule.info.example.model("before").to_proto().SerializeToString()


def _pick_model(random):
    """Mostly small ones, which are quick. The rules' examples bring in many more operators."""
    examples = [f"example:{rule.name}" for rule in BUILT_IN if rule.info.example]
    small, large = ([f"sample:{name}" for name in names] for names in (_SMALL, _LARGE))
    (origins,) = random.choices([small, examples, large], weights=[55, 43, 2])
    return random.choice(origins)


def _edited_model(origin, random):
    while True:
        model, edit = onnx.ModelProto.FromString(_serialized(origin)), random.choice(MODEL_EDITS)
        with suppress(IndexError):
            edit(model, random)
            return edit, model.SerializeToString()


def _companion_mutant(seed, random):
    origin = random.choice(list(companions.LINES))
    files = companions.clean_files(origin)
    name = random.choice([name for name in files if companions.may_be_damaged(name)])
    is_text = name.endswith((".json", ".toml", ".txt", ".onnxtxt"))
    while True:
        edit = random.choice(_TEXT_EDITS if is_text else _BYTE_EDITS)
        with suppress(IndexError):
            return Mutant(seed, origin, edit.__name__.lstrip("_"), name, edit(files[name], random))


def make_mutant(seed):
    random = Random(seed)
    if seed % 5 == 4:
        return _companion_mutant(seed, random)
    origin = _pick_model(random)
    (form,) = random.choices(["fields", "bytes", "text", "plain", "buffers"], [46, 20, 14, 14, 6])
    if form == "fields":
        edit, content = _edited_model(origin, random)
        return Mutant(seed, origin, edit.__name__, "mutant.onnx", content)
    if form == "bytes":
        name, clean = "mutant.onnx", _serialized(origin)
    elif form == "text":
        text = onnx.printer.to_text(onnx.ModelProto.FromString(_serialized(origin)))
        name, clean = "mutant.onnxtxt", text.encode()
    else:
        files = PLAIN_GRAPHS if form == "plain" else {BUFFERS_FILE: BUFFERS}
        name = random.choice(list(files))
        origin, clean = form, files[name].encode()
    edit = random.choice(_BYTE_EDITS if form == "bytes" else _TEXT_EDITS)
    return Mutant(seed, origin, edit.__name__.lstrip("_"), name, edit(clean, random))
