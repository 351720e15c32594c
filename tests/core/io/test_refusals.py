"""Bad input gets one line that names the cause, and nothing is overwritten."""

from unittest.mock import Mock

import huggingface_hub
import onnx
import pytest
from huggingface_hub.errors import GatedRepoError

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


@pytest.mark.parametrize(
    ("address", "revision"),
    [
        ("hf://models/owner/repo/onnx/m.onnx", None),
        ("hf://owner/repo@v2/onnx/m.onnx", "v2"),
        ("https://huggingface.co/owner/repo/blob/main/onnx/m.onnx", None),
        ("https://huggingface.co/owner/repo/resolve/v2/onnx/m.onnx?download=true", "v2"),
    ],
)
def test_a_hub_address_may_be_written_as_the_hub_writes_it(
    external, monkeypatch, address, revision
):
    asked = []

    def download(repository, path, *, revision, local_dir):
        asked.append((repository, path, revision, local_dir.name))
        return external

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert load(address).has_external_data
    folder = "repo@v2" if revision else "repo"
    assert asked == [
        ("owner/repo", f"onnx/{n}", revision, folder) for n in ("m.onnx", "m.onnx.data")
    ]


def test_a_gated_model_says_to_log_in(monkeypatch):
    def download(*_, **__):
        raise GatedRepoError("401 (Request ID: Root=1-2)", response=Mock(headers={}))

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(InputError, match=r"^[^=]*gated.*`hf auth login`"):
        load("hf://owner/repo/m.onnx")


def test_a_model_in_the_hubs_cache_finds_its_data_among_the_shared_blobs(external, tmp_path):
    snapshot = tmp_path / "hub/models--owner--repo/snapshots/abc"
    snapshot.mkdir(parents=True)
    for name, prefix in (("m.onnx", "3f"), ("m.onnx.data", "a0")):
        blob = tmp_path / "hub/blobs" / prefix / (prefix * 32)
        blob.parent.mkdir(parents=True)
        external.with_name(name).rename(blob)
        (snapshot / name).symlink_to(blob)
    assert load(snapshot / "m.onnx").has_external_data
    (snapshot / "m.onnx.data").unlink()
    (snapshot / "m.onnx.data").symlink_to(blob.rename(tmp_path / "hub/token"))
    with pytest.raises(InputError, match="outside"):
        load(snapshot / "m.onnx")


def test_external_data_keeps_the_name_that_its_readers_look_for(external, tmp_path):
    folder = tmp_path / "web"
    folder.mkdir()
    how = {"save_as_external_data": True, "location": "model.onnx_data"}
    onnx.save(onnx.load(external), folder / "model.onnx", **how)
    for name in ("small.onnx", "model.onnx"):
        save(load(folder / "model.onnx"), folder / name)
    assert sorted(path.name for path in folder.iterdir()) == [
        "model.onnx",
        "model.onnx_data",
        "small.onnx",
        "small.onnx_data",
    ]


def test_onnx_text_may_have_the_other_suffix_and_the_other_comments(tmp_path):
    (tmp_path / "m.onnxtext").write_text(
        '// It\'s a "model {\n<ir_version: 10, opset_import: ["" : 18]>\n'
        'g (float[2] x) => (float[2] y) { ["a//b"] y = Relu(x) // not {\n}'
    )
    assert [node.name for node in load(tmp_path / "m.onnxtext").graph.nodes] == ["a//b"]


def test_an_output_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match="cannot write"):
        save(model_from("g (float[2] x) => (float[2] x) {}"), tmp_path / "file" / "out.onnx")
