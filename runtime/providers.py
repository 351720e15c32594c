"""Execution providers: the back ends of ONNX Runtime, built in or installed as plug-ins.

Users name one as ONNX Runtime does, or by the first part of that name: "webgpu", "coreml".
"""

import re
from functools import cache
from importlib import import_module, metadata
from typing import Any

from graphwright.core.errors import InputError, one_line, unknown_name
from graphwright.runtime.errors import RunError, as_run_error

CPU = "cpu"

_SUFFIX = "ExecutionProvider"
_PLUGIN = re.compile(r"onnxruntime_(ep_\w+|qnn)")
"""Packages whose module has `get_library_path`, by ONNX Runtime's convention for plug-ins."""
_REMOTE = "azure"
"""It calls a web service for operators of its own, and runs no node of an ordinary model."""
_TINY = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
_REMEDIES = {
    "webgpu": 'run `pip install "graphwright[webgpu]"`',
    "coreml": "it is part of the onnxruntime package for macOS",
    "cuda": "install onnxruntime-gpu in place of onnxruntime",
    "tensorrt": "install TensorRT, and onnxruntime-gpu in place of onnxruntime",
    "directml": "on Windows, install onnxruntime-directml in place of onnxruntime",
    "openvino": "install onnxruntime-ep-openvino",
    "qnn": "on a Qualcomm device, install onnxruntime-qnn",
    "nnapi": "it is part of ONNX Runtime for Android only",
}


def short_name(provider: str) -> str:
    name = provider.strip().casefold().removesuffix(_SUFFIX.casefold())
    return "directml" if name == "dml" else name


def installed_providers() -> list[str]:
    """The short names of those that can be tried here, with the CPU first."""
    import onnxruntime

    _register_plugins()
    names = [*onnxruntime.get_available_providers()]
    names += [device.ep_name for device in onnxruntime.get_ep_devices()]
    return [name for name in dict.fromkeys([CPU, *map(short_name, names)]) if name != _REMOTE]


def choose_provider(provider: str, options: Any) -> list[str] | None:
    """The `providers` of an InferenceSession, or None once a plug-in is written into `options`."""
    if short_name(provider) == CPU:
        return ["CPU" + _SUFFIX]
    require_working(provider)
    return _chosen(short_name(provider), options)


@cache
def require_working(provider: str) -> None:
    """Starts the provider on a tiny model, so that its own faults are never blamed on a user's."""
    import onnxruntime
    from onnx import parser

    name, installed = short_name(provider), installed_providers()
    if name not in installed:
        raise _missing(provider, installed)
    options, tiny = onnxruntime.SessionOptions(), parser.parse_model(_TINY).SerializeToString()
    options.log_severity_level = 4
    failed = f"the provider {name} is installed but does not start"
    try:
        with as_run_error():
            providers = _chosen(name, options)
            session = onnxruntime.InferenceSession(tiny, options, providers, enable_fallback=False)
    except RunError as error:
        raise InputError(f"{failed}: {error}") from error
    # When a provider's libraries do not load, ONNX Runtime goes on with the CPU alone.
    if name not in map(short_name, session.get_providers()):
        raise InputError(f"{failed}; check its driver and libraries")


def _chosen(wanted: str, options: Any) -> list[str] | None:
    import onnxruntime

    for device in onnxruntime.get_ep_devices():
        if short_name(device.ep_name) == wanted and "library_path" in device.ep_metadata:
            options.add_provider_for_devices([device], {})
            return None
    return [name for name in onnxruntime.get_available_providers() if short_name(name) == wanted]


@cache
def _register_plugins() -> dict[str, str]:
    """Returns, by each plug-in's short name, what is wrong with it should it offer no device."""
    import onnxruntime

    faults = {}
    for package in {re.sub(r"\W", "_", (d.name or "").lower()) for d in metadata.distributions()}:
        if match := _PLUGIN.fullmatch(package):
            name = match[1].removeprefix("ep_")
            try:
                library = import_module(package).get_library_path()
                onnxruntime.register_execution_provider_library(package, library)
                faults[name] = "finds no device; check that there is one, and its driver"
            except Exception as error:  # One broken plug-in must not take the others with it.
                faults[name] = f"does not load ({one_line(error)})"
    return faults


def _missing(provider: str, installed: list[str]) -> InputError:
    name, here = short_name(provider), f"(here there is {', '.join(installed)})"
    if fault := _register_plugins().get(name):
        return InputError(f"the provider {name} is installed but {fault} {here}")
    if name in _REMEDIES:
        return InputError(f"the provider {name} is not installed: {_REMEDIES[name]} {here}")
    return InputError(f"{unknown_name('provider', provider, [*installed, *_REMEDIES])} {here}")
