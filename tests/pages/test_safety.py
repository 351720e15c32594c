"""What a shared server promises, tried against servers that these tests start on loopback."""

import socket
from urllib.parse import urlsplit

import numpy as np
import onnx
import pytest
import requests
from streamlit import config
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from graphwright.api.launch import single_use_key
from graphwright.core.errors import InputError
from graphwright.core.samples import sample_path
from graphwright.pages.shared import safety, visitors
from graphwright.pages.shared.sources import request_address
from graphwright.tests.pages.driver import OWNER_LINKS
from graphwright.tests.pages.protocol import Tab

SAMPLE = sample_path("hard_swish").read_bytes()


@pytest.fixture
def configure(monkeypatch):
    """Gives the settings that a server on some address would run with, and starts none."""
    settings = {
        "server.maxUploadSize": 2048,
        "server.allowedHosts": ["localhost", "127.0.0.1", "::1"],
    }
    monkeypatch.setattr(safety, "options", safety.ServerOptions())
    monkeypatch.setattr(config, "get_option", settings.get)
    monkeypatch.setattr(config, "set_option", settings.__setitem__)

    def on(address, *arguments):
        settings["server.address"] = address
        safety.configure(arguments)
        return settings

    return on


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.7", "lab.example", "", None])
def test_any_address_but_loopback_is_a_classroom(configure, address):
    assert configure(address)["server.maxUploadSize"] == safety.CLASSROOM_UPLOAD_MIB
    assert safety.is_classroom()


@pytest.mark.parametrize("address", ["127.0.0.1", "localhost", "::1"])
def test_loopback_is_no_classroom_and_answers_to_no_other_name(configure, address):
    assert "*" not in configure(address)["server.allowedHosts"]
    assert not safety.is_classroom()


@pytest.mark.parametrize("address", ["model.onnx", "hf://owner/repository/model.onnx"])
@pytest.mark.parametrize(("flags", "cause"), [(["--classroom"], "shared server"), ([], "key")])
def test_a_visitor_is_refused_paths_and_downloads_even_if_asking(configure, address, flags, cause):
    configure("127.0.0.1", *flags)
    with pytest.raises(InputError, match=cause):
        request_address(address)


def test_by_default_the_app_listens_on_loopback_alone(server):
    address = urlsplit(server)
    assert address.hostname == "127.0.0.1"
    # If it listened on every address, this port would be taken on the other loopback ones too.
    try:
        socket.create_server(("127.0.0.2", 0)).close()
    except OSError:
        return  # macOS has only the one.
    socket.create_server(("127.0.0.2", address.port)).close()


def test_usage_statistics_are_off(server):
    heard = []
    with Tab(server, heard.append) as tab:
        tab.go("open")
    session = next(m for m in map(ForwardMsg.FromString, heard) if m.HasField("new_session"))
    assert not session.new_session.config.gather_usage_stats


def test_the_cookie_is_hidden_from_scripts_and_other_sites(server):
    cookie = requests.get(f"{server}/open").headers["set-cookie"]
    assert cookie.startswith(visitors.COOKIE)
    assert "HttpOnly; SameSite=Lax" in cookie


def test_only_the_key_brings_paths_and_python(server, classroom):
    def offers(address, link=""):
        with Tab(address, link=link) as tab:
            tab.go("open")
            has_path = bool(tab.find("text_input", "model-address"))
            cap = tab.find("file_uploader")[0].max_upload_size_mb
            tab.upload("model.onnxtxt", SAMPLE).go("optimize")
            return has_path, bool(tab.find("file_uploader", "rules-file")), cap

    assert offers(server, OWNER_LINKS[server]) == (True, True, 2048)
    assert offers(server) == (False, False, 2048)
    assert offers(server, f"{server}/?key=wrong-é") == (False, False, 2048)
    assert OWNER_LINKS[classroom] == classroom
    assert offers(classroom, f"{classroom}/?key=") == (False, False, safety.CLASSROOM_UPLOAD_MIB)


def test_the_key_for_the_browser_works_once(configure):
    configure("127.0.0.1")
    for token in ("first", "second"):
        safety.accept_key(token, single_use_key(safety.options.key))
    assert safety.options.owners == {"first"}


def test_a_visitor_is_told_of_the_key_which_then_leaves_the_address(visit, server):
    visitor = visit(owner=False).go("open")
    assert "the owner's key" in visitor.text
    visitor.page.goto(OWNER_LINKS[server])
    assert "A path on this machine" in visitor.settle().reload().text
    assert visitor.page.url == f"{server}/open"


def test_a_page_on_another_port_gets_no_connection(server):
    stream = server.replace("http", "ws", 1) + "/_stcore/stream"
    with (
        pytest.raises(InvalidStatus, match="403"),
        connect(stream, origin="http://127.0.0.1", proxy=None),
    ):
        pass


def test_two_visitors_never_see_each_others_models(classroom):
    heard_by_ann, heard_by_bo = bytearray(), bytearray()
    with Tab(classroom, heard_by_ann.extend) as ann, Tab(classroom, heard_by_bo.extend) as bo:
        ann.go("open").upload("secret-of-ann.onnxtxt", SAMPLE).go("optimize")
        assert not bo.go("optimize").find("bidi_component")
        bo.go("open").upload("secret-of-bo.onnxtxt", SAMPLE).go("optimize")
        ann.step_to(2)
        assert bo.go("optimize").stepper["done"] != ann.go("optimize").stepper["done"] == 2
    assert b"secret-of-ann" in heard_by_ann
    assert b"secret-of-bo" in heard_by_bo
    assert b"secret-of-bo" not in heard_by_ann
    assert b"secret-of-ann" not in heard_by_bo


@pytest.mark.parametrize("is_absolute", [True, False])
def test_an_upload_cannot_name_a_server_file_as_its_weights(classroom, tmp_path, is_absolute):
    private = tmp_path / "private.bin"
    private.write_bytes(bytes(4))
    proto = onnx.parser.parse_model(SAMPLE.decode())
    weight = proto.graph.initializer[0]
    weight.CopyFrom(onnx.numpy_helper.from_array(np.float32(0), weight.name))
    climbing = "../" * 20 + private.relative_to(private.anchor).as_posix()
    onnx.external_data_helper.set_external_data(weight, str(private) if is_absolute else climbing)
    weight.ClearField("raw_data")
    with Tab(classroom) as tab:
        (error,) = tab.go("open").upload("model.onnx", proto.SerializeToString()).errors
    assert "outside" in error


def test_inputs_that_hold_a_pickle_are_refused(run_page, tmp_path):
    np.savez(tmp_path / "objects.npz", x=np.array([{}], object))
    run = run_page("open", "sample:hard_swish")
    run.space.input_files = [tmp_path / "objects.npz"]
    assert "never loaded" in run.settle().app.warning[0].value
