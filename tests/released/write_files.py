"""Wrote the folder `files`, when it was run there with version 0.1."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import onnx

from graphwright.cli.main import run

MODEL = """<ir_version: 8, opset_import: ["" : 17]>
net (float[N,4] x) => (float[N,4] y)
<float[4,4] w = {1, 2, 0, -1, 0.5, 1, -2, 0, 0, 1, 1, 3, -1, 0, 2, 1}>
{
    a = MatMul(x, w)  b = Neg(a)  c = Neg(b)  left = Relu(c)  right = Tanh(a)
    d = Mul(left, right)  e = MatMul(d, w)  y = Add(e, a)
}
"""
TARGET = """# Für das Gerät
format = 1
name = "Müller NPU"
supported = ["Add", "MatMul", "Mul", "Neg", "Relu"]
types = ["float"]

[limits]
Relu = { ranks = [4] }
"""
RULES = """<format: 1, opset: 17>

# Zwei Vorzeichenwechsel ändern nichts.
# priority: front
cancel_negations (float[4] x) => (float[4] y)
before { t = Neg(x)  y = Neg(t) }
after  { y = Identity(x) }
"""
COMMANDS = [
    "info net.onnx",
    "optimize net.onnx -o out.onnx",
    "optimize net.onnx -o out.onnx --rules rules.onnxtxt",
    "rules",
    "verify net.onnx out.onnx",
    "diff net.onnx out.onnx",
    "profile net.onnx",
    "extract net.onnx --from a --to d -o out.onnx",
    "draw net.onnx -o out.svg",
    "depth net.onnx --cut 1",
    "streams net.onnx --sweep -o parallel.onnx",
    "memory net.onnx --dim N=8 --streams max -o plan.json",
    "allocate buffers.csv",
    "partition net.onnx",
    "partition net.onnx --target target.toml",
    "partition net.onnx --target target.toml --split split",
    "training-step net.onnx -o out.onnx",
    "recompute sample:checkpoints -o recomputed.onnx",
    "quantize net.onnx -o out.onnx --generated-data --ratio 1 --max-evaluations 3",
]


def output_of(command):
    with redirect_stdout(io.StringIO()) as text:
        assert run([*command.split(), "--json"]) == 0, command
    return json.loads(text.getvalue())


def keys_of(value, path=""):
    """The path of every key at any depth, as in `steps[].rule`."""
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, f"{path}[]")}
    if not isinstance(value, dict):
        return set()
    inner = {f"{path}.{key}".lstrip("."): item for key, item in value.items()}
    return {key for name, item in inner.items() for key in (name, *keys_of(item, name))}


def main():
    onnx.save(onnx.parser.parse_model(MODEL), "net.onnx")
    Path("buffers.csv").write_text("id,lower,upper,size\na,0,2,8\nb,1,3,4\nc,2,4,8\n")
    for suffix, encoding in (("", "utf-8"), ("-1252", "cp1252")):
        Path(f"target{suffix}.toml").write_text(TARGET, encoding=encoding)
        Path(f"rules{suffix}.onnxtxt").write_text(RULES, encoding=encoding)
    outputs = {command: output_of(command) for command in COMMANDS}
    keys = {command: " ".join(sorted(keys_of(output))) for command, output in outputs.items()}
    Path("json-keys.json").write_text(json.dumps(keys, indent=1) + "\n")
    for name, command in (("streams", COMMANDS[10]), ("regions", COMMANDS[14])):
        Path(f"{name}.json").write_text(json.dumps(outputs[command]) + "\n")
    for suffix in ("csv", "h"):
        output_of(f"memory net.onnx --dim N=8 --streams max -o plan.{suffix}")
    output_of("recompute sample:training_step -o with-arena.onnx --budget 8MiB")
    for scratch in Path().glob("out.*"):
        scratch.unlink()


if __name__ == "__main__":
    main()
