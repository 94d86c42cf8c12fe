"""Files as converters and editors leave them give the picture that was meant."""

import gzip
import struct

import imagecodecs
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.encaps import encapsulate
from scan_files import (
    AFFINE,
    CONTAINERS,
    dicom,
    enhanced,
    item,
    noise,
    save,
    write_nifti,
    write_series,
)

from gpucad.archive.finding import find_cases
from gpucad.archive.formats import skip_reason, sniff
from gpucad.archive.mask_placement import place
from gpucad.archive.reader import open_scan, read
from gpucad.errors import CaseError
from gpucad.phantoms import speckle

GREY = speckle((1, 60, 84))[0]
VOLUME = noise(6, 20, 24)
LESION = np.zeros((1, 60, 84), np.uint8)
LESION[0, 5:20, 30:50] = 1


def placed(image, mask):
    stored = open_scan(mask)
    return place(stored.values(), stored, open_scan(image))


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(GREY).save(path := tmp_path / f"a{suffix}", exif=exif)
    with Image.open(path) as image:
        np.testing.assert_array_equal(read(path).pixels[0], ImageOps.exif_transpose(image))


def test_broken_exif_is_ignored(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12")
    np.testing.assert_array_equal(read(tmp_path / "a.png").pixels[0], GREY)


@pytest.mark.parametrize("container", ["nii", "nrrd", "mha"])
def test_one_millimetre_everywhere_is_no_spacing(tmp_path, container):
    image = sitk.GetImageFromArray(VOLUME)
    sitk.WriteImage(image, path := tmp_path / f"a.{container}")
    scan = read(path)
    assert (scan.has_placeholder_spacing, scan.proportions) == (True, (1, 1, 1))
    assert np.isnan(scan.spacing).all()
    np.testing.assert_array_equal(scan.affine, np.eye(4))

    image.SetSpacing((1, 1, 2))
    sitk.WriteImage(image, path)
    assert (read(path).has_placeholder_spacing, read(path).spacing) == (False, (2, 1, 1))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_volume_one_line_thick_is_an_image_in_its_place(tmp_path, axis):
    array = GREY[None] if axis == 0 else GREY.T[:, None]
    scan = read(write_nifti(array.T, tmp_path / "a.nii"))
    np.testing.assert_array_equal(scan.pixels[0], GREY)
    stored = [0, 5, 7, 1] if axis == 0 else [7, 0, 5, 1]
    np.testing.assert_allclose(scan.affine @ [7, 5, 0, 1], AFFINE @ stored, atol=1e-5)


def as_dcm2niix(values, path):
    image = nibabel.Nifti1Image(values[:, ::-1].T, None)
    image.header["descrip"] = b"Time=93012.000"
    nibabel.save(image, path)
    return path


def test_a_mask_drawn_on_dcm2niixs_copy_lands_on_the_lesion_or_is_refused(tmp_path):
    original, copy = save(dicom(GREY[None]), tmp_path / "a"), tmp_path / "a.nii"
    assert read(as_dcm2niix(GREY[None], copy)).probe == "bottom"
    mask = as_dcm2niix(LESION, tmp_path / "m.nii")
    np.testing.assert_array_equal(placed(original, mask), LESION)
    np.testing.assert_array_equal(placed(copy, mask), LESION[:, ::-1])

    nibabel.save(nibabel.Nifti1Image(LESION[:, ::-1].T, nibabel.load(copy).affine), mask)
    with pytest.raises(CaseError, match="drawn on a NIfTI copy"):
        placed(original, mask)


def coloured(kind):
    rgb = np.rint(GREY[..., None] * ((1, 0.8, 0.5) if kind == "sepia" else (1, 1, 1)))
    if kind == "doppler":
        rgb[10:25, 10:40] = (220, 20, 10)
    return rgb.astype(np.uint8)


@pytest.mark.parametrize("kind", ["grey", "doppler", "sepia"])
@pytest.mark.parametrize("space", ["RGB", "YCbCr"])
@pytest.mark.parametrize("is_planar", [False, True])
def test_colour_is_read_rightly_whatever_the_header_says(tmp_path, kind, space, is_planar):
    values = np.asarray(Image.fromarray(coloured(kind)).convert(space))
    data = (np.moveaxis(values, -1, 0) if is_planar else values).tobytes()
    for photometric in ("RGB", "YBR_FULL"):
        for planar in (0, 1):
            dataset = dicom(values[None], photometric, PlanarConfiguration=planar, PixelData=data)
            scan = read(save(dataset, tmp_path / "a"))
            luma = coloured(kind) @ [0.299, 0.587, 0.114]
            np.testing.assert_allclose(scan.pixels[0], luma, atol=1.1)
            assert scan.overlay_share == pytest.approx((kind == "doppler") * 450 / GREY.size)


def test_lossless_jpeg_of_ycbcr_under_an_rgb_header(tmp_path):
    values = np.dstack([GREY, *[np.full_like(GREY, 128)] * 2])
    dataset = dicom(values[None], "RGB", uid.JPEGLosslessSV1)
    dataset.PixelData = encapsulate([imagecodecs.jpeg8_encode(values, lossless=True)])
    np.testing.assert_array_equal(read(save(dataset, tmp_path / "a")).pixels[0], GREY)


@pytest.mark.parametrize("indices", [[0, 1, 2, 4, 5, 6], [0, 1, 2, 2, 3, 4]])
def test_a_row_for_a_whole_series_that_is_broken_is_an_error(tmp_path, indices):
    first = min(write_series(VOLUME, tmp_path / "s", indices).iterdir())
    (tmp_path / "m.csv").write_text(f"image,whole_series\ns/{first.name},yes\n")
    (case,) = find_cases(tmp_path / "m.csv").cases
    with pytest.raises(CaseError, match="broken DICOM series: its 6 slices"):
        open_scan(case.image, case.series)


def test_siemens_frames_are_read_unless_the_volume_is_private(tmp_path):
    def siemens(frames, private_bytes, **elements):
        dataset = dicom(frames, **elements)
        block = dataset.private_block(0x39, "SIEMENS MED SMS USG S2000 3D VOLUME", create=True)
        block.add_new(0x40, "OB", bytes(private_bytes))
        return save(dataset, tmp_path / "a")

    volume = noise(20, 30, 40)
    np.testing.assert_array_equal(read(siemens(volume, 8)).pixels, volume)
    assert not read(siemens(volume, 8, SpacingBetweenSlices=0.5)).is_cine
    for frames, private_bytes in ((volume[:1], 8), (volume, volume.size)):
        with pytest.raises(CaseError, match="private 3D format"):
            read(siemens(frames, private_bytes))


def test_a_label_map_segmentation_is_a_mask_and_no_scan(tmp_path):
    labels = np.zeros(VOLUME.shape, np.uint8)
    labels[1:3, 2:8, 2:8], labels[2:4, 10:15, 10:20] = 1, 7
    kind = {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.66.7", "SegmentationType": "LABELMAP"}
    mask = save(enhanced(labels[1:4], [1, 2, 3], **kind), tmp_path / "m.dcm")
    assert sniff(mask) is None
    assert "segmentation" in skip_reason(mask)
    np.testing.assert_array_equal(placed(write_nifti(VOLUME, tmp_path / "v.nii"), mask), labels)


def test_a_segmentation_of_some_frames_of_a_cine(tmp_path):
    def source(number):
        frame = item(SourceImageSequence=[item(ReferencedFrameNumber=number)])
        return item(DerivationImageSequence=[frame])

    marked = dicom(
        np.concatenate([LESION] * 2),
        SOPClassUID=uid.SegmentationStorage,
        PerFrameFunctionalGroupsSequence=[source(4), source(2)],
    )
    cine = save(dicom(np.stack([GREY] * 6)), tmp_path / "a")
    found = placed(cine, save(marked, tmp_path / "m"))
    np.testing.assert_array_equal(found, LESION * np.array([0, 1, 0, 1, 0, 0])[:, None, None])


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_imagejs_inverting_table_does_not_invert_a_mask(tmp_path, compression):
    notes = {"description": "ImageJ=1.54f", "metadata": None, "compression": compression}
    tifffile.imwrite(tmp_path / "m.tif", LESION[0] * 255, photometric="miniswhite", **notes)
    np.testing.assert_array_equal(open_scan(tmp_path / "m.tif").values(), LESION * 255)


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TZCYX", {"imagej": True}),
        ("TZCYX", {"imagej": True, "truncate": True}),
        ("TZCYX", {"ome": True}),
        ("CZTYX", {"ome": True, "compression": "zlib"}),
    ],
)
@pytest.mark.parametrize("sizes", [(5, 1, 1), (1, 5, 2), (2, 5, 1), (2, 4, 3), (1, 1, 3)])
def test_a_tiff_is_read_by_its_axes(tmp_path, axes, options, sizes):
    values = noise(*sizes, 20, 24)
    stored = values.transpose(["TZCYX".index(axis) for axis in axes])
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, stored, photometric="minisblack", metadata={"axes": axes}, **options)
    scan, (frames, depth, channels) = read(path), sizes
    weights = [0.299, 0.587, 0.114] if channels == 3 else np.eye(channels)[0]
    expected = (np.moveaxis(values, 2, -1) @ weights).reshape(-1, 20, 24)
    np.testing.assert_allclose(scan.pixels, expected, atol=0.5001)
    assert (scan.is_cine, scan.volumes) == (frames > 1, frames if depth > 1 else 1)


