import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from PIL import Image

import gpucad
from gpucad.archive.cases import LoadedCase
from gpucad.features.recipes import RECIPES
from gpucad.lesions import Lesion, Plan
from gpucad.phantoms import phantom, speckle
from gpucad.pipeline import analyse


def random_case(seed):
    """A few slices of an odd size, with blank borders and a mask of blocks and scattered pixels."""
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 4), *rng.integers(1, 150, 2))
    pixels = rng.integers(0, rng.choice([2, 4, 256]), shape, np.uint8)
    pixels[:, : rng.integers(0, 9)] = 0
    mask = rng.random(shape) < rng.choice([0.05, 0.6, 1])
    mask[rng.integers(0, 4) :: 3, :, rng.integers(0, 150) :] = False
    return LoadedCase(gpucad.Scan(pixels), (Lesion.around(mask),))


def measure_cases(cases, recipe, region, backend):
    return [result for (result,) in analyse(cases, Plan(region, RECIPES[recipe]), backend)]


def as_bytes(results):
    return [(r.message, r.slices.tolist(), r.pixels.tolist(), r.values.tobytes()) for r in results]


@settings(max_examples=8)
@given(st.lists(st.integers(0, 2**32), min_size=1, max_size=4))
@pytest.mark.parametrize(
    ("recipe", "region"), [("ovarian", "field"), ("ovarian", "mask"), ("breast", "mask")]
)
def test_a_gpu_batch_equals_the_cpu_s_cases_one_by_one(cpu, cuda, recipe, region, seeds):
    cases = [random_case(seed) for seed in seeds]
    alone = [measure_cases([case], recipe, region, cpu)[0] for case in cases]
    assert as_bytes(measure_cases(cases, recipe, region, cuda)) == as_bytes(alone)


@pytest.mark.parametrize("region", ["field", "mask"])
def test_slabs_give_the_whole_volume_s_result(backend, monkeypatch, region):
    volume = phantom("malignant", 0, (7, 60, 70))
    cases = [LoadedCase(gpucad.Scan(volume.pixels), (Lesion.around(volume.mask),)), random_case(1)]
    whole = as_bytes(measure_cases(cases, "full", region, backend))
    monkeypatch.setattr(backend, "BATCH_VOXELS", 3000)
    assert as_bytes(measure_cases(cases, "full", region, backend)) == whole


@pytest.mark.parametrize("recipe", ["ovarian", "breast", "full"])
def test_device_arrays_give_the_host_s_result(cuda, recipe):
    volume = phantom("benign", 0, (4, 60, 70), size=(0.9, 0.5, 0.5))
    expected = gpucad.extract_features(volume.pixels, volume.mask, recipe, "cpu")
    pixels, mask = cuda.to_device(volume.pixels), cuda.to_device(volume.mask)
    for given_mask, name in [(mask, "cuda"), (volume.mask, "cuda"), (mask, "cpu")]:
        measured = gpucad.extract_features(pixels, given_mask, recipe, name)
        assert_frame_equal(measured, expected, check_exact=True)


def test_a_device_mask_may_store_true_as_any_byte(cuda):
    volume = phantom("benign", 0, (2, 60, 70), size=(4, 0.5, 0.5))
    mask = cuda.to_device(volume.mask * np.uint8(255)).view(bool)
    measured = gpucad.extract_features(cuda.to_device(volume.pixels), mask, "full", "cuda")
    expected = gpucad.extract_features(volume.pixels, volume.mask, "full", "cpu")
    assert_frame_equal(measured, expected, check_exact=True)


def test_a_slice_needs_64_counted_pixels(cpu):
    mask = np.zeros((3, 40, 40), bool)
    mask[0, :12, :12] = mask[1, :12, :12] = mask[2, 10:30, 10:30] = True
    mask[1, 4, 4] = False
    for recipe in ("ovarian", "breast"):
        assert gpucad.extract_features(speckle(mask.shape), mask, recipe).index.tolist() == [0, 2]


