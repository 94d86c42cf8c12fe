import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy import ndimage

import cpu_fallback
from gpucad.features.radiology import radiology_features
from gpucad.features.recipes import RADIOLOGY, feature_names
from gpucad.features.sections import Section

Y, X = np.mgrid[-130:170, -170:170]
RADIUS = np.hypot(Y / 40, X / 60)  # 1 on the outline
ANGLE = np.arctan2(Y / 40, X / 60)
OVAL = RADIUS < 1
BEHIND = (np.abs(X) < 60) & (Y > 0) & ~OVAL


def grain(seed, size):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(Y.shape), size)
    return noise / noise.std()


def scene(mask=OVAL, blur=1.5, added=0.0):
    """A dark lesion in speckle."""
    echo = 110 - 65 * ndimage.gaussian_filter(mask.astype(float), blur) + 7 * grain(0, 2) + added
    return np.rint(echo).clip(1, 255).astype(np.uint8)


def lesion_features(pixels, mask, spacing=(np.nan, np.nan), tissue=None):
    section = Section(pixels[None], mask[None], (0, 0, 0), np.arange(1), spacing, tissue)
    return radiology_features([section], cpu_fallback)[0]


def measure(pixels, mask=OVAL, **options):
    return dict(zip(RADIOLOGY, lesion_features(pixels, mask, **options), strict=True))


def resized(image, height, width):
    size = round(image.shape[1] * width), round(image.shape[0] * height)
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS))


def resized_mask(mask, height, width):
    return resized(mask * np.uint8(255), height, width) > 127


LOBED = 1 + 0.2 * np.sin(7 * ANGLE) > RADIUS
BUSY = scene(LOBED, added=10 * grain(1, 5) - 30 * ndimage.gaussian_filter(1.0 * BEHIND, 4))


def test_they_keep_their_released_place_in_recipe_full():
    assert feature_names("full")[45:61] == RADIOLOGY


def test_orientation_compares_an_ellipses_axes():
    assert measure(scene())["orientation"] == pytest.approx((40 - 60) / (40 + 60), abs=0.01)
    assert measure(scene().T, OVAL.T)["orientation"] == pytest.approx(0.2, abs=0.01)


def test_rings_are_circumscribed_and_spokes_are_not():
    def circumscription(wave):
        return measure((128 + 100 * np.sin(wave)).astype(np.uint8))["margin_circumscription"]

    assert circumscription(20 * RADIUS) == pytest.approx(1, abs=0.06)
    assert circumscription(20 * ANGLE) < -0.6  # an oval's spokes are not quite normal to it


def test_irregularity_of_a_cross_is_that_of_its_missing_corners():
    square = (np.abs(Y) < 60) & (np.abs(X) < 60)
    cross = square & ((np.abs(Y) < 20) | (np.abs(X) < 20))
    found = measure(scene(cross), cross)["margin_irregularity"]
    assert found == pytest.approx(np.sqrt(1 - 5 / 7), abs=0.02)


@pytest.mark.parametrize(
    ("name", "change", "step"),
    [
        ("margin_sharpness", {"blur": 10}, -1),
        ("margin_continuity", {"added": 25 * grain(2, 1.5)}, -0.2),
        ("margin_circumscription", {"mask": 1 + 0.2 * np.sin(14 * ANGLE) > RADIUS}, -0.4),
        ("surround_halo", {"added": 50 * ((RADIUS > 1) & (RADIUS < 1.4))}, 1),
        ("surround_draping", {"added": 20 * np.sin(20 * RADIUS)}, 0.4),
        ("margin_prominence", {"blur": 10}, -0.1),
        ("echo_level", {"added": 65 * OVAL}, 1.5),
        ("echo_heterogeneity", {"added": 20 * grain(3, 5) * OVAL}, 0.2),
        ("echo_striation", {"added": 20 * np.sin(Y / 2) * OVAL}, 0.2),
        ("echo_foci", {"added": 70 * OVAL * (Y % 25 < 4) * (X % 25 < 4)}, 1),
        ("posterior_echo", {"added": -60 * BEHIND}, -1),
        ("posterior_echo", {"added": 60 * BEHIND}, 1),
        ("posterior_step", {"added": -60 * BEHIND}, -1),
        ("rim_echo", {"added": 30 * (OVAL & (RADIUS > 0.7))}, 0.5),
        ("rim_texture", {"added": 25 * grain(4, 4) * (RADIUS < 0.6)}, -0.2),
    ],
)
def test_each_feature_answers_to_its_sign(name, change, step):
    moved = measure(scene(**change))[name] - measure(scene())[name]
    assert moved / step > 1


