"""Every row of the table of format samples, whose values other readers agreed on."""

import csv
from pathlib import Path

import numpy as np
import pytest

from gpucad.archive.formats import skip_reason, sniff
from gpucad.archive.reader import open_scan, read
from gpucad.errors import CaseError

TABLE = Path(__file__).resolve().parents[3] / "shared" / "formats" / "expected.csv"
ROWS = list(csv.DictReader(TABLE.read_text().splitlines())) if TABLE.exists() else []

pytestmark = pytest.mark.skipif(not ROWS, reason="the public test data is not in ../shared")


def rows(expect):
    return pytest.mark.parametrize(
        "row", [pytest.param(row, id=row["file"]) for row in ROWS if row["expect"] == expect]
    )


@rows("ok")
def test_sample_has_its_shape_spacing_and_mean(shared, row):
    path = shared / "formats" / row["file"]
    scan = read(path)
    assert path.is_dir() or sniff(path)
    assert scan.pixels.dtype == np.uint8
    sides = ("cols", "rows") if "EXIF orientation 6" in row["note"] else ("rows", "cols")
    assert scan.pixels.shape == tuple(int(row[name]) for name in ("frames", *sides))
    spacing = [float(row[f"spacing_{axis}_mm"] or "nan") for axis in "zyx"]
    assert scan.has_placeholder_spacing == ({s for s in spacing if s > 0} == {1})
    expected = np.nan if scan.has_placeholder_spacing else spacing
    np.testing.assert_allclose(scan.spacing, expected, rtol=1e-5)

    # The table's mean is of the values before they become 8 bits, and of a mask's indices.
    values = open_scan(path).values()
    if scan.grey_mapping == "8-bit" and "mask_palette" not in path.name:
        assert scan.pixels.mean() == pytest.approx(float(row["mean_luma"]), abs=0.5)
    else:
        luma = values @ [0.299, 0.587, 0.114] if values.ndim == 4 else values
        assert np.nanmean(luma, dtype=float) == pytest.approx(float(row["mean_luma"]), abs=1e-3)


@rows("error")
def test_broken_sample_is_a_scan_that_fails(shared, row):
    path = shared / "formats" / row["file"]
    assert sniff(path)
    with pytest.raises(CaseError) as caught:
        read(path)
    assert caught.value.cause == ("truncated file" if "truncated" in path.name else "damaged file")


@rows("skip")
def test_object_without_pixels_is_skipped(shared, row):
    path = shared / "formats" / row["file"]
    assert sniff(path) is None
    assert "no image" in skip_reason(path)
