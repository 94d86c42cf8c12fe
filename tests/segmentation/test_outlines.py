"""Whole outlines: their accuracy on known shapes, their sameness, and their errors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lesion_masks import whole

from gpucad import segment
from gpucad.archive.cases import Box, LoadedCase
from gpucad.archive.reader import read
from gpucad.archive.scans import Scan
from gpucad.errors import CaseError, InputError
from gpucad.lesions import Lesion, Plan
from gpucad.phantoms import phantom
from gpucad.pipeline import analyse
from gpucad.segmentation.outline import Prompt, outline_lesions
from gpucad.segmentation.prompts import box_around
from gpucad.segmentation.steps import IMAGE, VOLUME
from gpucad.segmentation.windows import Grid

BOX = (30, 20, 130, 120)


def dice(mask, truth):
    return 2 * (mask & truth).sum() / (mask.sum() + truth.sum())


def lesion(lobes=0, inside=50, outside=140, noise=0.2, radius=36, seed=0):
    """An image and its mask: a disc, or a flower with lobes of a quarter of its radius."""
    y, x = np.ogrid[-70:70, -80:90]
    truth = np.hypot(y, x) < radius * (1 + 0.25 * np.sin(lobes * np.arctan2(y, x)))
    speckle = np.random.default_rng(seed).normal(1, noise, truth.shape)
    return (np.where(truth, inside, outside) * speckle).clip(0, 255).astype(np.uint8), truth


def outline(scan, box, backend):
    (found,) = outline_lesions([Prompt(scan, Box(*box))], backend)
    return found if isinstance(found, Exception) else whole(found[0], scan)


@pytest.mark.parametrize("looseness", [0, 0.15, 0.45])
@pytest.mark.parametrize(
    "options",
    [{"noise": 0}, {}, {"lobes": 7}, {"inside": 200, "outside": 80}, {"radius": 8, "noise": 0.05}],
    ids=["clean", "speckled", "lobulated", "bright", "small"],
)
def test_known_shapes_are_recovered(options, looseness):
    image, truth = lesion(**options)
    mask = segment(image, box_around(truth[None], looseness=looseness), backend="cpu")
    assert mask.dtype == bool
    assert dice(mask, truth) > 0.95


@pytest.mark.parametrize("label", ["benign", "malignant"])
@pytest.mark.parametrize("looseness", [0, 0.3])
def test_phantoms_are_recovered_in_3d(label, looseness):
    made = phantom(label, seed=7)
    mask = segment(made.pixels, box_around(made.mask, looseness=looseness), made.spacing, "cpu")
    assert dice(mask, made.mask) > 0.92


@pytest.mark.parametrize("part", [np.s_[:, :, 64:], np.s_[:, :66], np.s_[16:]])
def test_a_lesion_that_the_frame_cuts_in_half_reaches_the_cut(part):
    made = phantom("benign", 0, (32, 128, 128), size=(0.45, 0.4, 0.4))
    pixels, truth = made.pixels[part], made.mask[part]
    assert dice(segment(pixels, box_around(truth), made.spacing, "cpu", probe="top"), truth) > 0.8


def test_a_short_lesion_is_found_in_a_box_that_spans_a_long_volume():
    made = phantom("benign", seed=1, shape=(120, 48, 48), size=(0.1, 0.6, 0.6))
    mask = segment(made.pixels, box_around(made.mask)[:4], made.spacing, "cpu")
    assert dice(mask, made.mask) > 0.9


def test_only_the_proportions_of_the_spacing_matter():
    made = phantom("benign", seed=2)
    thick, scaled, even = (
        segment(made.pixels, box_around(made.mask), spacing, "cpu")
        for spacing in [(4, 1, 1), (1, 0.25, 0.25), (1, 1, 1)]
    )
    np.testing.assert_array_equal(thick, scaled)
    assert not np.array_equal(thick, even)


def test_resolution_gain_and_contrast_hardly_matter():
    image, _ = lesion(lobes=5)
    mask = segment(image, BOX, backend="cpu")
    zoomed = segment(image.repeat(3, 0).repeat(3, 1), [3 * side for side in BOX], backend="cpu")
    assert dice(zoomed[1::3, 1::3], mask) > 0.99
    assert dice(segment(image // 3 + 90, BOX, backend="cpu"), mask) > 0.99


def test_cine_frames_are_outlined_one_by_one(cpu):
    images = [lesion(radius=radius, seed=radius)[0] for radius in (28, 40, 34)]
    frames = np.stack([images[0], np.zeros_like(images[0]), *images[1:]])
    mask = outline(Scan(frames, is_cine=True), (*BOX, 0, 3), cpu)
    for frame, image in ((0, images[0]), (2, images[1])):
        np.testing.assert_array_equal(mask[frame], segment(image, BOX, backend="cpu"))
    assert not mask[[1, 3]].any()


def test_masks_are_the_same_on_any_backend_in_any_batch(cpu, backend):
    made = phantom("malignant", seed=3, shape=(12, 40, 40))
    cases = [
        Prompt(Scan(lesion(lobes=6, noise=0.5)[0][None]), box=Box(*BOX)),
        Prompt(Scan(made.pixels, made.spacing), box_around(made.mask)),
        Prompt(Scan(made.pixels[6:7]), box=Box(-5, 3, 33, 60)),
    ]
    # Few steps and a coarse volume keep the emulated GPU quick.
    image = replace(IMAGE, diffusion_steps=2, level_set_steps=3)
    volume = replace(
        VOLUME, grid=Grid((5, 64, 64), (1, 8, 8)), diffusion_steps=3, level_set_steps=5
    )
    together = outline_lesions(cases, backend, image, volume)
    for case, (batched,) in zip(cases, together, strict=True):
        ((alone,),) = outline_lesions([case], cpu, image, volume)
        np.testing.assert_array_equal(backend.to_host(batched.mask), alone.mask)


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_device_pixels_give_a_device_mask(cuda, name):
    image, _ = lesion()
    mask = segment(cuda.to_device(image), BOX, backend=name)
    assert isinstance(mask, cuda.xp.ndarray)
    np.testing.assert_array_equal(cuda.to_host(mask), segment(image, BOX, backend="cpu"))


def test_a_mask_stands_in_for_a_box_loosened_by_15_percent():
    mask = np.zeros((30, 100, 100), bool)
    mask[5:25, 2:42, 30:50] = True
    assert box_around(mask) == Box(27, 0, 53, 48, 2, 28)
    assert box_around(mask, is_cine=True) == Box(27, 0, 53, 48, 5, 25)


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((170, 0, 200, 50), "box outside the image"),
        ((-40, -40, 0, 0), "box outside the image"),
        ((*BOX, 1, 2), "box outside the image"),
        ((50, 50, 50, 80), "empty box"),
        ((80, 50, 50, 80), "empty box"),
        ((168, 0, 200, 50), "box too small"),
        ((0, 0, 20, 20), "flat region"),
    ],
)
def test_a_bad_box_says_why(cpu, box, cause):
    assert outline(Scan(lesion(noise=0)[0][None]), box, cpu).cause == cause


def test_a_case_with_no_prompt_says_so(cpu):
    scan = Scan(lesion()[0][None])
    cases = [LoadedCase(scan), LoadedCase(scan, (Lesion.around(np.zeros_like(scan.pixels, bool)),))]
    assert [result.cause for (result,) in analyse(cases, Plan("box"), cpu)] == [
        "no box",
        "empty mask",
    ]


def test_a_contour_that_vanishes_says_so(cpu):
    pixels = np.full((64, 64, 64), 100, np.uint8)
    pixels[1, 1, 1] = 0
    assert outline(Scan(pixels), (0, 0, 64, 64, 0, 64), cpu).cause == "contour vanished"


@pytest.mark.parametrize("box", [None, (8, 8, 40, 40)])
def test_no_lesion_gives_an_empty_mask(box):
    mask = segment(np.full((48, 64), 90, np.uint8), box, backend="cpu")
    np.testing.assert_array_equal(mask, np.zeros((48, 64), bool), strict=True)


@pytest.mark.parametrize(
    "options",
    [{"box": (200, 0, 300, 50)}, {"box": (1, 2, 3)}, {"spacing": (1, 0, 1)}, {"spacing": (1,)}],
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(InputError):
        segment(lesion()[0], **{"box": BOX, "backend": "cpu"} | options)


@given(st.tuples(*[st.integers(-10, 40)] * 4), st.sampled_from([1, 2, 9]), st.integers(0, 99))
def test_an_outline_lies_inside_its_box(cpu, corner_and_size, slices, seed):
    x, y, width, height = corner_and_size
    pixels = np.random.default_rng(seed).integers(0, 256, (slices, 45, 37), np.uint8)
    result = outline(Scan(pixels), (x, y, x + width, y + height), cpu)
    if min(min(x + width, 37) - max(x, 0), min(y + height, 45) - max(y, 0)) < 4:
        assert isinstance(result, CaseError)
    elif isinstance(result, CaseError):
        assert result.cause == "contour vanished"
    else:
        boxed = result[:, max(y, 0) : y + height, max(x, 0) : x + width]
        assert 0 < boxed.sum() == result.sum()


@pytest.mark.parametrize("name", ["busi", "bus-uclm"])
def test_real_lesions_keep_their_dice(shared, name):
    """A guard against regressions, not a measure of accuracy: the network has seen these."""
    folder = shared / "data" / name
    scores = [
        dice(
            segment(read(folder / row.image), (row.x0, row.y0, row.x1, row.y1), backend="cpu"),
            read(folder / row.mask).pixels > 0,
        )
        for row in pd.read_csv(folder / "cases.csv")[::8].itertuples()
    ]
    assert np.mean(scores) > 0.89
