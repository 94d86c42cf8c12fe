import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpucad.features.slices import substantial

lesions = st.lists(st.lists(st.integers(1, 12), max_size=25), min_size=1, max_size=4)


@given(lesions)
def test_the_nine_largest_slices_of_at_least_half_the_largest(areas):
    expected, start = [], 0
    for own in areas:
        ranked = sorted(range(len(own)), key=lambda at, own=own: -own[at])[:9]
        expected += sorted(start + at for at in ranked if own[at] >= max(own) / 2)
        start += len(own)
    pixels = np.array([area for own in areas for area in own], np.int64)
    owners = np.repeat(np.arange(len(areas)), [len(own) for own in areas])
    chosen = substantial(pixels, owners)
    assert chosen.tolist() == expected
    assert len(substantial(pixels[chosen], owners[chosen])) == len(chosen)


def test_one_lesion_needs_no_numbers():
    assert substantial(np.array([10, 50, 100, 49])).tolist() == [1, 2]
