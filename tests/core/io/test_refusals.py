"""Bad input gets one line that names the cause, and nothing is overwritten."""

import onnx
import pytest

from graphwright import InputError, load, save
from graphwright.cli.main import run
from graphwright.core.io.encode import encode
from graphwright.core.io.hub import HubFile
from graphwright.tests.core.io.test_round_trip import rich_model
from graphwright.tests.models import model_from

HEAD = '<ir_version: 8, opset_import: ["" : 18]> g (float[2] x) => (float[2] y) '


def binary(nodes):
    return onnx.parser.parse_model(HEAD + nodes).SerializeToString()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.onnx", b"", "empty"),
        ("m.onnx", rich_model().SerializeToString()[:20_000], "cut short"),
        ("m.onnx", b"<html>Not found</html>", "not an ONNX model"),
        ("m.onnx", b"PK\x03\x04" + bytes(100), "not an ONNX model"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        ("m.onnx", binary("{ a = Add(x, y)  y = Neg(a) }"), "cycle"),
        ("m.onnx", binary("{ y = Add(x, ghost) }"), "'ghost' is read, but nothing produces it"),
        ("m.onnx", binary("{ y = Neg(x)  y = Abs(x) }"), "defined twice"),
        ("m.onnxtxt", (HEAD + "{ y = Neg(x").encode(), "not valid ONNX text"),
        ("m.onnxtxt", (HEAD + "{" * 5000).encode(), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_in_one_line(tmp_path, capsys, name, content, cause):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "out.onnx").write_bytes(b"precious")
    assert run(["optimize", str(tmp_path / name), "-o", str(tmp_path / "out.onnx")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert (tmp_path / "out.onnx").read_bytes() == b"precious"


def test_text_as_windows_saves_it_reads_the_same(tmp_path):
    text = HEAD + "{\n  y = Neg(x)\n}\n"
    (tmp_path / "M.ONNXTXT").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert encode(load(tmp_path / "M.ONNXTXT")) == encode(load(onnx.parser.parse_model(text)))


@pytest.fixture
def external(tmp_path):
    (tmp_path / "model").mkdir()
    save(load(rich_model()), tmp_path / "model" / "m.onnx", external_data="always")
    return tmp_path / "model" / "m.onnx"


def test_missing_or_short_external_data_is_named(external):
    data = external.with_name("m.onnx.data")
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"m\.onnx\.data"):
        load(external)
    data.unlink()
    with pytest.raises(InputError, match=r"m\.onnx\.data"):
        load(external)


@pytest.mark.parametrize("where", ["initializer", "body", "function"])
@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_external_data_is_read_only_from_the_models_folder(external, tmp_path, where, how):
    outside = tmp_path / "outside.data"
    outside.write_bytes(external.with_name("m.onnx.data").read_bytes())
    if how == "link":
        external.with_name("link.data").symlink_to(outside)
    proto = onnx.load(external, load_external_data=False)
    tensor = {
        "initializer": proto.graph.initializer[0],
        "body": proto.graph.node[1].attribute[0].g.initializer[0],
        "function": proto.functions[0].node[0].attribute[0].t,
    }[where]
    tensor.external_data[0].value = {
        "relative": "../outside.data",
        "absolute": str(outside),
        "link": "link.data",
    }[how]
    external.write_bytes(proto.SerializeToString())
    with pytest.raises(InputError, match="outside"):
        load(external)


@pytest.mark.parametrize("source", ["sample:hard_swich", "hf://owner-only", "no/such/file.onnx"])
def test_a_source_that_does_not_exist_is_refused(source):
    with pytest.raises(InputError):
        load(source)


def test_a_hub_file_is_fetched_with_its_external_data(external, monkeypatch):
    fetched = []
    monkeypatch.setattr(HubFile, "download", lambda _: external)
    monkeypatch.setattr(HubFile, "download_sibling", lambda _, name: fetched.append(name))
    assert load("hf://owner/repo/onnx/m.onnx").has_external_data
    assert fetched == ["m.onnx.data"]


def test_an_output_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match="cannot write"):
        save(model_from("g (float[2] x) => (float[2] x) {}"), tmp_path / "file" / "out.onnx")
