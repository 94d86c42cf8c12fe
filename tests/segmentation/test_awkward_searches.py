"""A scan is clear only if it was really searched, and a contour only where there is a lesion."""

import numpy as np
import pytest

import cpu_fallback
from gpucad.archive.cases import LoadedCase
from gpucad.archive.reader import read
from gpucad.archive.scans import Scan
from gpucad.errors import NoContourError
from gpucad.lesions import Box, Plan, whole_window
from gpucad.phantoms import speckle
from gpucad.pipeline import analyse
from gpucad.segmentation import outline
from gpucad.segmentation.overlap import dice

NORMAL = speckle((1, 160, 200))


def results(scan, box=None):
    plan = Plan("box" if box else "auto", masks=True)
    return analyse([LoadedCase(scan, box=box, probe="top")], plan, cpu_fallback)[0]


def with_disc(pixels, radius=20, frames=slice(None)):
    y, x = np.indices(pixels.shape[1:])
    truth = np.zeros(pixels.shape, bool)
    truth[frames] = np.hypot(y - 70, x - 100) < radius
    return np.where(truth, pixels // 3 + 1, pixels), truth


@pytest.mark.parametrize(
    ("scan", "cause"),
    [
        (Scan(NORMAL[:, :15]), "image too small"),
        (Scan(NORMAL, (np.nan, 0.0002, 0.0002)), "implausible spacing"),
        (Scan(NORMAL, (np.nan, 0.02, 0.02)), "implausible spacing"),
        (Scan(NORMAL[:, :32, :32], (np.nan, 10, 10)), "implausible spacing"),
        (Scan(NORMAL, (np.nan, 0.2, 10)), "implausible spacing"),
        (Scan(speckle((1, 500, 500)), (2, 1, 1)), "implausible spacing"),
    ],
)
def test_what_cannot_be_searched_is_an_error(scan, cause):
    assert [(one.status, one.cause) for one in results(scan)] == [("error", cause)]


@pytest.mark.parametrize(
    "scan", [Scan(0 * NORMAL), Scan(NORMAL, tissue=np.zeros(NORMAL.shape, bool))]
)
def test_a_scan_with_no_tissue_is_not_clear(scan):
    (result,) = results(scan)
    assert result.status == "no-lesion"
    assert "no tissue" in result.review


def test_a_finding_that_gets_no_contour_is_not_clear(monkeypatch):
    def vanish(windows, **_):
        return [NoContourError("contour vanished")] * len(windows)

    monkeypatch.setattr(outline, "trace", vanish)
    (result,) = results(Scan(with_disc(NORMAL)[0]))
    assert (result.status, result.cause, bool(result.review)) == ("no-lesion", "no outline", True)


def test_only_a_breast_is_called_clear(shared, monkeypatch):
    monkeypatch.setattr(outline, "search", lambda *_: [])
    for folder, is_doubted in ("mmotu/images", True), ("busi-normal", False):
        for path in sorted((shared / "data" / folder).rglob("*.*[gG]"))[:5]:
            (result,) = results(read(path))
            assert (result.status, "breast" in result.review) == ("no-lesion", is_doubted)


def test_a_panorama_with_no_spacing_is_searched_finely_enough():
    pixels, truth = with_disc(speckle((1, 160, 4000)), radius=16)
    (result,) = results(Scan(pixels))
    assert dice(result.lesion().within(whole_window(truth.shape)), truth) > 0.9


def test_a_cines_box_is_outlined_where_its_lesion_shows_unless_frames_are_named():
    pixels, truth = with_disc(speckle((12, 160, 200)), frames=slice(4, 8))
    cine = Scan(pixels, is_cine=True)
    (result,) = results(cine, Box(70, 40, 130, 100))
    assert result.lesion().box[4:] == (4, 8)
    assert dice(result.lesion().within(whole_window(truth.shape)), truth) > 0.9
    (result,) = results(cine, Box(70, 40, 130, 100, 2, 10))
    assert result.lesion().box[4:] == (2, 10)
