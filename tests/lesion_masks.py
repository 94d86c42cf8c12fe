"""Lesions as whole masks, to compare with what a test drew."""

from gpucad.archive.load import load_case
from gpucad.lesions import lesion_id, whole_window


def whole(lesion, scan):
    return lesion.within(whole_window(scan.pixels.shape))


def loaded_masks(case):
    """Return each mask of a case's file by its id, shaped like the scan."""
    loaded = load_case(case)
    return {lesion_id(case.id, mask.name): whole(mask, loaded.scan) for mask in loaded.masks}
