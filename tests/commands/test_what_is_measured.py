"""Borders, second views, white marks and other modalities, through whole runs."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scan_files import dicom, region, save

import gpucad
from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.lesions import Lesion, Plan
from gpucad.phantoms import speckle
from gpucad.pipeline import analyse

GREY = speckle((1, 120, 160))[0] // 2 + 20
DISC = np.hypot(*(np.indices(GREY.shape) - np.reshape([60, 80], (2, 1, 1)))) < 40


@pytest.mark.parametrize("shade", [0, 60, 255])
@pytest.mark.parametrize("slices", [1, 3])
def test_a_border_is_no_part_of_the_field(backend, shade, slices):
    stack = np.stack([np.roll(GREY, 7 * k, axis=1) for k in range(slices)])
    bordered = np.pad(stack, ((0, 0), (40, 9), (13, 30)), constant_values=shade)
    bordered[:, 10:20, 20:100:4] = 255 - shade
    found, clean = (gpucad.extract_features(p, backend=backend.NAME) for p in (bordered, stack))
    pd.testing.assert_frame_equal(found, clean, check_exact=True)


def test_the_field_of_two_views_leaves_out_what_lies_between():
    pair = np.hstack([GREY, np.full((120, 20), 255, np.uint8), GREY])
    found, clean = (gpucad.extract_features(pixels) for pixels in (pair, GREY))
    pd.testing.assert_frame_equal(found, clean)


@pytest.mark.parametrize("mask", [None, DISC], ids=["field", "mask"])
def test_white_calipers_are_left_out_as_coloured_ones_are(backend, mask):
    cross = np.zeros(GREY.shape, bool)
    cross[60, 50:65] = cross[53:68, 57] = True
    rim = np.zeros(GREY.shape, bool)
    rim[59:62, 49:66] = rim[52:69, 56:59] = True
    hidden = Scan(GREY[None], tissue=~rim)
    found, expected = (
        gpucad.extract_features(pixels, mask, backend=backend.NAME)
        for pixels in (np.where(cross, 255, GREY).astype(np.uint8), hidden)
    )
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_sizes_are_in_the_zoom_of_the_lesions_own_view_and_depth_from_its_top(tmp_path, cpu):
    frame = np.pad(np.hstack([GREY, GREY[::-1]]), ((30, 0), (0, 0)), constant_values=200)
    zooms = [
        region(0, 0, 159, 149, delta=(0.02, 0.02)),
        region(160, 0, 319, 149, delta=(0.01,) * 2),
    ]
    scan = gpucad.read(save(dicom(frame[None], SequenceOfUltrasoundRegions=zooms), tmp_path / "a"))
    masks = [np.pad(DISC, ((30, 0), sides))[None] for sides in ((0, 160), (160, 0))]
    (results,) = analyse([LoadedCase(scan, tuple(map(Lesion.around, masks)))], Plan("mask"), cpu)
    sizes = [(result.facts["long_mm"], result.facts["depth_mm"]) for result in results]
    np.testing.assert_allclose(sizes, [(16, 12), (8, 6)], rtol=0.02)


def test_another_modality_is_an_error_row(tmp_path):
    for modality in ("MG", "US"):
        save(dicom(GREY[None], Modality=modality), tmp_path / f"{modality}.dcm")
    Image.fromarray(GREY).save(tmp_path / "picture.png")
    table = gpucad.feature_table(tmp_path, recipe="ovarian", workers=1, quiet=True)
    assert table["cause"].tolist() == ["not ultrasound", "", ""]
