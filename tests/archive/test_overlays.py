import numpy as np
import pydicom
import pytest
from PIL import Image
from scan_files import jpeg, jpeg_cine
from scipy import ndimage

from gpucad.archive.reader import read
from gpucad.phantoms import speckle

GREY = speckle((1, 128, 160))[0]
TINTS = {"grey": (1, 1, 1), "sepia": (1, 0.8, 0.5), "blue": (0.5, 0.7, 1), "green": (0, 1, 0)}


def tinted(name):
    return np.rint(GREY[..., None] * TINTS[name]).astype(np.uint8)


def stored_as(kind, rgb, folder):
    if kind == "cine":
        return read(jpeg_cine(rgb[None], folder / "a", quality=75))
    if kind == "jpeg":
        (folder / "a").write_bytes(jpeg(rgb, quality=75, subsampling=2))
    else:
        Image.fromarray(rgb).save(folder / "a", "PNG")
    return read(folder / "a")


@pytest.mark.parametrize("kind", ["png", "jpeg", "cine"])
@pytest.mark.parametrize("tint", ["grey", "sepia", "blue", "green"])
def test_tint_and_chroma_noise_are_no_overlay(tmp_path, kind, tint):
    noisy = tinted(tint) + np.random.default_rng(0).integers(-6, 7, (*GREY.shape, 3))
    scan = stored_as(kind, noisy.clip(0, 255).astype(np.uint8), tmp_path)
    # Under a saturated tint, JPEG throws a few bright specks far off it.
    assert scan.overlay_share < 1e-3 if tint == "green" else scan.tissue is None


@pytest.mark.parametrize("kind", ["png", "jpeg", "cine"])
@pytest.mark.parametrize("tint", ["grey", "sepia"])
@pytest.mark.parametrize("height", [16, 96])
def test_doppler_is_left_out_and_counted(tmp_path, kind, tint, height):
    rgb, flow = tinted(tint), np.zeros(GREY.shape, bool)
    flow[16 : 16 + height, 16:144] = True
    rgb[flow] = (220, 20, 10)
    rgb[16 : 16 + height, 96:144] = (10, 60, 230)
    scan = stored_as(kind, rgb, tmp_path)
    tissue = scan.tissue[0]
    bleed = ndimage.binary_dilation(flow, np.ones((3, 3)), 4) if kind != "png" else flow
    assert not tissue[flow].any()
    assert tissue[~bleed].all()
    assert scan.overlay_share == pytest.approx(1 - tissue.mean(), abs=0.002)


@pytest.mark.parametrize("kind", ["png", "jpeg"])
def test_a_translucent_map_over_most_of_a_frame_is_no_tint(tmp_path, kind):
    rgb = tinted("grey")
    rgb[8:-8, 16:-16] = 0.6 * rgb[8:-8, 16:-16] + 0.4 * np.array([0, 220, 0])
    tissue = stored_as(kind, rgb, tmp_path).tissue[0]
    assert not tissue[8:-8, 16:-16].any()
    assert tissue[:, :12].all()


def test_a_heat_colour_map_is_a_tint(tmp_path):
    heat = (3 * GREY[..., None].astype(int) - [0, 255, 510]).clip(0, 255).astype(np.uint8)
    assert stored_as("png", heat, tmp_path).overlay_share < 0.01


def test_a_flash_in_one_frame_hides_nothing_in_the_others(tmp_path):
    frames = np.stack([tinted("grey")] * 7)
    frames[3, 32:48, 32:48] = (220, 20, 10)
    scan = read(jpeg_cine(frames, tmp_path / "c"))
    assert scan.tissue.all(axis=(1, 2)).tolist() == [True] * 3 + [False] + [True] * 3
    np.testing.assert_array_equal(scan.pixels[0], scan.pixels[6])


def test_real_doppler_covers_the_saturated_pixels_and_no_grey_ones(shared):
    path = shared / "formats/dicom/US1_UNCR.dcm"

    spread = np.ptp(pydicom.dcmread(path).pixel_array, axis=-1)
    tissue = read(path).tissue[0]
    assert (spread > 80).sum() > 5000
    assert not tissue[spread > 80].any()
    assert tissue[spread < 20].all()
