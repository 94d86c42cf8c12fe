"""Shape and the radiologists' features in batches, on both backends."""

from dataclasses import replace
from hashlib import sha256

import numpy as np
import pytest
from awkward_sections import awkward_section
from hypothesis import given, settings
from hypothesis import strategies as st

from gpucad.errors import CaseError
from gpucad.features.radiology import radiology_features
from gpucad.features.sections import Section
from gpucad.features.shape import shape_features
from gpucad.phantoms import phantom

each_group = pytest.mark.parametrize("features", [shape_features, radiology_features])


def assert_same_bits(found, expected):
    np.testing.assert_array_equal(found.view(np.int64), expected.view(np.int64), strict=True)


@pytest.mark.parametrize(
    ("features", "tall", "digest"),
    [(shape_features, 1, "4a9508101142a2e1"), (radiology_features, None, "76af28b7162c1617")],
)
def test_values_are_those_of_the_first_release(cpu, features, tall, digest):
    """Stored models depend on them. The digests are from version 0.1.0, a slice at a time."""
    values = features([awkward_section(seed, tall) for seed in range(100)], cpu)
    assert sha256(values.tobytes()).hexdigest()[:16] == digest


@each_group
@settings(max_examples=5)
@given(seeds=st.lists(st.integers(0, 2**32), min_size=3, max_size=3, unique=True))
def test_the_backends_agree(cpu, cuda, features, seeds):
    sections = [awkward_section(seed) for seed in seeds]
    assert_same_bits(features(sections, cuda), features(sections, cpu))


def test_specks_too_faint_to_resample_still_give_values(cpu, cuda):
    pixels = np.random.default_rng(0).integers(1, 256, (1, 8192, 3000), np.uint8)
    mask = np.zeros(pixels.shape, bool)
    mask[0, 17, 0] = mask[0, -1, -1] = True
    sections = [Section(pixels, mask, (0, 0, 0), np.arange(1), (32, 1))]
    values = radiology_features(sections, cpu)
    assert np.isfinite(values).all()
    assert_same_bits(radiology_features(sections, cuda), values)


@each_group
@pytest.mark.parametrize("voxels", [1, 500_000])
def test_a_slice_does_not_depend_on_its_batch(cpu, monkeypatch, features, voxels):
    sections = [awkward_section(seed) for seed in range(12)]
    alone = [features([replace(s, slices=k)], cpu) for s in sections for k in s.slices[:, None]]
    monkeypatch.setattr(cpu, "BATCH_VOXELS", voxels)
    assert_same_bits(features(sections, cpu), np.concatenate(alone))


def lesions_of_one_scan(count, slices, place=np.asarray):
    made = phantom("malignant", 0, (8, 48, 56))
    pixels = place(made.pixels)
    masks = [place(made.mask[3:6, 2 * n :, n:].copy()) for n in range(count)]
    return [
        Section(pixels, mask, (3, 2 * n, n), 3 + np.arange(slices), (0.2, 0.15))
        for n, mask in enumerate(masks)
    ]


@each_group
def test_device_arrays_give_the_same(cpu, cuda, features):
    other = awkward_section(7)
    resident = replace(other, pixels=cuda.to_device(other.pixels), mask=cuda.to_device(other.mask))
    found = features([resident, *lesions_of_one_scan(2, 1, cuda.to_device), other], cuda)
    assert_same_bits(found, features([other, *lesions_of_one_scan(2, 1), other], cpu))


@each_group
@pytest.mark.parametrize("is_resident", [True, False])
def test_traffic_does_not_grow_with_slices_or_lesions(cuda, traffic, features, is_resident):
    def counted(lesions, slices):
        sections = lesions_of_one_scan(lesions, slices, cuda.to_device if is_resident else np.array)
        traffic.clear()
        features(sections, cuda)
        assert traffic["downloaded bytes"] < 1000 * lesions * slices
        assert (traffic["uploaded bytes"] < 1000 * lesions * slices) == is_resident
        return traffic["launches"], traffic["uploads"], traffic["downloads"]

    assert counted(2, 1) == counted(3, 2)


@each_group
def test_a_turned_view_is_measured_as_its_copy(cpu, features):
    (section,) = lesions_of_one_scan(1, 3)
    pixels, mask = (np.asfortranarray(a[:, ::-1])[:, ::-1] for a in (section.pixels, section.mask))
    turned = replace(section, pixels=pixels, mask=mask)
    assert_same_bits(features([turned], cpu), features([section], cpu))


@each_group
def test_any_byte_but_zero_is_a_set_pixel(backend, cpu, features):
    """Pillow's booleans are 255."""
    (section,) = lesions_of_one_scan(1, 1)
    loud = replace(section, mask=(section.mask * np.uint8(255)).view(bool))
    assert_same_bits(features([loud], backend), features([section], cpu))


@each_group
@pytest.mark.parametrize("k", [2, 4, 6], ids=["before the box", "blank", "after the box"])
def test_a_slice_without_the_lesion_is_a_case_error(backend, features, k):
    (section,) = lesions_of_one_scan(1, 1)
    section.mask[1] = False
    with pytest.raises(CaseError, match="empty mask"):
        features([replace(section, slices=np.array([3, k]))], backend)


@pytest.mark.parametrize(("features", "columns"), [(shape_features, 7), (radiology_features, 16)])
def test_no_slices_give_no_rows(backend, features, columns):
    (empty,) = lesions_of_one_scan(1, 0)
    assert features([], backend).shape == features([empty], backend).shape == (0, columns)
    assert features([empty, *lesions_of_one_scan(1, 1)], backend).shape == (1, columns)
