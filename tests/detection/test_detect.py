import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import cpu_fallback
from gpucad.archive.cases import Box
from gpucad.archive.scans import Scan
from gpucad.errors import NoLesionError
from gpucad.phantoms import phantom, speckle
from gpucad.segmentation.detection import detect
from gpucad.segmentation.detection.detect import Detection, detect_lesions


def find(pixels, **details):
    scan = Scan(pixels.reshape(-1, *pixels.shape[-2:]), **details)
    return detect_lesions([scan], cpu_fallback)[0]


def disc(shape, row, col, radius):
    y, x = np.indices(shape)
    return np.hypot(y - row, x - col) < radius


def darken(pixels, lesion):
    return np.where(lesion, pixels // 3 + 1, pixels)


def overlap(box, mask):
    """Intersection over union with the mask's bounds, loosened by 15% a side."""
    y, x = np.nonzero(mask)[-2:]
    low, high = np.array([x.min(), y.min()]), np.array([x.max(), y.max()]) + 1
    slack = 0.15 * (high - low)
    low, high = np.maximum(low - slack, 0), np.minimum(high + slack, mask.shape[:-3:-1])
    common = (np.minimum(high, box[2:4]) - np.maximum(low, box[:2])).clip(0).prod()
    return common / ((high - low).prod() + np.subtract(box[2:4], box[:2]).prod() - common)


LESION = disc((160, 200), 70, 120, 25)
IMAGE = darken(speckle((1, 160, 200))[0], LESION)


@given(st.integers(50, 150), st.integers(50, 190), st.integers(14, 45), st.integers(0, 99))
def test_a_disc_in_speckle_gets_its_loosened_bounds(row, col, radius, seed):
    lesion = disc((200, 240), row, col, radius)
    found = find(darken(speckle((1, 200, 240), seed), lesion))
    assert overlap(found.box, lesion) > 0.6
    assert found.box[4:] == (None, None)
    assert 0.5 < found.confidence <= 1


@pytest.mark.parametrize(
    ("inside", "outside"), [(0, 255), (0, 100), (40, 160), (20, 60), (90, 140)]
)
@pytest.mark.parametrize("radius", [10, 30, 70])
def test_a_plain_disc_is_found(inside, outside, radius):
    lesion = disc((200, 200), 95, 105, radius)
    assert overlap(find(np.where(lesion, inside, outside).astype(np.uint8)).box, lesion) > 0.6


@pytest.mark.parametrize("grey", [0, 3, 5, 20, 128, 255])
def test_a_flat_image_has_no_lesion(grey):
    assert isinstance(find(np.full((120, 150), grey, np.uint8)), NoLesionError)


@pytest.mark.parametrize(
    "shape", [(1, 48, 48), (1, 96, 96), (1, 512, 512), (48, 64, 64), (24, 96, 96)]
)
@pytest.mark.parametrize("seed", range(3))
def test_speckle_has_no_lesion(shape, seed):
    assert isinstance(find(speckle(shape, seed)), NoLesionError)


@given(st.tuples(*[st.integers(0, 300)] * 2), st.tuples(*[st.integers(0, 300)] * 2))
def test_zero_padding_only_shifts_the_box(rows, cols):
    plain, padded = find(IMAGE), find(np.pad(IMAGE, (rows, cols)))
    shifted = np.add(plain.box[:4], 2 * (cols[0], rows[0]))
    assert padded == Detection(Box(*shifted), plain.confidence)


def test_a_noisy_border_with_a_title_bar_and_text_is_ignored():
    screen = np.random.default_rng(0).integers(0, 4, (300, 400), np.uint8)
    screen[60:220, 100:300] = np.maximum(IMAGE, 5)
    expected = find(np.where(np.pad(IMAGE, ((60, 80), (100, 100))), screen, 0))
    screen[:12] = 70
    screen[80:200:9, 20:60] = 255
    assert find(screen) == expected


def test_the_padding_around_a_fan_is_no_lesion():
    y, x = np.indices((200, 260))
    fan = (np.abs(x - 130) < 20 + 0.7 * y) & disc(y.shape, -30, 130, 228)
    lesion = disc(y.shape, 110, 150, 22)
    tissue = speckle((1, 200, 260)) * fan
    assert isinstance(find(tissue), NoLesionError)
    assert overlap(find(darken(tissue, lesion)).box, lesion) > 0.6


def test_only_tissue_is_searched():
    other = disc(IMAGE.shape, 80, 45, 20)
    both = darken(IMAGE, other)
    right = np.arange(200) >= 80
    assert overlap(find(both, tissue=right).box, LESION) > 0.6
    assert overlap(find(both, tissue=~LESION).box, other) > 0.6
    assert isinstance(find(IMAGE, tissue=~LESION), NoLesionError)
    assert isinstance(find(IMAGE, tissue=np.zeros((1, 1, 1), bool)), NoLesionError)


@pytest.mark.parametrize("zoom", [(2, 2), (3, 5), (12, 12)])
def test_resolution_does_not_matter(zoom):
    block = np.ones(zoom, np.uint8)
    assert overlap(find(np.kron(IMAGE, block)).box, np.kron(LESION, block)) > 0.8


@pytest.mark.parametrize("label", ["benign", "malignant"])
@pytest.mark.parametrize("seed", range(3))
def test_a_volume_gets_one_box_around_its_lesion(label, seed):
    made = phantom(label, seed)
    x0, y0, x1, y1, z0, z1 = box = find(made.pixels, spacing=made.spacing).box
    assert made.mask[z0:z1, y0:y1, x0:x1].sum() > 0.98 * made.mask.sum()
    assert overlap(box, made.mask) > 0.5
    assert z1 - z0 < 1.5 * made.mask.any(axis=(1, 2)).sum()


def test_empty_slices_only_shift_the_box():
    pixels = phantom("benign", 0).pixels
    plain, padded = find(pixels), find(np.pad(pixels, ((70, 30), (0, 0), (0, 0))))
    assert padded.box == plain.box._replace(z0=plain.box.z0 + 70, z1=plain.box.z1 + 70)


@pytest.mark.parametrize(("is_cine", "expected"), [(True, (301, 321)), (False, (298, 324))])
def test_a_long_stack_is_searched_on_few_slices(monkeypatch, is_cine, expected):
    stack = speckle((1, 160, 200)).repeat(600, axis=0)
    stack[301:321] = IMAGE
    searched, lesion_chance = [], detect.lesion_chance

    def counted(image, network):
        searched.append(image)
        return lesion_chance(image, network)

    monkeypatch.setattr(detect, "lesion_chance", counted)
    assert find(stack, is_cine=is_cine).box == Box(*find(IMAGE).box[:4], *expected)
    assert len(searched) <= 96


def test_a_result_does_not_depend_on_its_batch_or_layout():
    frozen = np.asfortranarray(IMAGE[None])
    frozen.flags.writeable = False
    scans = [Scan(speckle((2, 64, 64))), Scan(frozen), Scan(IMAGE[None])]
    assert detect_lesions(scans, cpu_fallback)[1:] == [find(IMAGE)] * 2


@given(arrays(np.uint8, st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 40))))
def test_any_pixels_give_a_box_inside_them_or_no_lesion(pixels):
    found = find(pixels)
    if not isinstance(found, NoLesionError):
        assert 0 <= found.box.x0 < found.box.x1 <= pixels.shape[2]
        assert 0 <= found.box.y0 < found.box.y1 <= pixels.shape[1]


@pytest.mark.parametrize("name", ["busi", "bus-uclm"])
def test_the_shipped_weights_find_the_lesions_they_were_fitted_on(shared, name):
    folder = shared / "data" / name
    scores = []
    for row in pd.read_csv(folder / "cases.csv")[::8].itertuples():
        image, mask = (np.array(Image.open(folder / p).convert("L")) for p in (row.image, row.mask))
        found = find(image)
        scores.append(overlap(found.box, mask) if isinstance(found, Detection) else 0)
    assert np.mean(scores) > 0.6
