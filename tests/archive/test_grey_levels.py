from fractions import Fraction
from math import floor, inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, floating_dtypes, integer_dtypes

from gpucad.archive.grey import apply_mapping, choose_mapping, luma


def to_grey(values, bits=None):
    mapping = choose_mapping(values, bits)
    return apply_mapping(values, mapping), mapping.name


@pytest.mark.parametrize(
    ("values", "bits", "expected", "name"),
    [
        ([0, 0.2, 1.0], None, [0, 51, 255], "0..1"),
        ([-0.2, 0.2, 1.2, nan], None, [0, 51, 255, 0], "0..1"),
        ([0, 1.6, 254.4], None, [0, 2, 254], "8-bit"),
        ([-60.0, 100.0, 310.0, inf, nan], None, [0, 100, 255, 255, 0], "8-bit"),
        ([0, 7, 255], 16, [0, 7, 255], "8-bit"),
        ([0, 341, 1023], None, [0, 85, 255], "10-bit"),
        ([0, 273, 819], 12, [0, 17, 51], "12-bit"),
        ([0, 1365.0, 4095], None, [0, 85, 255], "12-bit"),
        ([0, 257, 25700], None, [0, 1, 100], "16-bit"),
        ([-100, 0, 2, 410], None, [0, 50, 51, 255], "min..max"),
        ([0, -100, 2, 410, 0], None, [0, 0, 51, 255, 0], "min..max"),
        ([0, 341, 1023], 16, [0, 85, 255], "10-bit"),
        ([1000, 1020, 1100], None, [0, 51, 255], "min..max"),
        ([0, 3 / 255, 20 / 255], None, [0, 3, 20], "0..1"),
        ([0, 20_000, 100_000], None, [0, 51, 255], "min..max"),
        ([-3.0, -2.0, 2.0], None, [0, 51, 255], "min..max"),
        ([-63.75, 318.75], None, [0, 255], "8-bit"),
        ([-70.0, -60.0, -30.0], None, [0, 64, 255], "min..max"),
        ([-5, -5], None, [0, 0], "min..max"),
        ([nan, nan], None, [0, 0], "0..1"),
    ],
)
def test_mapping(values, bits, expected, name):
    grey, found = to_grey(np.array(values), bits)
    assert (grey.tolist(), found) == (expected, name)


@given(arrays(integer_dtypes() | floating_dtypes(), 40))
def test_mapping_keeps_order(values):
    grey, _ = to_grey(values)
    assert not grey[np.isnan(values)].any()
    is_value = (values != 0) & ~np.isnan(values)
    assert (np.diff(grey[is_value][np.argsort(values[is_value])].astype(int)) >= 0).all()


ENCODINGS = {
    "z-scores": lambda grey: (grey - grey.mean()) / grey.std(),
    "-1..1": lambda grey: grey / 127.5 - 1,
    "decibels": lambda grey: grey * (60 / 255) - 60,
    "decibels from zero": lambda grey: grey * (60 / 255),
    "tiny": lambda grey: grey * 1e-6,
    "0..1": lambda grey: grey / 255,
    "10 bits": lambda grey: np.rint(grey * (1023 / 255)).astype(np.uint16),
    "8 bits in 16": lambda grey: grey.astype(np.int16),
    "signed": lambda grey: (grey * 8 - 1024).astype(np.int16),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@given(st.lists(st.sampled_from([-30_000, -4000, 4095, 30_000]), max_size=5))
def test_detail_is_kept_whatever_a_few_outliers_do(encoding, outliers):
    grey = np.random.default_rng(0).integers(0, 256, (1, 60, 80))
    values = ENCODINGS[encoding](grey.astype(float))
    values[0, 7, : len(outliers)] = np.abs(outliers) if values.dtype.kind == "u" else outliers
    found, _ = to_grey(values, 16)
    np.testing.assert_array_equal(found[:, 8:], grey[:, 8:])
    assert set(found[0, 7, : len(outliers)]) <= {0, 255}


@pytest.mark.parametrize("fill", [0.0, -200.0, -inf, nan])
def test_padding_round_z_scores_is_black(fill):
    grey = np.random.default_rng(0).integers(0, 256, (1, 60, 80))
    values = np.pad(ENCODINGS["z-scores"](grey), ((0, 0), (9, 9), (9, 9)), constant_values=fill)
    np.testing.assert_array_equal(to_grey(values)[0], np.pad(grey, ((0, 0), (9, 9), (9, 9))))


@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_luma_is_exactly_rounded(rgb):
    exact = sum(Fraction(w) * c for w, c in zip(("0.299", "0.587", "0.114"), rgb, strict=True))
    assert luma(np.array([rgb], np.uint8))[0] == floor(exact + Fraction(1, 2))
