"""Follows the tutorial in Chromium, and writes the manual's pictures: `make screenshots`."""

import io
import re
from pathlib import Path
from tempfile import gettempdir

import click
from PIL import Image
from playwright.sync_api import expect

import graphwright
from graphwright.core.io.hub import HubFile
from graphwright.tests.pages.driver import Visitor, chromium, serve

_DOCS = Path(graphwright.__file__).parent / "docs"
_REPOSITORY = "hf://Xenova/all-MiniLM-L6-v2"
_SEARCH_PATIENCE_MS = 20 * 60_000
_WINDOW = (1366, 768)
_FIRST_LAYER = (343, 521)
"""Its cell in the overview. The canvas is one drawing, with no element to click."""


@click.command()
@click.argument("model", default=f"{_REPOSITORY}/onnx/model.onnx")
@click.option("--tokenizer", type=click.Path(exists=True), help="By default, that on the hub.")
def main(model: str, tokenizer: str | None) -> None:
    """Take the pictures of MODEL, which is the path or the hub address of the tutorial's model."""
    tokenizer_file = Path(tokenizer or HubFile.parse(f"{_REPOSITORY}/tokenizer.json").download())
    with serve() as address, chromium() as browser:
        visitor = Visitor(browser, address, size=_WINDOW)
        look_at_the_model(visitor, model)
        step_through_the_rules(visitor)
        add_data(visitor, tokenizer_file)
        run_the_goal(visitor)
        look_at_the_result(visitor)


def look_at_the_model(visitor: Visitor, model: str) -> None:
    # The commands on each page would show a path, but show only the name of an upload.
    if Path(model).exists():
        visitor.upload(model)
    else:
        visitor.open(model)
    take(visitor, "overview")
    visitor.page.mouse.click(*_FIRST_LAYER)
    expect(visitor.page.get_by_text("Whole model")).to_be_visible()
    take(visitor, "layer")
    visitor.page.get_by_text("Whole model").click()


def step_through_the_rules(visitor: Visitor) -> None:
    visitor.go("optimize")
    for _ in range(5):
        visitor.page.keyboard.press("ArrowRight")
        visitor.settle()
    take(visitor, "optimize")


def add_data(visitor: Visitor, tokenizer: Path) -> None:
    page = visitor.go("open").page
    visitor.keyed("sizes").get_by_role("button").first.click()
    page.locator("[class*=st-key-dim-sequence_length] input").fill("32")
    page.keyboard.press("Enter")
    visitor.settle().page.keyboard.press("Escape")
    page.get_by_text("5%", exact=True).click()
    visitor.settle().click("Add data")
    page.locator("[class*=st-key-data-files] input").set_input_files(_DOCS / "sentences.txt")
    expect(visitor.keyed("data")).to_contain_text("sentences.txt")
    field = page.locator("[class*=st-key-data-tokenizer] input")
    visitor.settle()
    field.set_input_files(tokenizer)
    expect(visitor.keyed("data-preview")).to_be_visible()
    take(visitor, "data")
    page.keyboard.press("Escape")


def run_the_goal(visitor: Visitor) -> None:
    visitor.keyed("goal-run").get_by_role("button").click()
    expect(visitor.keyed("goal-download")).to_be_visible(timeout=_SEARCH_PATIENCE_MS)
    take(visitor, "result")


def look_at_the_result(visitor: Visitor) -> None:
    take(visitor.go("export"), "export")


def take(visitor: Visitor, name: str) -> None:
    """Save the page with 256 colours, which makes the file about a third as large."""
    visitor.page.mouse.move(0, 0)
    shown = visitor.settle().page.inner_text("body")
    folders = "|".join(re.escape(f"{each}/") for each in (Path.home(), gettempdir(), _DOCS.parent))
    if visitor.errors or re.search(folders, shown):
        raise click.ClickException(f"{name} would show an error or a local path:\n{shown}")
    picture = Image.open(io.BytesIO(visitor.page.screenshot())).convert("RGB")
    path = _DOCS / "pictures" / f"{name}.png"
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2000).save(path, optimize=True)
    click.echo(f"Wrote {path.relative_to(_DOCS.parent)}")


if __name__ == "__main__":
    main()
