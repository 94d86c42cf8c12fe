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
        ([-100, 0, 2, 410], None, [0, 0, 51, 255], "min..max"),
        ([0, 20_000, 100_000], None, [0, 51, 255], "min..max"),
        ([-3.0, 0.4, 2.6], None, [0, 0, 3], "8-bit"),
        ([-63.75, 318.75], None, [0, 255], "8-bit"),
        ([-70.0, -60.0, -30.0], None, [0, 64, 255], "min..max"),
        ([-5, -5], None, [0, 0], "min..max"),
        ([nan, nan], None, [0, 0], "0..1"),
    ],
)
def test_mapping(values, bits, expected, name):
    grey, found = to_grey(np.array(values), bits)
    assert (grey.tolist(), found) == (expected, name)


@given(arrays(integer_dtypes() | floating_dtypes(), 12))
def test_mapping_keeps_order_and_padding(values):
    grey, _ = to_grey(values)
    is_padding = (values == 0) | np.isnan(values)
    assert not grey[is_padding].any()
    assert (np.diff(grey[~is_padding][np.argsort(values[~is_padding])].astype(int)) >= 0).all()


@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_luma_is_exactly_rounded(rgb):
    exact = sum(Fraction(w) * c for w, c in zip(("0.299", "0.587", "0.114"), rgb, strict=True))
    assert luma(np.array([rgb], np.uint8))[0] == floor(exact + Fraction(1, 2))
