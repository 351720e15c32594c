"""Stated limits. Input past one of them is refused quickly; docs/limits.md lists them."""

MAX_NODES = 1_000_000
MAX_EDGES = 10_000_000
"""Of a DOT file, where one line can join every node of a set to every node of another."""
MAX_NESTING = 30
"""Levels of bodies and function calls. ONNX's own parser gives up just above this."""
MAX_RANK = 64
"""NumPy holds no array with more axes."""
MAX_FOLDED_BYTES = 128 << 20
"""The inputs and results of a node that a rule computes in one piece."""
MAX_PROTOBUF_BYTES = (1 << 31) - 1
"""One .onnx file. A larger model needs external data."""
MAX_TEXT_BYTES = 64 << 20
"""One model or graph in a text format."""
MAX_INPUT_BYTES = 4 << 30
"""One file of inputs, unpacked."""
MAX_DATA_FILES = 200_000
"""In a folder or a zip of samples."""
MAX_GENERATED_BYTES = 512 << 20
"""One set of generated inputs."""
