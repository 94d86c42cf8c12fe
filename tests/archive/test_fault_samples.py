"""Files of the kinds that people bring give the pixels of their clean copies."""

import numpy as np
import pytest
from PIL import Image

from gpucad.archive.air import is_in_air
from gpucad.archive.mask_placement import place
from gpucad.archive.reader import open_scan, read
from gpucad.archive.views import crop, find_views


@pytest.fixture
def faults(shared):
    return shared / "faults"


def clean(folder, name="image.png"):
    return np.asarray(Image.open(folder / "clean" / name), int)


@pytest.mark.parametrize(
    ("kind", "name", "views", "which"),
    [
        ("grey-screenshot", "shot.png", 1, 0),
        ("small-inset-screenshot", "shot.png", 1, 0),
        ("dual-view", "dual.png", 2, 0),
        ("dual-zoom", "a.dcm", 2, 1),
        ("stale-region", "a.dcm", 1, 0),
        ("ybr-labelled-rgb", "a.dcm", 1, 0),
        ("planar-mislabelled", "a.dcm", 1, 0),
    ],
)
def test_a_view_is_the_clean_picture(faults, kind, name, views, which):
    scan = read(faults / kind / "input" / name)
    found = find_views(scan)
    assert len(found) == views
    view = crop(scan, found[which])
    np.testing.assert_array_equal(view.pixels[0], clean(faults / kind))
    assert view.tissue is None
    expected = (0.12, 0.12) if kind == "dual-zoom" else (np.nan, np.nan)
    np.testing.assert_array_equal(view.spacing[1:], expected)


@pytest.mark.parametrize(("kind", "name"), [("exif-mask", "a.jpg"), ("zscore", "a.nii.gz")])
def test_the_picture_is_close_to_the_clean_one(faults, kind, name):
    pixels = read(faults / kind / "input" / name).pixels[0]
    assert np.abs(pixels - clean(faults / kind)).mean() < 2


def test_what_headers_say_of_shape_and_side(faults):
    assert read(faults / "aspect-ratio/input/a.dcm").proportions == (1, 4 / 3, 1)
    assert read(faults / "dcm2niix-upside-down/input/a.nii.gz").probe == "bottom"
    one_column = read(faults / "nifti-one-column/input/imagesTr/a_0000.nii.gz")
    assert one_column.pixels.shape == (1, 200, 260)


@pytest.mark.parametrize(
    ("kind", "image", "mask"),
    [("dcm2niix-mask-flipped", "a.dcm", "a_mask.nii.gz"), ("exif-mask", "a.jpg", "a_mask.png")],
)
def test_a_mask_lands_on_its_lesion(faults, kind, image, mask):
    scan, drawn = (open_scan(faults / kind / "input" / name) for name in (image, mask))
    found = place(drawn.values(), drawn, scan)[0] > 0
    np.testing.assert_array_equal(found, clean(faults / kind, "image_mask.png") > 0)


def test_masks_from_fiji_and_of_a_cine(faults):
    assert np.count_nonzero(open_scan(faults / "fiji-mask/input/a_mask.tif").values()) == 2702
    cine, drawn = (open_scan(faults / "seg-cine/input" / name) for name in ("clip.dcm", "s.dcm"))
    frames = place(drawn.values(), drawn, cine).any(axis=(1, 2))
    assert (len(frames), frames.sum(), frames[3]) == (8, 2, True)


@pytest.mark.parametrize("name", ["video-clips/input/clip.avi", "dicom-video/input/clip.dcm"])
def test_video_is_a_cine(faults, name):
    scan = read(faults / name)
    assert (scan.pixels.shape, scan.is_cine, scan.tissue) == ((10, 96, 128), True, None)


@pytest.mark.parametrize(
    "name", ["faults/probe-in-air/input/air.dcm", "formats/dicom/OBXXXX1A.dcm"]
)
def test_a_probe_in_air(shared, name):
    scan = read(shared / name)
    assert is_in_air(crop(scan, *find_views(scan)).pixels[0])


@pytest.mark.parametrize("folder", ["busi-normal", "bus-uclm-normal", "oasbud/images"])
def test_real_tissue_is_one_view_and_not_air(shared, folder):
    for path in sorted((shared / "data" / folder).glob("*.*g"))[:40:4]:
        scan = read(path)
        (view,) = find_views(scan)
        assert crop(scan, view).pixels.size > 0.9 * scan.pixels.size
        assert not is_in_air(scan.pixels[0])
