import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special

from gpucad.errors import InputError
from gpucad.segmentation.detection.network import lesion_chance, load_network, u_net
from gpucad.segmentation.detection.view import working_image


def pattern():
    """A textured image with a faint oval, made in integers so that every machine has the same."""
    y, x = np.indices((96, 96))
    oval = (x - 40) ** 2 + 2 * (y - 35) ** 2 < 300
    return (150 - y + (7 * x * y + y**3) % 41 - 40 * oval).astype(np.uint8)


def reference_odds(image):
    """The network in float64, with SciPy's correlation."""

    def in_float64(layer):
        def run(planes):
            sums = [
                bias + sum(map(lambda p, w: ndimage.correlate(p, w, mode="constant"), planes, taps))
                for taps, bias in zip(layer.weights, layer.bias, strict=True)
            ]
            result = np.array(sums)[:, :: layer.stride, :: layer.stride]
            return result.clip(0) if layer.rectified else result

        return run

    depth = np.indices(image.shape)[0] / 48 - 1
    planes = np.array([(image - image.mean()) / (image.std() + 8), image / 64 - 1, depth])
    layers = [in_float64(layer) for layer in load_network()]
    quarters = u_net(planes, layers, lambda coarse: np.kron(coarse, np.ones((2, 2))))
    odds = np.empty((48, 48))
    odds[::2, ::2], odds[::2, 1::2], odds[1::2, ::2], odds[1::2, 1::2] = quarters
    return ndimage.zoom(odds, 2, order=1, mode="nearest", grid_mode=True)


def test_chances_match_float64():
    image = pattern()
    odds = (reference_odds(image) + reference_odds(image[:, ::-1])[:, ::-1]) / 2
    expected = 255 * special.expit(odds)
    assert np.ptp(expected) > 100
    np.testing.assert_allclose(lesion_chance(image, load_network()), expected, atol=2)


def test_a_mirror_image_gives_mirrored_chances():
    direct, mirrored = (lesion_chance(i, load_network()) for i in (pattern(), pattern()[:, ::-1]))
    np.testing.assert_array_equal(direct, mirrored[:, ::-1])


def test_every_machine_gives_the_same_bits():
    # New weights change this digest and every result of region auto: raise DEFINITIONS_VERSION.
    chances = lesion_chance(pattern(), load_network())
    assert hashlib.sha256(chances.tobytes()).hexdigest()[:12] == "036cd1a0ea7a"


def test_weights_of_another_format_are_refused(tmp_path):
    path = tmp_path / "weights.json"
    path.write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2, not 1"):
        load_network(path)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99))
def test_a_working_pixel_is_the_darkest_of_its_quarters(tall, wide, seed):
    image = np.random.default_rng(seed).integers(0, 256, (192 * tall, 192 * wide), np.uint8)
    quarters = np.floor(image.reshape(96, 2, tall, 96, 2, wide).mean(axis=(2, 5)) + 0.5)
    np.testing.assert_array_equal(working_image(image), quarters.min(axis=(1, 3)))


def test_a_small_image_is_enlarged():
    image = pattern()[:32, :48]
    np.testing.assert_array_equal(working_image(image), np.kron(image, np.ones((3, 2))))
