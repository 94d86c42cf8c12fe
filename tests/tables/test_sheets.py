import pandas as pd

from gpucad.tables.sheets import read_sheet


def test_a_dataframe_reads_like_its_file(tmp_path):
    frame = pd.DataFrame(
        {"ID": ["007", "b"], "x0": pd.array([1, None], "Int64"), "age": [None, 51.0]}
    ).set_index("ID")
    frame.to_csv(tmp_path / "t.csv", float_format="%g")
    sheets = [read_sheet(table, {"id": ["id"]}, "id") for table in (frame, tmp_path / "t.csv")]
    assert sheets[0].rows == sheets[1].rows
    assert sheets[0].rows[0].cells == {"id": "007", "x0": "1", "age": ""}
