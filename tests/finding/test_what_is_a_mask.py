"""A mask is never a scan, and means its lesion however it was drawn."""

import os

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from pydicom import uid
from scan_files import dicom, item, save, write_nifti
from scipy import ndimage

from gpucad.archive.cases import Case
from gpucad.archive.finding import find_cases, unnamed_masks
from gpucad.archive.finding.pairing import pair_masks
from gpucad.archive.load import load_case
from gpucad.archive.mask_or_scan import looks_like_mask
from gpucad.errors import CaseError
from gpucad.lesions import whole_window
from gpucad.phantoms import speckle

ROWS, COLS = np.indices((96, 128))
LESION = np.hypot(ROWS - 40, (COLS - 50) / 1.4) < 22
OTHER = np.hypot(ROWS - 70, COLS - 105) < 12
SCAN = np.maximum(speckle((1, 96, 128))[0], 1)
MASK = LESION * np.uint8(255)


def write(root, files):
    for name, values in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".png", ".jpg", ".bmp", ".tif"):
            Image.fromarray(values).save(path)
        elif path.suffix == ".npy":
            np.save(path, values)
        else:
            sitk.WriteImage(sitk.GetImageFromArray(values), path)
    return root


def pairs(root):
    return {c.id: c.mask and c.mask.relative_to(root).as_posix() for c in find_cases(root).cases}


def regions(case):
    loaded = load_case(case)
    window = whole_window(loaded.scan.pixels.shape)
    return [lesion.within(window).squeeze() for lesion in loaded.masks]


def regions_of(root, mask, scan=SCAN, suffix=".png"):
    write(root, {"a.npy": scan, f"m{suffix}": mask})
    return regions(Case("a", root / "a.npy", mask=root / f"m{suffix}"))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a.bmp", "a.nrrd"),
        ("a.png", "a.npy"),
        ("a.png", "a.mhd"),
        ("a.png", "a_outline.jpg"),
        ("007.png", "007m.bmp"),
        ("7.png", "y7.tif"),
        ("pics/benign/7.png", "drawn/benign/7.png"),
        ("7.png", "radiologist/7.png"),
        ("p1/sweep.nii.gz", "p1/Untitled.nii"),
        ("x.png", "x_mask.hdr"),
    ],
)
def test_a_mask_is_paired_whatever_its_name(tmp_path, image, mask):
    write(tmp_path, {image: SCAN, mask: MASK, "z/other.png": SCAN})
    found = find_cases(tmp_path).cases
    assert [case.image for case in found] == [tmp_path / image, tmp_path / "z/other.png"]
    assert [case.mask for case in found] == [tmp_path / mask, None]


@pytest.mark.parametrize(
    ("image", "mask"),
    [("images/a.png", "task-1-annotation-1-by-1-tag-lesion-0.png"), ("p1/x.png", "p2/x.png")],
)
def test_a_mask_with_no_image_is_skipped(tmp_path, image, mask):
    found = find_cases(write(tmp_path, {image: SCAN, mask: MASK}))
    assert [(case.image, case.mask) for case in found.cases] == [(tmp_path / image, None)]
    assert found.skipped == {mask: "a mask with no image"}


def test_a_mask_of_the_scanned_field_is_no_lesion(tmp_path):
    found = find_cases(write(tmp_path, {"7.png": SCAN, "7_fov.png": MASK}))
    assert [case.mask for case in found.cases] == [None]
    assert "other than a lesion" in found.skipped["7_fov.png"]
    assert found.notes == ["Files that hold masks, going by their pixels: 1, such as 7_fov.png"]


def test_pascal_voc_gives_each_lesion_once_without_its_border(tmp_path):
    write(tmp_path, {"JPEGImages/n.jpg": SCAN, "SegmentationClassVisualization/n.jpg": SCAN})
    border = ndimage.binary_dilation(LESION | OTHER, iterations=4) & ~(LESION | OTHER)
    for folder, second in (("SegmentationClass", 1), ("SegmentationObject", 2)):
        labels = Image.fromarray((LESION + second * OTHER + 255 * border).astype(np.uint8))
        labels.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0] + [224, 224, 192] * 253)
        (tmp_path / folder).mkdir()
        labels.save(tmp_path / folder / "n.png")
    (case,) = find_cases(tmp_path).cases
    np.testing.assert_array_equal(regions(case), [LESION, OTHER])


