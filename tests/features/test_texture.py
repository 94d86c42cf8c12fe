import numpy as np
import pytest
import texture_reference as reference
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import gpucad
from gpucad.archive.scans import MAX_SIDE
from gpucad.phantoms import speckle


def noise(shape, low=0, high=256, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape, np.uint8)


def disc(shape, radius):
    rows, cols = np.indices(shape)
    return np.hypot(rows - shape[0] / 2, cols - shape[1] / 2) < radius


def bright_with_one_dip():
    image = np.full((90, 90), 255, np.uint8)
    image[40, 40] = 254
    return image


IMAGES = {
    "speckle": speckle((1, 131, 277))[0],
    "noise": noise((83, 97)),
    "nearly black": noise((83, 97), 0, 3),
    "nearly white": noise((83, 97), 253, 256),
    "saturated": np.where(disc((90, 121), 30), 255, speckle((1, 90, 121))[0]),
    "flat": np.full((81, 83), 77, np.uint8),
    "one dip": bright_with_one_dip(),
    "ramp": np.add.outer(np.arange(1, 91), np.arange(100)).astype(np.uint8),
}


def assert_close_to_reference(measured, image, region):
    for name, expected in reference.ovarian(image, region).items():
        tolerance = 2e-3 if name.startswith("lbp") else 1e-4
        assert measured[name] == pytest.approx(expected, rel=tolerance, abs=1e-15), name


@pytest.mark.parametrize("name", IMAGES)
def test_the_field_s_features_match_the_definition(backend, name):
    image = IMAGES[name]
    measured = gpucad.extract_features(image, backend=backend.NAME).loc[0]
    assert_close_to_reference(measured, image, reference.field(image))


def test_a_mask_is_counted_only_away_from_the_frame_s_edge(backend):
    image, mask = IMAGES["speckle"], disc((131, 277), 80)
    measured = gpucad.extract_features(image, mask, backend=backend.NAME).loc[0]
    assert_close_to_reference(measured, image, mask)


def test_a_black_cyst_stays_in_a_fan_shaped_field(backend):
    rows, cols = np.indices((131, 277))
    image = IMAGES["speckle"] * (abs(cols - 138) < rows) * ~disc((131, 277), 15)
    assert reference.field(image)[65, 138]
    measured = gpucad.extract_features(image, backend=backend.NAME).loc[0]
    assert_close_to_reference(measured, image, reference.field(image))


@given(st.tuples(*[st.integers(0, 300)] * 4))
def test_zero_padding_changes_nothing(cpu, widths):
    image = IMAGES["saturated"]
    padded = np.pad(image, (widths[:2], widths[2:]))
    expected = gpucad.extract_features(image, backend="cpu")
    assert_frame_equal(gpucad.extract_features(padded, backend="cpu"), expected, check_exact=True)


def test_no_sum_overflows_on_the_largest_slice(cpu):
    assert_checkerboard_is_exact(MAX_SIDE, "cpu")


def test_no_sum_overflows_on_the_gpu_s_largest_slice(gpu):
    assert_checkerboard_is_exact(MAX_SIDE, "cuda")


def test_no_sum_overflows_in_a_tile(cuda):
    assert_checkerboard_is_exact(256, "cuda")


def assert_checkerboard_is_exact(side, backend):
    # On a checkerboard s3s3 equals l3l3, so every ratio is 1 and TEM takes its largest value, 49.
    board = np.tile(np.array([[0, 255], [255, 0]], np.uint8), (side // 2, side // 2))
    measured = gpucad.extract_features(board, np.ones_like(board), "full", backend).loc[0]
    assert measured["laws_s3s3"] == pytest.approx(49**2, rel=1e-4)
    assert measured["lbp_r1_entropy"] == pytest.approx(1)
    assert (measured["acov_dx1_dy1"], measured["acov_dx1_dy0"]) == pytest.approx((1, -1), abs=1e-9)


@pytest.mark.parametrize("name", IMAGES)
@pytest.mark.parametrize("share", [1, 0.5, 0.02])
def test_autocovariance_matches_the_definition(backend, name, share):
    image = IMAGES[name]
    mask = np.random.default_rng(1).random(image.shape) < share
    measured = gpucad.extract_features(image, mask, "breast", backend.NAME).loc[0]
    expected = reference.autocovariance(image, mask)
    assert measured[list(expected)].to_dict() == pytest.approx(expected, abs=1e-9)


def test_a_lag_with_no_pairs_is_zero(backend):
    image = IMAGES["speckle"]
    mask = np.zeros(image.shape, bool)
    mask[60] = True
    measured = gpucad.extract_features(image, mask, "breast", backend.NAME).loc[0]
    assert measured["acov_dx1_dy0"] > 0.3
    assert measured["acov_dx0_dy1"] == measured["acov_dx3_dy4"] == 0
