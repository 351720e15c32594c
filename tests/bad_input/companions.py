"""Sound files that are read beside a model, and the commands that read each kind."""

import contextlib
import json
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import soundfile
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

import graphwright
from graphwright.core.errors import InputError
from graphwright.passes.driver import run_pass
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.workspace.folder import Opened
from graphwright.workspace.store import Store
from graphwright.workspace.unpacking import read_again, read_source
from graphwright.workspace.workspace import Workspace

REOPEN = ["reopen a workspace"]
_WORDS = ["the", "cat", "dog", "sat", "ran", "12"]
_HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'


def _verify(model, *options):
    return ["verify", model, model, "--data=data", *options]


LINES = {
    "recipe": [["run", "recipe.toml", "sample:conv_batch_norm", "-o", "out.onnx"]],
    "workspace": [REOPEN],
    "pictures": [_verify("sample:residual_cnn")],
    "text": [_verify("sample:transformer"), _verify("sample:decoder", "--max-error=0.1")],
    "sound": [_verify("model.onnxtxt")],
    "arrays": [_verify("sample:sensitive_layer")],
    "target": [["partition", "sample:conv_batch_norm", "--target=target.toml"]],
    "rule": [["optimize", "sample:hard_swish", "-o", "out.onnx", "--rules=rule.onnxtxt"]],
}


def may_be_damaged(name):
    """A model is damaged in its own right."""
    return Path(name).stem not in ("model", "expected") and not name.endswith(".lock")


@cache
def clean_files(origin):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("data").mkdir()
        _WRITERS[origin]()
        paths = sorted(path for path in Path().rglob("*") if path.is_file())
        return {path.as_posix(): path.read_bytes() for path in paths}


def _write_recipe():
    Path("recipe.toml").write_text("""format = 1
[[step]]
pass = "optimize"
opset = 21
skip = ["rounding"]
[[step]]
pass = "edit"
edits = ["metadata made=2"]
[[step]]
pass = "quantize"
low = "float16"
max_error = 0.01
max_samples = 4
max_evaluations = 3
[[step]]
pass = "verify"
max_error = 0.5
""")


def _write_pictures():
    picture = Image.effect_mandelbrot((24, 16), (-2, -1, 1, 1), 20).convert("RGB")
    for suffix in ("jpg", "png", "gif", "tiff", "webp", "bmp"):
        picture.save(f"data/picture.{suffix}")
    config = {
        "do_resize": True,
        "size": {"shortest_edge": 36},
        "crop_size": 32,
        "do_center_crop": True,
        "resample": 3,
        "rescale_factor": 0.004,
        "image_mean": [0.5, 0.4, 0.3],
        "image_std": [0.2, 0.2, 0.2],
    }
    Path("data/preprocessor_config.json").write_text(json.dumps(config, indent=1))


def _write_text():
    vocabulary = {word: number for number, word in enumerate(["[UNK]", *_WORDS])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(32)
    tokenizer.save("data/tokenizer.json")
    words = np.random.default_rng(0).choice(_WORDS, (3, 100))
    Path("data/lines.txt").write_text("".join(" ".join(line) + "\n" for line in words))


def _write_sound():
    Path("model.onnxtxt").write_text(_HEADER + "g (float[1,T] x) => (float[1,T] y) { y = Abs(x) }")
    for suffix in ("wav", "flac"):
        soundfile.write(f"data/tone.{suffix}", np.sin(np.arange(100)) / 2, 16000)


def _write_arrays():
    np.save("data/1.npy", np.ones((1, 24), np.float32))
    np.save("data/2.npy", np.zeros((1, 24), np.float32))


def _write_target():
    preset = Path(graphwright.__file__).parent / "core/targets/nnapi.toml"
    Path("target.toml").write_bytes(preset.read_bytes())


def _write_rule():
    Path("rule.onnxtxt").write_text("""<format: 1, opset: 18>
# Doubling is adding a number to itself.
double_by_adding (float[4] x) => (float[4] y) <float two = {2}>
before { y = Mul(x, two) }
after  { y = Add(x, x) }
""")


def _write_workspace():
    store = Store(Path("store").absolute())
    space = Workspace(store, store.folder("example"))
    proto = onnx.parser.parse_model(
        _HEADER + "g (float[N,48] x) => (float[N,48] y) { a = Identity(x)  y = MatMul(a, w) }"
    )
    weight = np.random.default_rng(0).standard_normal((48, 48), np.float32)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(proto, source := space.new_subfolder() / "model.onnx")
    model, files = read_source(source, space.folder, space.scratch)
    space.open(model, Opened("model.onnx", files))
    space.dims["N"] = 2
    for step in Optimize(opset=19), Quantize(low="float16", search="depth", candidate=1):
        space.keep(step.command_name(), step, run_pass(step, space.model))
    Path("expected.json").write_text(json.dumps(_contents(space)))
    space.close()


def _contents(space):
    return {
        version.id: [version.model.to_proto().SerializeToString().hex(), repr(version.verdict)]
        for version in space.versions
    }


def reopen():
    """As a command would end. Each version is either as it was stored, or named as damaged."""
    store = Store(Path("store").absolute())
    space = Workspace(store, store.folder("example"))
    try:
        space.folder.source_problem()
        opened = space.folder.opened()
        space.open(read_again(opened.files, space.scratch), opened)
        assert _contents(space).items() <= json.loads(Path("expected.json").read_text()).items()
        space.sizes_for(space.model)
        for why in space.damaged.values():
            raise InputError(why)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    finally:
        space.close()
    return 0


_WRITERS = {
    "recipe": _write_recipe,
    "workspace": _write_workspace,
    "pictures": _write_pictures,
    "text": _write_text,
    "sound": _write_sound,
    "arrays": _write_arrays,
    "target": _write_target,
    "rule": _write_rule,
}
