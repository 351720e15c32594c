"""Starts the app."""

import hashlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from graphwright.core.errors import GraphwrightError, InputError
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import save
from graphwright.workspace.store import create_data_folder

KEY_VARIABLE = "GRAPHWRIGHT_KEY"
"""Hands the owner's key to the server. Other users of a machine can read a command line."""
KEY_PARAMETER = "key"

_APP = Path(__file__).parents[1] / "app.py"
_USUAL_PORTS = range(8501, 8601)
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def launch(
    model: Source | None = None,
    *,
    port: int | None = None,
    host: str = "127.0.0.1",
    classroom: bool = False,
) -> None:
    """Serve the app until it is interrupted, with `model` open for every new visitor.

    Opening the server's files, making it download and loading Python rules take the key in the
    address that is printed. With `classroom`, and on any host but loopback, nobody can do these.
    """
    port = _free_port(host, port)
    create_data_folder()
    key = "" if classroom or not is_loopback(host) else new_key()
    environment = {**os.environ, KEY_VARIABLE: key}
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        # A process of its own, since a notebook's event loop leaves no room for the server's.
        command = [sys.executable, "-P", "-m", "streamlit", "run", str(_APP)]
        command += [f"--server.address={host}", f"--server.port={port}", "--server.headless=true"]
        command += ["--logger.level=warning"]
        command += ["--", "--end-with-stdin", *(["--classroom"] if classroom else [])]
        if model is not None:
            command.append(f"--model={_openable(model, Path(folder))}")
            command += ["--copy-model"] if any(Path(folder).iterdir()) else []
        # Leaving the block closes the server's input, which ends it; so does our own death.
        with (
            subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as server,
            suppress(KeyboardInterrupt),
        ):
            if _answers(server, _EVERY_ADDRESS.get(host, host), port):
                announce(host, port, key)
            if status := server.wait():
                raise GraphwrightError(f"the app stopped with status {status}")


def is_loopback(address: str | None) -> bool:
    try:
        return address == "localhost" or ip_address(address or "").is_loopback
    except ValueError:
        return False


def new_key() -> str:
    return secrets.token_hex(24)


def single_use_key(key: str) -> str:
    """The key for a browser that we start, whose command line others can read afterwards."""
    return hashlib.sha256(key.encode()).hexdigest()


def announce(host: str, port: int, key: str, *, open_browser: bool = True) -> None:
    """Print where the app is, and in a terminal open it. A classroom has no key."""
    host = _EVERY_ADDRESS.get(host, host)
    printed = opened = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    if key:
        printed += f"/?{KEY_PARAMETER}={key}"
        opened += f"/?{KEY_PARAMETER}={single_use_key(key)}"
    print(f"Graphwright is at {printed} (Ctrl+C stops it)", flush=True)
    if key:
        print("Keep the key to yourself: it opens your files and runs Python as you.", flush=True)
    if open_browser and sys.stdout.isatty():
        webbrowser.open(opened)


def _openable(source: Source, folder: Path) -> str:
    """Something that the server can open. Bad input is refused here, before it starts."""
    model = load(source)
    if isinstance(source, str) or hasattr(source, "__fspath__"):
        return str(source)
    path = folder / f"{model.name}.onnx"
    save(model, path)
    return str(path)


def _free_port(host: str, wanted: int | None) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    reason = ""
    for port in _USUAL_PORTS if wanted is None else [wanted]:
        try:
            with socket.create_server((host, port), family=family) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError) as error:
            reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
    raise InputError(f"cannot listen on {host}, port {wanted or _USUAL_PORTS[0]}: {reason}")


def _answers(server: "subprocess.Popen[bytes]", host: str, port: int) -> bool:
    """Wait until the server accepts a connection, or ends."""
    while server.poll() is None:
        try:
            socket.create_connection((host, port), timeout=1).close()
        except OSError:
            time.sleep(0.1)
        else:
            return True
    return False
