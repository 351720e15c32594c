"""Starts the app."""

import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from graphwright.core.errors import GraphwrightError, InputError
from graphwright.core.io.load import Source, load
from graphwright.core.io.save import save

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

    With `classroom`, and on any host but loopback, visitors cannot open the server's files,
    make it download, or load Python rules.
    """
    port = _free_port(host, port)
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        # A process of its own, since a notebook's event loop leaves no room for the server's.
        command = [sys.executable, "-P", "-m", "streamlit", "run", str(_APP)]
        command += [f"--server.address={host}", f"--server.port={port}", "--server.headless=true"]
        command += ["--logger.hideWelcomeMessage=true", "--logger.level=warning"]
        command += ["--", "--end-with-stdin", *(["--classroom"] if classroom else [])]
        if model is not None:
            command.append(f"--model={_openable(model, Path(folder))}")
        # Leaving the block closes the server's input, which ends it; so does our own death.
        with (
            subprocess.Popen(command, stdin=subprocess.PIPE) as server,
            suppress(KeyboardInterrupt),
        ):
            _announce(server, _EVERY_ADDRESS.get(host, host), port)
            if status := server.wait():
                raise GraphwrightError(f"the app stopped with status {status}")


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


def _announce(server: "subprocess.Popen[bytes]", host: str, port: int) -> None:
    """Say where the app is, once it answers."""
    while server.poll() is None:
        try:
            socket.create_connection((host, port), timeout=1).close()
        except OSError:
            time.sleep(0.1)
            continue
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        print(f"Graphwright is at {address} (Ctrl+C stops it)", flush=True)
        if sys.stdout.isatty():
            webbrowser.open(address)
        return
