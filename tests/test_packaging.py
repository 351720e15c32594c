"""An editable install hides what a wheel would leave out."""

import ast
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import graphwright
from graphwright.cli.main import COMMANDS
from graphwright.passes.registry import PASSES

ROOT = Path(graphwright.__file__).parent
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"][
    "setuptools"
]
SHIPPED = (
    "analysis",
    "api",
    "cli",
    "core",
    "lessons",
    "pages",
    "passes",
    "runtime",
    "sample_models",
    "views",
    "workspace",
)


def shipped_files():
    every = (path for folder in SHIPPED for path in (ROOT / folder).rglob("*"))
    return [path for path in every if path.is_file() and "__pycache__" not in path.parts]


def package_of(path):
    return ".".join(["graphwright", *path.parent.relative_to(ROOT).parts])


def test_every_package_is_listed():
    packages = {package_of(path) for path in shipped_files() if path.suffix == ".py"}
    assert packages | {"graphwright"} == set(SETTINGS["packages"])


def test_every_data_file_is_listed():
    def is_listed(path):
        return any(
            fnmatch(path.relative_to(folder).as_posix(), pattern)
            and len(Path(pattern).parts) == len(path.relative_to(folder).parts)
            for folder in path.parents
            if folder.is_relative_to(ROOT) and package_of(folder / "_") in SETTINGS["packages"]
            for key in ("*", package_of(folder / "_"))
            for pattern in SETTINGS["package-data"].get(key, ())
        )

    assert [path for path in shipped_files() if path.suffix != ".py" and not is_listed(path)] == []


def test_type_checkers_see_the_same_names_as_programs():
    tree = ast.parse((ROOT / "__init__.py").read_text(encoding="utf-8"))
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    declared = {alias.asname for node in imports for alias in node.names if alias.asname}
    declared |= {name.replace("-", "_") for name in PASSES}
    assert declared == set(graphwright.__all__)
    assert all(getattr(graphwright, name) is not None for name in declared)


def test_every_command_is_a_function():
    names = {"launch" if name == "app" else name.replace("-", "_") for name in (*COMMANDS, *PASSES)}
    assert names <= set(graphwright.__all__)


def test_optimizing_without_verifying_imports_no_heavy_library(tmp_path):
    script = (
        "import sys, graphwright\n"
        "graphwright.optimize('sample:hard_swish', sys.argv[1], verify=False)\n"
        "print(sorted({'onnxruntime', 'streamlit', 'networkx', 'plotly'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-P", "-c", script, tmp_path / "out.onnx"]
    assert subprocess.check_output(command, text=True).strip() == "[]"
