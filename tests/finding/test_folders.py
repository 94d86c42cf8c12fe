import os
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpucad.archive.cases import whole_scans
from gpucad.archive.finding import find_cases
from gpucad.archive.finding.pairing import pair_masks
from gpucad.archive.finding.walk import OUTPUT_MARK
from gpucad.errors import InputError


def make(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root


def listed(root):
    cases = find_cases(root).cases
    return {case.id: case.mask and case.mask.relative_to(root).as_posix() for case in cases}


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("x.png", "x_mask.png"),
        ("x.jpg", "X-Mask.PNG"),
        ("x.png", "x_tumor.png"),
        ("x_tumor.png", "x_tumor_mask.png"),
        ("x.png", "x_lesion_mask.png"),
        ("x.nrrd", "x.seg.nrrd"),
        ("x.nii.gz", "x-label.nii.gz"),
        ("1 Benign Image.bmp", "1 Benign Mask.tif"),
        ("images/x.png", "masks/x.png"),
        ("images/x.png", "masks/x_mask.png"),
        ("images/15.JPG", "annotations/15_binary.PNG"),
        ("imagesTr/c_001_0000.nii.gz", "labelsTr/c_001.nii.gz"),
        ("Images/bus_0001-l.png", "Masks/mask_0001-l.png"),
        ("DATA/DATA_007.nrrd", "MASK/MASK_007.nrrd"),
        ("original/x.png", "GT/x.png"),
        ("train_images/x.png", "train_masks/x.png"),
        ("benign/images/x.png", "benign/masks/x.png"),
        ("images/benign/x.png", "masks/benign/x.png"),
        ("images/benign/x.png", "masks/x.png"),
        ("x.png", "masks/x.png"),
        ("p1/image.nii.gz", "p1/mask.nii.gz"),
        ("p1/sweep.nrrd", "p1/Segmentation.seg.nrrd"),
        ("segmentation_study/x.png", "segmentation_study/x_mask.png"),
        ("caf\u00e9 1.png", "cafe\u0301 1_mask.png"),
    ],
)
def test_a_mask_goes_to_its_image(image, mask):
    pairing = pair_masks([image, mask, "elsewhere/y.png"], {})
    assert pairing == ({image: [mask], "elsewhere/y.png": []}, {})


@pytest.mark.parametrize(
    "paths",
    [
        ["ovarian_tumor.png", "benign_lesion_3.png"],
        ["case_1.png", "case_1_2.png", "case_11.png"],
        ["segmentation_study/a.png", "segment 4.png", "unmasked.png"],
    ],
)
def test_images_are_not_taken_for_masks(paths):
    assert pair_masks(paths, {}) == ({path: [] for path in paths}, {})


@pytest.mark.parametrize(
    ("images", "mask", "reason"),
    [
        (["y.png"], "x_mask.png", "no image"),
        (["images/y.png"], "masks/x.png", "no image"),
        (["p1/images/x.png"], "p2/masks/x.png", "no image"),
        (["imagesTs/x.nii"], "labelsTr/x.nii", "no image"),
        (["x.png", "x.jpg"], "x_mask.png", "several images"),
        (["x.png"], "x_other1.png", "another finding"),
        (["x.png"], "x_mask - Copy.png", "a copy"),
        (["x.png"], "x_seg_overlay.png", "an overlay"),
    ],
)
def test_a_stray_mask_is_neither_scored_nor_guessed_at(images, mask, reason):
    pairing = pair_masks([*images, mask], {})
    assert pairing.masks == {image: [] for image in images}
    assert reason in pairing.unpaired[mask]


@given(st.lists(st.integers(0, 30), unique=True), st.randoms())
def test_patients_with_the_same_file_names_keep_their_own_masks(numbers, random):
    expected = {f"p{n}/images/{k}.png": [f"p{n}/masks/{k}.png"] for n in numbers for k in (1, 11)}
    paths = [*expected, *(masks[0] for masks in expected.values())]
    random.shuffle(paths)
    assert pair_masks(paths, {}) == (expected, {})


@pytest.mark.parametrize("mask", ["masks/p1.nii.gz", "images/p1_seg.nrrd", "images/p1/mask.nrrd"])
def test_a_series_is_paired_by_its_folder(mask):
    pairing = pair_masks(["images/p1/IM1", mask], {"images/p1/IM1": "images/p1"})
    assert pairing == ({"images/p1/IM1": [mask]}, {})


