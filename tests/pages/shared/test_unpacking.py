import zipfile

import pytest

from graphwright.core.errors import InputError
from graphwright.workspace.unpacking import models_in, place_for


def zip_in(folder, members):
    with zipfile.ZipFile(folder / "Model.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return folder


@pytest.mark.parametrize("name", ["../a", "a/../../b", "/a", "C:\\a", "..\\a", "", "a\0b"])
def test_a_name_cannot_leave_the_upload(name, tmp_path):
    folder = tmp_path / "upload"
    with pytest.raises(InputError, match="points outside"):
        place_for(name, folder)
    assert not list(tmp_path.iterdir())


def test_a_zip_as_macos_makes_it_holds_one_model(tmp_path):
    members = {"m/net.ONNX": "x", "m/net.data": "x", "__MACOSX/m/._net.ONNX": "x"}
    assert models_in(zip_in(tmp_path, members), 100) == [tmp_path / "m" / "net.ONNX"]


def test_a_zip_may_hold_a_plain_graph(tmp_path):
    assert models_in(zip_in(tmp_path, {"g.dot": "x"}), 100) == [tmp_path / "g.dot"]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"a.onnx": "0" * 1000}, "unpacks to more than"),
        ({"../a.onnx": "x"}, "points outside"),
        ({"a.pt": "x", "b.json": "x"}, "holds no .onnx"),
    ],
)
def test_a_bad_zip_is_refused(members, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        models_in(zip_in(tmp_path, members), 100)


def test_a_zip_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "a.zip").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match=r"cannot unpack a\.zip"):
        models_in(tmp_path, 100)
