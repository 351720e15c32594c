"""How soon an edit shows on the Edit page.

python -m graphwright.benchmarks.edit MODEL

In Chromium, the time runs from the press of a button until the canvas has drawn the new model.
The check goes on after that. The server's share is also given in CPU time, which a busy machine
does not inflate.
"""

import time
from pathlib import Path

import click

from graphwright.core.collector import collection_paused
from graphwright.core.io.load import load
from graphwright.passes.edit.facts import facts_of
from graphwright.passes.edit.undoing import UndoableEditor
from graphwright.tests.pages.driver import Visitor, chromium, serve
from graphwright.views.canvas.folding import ARCHITECTURE
from graphwright.views.canvas.scene import build_scene
from graphwright.views.canvas.wiring import View
from graphwright.views.edit import edit_overlay

_PRESS_AND_WAIT = """async (button) => {
  const canvas = window.editCanvas, old = canvas.dataset.scene, start = performance.now();
  button.click();
  while (canvas.dataset.scene === old) await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""


def _server_times(path: Path) -> None:
    editor, edits = UndoableEditor(load(path)), []
    graph = editor.model().graph
    facts_of(editor.model())
    for edit in (
        f"rename {graph.inputs[0].name}=first",
        f"output-type {graph.outputs[0].name}=float16",
        f"expose {graph.nodes[len(graph.nodes) // 2].output}",
    ):
        before, started = editor.model(), time.process_time()
        edits.append(edit)
        with collection_paused():
            editor.follow(edits)
            after = editor.model()
            edit_overlay(before, after)
            build_scene(after, View(folding=ARCHITECTURE), facts_of(after)).to_json()
        click.echo(f"{edit.split()[0]}: {1000 * (time.process_time() - started):.0f} ms of CPU")


def _press(user: Visitor, label: str, what: str) -> None:
    user.page.locator(".gw-canvas[data-ready=true]").evaluate(
        "root => { window.editCanvas = root }"
    )
    button = user.page.get_by_role("button", name=label).first
    click.echo(f"{what}: {button.evaluate(_PRESS_AND_WAIT):.0f} ms in the browser")
    user.settle()


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, path_type=Path))
def main(model: Path) -> None:
    _server_times(model)
    with serve() as address, chromium() as browser:
        user = Visitor(browser, address).open(model.absolute(), then="edit")
        user.choose("edit-subject", "Input").choose("edit-action", "Rename")
        user.page.get_by_label("New name").fill("first")
        user.page.get_by_label("New name").blur()
        _press(user, "Apply", "rename")
        user.choose("edit-subject", "Output").choose("edit-action", "Change the type")
        user.page.get_by_test_id("stForm").get_by_role("combobox").fill("float16")
        user.page.get_by_role("option", name="float16").click()
        _press(user, "Apply", "output-type")
        _press(user, "Undo", "undo")
        _press(user, "Redo", "redo")


if __name__ == "__main__":
    main()
