import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

from gpucad.archive.air import is_in_air
from gpucad.archive.calipers import find_marks
from gpucad.phantoms import phantom, speckle


def air(is_curved):
    y, x = np.mgrid[:300, :400]
    depth = np.hypot(y + 300, x - 200) - 340 if is_curved else y
    ringing = (
        220 * np.exp(-depth / (12 if is_curved else 40)) * (np.sin(depth / 2) > 0.3) * (depth > 0)
    )
    hiss = np.random.default_rng(0).rayleigh(1, y.shape) * np.clip((depth - 150) / 4, 2, None)
    return (ringing + hiss).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("is_curved", [False, True])
def test_ringing_and_noise_are_air(is_curved, turns):
    assert is_in_air(np.rot90(air(is_curved), turns))


@pytest.mark.parametrize("gain", [1, 0.5])
def test_shallow_tissue_over_black_is_not_air(gain):
    layers = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(100, 400)), (3, 8))
    image = np.zeros((300, 400), np.uint8)
    image[:100] = (gain * (110 + 35 * layers / layers.std())).clip(0, 255)
    assert not is_in_air(image)
    assert not is_in_air(speckle((1, 300, 400))[0])


@given(st.integers(15, 70), st.integers(15, 100), st.integers(1, 3), st.sampled_from("+xT"))
def test_a_white_mark_is_covered_and_little_else(y, x, width, kind):
    clean = speckle((1, 96, 160))[0] // 2
    draw = ImageDraw.Draw(image := Image.fromarray(clean.copy()))
    if kind == "T":
        draw.fontmode = "1"
        draw.text((x, y), "LT 10H", 255, font_size=14)
    else:
        for dx, dy in ((6, 0), (0, 6)) if kind == "+" else ((5, 5), (5, -5)):
            draw.line((x - dx, y - dy, x + dx, y + dy), 255, width)
    drawn, found = np.asarray(image) != clean, find_marks(np.asarray(image))
    assert ndimage.maximum_filter(found, 3)[drawn].all()
    assert not found[~ndimage.maximum_filter(drawn, 3)].any()


@pytest.mark.parametrize("label", ["benign", "malignant"])
def test_speckle_and_bright_layers_are_no_marks(label):
    for image in phantom(label, 0).pixels:
        image[40] = 255
        assert find_marks(image) is None
