import zipfile

import graphwright

VIEWS = ("Why apart", "Diagram", "Steps", "Export", "Groups")


def show(page, **settings):
    page.space.settings.update({f"partition.{key}": value for key, value in settings.items()})
    page.settle()
    assert not page.app.error
    return page.app.markdown[0].value


def test_every_view_in_both_modes(run_page):
    page = run_page("partition", "sample:control_flow")
    for view in VIEWS:
        assert "**2 groups**" in show(page, view=view)
    for view in ("Blame", *VIEWS):
        assert "**2 regions**" in show(page, mode="My operators", lacking={"Relu"}, view=view)
    assert page.app.code[0].value == "graphwright partition sample:control_flow --unsupported Relu"


def test_a_plain_graph_cannot_be_exported(run_page, tmp_path):
    (tmp_path / "g.csv").write_text("source,target,op\na,b,Relu\nb,c,**Top K**\na,c,\nc,,Add\n")
    page = run_page("partition", tmp_path / "g.csv")
    for view in ("Blame", "Why apart", "Diagram", "Export"):
        assert "**2 regions**" in show(page, mode="My operators", lacking={"**Top K**"}, view=view)
    assert "plain graph" in page.app.info[0].value


def test_the_offered_size_admits_the_nodes(run_page):
    page = run_page("partition", "sample:residual_cnn")
    page.space.target_source = "nnapi"
    assert "**no node**" in show(page, mode="Target", view="Blame")
    assert list(page.app.dataframe[0].value["Kept off the device by"]) == ["Dynamic axes"]
    assert "dim" not in page.app.warning[0].value
    next(button for button in page.app.button if button.label.startswith("Set")).click()
    assert "**1 region**" in show(page)
    assert "--target nnapi --dim batch=1" in page.app.code[0].value


def test_selected_neighbours_are_explained(run_page):
    page = run_page("partition", "sample:crossing")
    page.space.select([0, 2])
    show(page, view="Why apart")
    assert "is opaque" in page.app.info[0].value
    assert page.app.code[0].value.endswith("--explain 0 2")


def test_ticking_and_exporting_in_a_browser(visit):
    visitor = visit().open("sample:late_cycle", then="partition")
    visitor.page.get_by_text("My operators").click()
    visitor.settle().click("Tick the operators")
    visitor.keyed("partition-ticks").get_by_text("Softmax").click()
    visitor.settle().page.keyboard.press("Escape")
    visitor.keyed("partition.view").get_by_text("Export").click()
    visitor.settle().click("Split and verify").click("Wrap and verify")
    assert "--unsupported Softmax" in visitor.text
    assert zipfile.ZipFile(visitor.download("Download the pieces")).namelist() == [
        "00_region0.onnx",
        "01_cpu.onnx",
        "02_region1.onnx",
        "manifest.json",
    ]
    assert len(graphwright.load(visitor.download("Download")).functions) == 2


def test_the_measured_placement_stands_beside_the_prediction(run_page, webgpu):
    page = run_page("partition", "sample:transformer")
    show(page, mode="Target", provider=webgpu, view="Predicted")
    assert any("prediction for WebGPU" in caption.value for caption in page.app.caption)
    assert "--provider webgpu" in page.app.code[0].value


def test_the_diagram_is_downloaded_whole_in_a_browser(visit, tmp_path):
    chain = " -> ".join(f"n{index}" for index in range(40))
    (tmp_path / "g.dot").write_text(f"digraph {{ node [op=MatMul]; {chain} }}")
    visitor = visit().open(tmp_path / "g.dot", then="partition")
    visitor.keyed("partition.view").get_by_text("Diagram").click()
    assert visitor.settle().download("Download all as DOT").read_text().count("->") == 39
