"""Doc strings and metadata. Protobuf hands over bytes where these are not UTF-8."""

from typing import Any


def readable(text: str | bytes) -> str:
    return text if isinstance(text, str) else text.decode(errors="replace")


def metadata_of(proto: Any) -> dict[str, str]:
    return {readable(entry.key): readable(entry.value) for entry in proto.metadata_props}


def set_metadata(proto: Any, key: str, value: str) -> None:
    """The other entries keep their bytes, whatever those are."""
    found = [entry for entry in proto.metadata_props if entry.key == key]
    for entry in found or [proto.metadata_props.add(key=key)]:
        entry.value = value
