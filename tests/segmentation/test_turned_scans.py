"""Thin stacks, padding, boxes and masks, in scans that are turned before they are measured."""

import numpy as np
import pytest

import cpu_fallback
from gpucad.archive.cases import LoadedCase
from gpucad.archive.scans import Scan
from gpucad.features.recipes import PORTABLE, groups_of
from gpucad.lesions import Box, Lesion, Plan, whole_window
from gpucad.phantoms import wide_phantom
from gpucad.pipeline import analyse
from gpucad.segmentation.overlap import dice
from gpucad.segmentation.prompts import box_around

MADE = wide_phantom(shape=(48, 160, 128), spacing=(0.6, 0.2, 0.3), diameters=(10,))
CORONAL, CROSSWISE = (1, 0, 2), (2, 1, 0)


def stored(order):
    spacing = tuple(MADE.spacing[axis] for axis in order)
    return Scan(MADE.pixels.transpose(order), spacing), MADE.mask.transpose(order)


def measured(scan, region, probe="top", box=None, mask=None):
    case = LoadedCase(scan, () if mask is None else (Lesion.around(mask),), box, probe=probe)
    ((result,),) = analyse([case], Plan(region, groups_of(PORTABLE), masks=True), cpu_fallback)
    return result


def overlap(result, truth):
    return dice(result.lesion().within(whole_window(truth.shape)), truth)


@pytest.mark.parametrize("slices", [2, 3, 12])
def test_a_thin_stack_of_close_slices_is_searched_on_those_slices(slices):
    part = slice(24, 24 + slices)
    result = measured(Scan(MADE.pixels[part], (0.2, 0.2, 0.3)), "auto")
    assert overlap(result, MADE.mask[part]) > 0.9


@pytest.mark.parametrize(("order", "probe"), [(CORONAL, "first"), (CROSSWISE, "top")])
def test_a_box_with_no_slices_is_narrowed_however_the_scan_is_stored(order, probe):
    scan, truth = stored(order)
    assert overlap(measured(scan, "box", probe, Box(*box_around(truth)[:4])), truth) > 0.92


@pytest.mark.parametrize("slices", [[66], [60, 66, 72], [65, 66, 67, 68, 69]])
def test_a_mask_drawn_on_few_slices_is_measured_on_those(slices):
    scan, truth = stored(CROSSWISE)
    drawn = np.zeros_like(truth)
    drawn[slices] = truth[slices]
    assert measured(scan, "mask", mask=drawn).slices.tolist() == slices


def test_a_box_on_one_slice_is_outlined_there():
    scan, truth = stored(CROSSWISE)
    drawn = truth & (np.arange(len(truth)) == 66)[:, None, None]
    assert overlap(measured(scan, "box", box=box_around(drawn)), drawn) > 0.9


def test_marks_on_few_coronal_slices_are_not_judged_silently():
    scan, truth = stored(CORONAL)
    drawn = truth & np.isin(np.arange(len(truth)), range(58, 64))[:, None, None]
    assert "parallel to the skin" in measured(scan, "mask", "first", mask=drawn).review
    result = measured(scan, "box", "first", Box(*box_around(truth)[:4], 60, 61))
    assert result.message.startswith("box too small: z runs from 60 to 61")


@pytest.mark.parametrize(("probe", "way"), [("first", 1), ("last", -1)])
def test_blank_slices_are_no_depth(probe, way):
    scan, truth = stored(CORONAL)
    pixels, mask = (np.pad(a, ((30, 9), (0, 0), (0, 0)))[::way] for a in (scan.pixels, truth))
    result = measured(Scan(pixels, scan.spacing), "mask", probe, mask=mask)
    depth = (np.nonzero(truth)[0].mean() + 0.5) * scan.spacing[0]
    assert result.facts["depth_mm"] == pytest.approx(depth, abs=0.01)
