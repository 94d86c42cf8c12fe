import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import gpucad
from gpucad.features.noise import is_noise_or_print
from gpucad.phantoms import speckle


@pytest.mark.parametrize("deviation", [2, 20, 200])
@pytest.mark.parametrize("padding", [0, 100])
def test_white_noise_is_noise_or_print(deviation, padding):
    noise = np.random.default_rng(0).normal(110, deviation, (200, 300)).clip(0, 255)
    assert is_noise_or_print(np.pad(noise.astype(np.uint8), padding))


@pytest.mark.parametrize("paper", [0, 255])
@pytest.mark.parametrize("size", [10, 40])
@pytest.mark.parametrize("blur", [0, 0.7])
def test_print_is_noise_or_print(paper, size, blur):
    page = Image.new("L", (400, 300), paper)
    text = "Ultrasound of the left breast\n" * 5
    ImageDraw.Draw(page).multiline_text((9, 9), text, 255 - paper, ImageFont.load_default(size))
    assert is_noise_or_print(np.asarray(page.filter(ImageFilter.GaussianBlur(blur))))


def test_speckle_and_flat_images_are_not():
    for image in (speckle((1, 200, 200))[0], np.full((9, 9), 80), np.zeros((9, 1))):
        assert not is_noise_or_print(image.astype(np.uint8))


def test_normal_breast_tissue_is_not(shared):
    images = [gpucad.read(path).pixels[0] for path in (shared / "data/busi-normal").glob("*.png")]
    assert images
    assert not any(is_noise_or_print(image[::step, ::step]) for image in images for step in (1, 3))