def test_few_files_of_a_large_family_are_opened_and_blank_masks_go_with_theirs(
    tmp_path, monkeypatch
):
    root = write(tmp_path / "archive", {f"a/{n}.bmp": SCAN for n in range(60)})
    write(root, {f"b/{n}.png": MASK * (n % 3 > 0) for n in range(60)})
    open_file = unnamed_masks.open_file
    monkeypatch.setattr(
        unnamed_masks, "open_file", lambda path: (tmp_path / path.name).touch() or open_file(path)
    )
    assert pairs(root) == {f"a/{n}": f"b/{n}.png" for n in range(60)}
    assert len(list(tmp_path.glob("*.bmp"))) == 16


def test_a_file_that_crashes_its_decoder_stays_a_case(tmp_path, monkeypatch):
    write(tmp_path, {"crash.png": MASK, "x.png": SCAN, "x_drawn.png": MASK})
    open_file = unnamed_masks.open_file
    monkeypatch.setattr(
        unnamed_masks,
        "open_file",
        lambda path: os._exit(1) if path.stem == "crash" else open_file(path),
    )
    assert pairs(tmp_path) == {"crash": None, "x": "x_drawn.png"}


def test_a_mask_given_as_a_scan_is_an_error_and_a_blank_or_damaged_scan_stays_a_case(tmp_path):
    write(tmp_path, {"m.png": MASK, "blank.png": 0 * MASK, "cut.png": SCAN, "x.png": SCAN})
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:200])
    assert list(pairs(tmp_path)) == ["blank", "cut", "x"]
    with pytest.raises(CaseError, match="not a scan"):
        load_case(*find_cases(tmp_path / "m.png").cases)


@given(pad=st.integers(0, 400), shade=st.sampled_from([0, 255]), gain=st.floats(0.05, 1))
def test_a_scan_is_no_mask_however_small_or_dark_in_its_frame(pad, shade, gain):
    framed = np.pad((SCAN * gain).astype(np.uint8), pad, constant_values=shade)
    framed[:8, :60] = 255
    assert not looks_like_mask(framed[None])


def test_masks_in_every_style_are_masks():
    blurred = np.asarray(Image.fromarray(MASK).filter(ImageFilter.GaussianBlur(1)))
    viridis = np.where(LESION[..., None], [253, 231, 36], [68, 1, 84]).astype(np.uint8)
    line = LESION ^ ndimage.binary_erosion(LESION)
    for values in (MASK, ~MASK, LESION + 2 * OTHER, LESION / 255, blurred, viridis, line):
        assert looks_like_mask(values[None])


def test_public_images_are_scans_and_their_masks_are_masks(shared):
    for name in ("busi", "bus-uclm", "mmotu", "oasbud"):
        for case in find_cases(shared / "data" / name).cases[::25]:
            for path in filter(None, (case.image, case.mask)):
                values = np.asarray(Image.open(path).convert("L"))[None]
                assert looks_like_mask(values) == (path == case.mask), path


@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_closed_line_is_the_region_inside_it(tmp_path, width):
    both = LESION | OTHER
    line = both ^ ndimage.binary_erosion(both, iterations=width)
    np.testing.assert_array_equal(regions_of(tmp_path, line), [both])


def test_a_line_may_have_a_small_gap_but_not_lie_open(tmp_path):
    line = LESION ^ ndimage.binary_erosion(LESION)
    (region,) = regions_of(tmp_path, line & ~((abs(COLS - 50) < 3) & (ROWS < 40)))
    assert (region ^ LESION).sum() < 0.01 * LESION.sum()
    with pytest.raises(CaseError, match="encloses nothing"):
        regions_of(tmp_path, line & (ROWS < 50))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_lines_in_any_plane_of_a_volume(tmp_path, axis):
    line = LESION ^ ndimage.binary_erosion(LESION)
    lines, solid = (np.stack([plane] * 9, axis) for plane in (line, LESION))
    found = regions_of(tmp_path, lines.view(np.uint8), speckle(lines.shape), ".npy")
    np.testing.assert_array_equal(found, [solid])


