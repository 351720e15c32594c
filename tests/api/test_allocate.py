import pytest

import graphwright

BUFFERS = "id,lower,upper,size\nalpha,0,3,4096\nbeta,3,9,2048\ngamma,0,9,1500\ndelta,2,5,12\n"


def allocate(tmp_path, text, output=None):
    (tmp_path / "in.csv").write_text(text, encoding="utf-8")
    return graphwright.allocate(tmp_path / "in.csv", output and tmp_path / output)


@pytest.mark.parametrize("row", ["Total,5,26,7656", "TOTAL:,0,9,7656", "Итого,5,26,7656"])
def test_a_row_that_may_be_a_total_is_refused(tmp_path, row):
    with pytest.raises(graphwright.InputError, match=r"line 6: .* totals"):
        allocate(tmp_path, BUFFERS + row)


@pytest.mark.parametrize(("row", "arena"), [("Total,,,7656", 5608), ("sum,0,9,8", 5616)])
def test_a_total_is_told_from_a_buffer(tmp_path, row, arena):
    assert allocate(tmp_path, BUFFERS + row).arena_bytes == arena


def test_a_fixed_offset_is_not_ignored(tmp_path):
    with pytest.raises(graphwright.InputError, match="line 2: fixed offsets"):
        allocate(tmp_path, "id,lower,upper,size,offset\na,0,3,4,64\nb,0,3,4,")


def test_other_columns_are_kept(tmp_path):
    allocate(tmp_path, "Owner;id;lower;upper;size\nconv, first;a;0;3;4.096\n", "out.csv")
    written = (tmp_path / "out.csv").read_text()
    assert written == 'id,lower,upper,size,Owner,offset\na,0,3,4096,"conv, first",0\n'


def test_the_file_itself_only_gains_a_column(tmp_path):
    form = "\ufeffPlan\n\nName;lower;upper;size;owner{}\na;0;3;4.096;größe{}\nTotal;;;4.096\n"
    for text in (form.format("", ""), form.format(";offset", ";7")):
        allocate(tmp_path, text, "in.csv")
        assert (tmp_path / "in.csv").read_text(encoding="utf-8") == form.format(";offset", ";0")