def test_several_masks_make_a_case_each(tmp_path):
    make(tmp_path, "x.png", "x_mask.png", "x_mask_1.png", "x_mask_10.png", "x_mask_2.png")
    masks = ["x_mask.png", "x_mask_1.png", "x_mask_2.png", "x_mask_10.png"]
    assert listed(tmp_path) == {f"x#{n}": mask for n, mask in enumerate(masks, start=1)}


def test_labels_come_from_the_innermost_folder_named_after_one(tmp_path):
    labels = {
        "Benign/a": "benign",
        "2_MALIGNANT/p1/b": "malignant",
        "benign/normal/c": None,
        "non-malignant/d": None,
        "benign_vs_malignant/e": None,
    }
    make(tmp_path, *(f"{name}.png" for name in labels))
    assert {case.id: case.label for case in find_cases(tmp_path).cases} == labels
    assert find_cases(tmp_path / "Benign").cases[0].label == "benign"


def test_one_file_finds_the_mask_beside_it(tmp_path):
    make(tmp_path, "benign/x[1].png", "benign/x[1]_mask.png", "benign/x[1]1_mask.png")
    (case,) = find_cases(tmp_path / "benign/x[1].png").cases
    assert (case.id, case.mask.name, case.label) == ("x[1]", "x[1]_mask.png", "benign")


def test_ids_stay_distinct(tmp_path):
    make(tmp_path, "a.png", "a.jpg", "b/a.png", "a.png.bmp", "1.2.840.nii.gz")
    assert sorted(listed(tmp_path)) == ["1.2.840", "a.jpg", "a.png", "a.png~", "b/a"]


def test_links_and_stray_files_do_no_harm(tmp_path):
    root = make(tmp_path / "archive", "p/x.png", "p/._x.png", "__MACOSX/y.png", "notes.txt")
    make(root, f"out/{OUTPUT_MARK}", "out/masks/x.png")
    make(tmp_path, "private.png", "linked/z.png")
    for link, target in {"p/loop": "..", "up": "..", "a": "p", "more": "../linked"}.items():
        (root / link).symlink_to(target)
    (root / "self.png").symlink_to("self.png")
    os.mkfifo(root / "pipe.png")
    assert listed(root) == {"more/z": None, "p/x": None}
    assert set(find_cases(root).skipped) == {
        *("p/._x.png", "__MACOSX", "notes.txt", "out"),
        *("p/loop", "up", "a", "self.png", "pipe.png"),
    }


def test_finding_nothing_says_what_was_skipped(tmp_path):
    with pytest.raises(InputError, match=r"no case found .* \(1 skipped: a mask with no image\)"):
        find_cases(make(tmp_path, "x_mask.png"))


@pytest.mark.parametrize(
    ("name", "manifests"),
    [("busi", ["cases.csv"]), ("bus-uclm", ["cases.csv"]), ("mmotu", ["train.csv", "test.csv"])],
)
def test_public_folders_pair_as_their_manifests_do(shared, name, manifests):
    root = (shared / "data" / name).resolve()
    cases = find_cases(root).cases
    rows = pd.concat(pd.read_csv(root / manifest) for manifest in manifests)
    pairs = {(case.image, case.mask) for case in cases}
    assert pairs >= {(root / row.image, root / row.mask) for row in rows.itertuples()}
    used = {path for pair in pairs for path in pair}
    assert used == {path for path in root.rglob("*.*") if path.suffix != ".csv"}
    assert {case.image for case in cases}.isdisjoint(case.mask for case in cases)


@pytest.mark.parametrize(
    ("image", "mask", "copies"),
    [
        ("images/1.JPG", "annotations/1.PNG", ["annotations/1_binary.PNG"]),
        ("a.png", "a_mask.png", ["a_mask.nii.gz"]),
        ("case7.png", "case7Mask.png", []),
        ("a.png", "a_anno.png", []),
        ("3 Unnamed.nrrd", "Segmentation_1.seg.nrrd", []),
        ("us.nrrd", "Segmentation-Segment_1-label.nrrd", []),
    ],
)
def test_one_drawing_is_one_lesion_however_it_was_saved(image, mask, copies):
    pairing = pair_masks([*copies, mask, image], {})
    assert (pairing.masks, list(pairing.unpaired)) == ({image: [mask]}, copies)


def test_a_scan_with_several_masks_is_one_case_when_they_are_not_used(tmp_path):
    make(tmp_path, "a.png", "a_mask.png", "a_mask_1.png", "b.png", "b_mask.png")
    first, second, other = cases = find_cases(tmp_path).cases
    assert whole_scans(cases) == [replace(first, id="a", mask=None), other]
    differing = [first, replace(second, label="malignant")]
    assert whole_scans(differing) == differing
