"""The search with no prompt, through the whole pipeline: views, the probe's side and lesions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

import cpu_fallback
import gpucad
from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.features.recipes import PORTABLE, groups_of
from gpucad.lesions import Box, Lesion, Plan, whole_window
from gpucad.phantoms import phantom, speckle, wide_phantom
from gpucad.pipeline import analyse
from gpucad.segmentation import outline, search, steps
from gpucad.segmentation.overlap import dice
from gpucad.segmentation.steps import VOLUME
from gpucad.segmentation.windows import Grid

WIDE = wide_phantom(shape=(48, 160, 256), spacing=(0.6, 0.2, 0.3))
SECTION = wide_phantom(1, (1, 200, 240), (30, 0.18, 0.18), (13,))


def results(pixels, backend=cpu_fallback, groups=(), probe=None, **details):
    scan = Scan(pixels.reshape(-1, *pixels.shape[-2:]), **details)
    plan = Plan("auto", groups, masks=True)
    return analyse([LoadedCase(scan, probe=probe)], plan, backend)[0]


def find(pixels, **details):
    """Each lesion's mask, shaped like the pixels, the surest first."""
    window = whole_window((1, *pixels.shape)[-3:])
    found = [one for one in results(pixels, **details) if one.status == "ok"]
    return [one.lesion().within(window).reshape(pixels.shape) for one in found]


def disc(shape, row, col, radius):
    y, x = np.indices(shape)
    return np.hypot(y - row, x - col) < radius


