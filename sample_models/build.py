"""Writes the samples that are too long to type: `python -m graphwright.sample_models.build`."""

from pathlib import Path

from graphwright.sample_models.convolutional import branchy, residual_cnn
from graphwright.sample_models.decoder import decoder, decoder_tokenizer
from graphwright.sample_models.perceptron import sensitive_layer
from graphwright.sample_models.transformer import transformer

BUILDERS = (branchy, decoder, residual_cnn, sensitive_layer, transformer)


def main() -> None:
    for builder in BUILDERS:
        path = Path(__file__).with_name(f"{builder.__name__}.onnxtxt")
        path.write_text(builder(), encoding="utf-8", newline="\n")
    path = Path(__file__).with_name("decoder.tokenizer.json")
    path.write_text(decoder_tokenizer(), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
