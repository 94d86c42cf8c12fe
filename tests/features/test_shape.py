import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy.spatial.distance import pdist
from skimage.measure import perimeter_crofton, regionprops

from gpucad.errors import CaseError
from gpucad.features.recipes import GROUPS
from gpucad.features.shape import shape_features

NAMES = GROUPS["convex_deficit"] + GROUPS["shape"]

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40), fill=st.booleans()).filter(
    np.any
)


def measure(mask):
    return dict(zip(NAMES, shape_features(mask), strict=True))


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


@given(masks)
def test_diameters_agree_with_turning_calipers(mask):
    midpoints = np.argwhere(mask)[:, None] + [(-0.5, 0), (0.5, 0), (0, -0.5), (0, 0.5)]
    points = np.unique(midpoints.reshape(-1, 2), axis=0)
    angles = np.linspace(0, np.pi, 3600, endpoint=False)
    narrowest = np.ptp(points @ [np.sin(angles), np.cos(angles)], axis=0).min()
    longest = pdist(points).max()
    found = measure(mask)
    assert found["roundness"] == pytest.approx(4 * mask.sum() / (np.pi * longest**2))
    assert found["aspect_ratio"] == pytest.approx(longest / narrowest, rel=0.02)


def test_a_disc_is_the_ideal_of_every_feature():
    y, x = np.ogrid[-110:111, -110:111]
    ideal = dict.fromkeys(GROUPS["shape"], 1.0) | {"extent": np.pi / 4}
    found = measure(y * y + x * x <= 100.4**2)
    assert {name: found[name] for name in ideal} == pytest.approx(ideal, rel=0.01)


@pytest.mark.parametrize(
    "mask", [np.ones((1, 1)), np.ones((1, 70)), np.ones((70, 1)), np.eye(70)], ids=np.shape
)
def test_points_and_lines_are_convex(mask):
    found = measure(mask.astype(bool))
    assert found["convex_deficit"] == 0
    assert np.isfinite(list(found.values())).all()


def test_an_empty_mask_is_a_case_error():
    with pytest.raises(CaseError, match="empty mask"):
        shape_features(np.zeros((8, 8), bool))
