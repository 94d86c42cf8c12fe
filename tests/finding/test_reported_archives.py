"""The samples in ../shared/faults that are about masks, annotations and tables."""

import numpy as np
import pytest

from gpucad.archive.cases import Box
from gpucad.archive.finding import find_cases
from gpucad.archive.finding.labels import apply_labels
from gpucad.archive.load import load_case
from gpucad.lesions import whole_window


def only_lesion(case):
    loaded = load_case(case)
    (lesion,) = loaded.masks
    return lesion.box, lesion.within(whole_window(loaded.scan.pixels.shape))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("voc-masks-scored", [(f"n{n}.jpg", f"SegmentationObject/n{n}.png") for n in (0, 1)]),
        ("same-name-mask", [("a.bmp", "input/a.nrrd")]),
        ("nnunet-channels", [("c_001_0000.nii.gz", "labelsTr/c_001.nii.gz")]),
        ("mask-tiny-float", [("a.nii.gz", "input/a_mask.nii.gz")]),
        ("label-studio", [("a.png", None)]),
    ],
)
def test_masks_are_paired_or_skipped(shared, name, expected):
    cases = find_cases(shared / "faults" / name / "input").cases
    assert [(c.image.name, c.mask and "/".join(c.mask.parts[-2:])) for c in cases] == expected
    assert all(only_lesion(case)[1].sum() > 500 for case in cases if case.mask)


@pytest.mark.parametrize("name", ["outline-mask", "masked-image-as-mask", "annotations-ignored"])
def test_the_marked_lesion_is_the_clean_one(shared, name):
    (box, mask), (clean_box, clean) = (
        only_lesion(*find_cases(shared / "faults" / name / part).cases)
        for part in ("input", "clean")
    )
    assert box == clean_box
    # The labelme polygon is a rectangle around the lesion.
    np.testing.assert_array_equal(mask & clean if name.startswith("anno") else mask, clean)


def test_tdsc_table_as_manifest_and_as_labels(shared):
    root = shared / "faults/tdsc-table/input"
    table = root / "labels.csv"
    for cases in (find_cases(table).cases, apply_labels(find_cases(root).cases, table).cases):
        assert [(case.label, case.mask.name) for case in cases] == [
            ("benign", "MASK_000.nrrd"),
            ("malignant", "MASK_001.nrrd"),
        ]


def test_bus_bra_table(shared):
    root = shared / "faults/busbra-table/input"
    cases = apply_labels(find_cases(root).cases, root / "bus_data.csv").cases
    expected = [("1", "benign")] * 2 + [("2", "malignant")] * 2
    assert [(case.patient, case.label) for case in cases] == expected
    assert [case.box for case in cases] == [Box(*only_lesion(case)[0][:4]) for case in cases]
