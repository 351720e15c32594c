"""What visitors may do, which depends on whether they can be anybody but the server's owner."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from streamlit import config

from graphwright.core.errors import InputError

CLASSROOM_UPLOAD_MIB = 200
CLASSROOM_JOB_SECONDS = 600
_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}


@dataclass
class ServerOptions:
    classroom: bool = False
    model: str | None = None
    """What a new visitor finds open."""
    end_with_stdin: bool = False


options = ServerOptions()


def configure(arguments: Sequence[str]) -> None:
    """Read what follows `streamlit run app.py --`, and tighten the server's settings to match."""
    parser = argparse.ArgumentParser(prog="streamlit run app.py --")
    parser.add_argument("--classroom", action="store_true")
    parser.add_argument("--model")
    parser.add_argument("--end-with-stdin", action="store_true", help=argparse.SUPPRESS)
    parser.parse_args(arguments, namespace=options)
    address = config.get_option("server.address")
    options.classroom |= not is_loopback(address)
    if options.classroom:
        cap = min(config.get_option("server.maxUploadSize"), CLASSROOM_UPLOAD_MIB)
        config.set_option("server.maxUploadSize", cap)
    # The list keeps other sites from reaching the owner's files by rebinding a name of theirs.
    # A class reaches no such files, and comes by a name that we cannot know.
    if set(config.get_option("server.allowedHosts")) == _LOOPBACK_NAMES:
        hosts = ["*"] if options.classroom else [*_LOOPBACK_NAMES, address]
        config.set_option("server.allowedHosts", hosts)


def is_loopback(address: str | None) -> bool:
    try:
        return address == "localhost" or ip_address(address or "").is_loopback
    except ValueError:
        return False


def is_classroom() -> bool:
    """If so, offer no server path, no download by the server and no Python."""
    return options.classroom


def require_owner(action: str) -> None:
    """Guards the deed itself, so that safety does not rest on a widget being hidden."""
    if options.classroom:
        raise InputError(f"visitors to a shared server cannot {action}")


def upload_limit_bytes() -> int:
    return int(config.get_option("server.maxUploadSize")) << 20
