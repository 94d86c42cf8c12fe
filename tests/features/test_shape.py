import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy.spatial.distance import pdist
from skimage.measure import perimeter_crofton, regionprops

import cpu_fallback
import gpucad
from gpucad.archive.scans import Scan
from gpucad.features.recipes import GROUPS
from gpucad.features.sections import Section
from gpucad.features.shape import shape_features

NAMES = GROUPS["convex_deficit"] + GROUPS["shape"]

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40), fill=st.booleans()).filter(
    np.any
)


def section(mask, spacing=(np.nan, np.nan)):
    stack = mask.reshape(-1, *mask.shape[-2:])
    return Section(stack.view(np.uint8), stack, (0, 0, 0), np.arange(len(stack)), spacing)


def measure(*arguments):
    (values,) = shape_features([section(*arguments)], cpu_fallback)
    return dict(zip(NAMES, values, strict=True))


def assert_agrees_with_scikit_image(mask):
    (region,) = regionprops(mask.astype(np.uint8))
    length = perimeter_crofton(np.pad(mask, 1))
    found = measure(mask)
    assert found["convex_deficit"] == region.area_convex - region.area
    assert found["solidity"] == region.solidity
    assert found["extent"] == region.extent
    assert found["form_factor"] == pytest.approx(4 * np.pi * region.area / length**2)
    hull_length = perimeter_crofton(np.pad(region.image_convex, 1))
    assert found["convexity"] == pytest.approx(hull_length / length)


@settings(max_examples=150)
@given(masks)
def test_any_mask_agrees_with_scikit_image(mask):
    assert_agrees_with_scikit_image(mask)


def test_drawn_masks_agree_with_scikit_image(shared):
    paths = sorted((shared / "data/busi/malignant").glob("*_mask.png"))[::12]
    assert paths
    for path in paths:
        assert_agrees_with_scikit_image(np.asarray(Image.open(path).convert("L")) > 0)


@given(masks, st.sampled_from([1, 0.4, 2.74]))
def test_diameters_agree_with_turning_calipers(mask, tall):
    midpoints = np.argwhere(mask)[:, None] + [(-0.5, 0), (0.5, 0), (0, -0.5), (0, 0.5)]
    points = np.unique(midpoints.reshape(-1, 2), axis=0) * (tall, 1)
    angles = np.linspace(0, np.pi, 7200, endpoint=False)
    narrowest = np.ptp(points @ [np.sin(angles), np.cos(angles)], axis=0).min()
    longest = pdist(points).max()
    found = measure(mask, (tall, 1))
    assert found["roundness"] == pytest.approx(4 * mask.sum() * tall / (np.pi * longest**2))
    assert found["aspect_ratio"] == pytest.approx(longest / narrowest, rel=0.02)


OBLONG = [(0.2, 0.073), (0.073, 0.2), (0.1, 0.067), (0.1, 0.066), (0.03, 0.2)]


def millimetres(spacing):
    y, x = (np.arange(-25, 25, side) for side in spacing)
    return y[:, None], x


@pytest.mark.parametrize("spacing", [(0.1, 0.1), *OBLONG])
def test_a_disc_is_the_ideal_of_every_feature(spacing):
    y, x = millimetres(spacing)
    ideal = dict.fromkeys(GROUPS["shape"], 1.0) | {"extent": np.pi / 4}
    found = measure(y * y + x * x <= 20.04**2, spacing)
    assert {name: found[name] for name in ideal} == pytest.approx(ideal, rel=0.01)


@pytest.mark.parametrize("spacing", OBLONG)
@pytest.mark.parametrize("turn", [0, 0.5, np.pi / 2])
def test_a_lobed_oval_measures_the_same_on_any_pixels(spacing, turn):
    def oval(spacing):
        y, x = millimetres(spacing)
        at = (x + 1j * y) * np.exp(1j * turn)
        lobes = 1 + 0.15 * np.sin(7 * np.angle(at))
        found = measure(np.hypot(at.real / 20, at.imag / 9) < lobes, spacing)
        return {name: found[name] for name in GROUPS["shape"]}

    assert oval(spacing) == pytest.approx(oval((0.1, 0.1)), rel=0.03)


@pytest.mark.parametrize(
    "mask", [np.ones((1, 1)), np.ones((1, 70)), np.ones((70, 1)), np.eye(70)], ids=np.shape
)
def test_points_and_lines_are_convex(mask):
    found = measure(mask.astype(bool))
    assert found["convex_deficit"] == 0
    assert np.isfinite(list(found.values())).all()


def test_a_ball_is_round_in_a_scan_of_oblong_pixels(backend):
    spacing = 3, 0.2, 0.073
    z, y, x = np.ogrid[tuple(slice(-9, 9, side) for side in spacing)]
    ball = z * z + y * y + x * x < 8**2
    scan = Scan(np.where(ball, np.uint8(40), np.uint8(120)), spacing)
    table = gpucad.extract_features(scan, ball, "full", backend.NAME)
    assert table["aspect_ratio"].tolist() == pytest.approx([1] * 5, abs=0.04)
