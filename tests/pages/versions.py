"""Versions that no real pass would make, and what a version's commands write."""

import shlex

from graphwright.cli.main import run
from graphwright.core.editor import Editor
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.pages.shared.commands import commands_of
from graphwright.passes.contract import NOT_RUN, Result
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.workspace.folder import Opened
from graphwright.workspace.unpacking import read_source


def open_in(space, source):
    """A model that is given as an object has no file, so its workspace cannot be reopened."""
    if isinstance(source, Model):
        model, files = source, ()
    else:
        model, files = read_source(source, space.folder, space.scratch)
    space.open(model, Opened(source if isinstance(source, str) else "model.onnx", files))
    return space


def keep_model(space, name, model, step=None, verification=NOT_RUN, **options):
    editor = Editor(space.model)
    editor.become(model, "replace", "For a test.")
    result = Result(model=model, history=editor.history(), verification=verification)
    return space.keep(name, step or Optimize(), result, **options)


def reproduced(space, version):
    """The model that the version's commands write into the current folder."""
    for line in commands_of(space, version):
        assert run([*shlex.split(line)[1:], "--no-verify"]) == 0
    return load(version.file_name)