def test_attenuation_with_depth_is_no_shadow():
    found = measure(scene(added=-0.4 * Y))["posterior_echo"]
    assert found == pytest.approx(0, abs=0.15)


def assert_alike(found, tolerance):
    assert found == pytest.approx(measure(BUSY, LOBED), abs=tolerance, rel=tolerance)


@pytest.mark.parametrize("zoom", [0.7, 1.5, 3])
def test_zoom_hardly_matters(zoom):
    assert_alike(measure(resized(BUSY, zoom, zoom), resized_mask(LOBED, zoom, zoom)), 0.05)


@pytest.mark.parametrize(("gain", "offset"), [(0.6, 1), (1.4, 0), (1, 60)])
def test_gain_hardly_matters(gain, offset):
    assert_alike(measure(np.rint(BUSY * float(gain) + offset).astype(np.uint8), LOBED), 0.02)


@pytest.mark.parametrize(("height", "width"), [(2, 1), (1, 3)])
def test_spacing_undoes_oblong_pixels(height, width):
    pixels, mask = resized(BUSY, height, width), resized_mask(LOBED, height, width)
    assert_alike(measure(pixels, mask, spacing=(0.1 / height, 0.1 / width)), 0.05)


def test_left_and_right_do_not_matter():
    assert_alike(measure(BUSY[:, ::-1], LOBED[:, ::-1]), 0.002)


def test_calipers_hardly_matter():
    marked = BUSY.copy()
    for y, x in ((130, 110), (130, 230), (90, 170), (170, 170)):
        marked[y - 1 : y + 2, x - 8 : x + 9] = marked[y - 8 : y + 9, x - 1 : x + 2] = 230
    marked[130, 122:220:4] = marked[102:160:4, 170] = 230
    assert_alike(measure(marked, LOBED), 0.02)


def test_zero_padding_changes_no_bit():
    pixels, mask = BUSY[95:200, 100:260], LOBED[95:200, 100:260]
    padding = ((37, 90), (101, 13))
    assert measure(np.pad(pixels, padding), np.pad(mask, padding)) == measure(pixels, mask)


def test_what_is_not_tissue_changes_no_bit():
    tissue = np.hypot(Y - 30, X - 40) > 15
    painted = np.where(tissue, BUSY, np.uint8(255))
    assert measure(painted, LOBED, tissue=tissue) == measure(BUSY, LOBED, tissue=tissue)


def test_a_flat_image_has_no_signs():
    found = measure(np.full(OVAL.shape, 90, np.uint8))
    del found["orientation"], found["margin_irregularity"]
    assert found.pop("margin_sharpness") < 0.5
    assert found == pytest.approx(dict.fromkeys(found, 0), abs=0.02)


@st.composite
def slices(draw):
    shape = draw(array_shapes(min_dims=2, max_dims=2, max_side=300))
    side = st.sampled_from([np.nan, 0, -1, 1e-9, 0.1, 0.3, 1e9, np.inf])
    return (
        draw(arrays(np.uint8, shape)),
        draw(arrays(bool, shape).filter(np.any)),
        draw(st.tuples(side, side)),
        draw(st.none() | arrays(bool, shape)),
    )


@settings(max_examples=60)
@given(slices())
def test_any_slice_gives_finite_values(arguments):
    pixels = arguments[0].copy()
    assert np.isfinite(lesion_features(*arguments)).all()
    np.testing.assert_array_equal(arguments[0], pixels)
