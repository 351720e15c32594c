"""The memory that it takes to round the weights of a generated model of over 2 GiB.

    python -m graphwright.benchmarks.large_weights

The peak is the resident memory of all of the command's processes together.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import onnx
from onnx import TensorProto, helper

from graphwright.benchmarks.decoder import run_measured
from graphwright.benchmarks.tables import print_table

_WORDS, _WIDTH, _HIDDEN = 32_000, 2048, 8192


def write_model(path: Path, layers: int) -> int:
    """An embedding and some feed-forward layers. Returns the bytes of their weights."""
    random, weights = np.random.default_rng(0), []
    with path.with_suffix(".data").open("wb") as data:

        def weight(name: str, *shape: int) -> str:
            values = random.standard_normal(shape, np.float32) / 50
            tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, raw_data=b"")
            where = Path(data.name).name, data.tell(), values.nbytes
            onnx.external_data_helper.set_external_data(tensor, *where)
            tensor.ClearField("raw_data")
            data.write(values.data)
            weights.append(tensor)
            return name

        nodes = [helper.make_node("Gather", [weight("table", _WORDS, _WIDTH), "ids"], ["x0"])]
        for n in range(layers):
            up, down = weight(f"up{n}", _WIDTH, _HIDDEN), weight(f"down{n}", _HIDDEN, _WIDTH)
            nodes += [
                helper.make_node("MatMul", [f"x{n}", up], [f"a{n}"]),
                helper.make_node("Tanh", [f"a{n}"], [f"b{n}"]),
                helper.make_node("MatMul", [f"b{n}", down], [f"c{n}"]),
                helper.make_node("Add", [f"c{n}", f"x{n}"], [f"x{n + 1}"]),
            ]
        size = data.tell()
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["n", "t"])
    last = helper.make_tensor_value_info(f"x{layers}", TensorProto.FLOAT, ["n", "t", _WIDTH])
    graph = helper.make_graph(nodes, "large", [ids], [last], weights)
    onnx.save(
        helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return size


@click.command()
@click.option("--layers", default=15, show_default=True, help="Each has 128 MiB.")
def main(layers: int) -> None:
    with TemporaryDirectory() as folder:
        model, samples, log = (Path(folder, name) for name in ("m.onnx", "ids.npy", "log.txt"))
        size = write_model(model, layers)
        np.save(samples, np.random.default_rng(1).integers(0, _WORDS, (8, 64)))

        def row(name: str, *flags: object) -> list[object]:
            output = Path(folder, f"{name}.onnx")
            command = [sys.executable, "-P", "-m", "graphwright", "quantize", model, "-o", output]
            cost = run_measured([*command, *flags], log)
            if not output.exists():
                raise click.ClickException(log.read_text())
            return [name, f"{cost['peak_mb']:,.0f}", f"{cost['seconds']:,.0f}"]

        cases = (
            ("No data", "--scheme=weights4"),
            ("With data", "--low=int4", "--max-size=18%", "--data", samples),
        )
        title = f"A model of {size / 1e6:,.0f} MB"
        print_table(["Rounded", "Peak MB", "Seconds"], (row(*case) for case in cases), title)


if __name__ == "__main__":
    main()
