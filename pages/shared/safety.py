"""What visitors may do, which depends on whether they have shown the owner's key."""

import argparse
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import streamlit as st
from streamlit import config

from graphwright.api.launch import KEY_VARIABLE, is_loopback, new_key, single_use_key
from graphwright.core.errors import InputError
from graphwright.workspace.store import Store

COOKIE = "graphwright_workspace"
"""Holds the token that names a browser. The session state has it under the same name."""
CLASSROOM_UPLOAD_MIB = 200
CLASSROOM_JOB_SECONDS = 600
CLASSROOM_JOB_BYTES = 4 << 30
_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}


@dataclass
class ServerOptions:
    classroom: bool = False
    model: str | None = None
    """What a new visitor finds open."""
    copy_model: bool = False
    """Whether its folder is a temporary one, which no workspace may rely on."""
    end_with_stdin: bool = False
    key: str = ""
    """The owner's. A classroom has none."""
    single_use_key: str = ""
    owners: set[str] = field(default_factory=set)
    """The tokens of the visitors who have shown a key."""


options = ServerOptions()


def configure(arguments: Sequence[str]) -> None:
    """Read what follows `streamlit run app.py --`, and tighten the server's settings to match."""
    parser = argparse.ArgumentParser(prog="streamlit run app.py --")
    parser.add_argument("--classroom", action="store_true")
    parser.add_argument("--model")
    parser.add_argument("--copy-model", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--end-with-stdin", action="store_true", help=argparse.SUPPRESS)
    parser.parse_args(arguments, namespace=options)
    address = config.get_option("server.address")
    options.classroom |= not is_loopback(address)
    given_key = os.environ.pop(KEY_VARIABLE, "")
    if options.classroom:
        cap = min(config.get_option("server.maxUploadSize"), CLASSROOM_UPLOAD_MIB)
        config.set_option("server.maxUploadSize", cap)
    else:
        options.key = given_key or new_key()
        options.single_use_key = single_use_key(options.key)
    # The list keeps other sites from reaching the owner's files by rebinding a name of theirs.
    # A class reaches no such files, and comes by a name that we cannot know.
    if set(config.get_option("server.allowedHosts")) == _LOOPBACK_NAMES:
        hosts = ["*"] if options.classroom else [*_LOOPBACK_NAMES, address]
        config.set_option("server.allowedHosts", hosts)


def is_classroom() -> bool:
    return options.classroom


def accept_key(token: str, key: str) -> None:
    """Make this visitor an owner, if the key is right."""
    if _is_same_key(key, options.single_use_key):
        options.single_use_key = ""
    elif not _is_same_key(key, options.key):
        return
    Store.give_to_owner(token)
    options.owners.add(token)


def _is_same_key(given: str, ours: str) -> bool:
    return bool(ours) and secrets.compare_digest(given.encode(), ours.encode())


def is_owner() -> bool:
    """If not, offer no server path, no download by the server and no Python.

    Where a request comes from proves nothing: a proxy's come from loopback too.
    """
    return not options.classroom and st.session_state.get(COOKIE) in options.owners


def explain_key(action: str) -> None:
    """Stands where the owner has a widget."""
    if not options.classroom:
        st.caption(
            f":material/key: To {action}, come by the address that Graphwright printed when it "
            "started. It holds the owner's key."
        )


def require_owner(action: str) -> None:
    """Guards the deed itself, so that safety does not rest on a widget being hidden."""
    if options.classroom:
        raise InputError(f"visitors to a shared server cannot {action}")
    if not is_owner():
        raise InputError(f"without the owner's key, visitors cannot {action}")


def upload_limit_bytes() -> int:
    return int(config.get_option("server.maxUploadSize")) << 20