def test_what_lies_outside_the_tissue_has_no_effect(backend):
    pixels = speckle((2, 80, 90))
    tissue = np.zeros((1, 80, 90), bool)
    tissue[:, 10:70, 20:85] = True
    measured = gpucad.extract_features(gpucad.Scan(pixels, tissue=tissue), backend=backend.NAME)
    assert_frame_equal(measured, gpucad.extract_features(pixels[:, 10:70, 20:85]), check_exact=True)

    tissue[:, 30:40, 40:50] = False
    results = [
        gpucad.extract_features(gpucad.Scan(np.where(tissue, pixels, grey), tissue=tissue))
        for grey in np.uint8([0, 255])
    ]
    assert_frame_equal(*results, check_exact=True)


def test_a_region_s_volume_follows_the_spacing(cpu):
    mask = np.zeros((5, 40, 40), bool)
    mask[1:4, 10:30, 10:20] = True
    case = LoadedCase(gpucad.Scan(speckle(mask.shape), (2, 0.5, 0.25)), (Lesion.around(mask),))
    assert (
        measure_cases([case], "ovarian", "mask", cpu)[0].facts["volume_mm3"] == 3 * 20 * 10 * 0.25
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a / 255,
        lambda a: a.astype(np.int64),
        lambda a: np.stack([a] * 3, axis=-1),
        lambda a: np.asfortranarray(a),
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: a.tolist(),
        lambda a: Image.fromarray(a),
        lambda a: gpucad.Scan(a),
        lambda a: gpucad.Scan(a[None] / 255),
        lambda a: gpucad.Scan(a[None] * np.uint16(257)),
    ],
)
def test_an_image_gives_one_result_in_any_form(convert):
    image = speckle((1, 40, 50))[0]
    assert_frame_equal(
        gpucad.extract_features(convert(image)), gpucad.extract_features(image), check_exact=True
    )


def test_a_mask_gives_one_result_in_any_form(backend):
    made = phantom("benign", 0, (1, 60, 70), size=(8, 0.5, 0.5))
    mask = made.mask[0]
    expected = gpucad.extract_features(made.pixels, mask, "full", "cpu")
    true_as_255 = (mask * np.uint8(255)).view(bool)
    for form in (
        Image.fromarray(mask),
        np.asfortranarray(true_as_255),
        backend.to_device(true_as_255),
        np.where(mask, 0.5, np.nan),
        gpucad.Scan(made.mask * np.uint8(255)),
    ):
        measured = gpucad.extract_features(made.pixels, form, "full", backend.NAME)
        assert_frame_equal(measured, expected, check_exact=True)


def test_a_colour_array_s_overlay_is_left_out_as_its_file_s_is(tmp_path):
    grey = speckle((1, 80, 90))[0]
    doppler = np.stack([grey] * 3, axis=-1)
    doppler[30:50, 30:60] = 255, 0, 0
    Image.fromarray(doppler).save(tmp_path / "doppler.png")
    tissue = np.ones(grey.shape, bool)
    tissue[30:50, 30:60] = False
    expected = gpucad.extract_features(gpucad.Scan(grey, tissue=tissue))
    for form in (doppler, doppler / 255, gpucad.read(tmp_path / "doppler.png")):
        assert_frame_equal(gpucad.extract_features(form), expected, check_exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pixels": np.ones((10, 15), np.uint8)}, "image too small"),
        ({"pixels": np.zeros((40, 40), np.uint8)}, "blank image"),
        ({"pixels": np.ones(40, np.uint8)}, "pixels must be"),
        ({"pixels": np.ones((20, 8193), np.uint8)}, "too large"),
        ({"mask": np.zeros((40, 40))}, "empty mask"),
        ({"mask": np.eye(40)}, "region too small"),
        ({"mask": np.ones((40, 41))}, "the mask is shaped"),
        ({"pixels": "scan.png"}, "gpucad.read reads a file"),
        ({"pixels": [np.ones((40, 40)), np.ones((40, 41))]}, "parts that differ in shape"),
        ({"mask": np.full((40, 40), "1")}, "the mask must be real numbers"),
        ({"box": "1199"}, "a box is"),
        ({"box": (None, None, 1, 1, 30, 30)}, "a box is"),
        ({"region": "mask"}, "no mask"),
        ({"box": (1, 2, 3)}, "a box is"),
        ({"region": "lesion"}, "unknown region"),
        ({"recipe": "liver"}, "unknown recipe"),
        ({"backend": "tpu"}, "unknown backend"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        gpucad.extract_features(**{"pixels": speckle((1, 40, 40))} | arguments)
