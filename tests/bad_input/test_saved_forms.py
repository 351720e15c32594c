"""Text as Windows and spreadsheets save it reads like clean text, wherever a command takes it."""

from pathlib import Path

import pytest

from graphwright.cli.main import run
from graphwright.core.samples import sample_path
from graphwright.tests.bad_input.mutants import BUFFERS, PLAIN_GRAPHS

MODEL = "sample:crossing"
TEXTS = {
    "m.onnxtxt": ("info {}", sample_path("crossing").read_text(encoding="utf-8")),
    "g.dot": ("memory {}", PLAIN_GRAPHS["mutant.dot"]),
    "g.json": ("memory {}", PLAIN_GRAPHS["mutant.json"]),
    "t.toml": (f"partition {MODEL} --target {{}}", 'format = 1\nunsupported = ["Softmax"]\n'),
    "ops.txt": (f"partition {MODEL} --unsupported {{}}", "Softmax\nMul\n"),
}
TABLES = {
    "g.csv": ("memory {}", PLAIN_GRAPHS["mutant.csv"]),
    "b.csv": ("allocate {}", BUFFERS),
    "ops.csv": (f"partition {MODEL} --supported {{}}", "operator,supported\nRelu,yes\nMul,no\n"),
}


def with_header(change):
    def form(text):
        header, _, rows = text.partition("\n")
        return f"{change(header)}\n{rows}".encode()

    return form


TEXT_FORMS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "empty lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
    "no last line break": lambda text: text.rstrip().encode(),
}
TABLE_FORMS = {
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "sep=": lambda text: f"sep=;\n{text.replace(',', ';')}".encode(),
    "Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "title": lambda text: f"Größen für März,,\n,,\n{text}".encode(),
    "empty rows": lambda text: text.replace("\n", "\n,,\n").encode(),
    "empty columns": lambda text: ("," + text.replace("\n", ",,\n,")).encode(),
    "quotes": lambda text: "\n".join(
        ",".join(f'"{cell}"' for cell in row.split(",")) for row in text.splitlines()
    ).encode(),
    "capitals": with_header(str.upper),
    "spaces": with_header(lambda header: header.title().replace(",", " , ")),
}


@pytest.mark.parametrize("name", [*TEXTS, *TABLES])
def test_every_form_gives_the_same_answer(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    line, text = (TEXTS | TABLES)[name]

    def answer(content, file=name):
        Path(file).write_bytes(content)
        return run([*line.format(file).split(), "--json"]), capsys.readouterr()

    clean = answer(text.encode())
    assert clean[0] == 0
    for label, form in (TEXT_FORMS | (TABLE_FORMS if name in TABLES else {})).items():
        assert answer(form(text)) == clean, label
    refused = ["cp1251", "utf-16-le"]
    if name.endswith(".toml"):  # The comment is spoilt, which does a target no harm.
        assert answer(f"# вход\n{text}".encode(refused.pop(0))) == clean
    for encoding in refused:
        status, printed = answer(f"# вход\n{text}".encode(encoding))
        assert (status, "save it as UTF-8" in printed.err) == (2, True)
    assert answer(text.encode(), Path(name).with_suffix(Path(name).suffix.upper())) == clean
