import io

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from lesion_masks import loaded_masks
from PIL import Image, ImageFilter
from pydicom import uid
from scan_files import (
    AFFINE,
    CONTAINERS,
    dicom,
    enhanced,
    item,
    itk_image,
    noise,
    region,
    save,
    write_nifti,
)

from gpucad.archive.cases import Case
from gpucad.errors import CaseError
from gpucad.phantoms import speckle

ROWS, COLS = np.indices((96, 128))
LEFT, RIGHT = np.hypot(ROWS - 40, COLS - 36) < 22, np.hypot(ROWS - 60, COLS - 95) < 15
VOLUME = noise(8, 20, 24)
LESION = np.zeros(VOLUME.shape, np.uint8)
LESION[2:6, 4:12, 7:18] = noise(4, 8, 11, seed=1) > 60


def painted(background, *colours):
    picture = np.zeros((*LEFT.shape, len(background)), np.uint8) + np.uint8(background)
    for where, colour in zip((LEFT, RIGHT), colours, strict=False):
        picture[where] = colour
    return Image.fromarray(picture.squeeze())


def with_palette(image, palette):
    image.putpalette(palette)
    return image


@pytest.fixture
def lesions(tmp_path):
    def load(picture, kind="PNG", **options):
        Image.fromarray(noise(*LEFT.shape)).save(tmp_path / "a.png")
        picture.save(tmp_path / "m", kind, **options)
        found = loaded_masks(Case("a", tmp_path / "a.png", mask=tmp_path / "m"))
        return {name: mask[0] for name, mask in found.items()}

    return load


@pytest.mark.parametrize(
    "picture",
    [
        painted([0], 1),
        painted([0], 255),
        Image.fromarray(LEFT),
        Image.fromarray(LEFT * np.uint16(65535)),
        painted([0, 0, 0], (255, 0, 0)),
        painted([0, 0, 0], (0, 0, 1)),
        painted([0, 0, 0, 255], (0, 255, 0, 255)),
        painted([0, 0, 0, 0], (255, 0, 0, 100)),
        painted([0, 0, 0, 0], (0, 0, 0, 255)),
        painted([255, 255, 255, 0], (255, 255, 255, 255)),
        painted([0, 255], (200, 255)),
        with_palette(painted([0], 1), [0, 0, 0, 128, 0, 0]),
        with_palette(painted([0], 1), [0, 0, 0, 0, 0, 0]),
        with_palette(painted([1], 0), [255, 255, 255, 0, 0, 0]),
    ],
)
def test_every_crisp_style_gives_the_drawn_region(lesions, picture):
    np.testing.assert_equal(lesions(picture), {"a": LEFT})


@pytest.mark.parametrize("quality", [30, 75, 95])
@pytest.mark.parametrize("colour", [(255, 255, 255), (100, 100, 100), (255, 0, 0), (0, 0, 255)])
@pytest.mark.parametrize("resaved", [False, True])
def test_jpeg_gives_the_drawn_region(lesions, quality, colour, resaved):
    buffer = io.BytesIO()
    painted([0, 0, 0], colour).save(buffer, "JPEG", quality=quality)
    if resaved:
        found = lesions(Image.open(buffer))
    else:
        found = lesions(painted([0, 0, 0], colour), "JPEG", quality=quality)
    assert list(found) == ["a"]
    assert (found["a"] ^ LEFT).sum() < 0.04 * LEFT.sum()


@pytest.mark.parametrize("mode", ["L", "P"])
def test_blurred_edge_is_no_label(lesions, mode):
    blurred = painted([0], 255, 255).filter(ImageFilter.GaussianBlur(1))
    found = lesions(blurred.quantize(16) if mode == "P" else blurred)
    assert (found["a"] ^ (LEFT | RIGHT)).sum() < 0.02 * LEFT.sum()


@pytest.mark.parametrize(
    ("picture", "names"),
    [
        (painted([0], 1, 2), ("1", "2")),
        (painted([0], 255, 128), ("255", "128")),
        (painted([0, 0, 0], (255, 0, 0), (0, 255, 0)), ("ff0000", "00ff00")),
        (with_palette(painted([0], 3, 1), [0, 0, 0] + [9, 9, 9] * 3), ("3", "1")),
    ],
)
def test_label_map_gives_a_case_a_lesion(lesions, picture, names):
    np.testing.assert_equal(lesions(picture), {f"a#{names[0]}": LEFT, f"a#{names[1]}": RIGHT})


def test_jpeg_label_map(lesions):
    found = lesions(painted([0, 0, 0], (255, 0, 0), (0, 255, 0)), "JPEG")
    assert list(found) == ["a#1", "a#2"]
    assert (found["a#2"] ^ RIGHT).sum() < 0.05 * RIGHT.sum()


def test_blank_mask_is_empty_and_an_image_is_no_mask(lesions):
    assert not lesions(painted([0]))["a"].any()
    for picture in (Image.fromarray(speckle((1, *LEFT.shape))[0]), painted([68, 1, 84], 250)):
        with pytest.raises(CaseError, match="not a mask"):
            lesions(picture)


def masks(image, mask):
    return loaded_masks(Case("a", image, mask=mask))


@pytest.mark.parametrize("values", [LESION * 1.0001, LESION * 0.7 + 0.1, LESION * np.int16(7)])
def test_float_and_signed_volumes(tmp_path, values):
    image = write_nifti(VOLUME, tmp_path / "v.nii")
    np.testing.assert_equal(masks(image, write_nifti(values, tmp_path / "m.nii")), {"a": LESION})