def test_a_compressed_tiff_with_an_orientation_is_read_as_stored(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY, compression="lzw", extratags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(read(tmp_path / "a.tif").pixels[0], GREY)


def test_a_data_file_whose_name_starts_with_list(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(VOLUME), tmp_path / "list_01.mhd")
    np.testing.assert_array_equal(read(tmp_path / "list_01.mhd").pixels, VOLUME)


@pytest.mark.parametrize(("header", "data"), [("U.HDR", "U.IMG"), ("g.hdr", "g.img.gz")])
def test_the_halves_of_a_nifti_pair_may_be_named_differently(tmp_path, header, data):
    CONTAINERS["hdr"](VOLUME, tmp_path).rename(tmp_path / header)
    values = (tmp_path / "v.img").read_bytes()
    (tmp_path / data).write_bytes(gzip.compress(values) if data.endswith("gz") else values)
    np.testing.assert_array_equal(read(tmp_path / header).pixels, VOLUME)


@pytest.mark.parametrize(
    ("offset", "numbers"),
    [(80, [-0.2]), (112, [1, np.nan]), (256, [0.7072, 0.7072, 0])],
    ids=["negative pixdim", "NaN intercept", "rounded quaternion"],
)
def test_a_sloppy_nifti_header_is_read(tmp_path, offset, numbers):
    image = nibabel.Nifti1Image(VOLUME.T, None)
    image.set_qform(np.diag([0.2, 0.3, 0.7, 1]), 1)
    data = bytearray(image.to_bytes())
    struct.pack_into(f"<{len(numbers)}f", data, offset, *numbers)
    (tmp_path / "a.nii").write_bytes(data)
    scan = read(tmp_path / "a.nii")
    np.testing.assert_array_equal(scan.pixels, VOLUME)
    np.testing.assert_allclose(np.linalg.norm(scan.affine[:3, :3], axis=0), (0.2, 0.3, 0.7), 1e-5)
