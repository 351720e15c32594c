import io
import zipfile
from html.parser import HTMLParser

import numpy as np

import graphwright
from graphwright.core.steps import Step
from graphwright.core.tensor import Tensor
from graphwright.tests.models import model_from
from graphwright.views.reporting import make_report
from graphwright.workspace.download import download_name, packed

HOSTILE = "</pre></script><marquee a='b'>中"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "iframe":
            self.tags |= Page(dict(attrs)["srcdoc"]).tags

    def handle_data(self, data):
        self.text += data


def test_a_report_tells_everything_and_names_stay_text():
    text = f'g (float[N] x) => (float[N] "{HOSTILE}") {{ %s  "{HOSTILE}" = Relu(a) }}'
    before = model_from(text % f'n = Neg(x)  ["{HOSTILE}"] m = Neg(n)  a = Abs(m)')
    after = model_from(text % "a = Abs(x)").changed(name=HOSTILE)
    steps = [Step("cancel-negations", HOSTILE)]
    page = Page(make_report(before, after, steps=steps, commands=[HOSTILE]))
    assert "marquee" not in page.tags
    for expected in ("Verified", "-50.0%", "Latency", "Removed", "cancel-negations", HOSTILE):
        assert expected in page.text


def test_unrelated_models_and_plain_graphs_have_reports_too(tmp_path):
    (tmp_path / "g.dot").write_text("digraph { a -> b }")
    for first, verdict in (
        ("sample:transformer", "wrong"),
        (tmp_path / "g.dot", "not verified"),
    ):
        graphwright.diff(first, "sample:hard_swish", report=tmp_path / "r.html")
        assert f'"verdict" data-status="{verdict}"' in (tmp_path / "r.html").read_text("utf-8")


def test_a_model_of_several_files_is_one_zip(tmp_path):
    model = model_from("g (float[9000] x) => (float[9000] y) <float[1] w = {1}> { y = Add(x, w) }")
    weights = {"w": Tensor.of(np.arange(9000, dtype=np.float32))}
    model = model.with_graph(model.graph.with_nodes(model.graph.nodes, initializers=weights))
    assert download_name(model, "m.v2", False) == "m.v2.onnx"
    split = model.changed(has_external_data=True)
    with zipfile.ZipFile(io.BytesIO(packed(split, download_name(split, "m.v2", False), {}))) as got:
        assert got.namelist() == ["m.v2.onnx", "m.v2.onnx.data"]
        got.extractall(tmp_path)
    assert graphwright.diff(model, tmp_path / "m.v2.onnx").identical