@given(
    order=st.permutations([0, 1, 2]),
    flips=st.tuples(*[st.booleans()] * 3),
    crop=st.tuples(*[st.integers(0, 2)] * 3),
    pad=st.integers(0, 3),
    suffix=st.sampled_from([".nii.gz", ".nrrd", ".mha"]),
)
def test_mask_is_placed_by_its_geometry(tmp_path, order, flips, crop, pad, suffix):
    mask = sitk.ConstantPad(
        sitk.Crop(itk_image(LESION), crop, crop[::-1]), [pad, 0, 0], [0, pad, 0]
    )
    mask = sitk.PermuteAxes(sitk.Flip(mask, flips), order)
    mask.SetOrigin(np.round(mask.GetOrigin(), 2))
    sitk.WriteImage(mask, tmp_path / f"m{suffix}")
    found = masks(write_nifti(VOLUME, tmp_path / "v.nii"), tmp_path / f"m{suffix}")
    np.testing.assert_equal(found, {"a": LESION})


@pytest.mark.parametrize("image", ["vol.nii.gz", "vol.mha", "series", "enhanced_us_volume.dcm"])
def test_cropped_sample_equals_the_whole_one(shared, image):
    folder = shared / "formats/synthetic"
    found = masks(folder / image, folder / "mask_cropped.seg.nrrd")
    np.testing.assert_equal(found, {"a": nrrd.read(str(folder / "mask.nrrd"))[0].T})


def shifted(x=0.0, scale=1.0):
    return AFFINE @ [[scale, 0, 0, x], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


@pytest.mark.parametrize("affine", [shifted(0.5), shifted(12), shifted(99), shifted(scale=1.1)])
def test_mismatch_gives_both_geometries(tmp_path, affine):
    image, mask = write_nifti(VOLUME, tmp_path / "v.nii"), tmp_path / "m.nii"
    with pytest.raises(CaseError, match=r"mask is 8 × 20 × 24.*origin.*image is 8 × 20 × 24.*0\.7"):
        masks(image, write_nifti(LESION, mask, affine))


def test_without_geometry_shapes_must_be_equal(tmp_path, lesions):
    image = CONTAINERS["npy"](VOLUME, tmp_path)
    np.testing.assert_equal(masks(image, write_nifti(LESION, tmp_path / "m.nii")), {"a": LESION})
    with pytest.raises(CaseError, match=r"1 × 128 × 96.*1 × 96 × 128"):
        lesions(Image.fromarray(LEFT.T))


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.2, 0.3, 1)])
def test_cropped_mask_of_a_cine_from_a_viewer(tmp_path, spacing):
    cine = save(dicom(VOLUME, SequenceOfUltrasoundRegions=[region(0, 0, 23, 19)]), tmp_path / "c")
    mask = sitk.GetImageFromArray(LESION)
    mask.SetSpacing(spacing)
    sitk.WriteImage(mask[7:18, 4:12, 2:6], tmp_path / "m.nrrd")
    np.testing.assert_equal(masks(cine, tmp_path / "m.nrrd"), {"a": LESION})


def test_overlapping_segments_in_layers(tmp_path):
    other = np.roll(LESION, 2, axis=2)
    image = write_nifti(VOLUME, tmp_path / "v.nii")
    header = {
        "kinds": ["list", "domain", "domain", "domain"],
        "space": "left-posterior-superior",
        "space directions": np.vstack([[np.nan] * 3, AFFINE[:3, :3].T]),
        "space origin": AFFINE[:3, 3],
    }
    nrrd.write(str(tmp_path / "m.seg.nrrd"), np.stack([LESION.T, other.T]), header)
    np.testing.assert_equal(masks(image, tmp_path / "m.seg.nrrd"), {"a#1": LESION, "a#2": other})

    frames, slices = np.concatenate([LESION[2:6], other[5:1:-1]]), [2, 3, 4, 5, 5, 4, 3, 2]
    groups = [
        {"SegmentIdentificationSequence": [item(ReferencedSegmentNumber=1 + frame // 4)]}
        for frame in range(8)
    ]
    bits = {"BitsAllocated": 1, "BitsStored": 1, "SOPClassUID": uid.SegmentationStorage}
    packed = np.packbits(frames, bitorder="little").tobytes()
    segmentation = save(
        enhanced(frames, slices, groups, PixelData=packed, **bits), tmp_path / "seg"
    )
    np.testing.assert_equal(masks(image, segmentation), {"a#1": LESION, "a#2": other})


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_boolean_array_saved_by_tifffile_is_not_inverted(tmp_path, compression):
    image, mask = write_nifti(VOLUME, tmp_path / "v.nii"), tmp_path / "m.tif"
    tifffile.imwrite(mask, LESION.astype(bool), compression=compression)
    np.testing.assert_equal(masks(image, mask), {"a": LESION})


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_dark_lesion_on_white_is_refused_but_a_full_frame_is_a_region(tmp_path, suffix):
    image, mask = tmp_path / "i.npy", tmp_path / f"m{suffix}"
    np.save(image, noise(*LEFT.shape))
    Image.fromarray(~LEFT).convert("L").save(mask)
    with pytest.raises(CaseError, match="inverted"):
        masks(image, mask)
    Image.new("L", LEFT.shape[::-1], 255).save(mask)
    assert masks(image, mask)["a"].all()


@pytest.mark.parametrize("affine", [np.eye(4), np.diag([-1.0, -1, 1, 1])])
def test_identity_affine_is_named_as_the_cause(tmp_path, affine):
    image, mask = write_nifti(VOLUME, tmp_path / "v.nii"), tmp_path / "m.nii"
    with pytest.raises(CaseError, match="identity affine, so save it with the image's"):
        masks(image, write_nifti(LESION, mask, affine))