def test_a_painted_ring_and_scattered_patches_stay_as_they_are(tmp_path):
    ring = LESION & (np.hypot(ROWS - 40, COLS - 50) > 9)
    specks = (ROWS % 30 < 5) & (COLS % 9 < 5)
    for mask in (ring | OTHER, specks):
        np.testing.assert_array_equal(regions_of(tmp_path, mask), [mask])


@pytest.mark.parametrize(("suffix", "slack"), [(".png", 0), (".nii", 0), (".jpg", 0.03)])
def test_the_image_blacked_out_around_a_cyst_is_its_region(tmp_path, suffix, slack):
    scan = np.where(np.hypot(ROWS - 40, COLS - 50) < 12, 0, SCAN)
    (region,) = regions_of(tmp_path, scan * LESION, scan, suffix)
    assert (region ^ LESION).sum() <= slack * LESION.sum()


@pytest.mark.parametrize("suffix", [".png", ".bmp"])
@pytest.mark.parametrize("indices", [MASK, ~MASK])
def test_fijis_inverting_table(tmp_path, suffix, indices):
    picture = Image.fromarray(indices)
    picture.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    picture.save(tmp_path / f"a_mask{suffix}")
    (case,) = find_cases(write(tmp_path, {"a.png": SCAN})).cases
    np.testing.assert_array_equal(regions(case), [LESION])


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_smooth_dark_lesion_cut_out_through_jpeg(tmp_path, suffix):
    scan = ndimage.gaussian_filter(np.where(LESION, SCAN // 3, SCAN), 1.5)
    cut = write(tmp_path, {"cut.jpg": scan * LESION}) / "cut.jpg"
    values = scan * LESION if suffix == ".jpg" else np.asarray(Image.open(cut))
    (region,) = regions_of(tmp_path, values, scan, suffix)
    assert (region ^ LESION).sum() < 0.03 * LESION.sum()


def test_a_copy_of_the_image_is_no_mask(tmp_path):
    with pytest.raises(CaseError, match="not a mask"):
        regions_of(tmp_path, SCAN)


@pytest.mark.parametrize("step", [1 / 255, 1e-5, 0.05])
def test_tiny_floats_mark_a_region(tmp_path, step):
    np.testing.assert_array_equal(regions_of(tmp_path, LESION * step, suffix=".nii"), [LESION])


def test_labels_divided_by_255_stay_apart(tmp_path):
    found = regions_of(tmp_path, (LESION + 2 * OTHER) / 255, suffix=".nii")
    np.testing.assert_array_equal(found, [LESION, OTHER])


def test_nnunet_channels_are_one_case_but_numbered_cases_and_frames_are_not():
    channels = [f"images{split}/c_1_000{n}.png" for split in ("Tr", "Ts") for n in range(3)]
    others = [f"{name}_000{n}.png" for name in ("imagesTs/case", "clip_1") for n in range(3)]
    masks = pair_masks([*channels, *others, "labelsTr/c_1.png"], {}).masks
    assert masks == {channels[0]: ["labelsTr/c_1.png"], channels[3]: []} | {o: [] for o in others}


def test_a_dicom_segmentation_goes_to_the_image_that_it_refers_to(tmp_path):
    scans = [dicom(SCAN[None], SOPInstanceUID=f"1.2.{n}") for n in (1, 2)]
    for name, scan in zip("ab", scans, strict=True):
        save(scan, tmp_path / f"{name}.dcm")
    drawn = dicom(
        MASK[None],
        Modality="SEG",
        SOPClassUID=uid.SegmentationStorage,
        SourceImageSequence=[item(ReferencedSOPInstanceUID="1.2.2")],
    )
    save(drawn, tmp_path / "export.dcm")
    assert pairs(tmp_path) == {"a": None, "b": "export.dcm"}


def test_a_volume_mask_is_found_by_content(tmp_path):
    volume = np.stack([0 * MASK, MASK, MASK, 0 * MASK])
    write_nifti(speckle(volume.shape), tmp_path / "v7.nii.gz")
    write_nifti(volume, tmp_path / "v7_reader1.nii.gz")
    assert pairs(tmp_path) == {"v7": "v7_reader1.nii.gz"}
