import pytest

from graphwright import InputError
from graphwright.core.io.table import read_table

COLUMNS = {"id": ("name",), "size": ()}


def sizes(text):
    return [(row["id"], row.integer("size")) for row in read_table(text, COLUMNS)]


@pytest.mark.parametrize(
    "text",
    [
        "id,size\na,1000\nb,2",
        "sep=;\r\nBuffers, as planned;\r\n;\r\nSIZE;Name;Note\r\n1000,0;a;x\r\n;;\r\n2;b\r\n",
        '"id"\t"size"\r"a"\t1E+03\r"id"\t"size"\r b \t 2.0',
        ",id,size\n0,a,1000\n1,b,2\n",
        'id,Size (bytes)\na,"1,000"\n# c,3\n\ufeffID,size (bytes)\nb,2',
        "id;size\na;1.000\nb;2",
        "id,size\na,1000.000\nb,2.000",
        "```markdown\n| id | size |\n|:--|--:|\n| a | 1\u202f000 |\n| b | 2 |\n```",
    ],
)
def test_forms_of_one_table(text):
    assert sizes(text) == [("a", 1000), ("b", 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,1", "header row with the columns id, size"),
        ("id,name,size", "two columns both mean 'id'"),
        ('id,size\na,"1,000"', "line 2: .* thousands"),
        ("id;size\na;1.000\nb;2.000", "line 2: .* thousands"),
        ("id,size\na,1.000\nb,2", "line 2: .* thousands"),
        ("id,size (KiB)\na,1", "give it in bytes"),
        ("id,size\n#a,1\nb,2", "line 2: .* a name or a comment"),
        ('id,size,note\na,1,"open\nb,2,x', "line 2: a quotation mark"),
        ("id,size\na,1,024", "more cells than the header"),
        ("id,size\na,1.5", "not a whole number"),
        ("id,size\na," + "9" * 50, "write a plain number"),
        ("id,size\na,", "size is empty"),
        ('id,size\n"a,1\nb,2', "quotation mark"),
    ],
)
def test_what_could_be_misread_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        sizes(text)


@pytest.mark.parametrize(
    "size", ["1,048,576", "1.048.576", "1 048 576", "1'048'576", "1,048,576.00"]
)
def test_thousands_separators(size):
    assert sizes(f'id,size\na,"{size}"') == [("a", 1 << 20)]
