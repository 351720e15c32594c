"""The part of the precision benchmark that runs in the rivals' Python, without Graphwright.

It needs scikit-image and scikit-learn for their photographs, tokenizers, and nncf.
"""

import sys
from pathlib import Path

import numpy as np

SAMPLES = 16
TOKENS = 128
NNCF_ITERATIONS = 12
TOKENIZERS = {"minilm": "Xenova/all-MiniLM-L6-v2", "distilgpt2": "distilbert/distilgpt2"}
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])


def _photographs() -> list[np.ndarray]:
    from skimage import color, data
    from sklearn.datasets import load_sample_images

    coloured = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    coloured += [*load_sample_images().images, data.stereo_motorcycle()[0], data.retina()]
    return coloured + [color.gray2rgb(image) for image in (data.camera(), data.coins())]


def _crops(photographs: list[np.ndarray]) -> dict[str, np.ndarray]:
    from skimage.transform import resize

    random, crops = np.random.default_rng(0), []
    for number in range(SAMPLES):
        photograph = photographs[number % len(photographs)]
        side = int(min(photograph.shape[:2]) * random.uniform(0.5, 1))
        top, left = (random.integers(size - side + 1) for size in photograph.shape[:2])
        crop = resize(photograph[top : top + side, left : left + side], (224, 224))
        crops.append(((crop - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).transpose(2, 0, 1))
    return {"pixel_values": np.array(crops, np.float32)}


def _paragraphs() -> list[str]:
    """Prose from Python's language reference, which every installation carries."""
    from pydoc_data.topics import topics

    found = (" ".join(part.split()) for text in topics.values() for part in text.split("\n\n"))
    return [text for text in dict.fromkeys(found) if 300 < len(text) < 900 and "::=" not in text]


def _tokens(name: str, texts: list[str]) -> dict[str, np.ndarray]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZERS[name], "tokenizer.json"))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    rows = tokenizer.encode_batch(texts[:: len(texts) // SAMPLES][:SAMPLES])
    arrays = {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
    }
    if name == "minilm":
        arrays["token_type_ids"] = np.zeros_like(arrays["input_ids"])
    return arrays


def write_data(folder: str) -> None:
    """NAME.given.npz for the tools, and NAME.test.npz, from other pictures and other paragraphs."""
    photographs, paragraphs = _photographs(), _paragraphs()
    for start, part in enumerate(("given", "test")):
        np.savez(Path(folder, f"resnet50.{part}.npz"), **_crops(photographs[start::2]))
        for name in TOKENIZERS:
            np.savez(Path(folder, f"{name}.{part}.npz"), **_tokens(name, paragraphs[start::2]))


def run_nncf(model: str, data: str, output: str, max_error: str, reduce_range: str) -> None:
    """Accuracy control, with one minus the relative L2 error as the accuracy."""
    import nncf
    import onnx
    import onnxruntime

    stacks = dict(np.load(data))
    feeds = [{name: stack[i : i + 1] for name, stack in stacks.items()} for i in range(SAMPLES)]
    reference = onnxruntime.InferenceSession(model)
    labelled = [(feed, reference.run(None, feed)[0]) for feed in feeds]

    def accuracy(candidate: onnx.ModelProto, items: list) -> tuple[float, list[float]]:
        session = onnxruntime.InferenceSession(candidate.SerializeToString())
        scores = [
            1 - float(np.linalg.norm(session.run(None, feed)[0] - want) / np.linalg.norm(want))
            for feed, want in items
        ]
        return float(np.mean(scores)), scores

    dataset = nncf.Dataset(labelled, lambda item: item[0])
    quantized = nncf.quantize_with_accuracy_control(
        onnx.load(model),
        dataset,
        dataset,
        accuracy,
        max_drop=float(max_error),
        subset_size=SAMPLES,
        model_type=nncf.ModelType.TRANSFORMER if "input_ids" in stacks else None,
        advanced_quantization_parameters=nncf.AdvancedQuantizationParameters(
            overflow_fix=nncf.OverflowFix["ENABLE" if reduce_range == "True" else "DISABLE"]
        ),
        advanced_accuracy_restorer_parameters=nncf.AdvancedAccuracyRestorerParameters(
            max_num_iterations=NNCF_ITERATIONS, ranking_subset_size=3
        ),
    )
    onnx.save(quantized, output)


if __name__ == "__main__":
    {"data": write_data, "nncf": run_nncf}[sys.argv[1]](*sys.argv[2:])