def darken(pixels, lesion):
    return np.where(lesion, pixels // 3 + 1, pixels)


LESION = disc((160, 200), 70, 120, 25)
IMAGE = darken(speckle((1, 160, 200))[0], LESION)


@given(st.integers(50, 150), st.integers(50, 190), st.integers(14, 45), st.integers(0, 99))
def test_a_disc_in_speckle_is_outlined(row, col, radius, seed):
    lesion = disc((200, 240), row, col, radius)
    (mask,) = find(darken(speckle((1, 200, 240), seed)[0], lesion))
    assert dice(mask, lesion) > 0.93


@pytest.mark.parametrize(("inside", "outside"), [(0, 255), (0, 100), (20, 60), (90, 140)])
@pytest.mark.parametrize("radius", [10, 30, 55])
def test_a_plain_disc_is_found(inside, outside, radius):
    lesion = disc((200, 200), 95, 105, radius)
    (mask,) = find(np.where(lesion, inside, outside).astype(np.uint8))
    assert dice(mask, lesion) > 0.9


@pytest.mark.parametrize("grey", [0, 3, 20, 128, 255])
def test_a_flat_image_has_no_lesion(grey):
    assert [one.status for one in results(np.full((120, 150), grey, np.uint8))] == ["no-lesion"]


@pytest.mark.parametrize("shape", [(1, 48, 48), (1, 96, 96), (1, 512, 512), (24, 96, 96)])
@pytest.mark.parametrize("seed", range(3))
def test_speckle_has_no_lesion(shape, seed):
    assert [one.status for one in results(speckle(shape, seed))] == ["no-lesion"]


@settings(max_examples=10)
@given(st.tuples(*[st.tuples(*[st.integers(4, 300)] * 2)] * 2), st.sampled_from([0, 90, 255]))
def test_a_border_only_shifts_the_lesion(border, shade):
    (mask,) = find(np.pad(IMAGE, border, constant_values=shade))
    np.testing.assert_array_equal(mask, np.pad(find(IMAGE)[0], border))


def test_each_of_two_views_is_searched_alone():
    (alone,) = find(SECTION.pixels[0])
    gap = np.zeros((200, 12), np.uint8)
    first, second = find(np.hstack([SECTION.pixels[0], gap, SECTION.pixels[0]]))
    np.testing.assert_array_equal(first, np.pad(alone, ((0, 0), (0, 252))))
    np.testing.assert_array_equal(second, np.pad(alone, ((0, 0), (252, 0))))


def test_the_padding_around_a_fan_is_no_lesion():
    y, x = np.indices((200, 260))
    fan = (np.abs(x - 130) < 20 + 0.7 * y) & disc(y.shape, -30, 130, 228)
    lesion = disc(y.shape, 110, 150, 22)
    tissue = speckle((1, 200, 260))[0] * fan
    assert not find(tissue)
    assert [dice(mask, lesion) > 0.9 for mask in find(darken(tissue, lesion))] == [True]


def test_only_tissue_is_searched():
    other = disc(IMAGE.shape, 80, 45, 20)
    (mask,) = find(darken(IMAGE, other), tissue=~ndimage.binary_dilation(LESION, iterations=9))
    assert dice(mask, other) > 0.9
    assert not find(IMAGE, tissue=np.zeros((1, 1, 1), bool))


@pytest.mark.parametrize("zoom", [(2, 2), (3, 5), (9, 9)])
def test_resolution_does_not_matter(zoom):
    block = np.ones(zoom, np.uint8)
    (mask,) = find(np.kron(IMAGE, block), spacing=(np.nan, 0.25 / zoom[0], 0.25 / zoom[1]))
    assert dice(mask, np.kron(LESION, block) > 0) > 0.95


@pytest.mark.parametrize("label", ["benign", "malignant"])
def test_a_small_volume_gets_its_one_lesion(label):
    made = phantom(label, 1)
    (mask,) = find(made.pixels, spacing=made.spacing)
    assert dice(mask, made.mask) > 0.88


def test_every_lesion_of_a_wide_volume_is_found_and_ranked():
    found = results(WIDE.pixels, spacing=WIDE.spacing)
    assert [one.number for one in found] == [1, 2, 3]
    confidences = [one.facts["confidence"] for one in found]
    assert confidences == sorted(confidences, reverse=True)
    assert dice(gpucad.segment(WIDE.pixels, spacing=WIDE.spacing, backend="cpu"), WIDE.mask) > 0.85


def test_no_pixel_belongs_to_two_lesions():
    square = np.ones((1, 10, 10), bool)
    boxes = [Box(x, 0, x + 10, 10, 0, 1) for x in (0, 4, 8, 30)]
    kept = outline._apart([Lesion(box, square) for box in boxes])
    assert [(one.box.x0, one.mask.sum()) for one in kept] == [(0, 100), (8, 80), (30, 100)]


@pytest.mark.parametrize(("confidence", "is_doubted"), [(0.6, True), (0.8, False)])
def test_a_faint_finding_is_for_review(monkeypatch, confidence, is_doubted):
    surest = search.search(Scan(IMAGE[None]), cpu_fallback)[0]
    monkeypatch.setattr(outline, "search", lambda *_: [replace(surest, confidence=confidence)])
    (found,) = results(IMAGE)
    assert (found.status, bool(found.review)) == ("ok", is_doubted)


def test_slabs_change_nothing(monkeypatch):
    whole = [one.mask for one in results(WIDE.pixels, spacing=WIDE.spacing)]
    monkeypatch.setattr(search, "SLAB_CELLS", 1)
    assert [one.mask for one in results(WIDE.pixels, spacing=WIDE.spacing)] == whole


@pytest.mark.parametrize(
    ("order", "flipped", "side"),
    [
        ((0, 1, 2), 1, "bottom"),
        ((1, 0, 2), (), "first"),
        ((1, 2, 0), 0, "last"),
        ((0, 2, 1), (), "left"),
        ((2, 0, 1), 2, "right"),
    ],
)
def test_a_volume_gives_the_same_features_however_it_is_stored(order, flipped, side):
    groups = groups_of(PORTABLE)
    upright = results(WIDE.pixels, groups=groups, spacing=WIDE.spacing)
    stored = np.flip(WIDE.pixels.transpose(order), flipped).copy()
    turned = results(stored, groups=groups, spacing=tuple(WIDE.spacing[axis] for axis in order))
    for ours, theirs in zip(turned, upright, strict=True):
        assert (ours.facts["probe"], theirs.facts["probe"], ours.review) == (side, "top", "")
        np.testing.assert_array_equal(ours.values, theirs.values)
        expected = np.flip(theirs.lesion().mask.transpose(order), flipped)
        np.testing.assert_array_equal(ours.lesion().mask, expected)


def test_the_users_probe_side_comes_first():
    assert results(SECTION.pixels[:, ::-1])[0].facts["probe"] == "bottom"
    assert results(SECTION.pixels[:, ::-1], probe="left")[0].facts["probe"] == "left"


def test_a_cine_is_searched_on_few_frames_and_its_moving_lesion_is_one(monkeypatch):
    truth = np.zeros((400, 160, 200), bool)
    truth[200:240] = [disc((160, 200), 70, 60 + 2 * frame, 22) for frame in range(40)]
    searched, run = [], search.run

    def counted(network, images, backend):
        searched.extend(images if network == "search" else [])
        return run(network, images, backend)

    monkeypatch.setattr(search, "run", counted)
    (mask,) = find(darken(speckle((1, 160, 200)), truth), is_cine=True)
    assert dice(mask, truth) > 0.9
    assert len(searched) <= 128


@pytest.mark.parametrize(("step", "status"), [(0.2, "ok"), (2.5, "error"), (0.03, "error")])
def test_an_outline_of_implausible_size_is_never_ok(monkeypatch, step, status):
    monkeypatch.setattr(search, "_cells", lambda scan: (128, 160))
    (found,) = results(IMAGE, spacing=(np.nan, step, step))
    assert (found.status, bool(found.review)) == (status, status == "error")


def test_the_whole_job_gives_the_same_bits_on_both_backends(cuda, monkeypatch):
    # A coarse grid keeps the emulated GPU quick.
    coarse = replace(VOLUME, grid=Grid((5, 64, 64), (1, 8, 8)), level_set_steps=3)
    monkeypatch.setattr(outline.outline_lesions, "__defaults__", (steps.IMAGE, coarse))
    made = phantom("malignant", 3, (12, 80, 80))
    for pixels, spacing in (made.pixels, made.spacing), (IMAGE, (np.nan,) * 3):
        (ours,), (theirs,) = (
            results(pixels, backend, groups_of(PORTABLE), spacing=spacing)
            for backend in (cuda, cpu_fallback)
        )
        assert (ours.status, ours.mask, ours.facts) == ("ok", theirs.mask, theirs.facts)
        np.testing.assert_array_equal(ours.values, theirs.values)


@given(arrays(np.uint8, st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 40))))
def test_any_pixels_give_lesions_inside_them_or_none(pixels):
    for one in results(pixels):
        if min(pixels.shape[1:]) < 16:
            assert (one.status, one.cause) == ("error", "image too small")
        elif one.status != "no-lesion":
            assert pixels[one.lesion().box.window].shape == one.lesion().mask.shape


@pytest.mark.parametrize("name", ["busi", "bus-uclm"])
def test_the_shipped_weights_find_the_lesions_they_were_fitted_on(shared, name):
    folder = shared / "data" / name
    scores = [
        dice(
            gpucad.segment(gpucad.read(folder / row.image)),
            gpucad.read(folder / row.mask).pixels > 0,
        )
        for row in pd.read_csv(folder / "cases.csv")[::8].itertuples()
    ]
    assert np.mean(scores) > 0.8
