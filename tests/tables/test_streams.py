import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gpucad.errors import InputError
from gpucad.tables import write
from gpucad.tables.read import column_names, read_table
from gpucad.tables.write import write_table

DTYPES = {"id": "str", "slice": "Int64", "value": "float64", "=note": "str"}
SUFFIXES = [".csv", ".tsv", ".parquet"]

texts = st.text("'=+-@ \t\r\n\",;07aéN\\", max_size=6) | st.sampled_from(["NA", "nan", "007", "-5"])
rows = st.tuples(texts, st.none() | st.integers(0, 10**6), st.floats(allow_infinity=False), texts)


def frame(records):
    return pd.DataFrame(records, columns=list(DTYPES)).astype(DTYPES)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(st.lists(rows, min_size=1, max_size=20))
@example([("'=1", None, 5e-324, "''-5"), ("", 0, 0.1 + 0.2, " =A1"), ("\r", 1, -0.0, "a\r\nb")])
def test_every_value_comes_back(tmp_path_factory, suffix, records):
    path = tmp_path_factory.mktemp("table") / f"t{suffix}"
    write_table([frame(records)], path)
    assert column_names(path) == list(DTYPES)
    back = pd.concat(read_table(path, DTYPES))
    pd.testing.assert_frame_equal(back, frame(records), check_exact=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_bytes_do_not_depend_on_the_chunks(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(write, "BLOCK_ROWS", 16)
    values = np.random.default_rng(0).standard_normal(100)
    whole = frame([(f"c{i}", i, v, "a,b" if i == 50 else "") for i, v in enumerate(values)])
    written = set()
    for step in (1, 7, 16, 100):
        path = tmp_path / f"{step}{suffix}"
        write_table((whole[start : start + step] for start in range(0, 100, step)), path)
        written.add(path.read_bytes())
    assert len(written) == 1


def test_a_spreadsheet_sees_no_formula(tmp_path):
    ids = ["=cmd|' /C calc'!A0", "@SUM(1)", "-2+3", "\t=1", "-5", "007", "a;=1"]
    write_table([frame([(text, 1, -1.5, "") for text in ids])], tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        header, *body = csv.reader(file)
    assert header == ["id", "slice", "value", "'=note"]
    assert [row[0] for row in body] == [f"'{text}" for text in ids[:4]] + ids[4:]
    assert (tmp_path / "t.csv").read_text().endswith('007,1,-1.5,\n"a;=1",1,-1.5,\n')


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(write, "BLOCK_ROWS", 1)
    path = tmp_path / f"t{suffix}"
    path.write_text("old")

    def chunks():
        yield frame([("a", 1, 1.0, "")] * 3)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(chunks(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_table_with_no_rows_keeps_its_header(tmp_path):
    write_table([frame([])], tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "id,slice,value,'=note\n"


def test_a_word_among_numbers_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("id,value\na,1\nb,high\n")
    with pytest.raises(InputError, match="high"):
        list(read_table(tmp_path / "t.csv", {"id": "str", "value": "float64"}))


MEASURED = frame([("007", None, None, "a, b"), ("p/1", 3, 0.125, ""), ("p/2", 40, -1.5e-7, "=1")])


@pytest.mark.parametrize("title", ["", "Features, second run\n\n", "sep=;\n"])
@pytest.mark.parametrize(("sep", "decimal"), [(";", ","), ("\t", ","), (",", ","), (";", ".")])
def test_a_table_saved_again_in_another_country(tmp_path, title, sep, decimal):
    path = tmp_path / "t.csv"
    path.write_text("\ufeff" + title + MEASURED.to_csv(sep=sep, decimal=decimal, index=False))
    pd.testing.assert_frame_equal(pd.concat(read_table(path, DTYPES)), MEASURED)


def test_a_table_saved_again_as_a_workbook(tmp_path):
    saved = MEASURED.replace("=1", "'=1").rename(columns={"=note": "'=note"})
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="cover", index=False)
        saved.to_excel(book, sheet_name="features", index=False, startrow=2)
    assert column_names(tmp_path / "t.xlsx") == list(DTYPES)
    pd.testing.assert_frame_equal(pd.concat(read_table(tmp_path / "t.xlsx", DTYPES)), MEASURED)
