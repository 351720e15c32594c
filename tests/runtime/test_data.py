"""Pictures, text and sound become the arrays that a model's own code would make of them."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import graphwright
from graphwright.core.errors import InputError
from graphwright.core.io.load import parse_text
from graphwright.passes.data_options import DataOptions
from graphwright.passes.precision.quantize import Quantize
from graphwright.workspace.recipe import read_recipe, recipe_text

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (4, 6, 3), np.uint8)
WORDS = ["[UNK]", "[PAD]", "[CLS]", "red", "green", "blue", "grün"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()


def taking(inputs, body="y = Identity(x)", constants=""):
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    return parse_text(f"{header} g ({inputs}) => (y) {constants} {{ {body} }}", "model")


def read(model, data="data", **options):
    options = DataOptions(data=data, **options)
    options.validate()
    return options.dataset(taking(model) if isinstance(model, str) else model)


def first(model, data="data", **options):
    return read(model, data, **options).feeds[0]


def write_json(path, **content):
    Path(path).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[N,3,4,6]", PIXELS.transpose(2, 0, 1)[np.newaxis]),
        ("float[1,4,6,3]", PIXELS[np.newaxis]),
        ("uint8[4,6,3]", PIXELS),
        ("float16[3,4,6]", PIXELS.transpose(2, 0, 1)),
        ("float[N,1,4,6]", np.array(Image.fromarray(PIXELS).convert("L"))[np.newaxis, np.newaxis]),
        ("float[N,4,6]", np.array(Image.fromarray(PIXELS).convert("L"))[np.newaxis]),
    ],
)
def test_the_model_decides_the_layout(declared, expected):
    Image.fromarray(PIXELS).save("data/a.png")
    fed = first(f"{declared} x", preprocess="0-255")["x"]
    assert fed.shape == expected.shape
    np.testing.assert_array_equal(fed, expected)


def test_a_mean_a_std_and_bgr():
    Image.fromarray(PIXELS).save("data/a.png")
    fed = first("float[4,6,3] x", mean="0.1, 0.2, 0.3", std=0.5, bgr=True)["x"]
    np.testing.assert_allclose(fed, (PIXELS[..., ::-1] / 255 - [0.1, 0.2, 0.3]) / 0.5, atol=1e-6)


@pytest.mark.parametrize(
    ("config", "resized", "cropped"),
    [
        ({"size": 28, "crop_pct": 0.875}, (48, 32), (10, 2, 38, 30)),
        ({"size": {"shortest_edge": 32}, "crop_size": 28}, (48, 32), (10, 2, 38, 30)),
        ({"size": {"height": 32, "width": 32}, "crop_size": 28}, (32, 32), (2, 2, 30, 30)),
        ({"size": {"height": 20, "width": 24}}, (24, 20), None),
        ({"size": {"shortest_edge": 40, "longest_edge": 45}}, (45, 30), None),
        ({"size": 384, "crop_pct": None}, (384, 384), None),
        ({"size": 40, "max_size": None}, (60, 40), None),
        ({"size": {"height": 20, "width": 24, "shortest_edge": None}}, (24, 20), None),
        ({"size": 20, "do_center_crop": None, "crop_size": None, "do_pad": None}, (20, 20), None),
    ],
)
def test_a_config_among_the_pictures_gives_their_size(config, resized, cropped):
    picture = Image.fromarray(RNG.integers(0, 256, (60, 90, 3), np.uint8))
    picture.save("data/a.png")
    write_json(
        "data/preprocessor_config.json", image_mean=0.5, image_std=0.25, resample=3, **config
    )
    expected = np.array(picture.resize(resized, Image.Resampling.BICUBIC).crop(cropped))
    fed = first("float[N,C,H,W] x")["x"][0].transpose(1, 2, 0)
    np.testing.assert_allclose((fed * 0.25 + 0.5) * 255, expected, atol=1.01)


@pytest.mark.parametrize(
    ("key", "value"), [("crop_size", "32"), ("do_rescale", "false"), ("rescale_factor", np.nan)]
)
def test_a_config_with_a_value_of_the_wrong_kind_is_refused(key, value):
    Image.fromarray(PIXELS).save("data/a.png")
    write_json("data/preprocessor_config.json", size=36, **{key: value})
    with pytest.raises(InputError, match=f"`{key}` cannot be"):
        first("float[N,C,H,W] x")


NEEDED = """do_rescale rescale_factor do_resize size resample do_normalize image_mean image_std
    do_center_crop crop_size crop_pct do_flip_channel_order sampling_rate"""


@pytest.mark.parametrize("key", NEEDED.split())
def test_a_config_with_null_for_a_setting_that_it_needs_is_refused(key):
    Image.fromarray(PIXELS).save("data/a.png")
    crop = {"crop_size": 32} if key == "do_center_crop" else {}
    config = {"size": 36, "image_mean": 0.5, "image_std": 0.5, **crop, key: None}
    write_json("data/preprocessor_config.json", **config)
    with pytest.raises(InputError, match=f"`{key}` cannot be null"):
        first("float[N,C,H,W] x")


def test_null_is_taken_for_the_settings_of_a_step_that_is_off():
    Image.fromarray(PIXELS).save("data/a.png")
    unused = dict.fromkeys(["rescale_factor", "size", "do_normalize", "image_mean", "image_std"])
    write_json("data/preprocessor_config.json", do_rescale=False, do_resize=False, **unused)
    np.testing.assert_array_equal(first("float[4,6,3] x")["x"], PIXELS)


def test_pictures_are_fed_as_a_viewer_shows_them():
    turned, exif = Image.fromarray(PIXELS).rotate(90, expand=True), Image.Exif()
    exif[0x0112] = 6
    turned.save("data/1.png", exif=exif)
    Image.new("RGBA", (6, 4), (0, 0, 0, 0)).save("data/2.png")
    Image.new("L", (6, 4), 7).save("data/3.PNG")
    Image.fromarray(np.full((4, 6), 257 * 100, np.uint16)).save("data/4.png")
    Image.new("P", (6, 4), 0).save("data/5.gif", transparency=0)
    Image.new("CMYK", (6, 4), (0, 0, 0, 0)).save("data/10.jpg")
    feeds = read("uint8[4,6,3] x").feeds
    np.testing.assert_array_equal(feeds[0]["x"], PIXELS)
    assert [set(feeds[n]["x"].flat) for n in range(1, 6)] == [{255}, {7}, {100}, {255}, {255}]


@pytest.mark.parametrize("data", ["data", "data.zip"])
def test_stray_and_broken_files_are_named(data, tmp_path):
    for name in ("cats/1.png", "dogs/2.png", "dogs/3.png"):
        (tmp_path / "data" / name).parent.mkdir(exist_ok=True)
        Image.fromarray(PIXELS).save(f"data/{name}")
    whole = (tmp_path / "data/dogs/2.png").read_bytes()
    (tmp_path / "data/dogs/2.png").write_bytes(whole[:60])
    for name in ("labels.txt", ".DS_Store", "Thumbs.db", "cats/._1.png"):
        (tmp_path / "data" / name).write_text("cat")
    shutil.make_archive("data", "zip", ".", "data")
    dataset = read("uint8[N,4,6,3] x", data)
    assert [trial.label for trial in dataset.trials.values()] == ["cats/1.png", "dogs/3.png"]
    assert dataset.notes[1].startswith("left out 1 broken file: dogs/2.png (")
    assert dataset.notes[2] == "left out 1 stray file among the pictures: labels.txt"


def test_a_fixed_batch_takes_several_pictures():
    for number in range(5):
        Image.new("L", (2, 2), number).save(f"data/{number}.png")
    feeds = read("uint8[2,1,2,2] x").feeds
    assert [feed["x"][:, 0, 0, 0].tolist() for feed in feeds.values()] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("declared", "options", "cause"),
    [
        ("float[N,3,4,6] x", {}, "how its pixels are scaled"),
        ("float[N,3,H,W] x", {"preprocess": "0-1"}, "--dim 'H=224'"),
        ("float[N,3,4,6] x", {"mean": 123.7}, "add --preprocess 0-255"),
        ("float[N,3,4,6] x", {"mean": "0,5"}, "one number or three"),
        ("float[N,3,4,6] x", {"preprocess": "imagnet"}, "imagenet"),
        ("float[N,3,4,6] x", {"preprocess": "gone.json"}, "gone.json: No such file"),
        ("float[N,3,4,6] x, float[N,2] z", {"preprocess": "0-1"}, "the input 'z'"),
        ("float[N,3,90000,90000] x", {"preprocess": "0-1"}, "over 512"),
        ("float[N,24] x", {"preprocess": "0-1"}, "no input takes a picture"),
        ("uint8[8,3,4,6] x", {}, "takes 8 at a time"),
    ],
)
def test_what_cannot_be_known_of_pictures_is_asked_for(declared, options, cause):
    Image.fromarray(PIXELS).save("data/a.png")
    with pytest.raises(InputError, match=cause):
        read(declared, **options)


def test_arrays_in_a_zip_and_beside_other_files(tmp_path):
    rows = RNG.random((3, 2), np.float32)
    np.save("data/rows.npy", rows)
    for name in ("tokenizer.json", "notes.txt"):
        (tmp_path / "data" / name).write_text("{}")
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.write("data/rows.npy")
    for data in ("data", "data.zip"):
        np.testing.assert_array_equal(read("float[N,2] x", data).feeds[2]["x"], rows[2:])


def write_tokenizer(path="tokenizer.json", **padding):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", None, [("[CLS]", 2)])
    if padding:
        tokenizer.enable_padding(pad_id=1, **padding)
    tokenizer.save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_line_is_a_sample(tmp_path, encoding):
    (tmp_path / "lines.txt").write_bytes("red grün\r\n \r\n\r\nblue\r\n".encode(encoding))
    dataset = read("int32[N,T] x", "lines.txt", tokenizer=write_tokenizer())
    assert [feed["x"].tolist() for feed in dataset.feeds.values()] == [[[2, 3, 6]], [[2, 5]]]
    assert dataset.trials[1].label == "line 4 of lines.txt"


def test_the_other_inputs_follow_from_the_tokens(tmp_path):
    (tmp_path / "data/lines.txt").write_text("red green")
    write_tokenizer("data/tokenizer.json")
    fed = first(
        "int64[N,S] attention_mask, int64[N,T] token_type_ids, int64[N,T] x, int64[N] lengths,"
        "int64[N,T] position_ids, float[N,2,P,4] past_key, bool[1] use_cache_branch"
    )
    assert fed.pop("past_key").shape == (1, 2, 0, 4)
    assert {name: array.tolist() for name, array in fed.items()} == {
        "x": [[2, 3, 4, 1, 1, 1, 1, 1]],
        "attention_mask": [[1, 1, 1, 0, 0, 0, 0, 0]],
        "token_type_ids": [[0] * 8],
        "position_ids": [[0, 1, 2, 2, 2, 2, 2, 2]],
        "lengths": [3],
        "use_cache_branch": [False],
    }


def test_a_length_comes_from_the_model_or_else_the_tokenizer(tmp_path):
    (tmp_path / "data/lines.txt").write_text("red\nred green blue red")
    tokenizer = write_tokenizer(length=6, direction="left")
    fixed = read("int64[2,3] x", tokenizer=tokenizer)
    assert fixed.feeds[0]["x"].tolist() == [[1, 2, 3], [2, 3, 4]]
    assert "1 line had to be cut" in fixed.notes[0]
    assert first("int64[N,T] x", tokenizer=tokenizer)["x"].tolist() == [[1, 1, 1, 1, 2, 3]]
    assert first("int64[N,T] x", tokenizer=tokenizer, dims={"T": 2})["x"].tolist() == [[2, 3]]


def test_wrong_text_gets_its_cause(tmp_path):
    small = taking("int64[N,T] x", "y = Gather(table, x)", "<float[4] table = {0, 1, 2, 3}>")
    (tmp_path / "a.txt").write_text("blue")
    (tmp_path / "a.csv").write_text("text,label\nblue,1")
    (tmp_path / "old.txt").write_text("grün", "cp1252")
    for data, tokenizer, cause in [
        ("a.txt", None, "--tokenizer"),
        ("a.txt", "a.csv", "a.csv is not a tokenizer"),
        ("a.txt", write_tokenizer(), "line 1 of a.txt has the token 5, and this one knows 4"),
        ("a.csv", write_tokenizer(), "a sample on each line"),
        ("old.txt", write_tokenizer(), "save it as UTF-8"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(small, data, tokenizer=tokenizer)


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 10) / rate)


def test_sound_is_mixed_down_resampled_and_padded(tmp_path):
    soundfile.write("data/a.flac", np.stack([1.5 * tone(44100), 0.5 * tone(44100)], 1), 44100)
    (tmp_path / "data/b.wav").write_bytes(b"RIFF")
    dataset = read("float[N,1000] x, int64[N,1000] mask, int64 sr", sample_rate=8000)
    fed = dataset.feeds[0]
    np.testing.assert_allclose(fed["x"][0, 50:750], tone(8000)[50:750], atol=1e-3)
    assert (fed["mask"].sum(), fed["x"][0, 800:].any(), fed["sr"]) == (800, False, 8000)
    assert "b.wav" in dataset.notes[-1]
    with pytest.raises(InputError, match=r"a\.flac has 44,100 samples a second.*--sample-rate"):
        read("float[N,T] x")


def test_a_config_standardizes_sound_and_a_spectrogram_is_refused():
    soundfile.write("data/a.wav", tone(16000), 16000)
    write_json("config.json", sampling_rate=16000, do_normalize=True, feature_size=1)
    assert first("float[N,1,T] x")["x"].std() == pytest.approx(0.5 / 2**0.5, abs=1e-3)
    assert first("float[N,T] x", preprocess="config.json")["x"].std() == pytest.approx(1, abs=1e-3)
    for spectrogram in ("float[N,80,3000] x", "float[N,T,80] x"):
        with pytest.raises(InputError, match="no input takes a waveform"):
            read(spectrogram)


def test_pictures_reach_quantize_and_verify_through_a_recipe(tmp_path):
    for number in range(6):
        Image.fromarray(RNG.integers(0, 256, (40, 50, 3), np.uint8)).save(f"data/{number}.jpg")
    (tmp_path / "data/labels.csv").write_text("")
    how = {"data": "data", "preprocess": "imagenet", "mean": (0.5, 0.5, 0.5)}
    step = Quantize(**how, ratio=1, max_evaluations=2)
    assert " ".join(step.flags()).endswith("--preprocess imagenet --mean 0.5,0.5,0.5")
    (tmp_path / "recipe.toml").write_text(recipe_text([step]))
    (again,) = read_recipe("recipe.toml")
    result = again.run(graphwright.load("sample:residual_cnn"))
    assert result.samples.available == 6
    assert any("labels.csv" in note for note in result.notes)
    found = graphwright.verify("sample:residual_cnn", result.model, max_error=0.5, **how)
    assert found.trials[0] == "0.jpg"
    assert any("labels.csv" in note for note in found.notes)
