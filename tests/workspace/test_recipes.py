import io
import json
import zipfile

import numpy as np
import pytest

import graphwright
from graphwright.cli.main import run as command
from graphwright.core.errors import CheckError, InputError
from graphwright.passes.partition.partition import Partition
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.workspace.recipe import packed_recipe, read_recipe, recipe_text

OPTIMIZE = '[[step]]\npass = "optimize"\n'
HALVE = '[[step]]\npass = "quantize"\nlow = "float16"\n'
VERIFY = '[[step]]\npass = "verify"\n'
CNN = "sample:conv_batch_norm"


@pytest.fixture
def recipe(tmp_path):
    def write(steps, head="format = 1\n", **how):
        path = tmp_path / "recipes" / "recipe.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(head + steps, **how)
        return path

    return write


def test_a_recipe_gives_what_its_commands_give(recipe, tmp_path, capsys):
    steps = OPTIMIZE + 'opset = 21\n[[step]]\npass = "partition"\nunsupported = "Relu"\n'
    out, first, second = (str(tmp_path / f"{name}.onnx") for name in "abc")
    assert command(["run", str(recipe(steps)), "sample:residual_cnn", "-o", out, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [(s["pass"], s["verified"]) for s in printed["steps"]] == [
        ("optimize", True),
        ("partition", True),
    ]
    graphwright.optimize("sample:residual_cnn", first, opset=21, verify=False)
    graphwright.partition(first, second, unsupported="Relu", verify=False)
    assert graphwright.load(out).to_proto() == graphwright.load(second).to_proto()


def test_several_models_go_into_a_folder_each_with_its_report(recipe, tmp_path):
    path = recipe(OPTIMIZE + 'report = "report.html"\n')
    done = graphwright.run(path, [CNN, "sample:transposes"], tmp_path / "out")
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == [
        "conv_batch_norm.onnx",
        "transposes.onnx",
    ]
    assert (path.parent / "transposes" / "report.html").exists()
    assert all(step.nodes_after < step.nodes_before for step in done.steps)


def test_a_failed_check_writes_nothing_for_any_model(recipe, tmp_path, capsys):
    path = recipe(OPTIMIZE + 'report = "r.html"\n' + VERIFY + "exact = true\n")
    models = ["sample:transposes", CNN]
    assert command(["run", str(path), *models, "-o", str(tmp_path / "out")]) == 1
    assert "conv_batch_norm: step 2 (verify): the result differs" in capsys.readouterr().err
    assert [p for p in tmp_path.rglob("*") if p.is_file()] == [path]


def test_a_missed_target_is_a_failed_check(recipe, tmp_path):
    path = recipe(HALVE + 'max_error = 0\npin_low = "Conv"\n' + OPTIMIZE)
    with pytest.raises(CheckError, match=r"step 1 \(quantize\).*missed.*nothing was written"):
        graphwright.run(path, CNN, tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


def test_a_check_holds_the_axes_that_a_step_has_fixed(recipe):
    path = recipe(OPTIMIZE + "dims = { batch = 2 }\nverify = false\n" + VERIFY)
    assert graphwright.run(path, "sample:residual_cnn").steps[1].verified


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (HALVE + "max_eror = 1", "step 2: there is no key named 'max_eror'.*'max_error'"),
        ('[[step]]\npass = "optimise"', "step 2: there is no pass.*did you mean 'optimize'"),
        (OPTIMIZE + 'skip = ["fuse-gleu"]', "step 2: there is no rule.*'fuse-gelu'"),
        (OPTIMIZE + 'target = "wbgpu"', "did you mean 'webgpu'"),
        (OPTIMIZE + 'opset = "17"', "`opset` should be a whole number, not '17'"),
        (OPTIMIZE + 'verify = "no"', "`verify` should be true or false"),
        (OPTIMIZE + "dims = { batch = 1.5 }", "`dims` should be a table of sizes"),
        (OPTIMIZE + 'dims = "batch=1"', "`dims` should be a table of sizes"),
        (OPTIMIZE + "keep = [1]", "`keep` should be text in quotes, or a list"),
        (OPTIMIZE + 'inputs = "x.npz"', "names x.npz, which is not beside the recipe"),
        (OPTIMIZE + 'max_growth = "lots"', "should be a size"),
        (HALVE + 'metric = "l3"', "metric must be l2"),
        ('[[step]]\npass = "quantize"\nthreads = 0', "at least 1"),
        ('[[step]]\npass = "recompute"\nbudget = 1\nextra_compute = "5%"', "either a budget"),
        ("[[step]]\nopset = 17", "step 2: it needs a line such as pass"),
        ('[[steps]]\npass = "optimize"', "did you mean 'step'"),
        ("pass: optimize", "a recipe is a TOML file"),
    ],
)
def test_the_whole_recipe_is_validated_before_any_model_is_opened(recipe, steps, message):
    with pytest.raises(InputError, match=message):
        graphwright.run(recipe(OPTIMIZE + steps), "missing.onnx")


@pytest.mark.parametrize(("head", "message"), [("", "it has none"), ("format = 2\n", "is 2")])
def test_a_recipe_states_its_format(recipe, head, message):
    with pytest.raises(InputError, match=message):
        read_recipe(recipe(OPTIMIZE, head))


def test_a_recipe_may_be_typed_in_other_ways(recipe):
    typed = '# Ours\n\n[[Step]]\nPass = "Training_Step"\nLoss = "L1"\nRequire-Verified = true\n'
    (step,) = read_recipe(recipe(typed, encoding="utf-8-sig", newline="\r\n"))
    assert step.keywords() == {"loss": "l1", "require_verified": True}


def test_a_recipe_travels_with_the_files_that_it_reads(tmp_path):
    for folder in ("a", "b", "photos"):
        (tmp_path / folder).mkdir()
        np.savez(tmp_path / folder / "x.npz", x=np.array([len(folder), ord(folder[0])]))
    steps = [
        Optimize(inputs=tmp_path / "a/x.npz", dims={"x[0]": 1, 'a "b"': 2}, shapes={"y": [1, 2]}),
        Quantize(data=tmp_path / "photos", max_error=0.02),
        Partition(inputs=tmp_path / "b/x.npz", target="coreml"),
    ]
    zipfile.ZipFile(io.BytesIO(packed_recipe(steps))).extractall(tmp_path / "sent")
    first, second, third = read_recipe(tmp_path / "sent/recipe.toml")
    assert (first.dims, first.shapes) == (steps[0].dims, steps[0].shapes)
    assert first.inputs[0].read_bytes() == (tmp_path / "a/x.npz").read_bytes()
    assert third.inputs[0].read_bytes() == (tmp_path / "b/x.npz").read_bytes()
    assert (second.data / "x.npz").exists()
    assert packed_recipe([Optimize(opset=17)]).decode() == recipe_text([Optimize(opset=17)])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('inputs = "../secret.npz"', "was not sent with the recipe"),
        ('inputs = "{root}/secret.npz"', "was not sent with the recipe"),
        ('target = "../secret.npz"', "was not sent with the recipe"),
        ('report = "../r.html"', "was not sent with the recipe"),
        ('rules = "mine.py"', "only the server's owner"),
    ],
)
def test_a_visitors_recipe_reads_no_path_and_runs_no_code(recipe, tmp_path, line, message):
    (tmp_path / "secret.npz").touch()
    path = recipe(OPTIMIZE + line.format(root=tmp_path.as_posix()))
    (path.parent / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match=message):
        read_recipe(path, within=path.parent)
    assert not (tmp_path / "ran").exists()
