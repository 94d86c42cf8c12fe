import gzip
import os
import subprocess
import sys
import tracemalloc

import imagecodecs
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from scan_files import AFFINE, CONTAINERS, SPACING, jpeg_cine, noise, write_nifti

from gpucad.archive.cases import Case
from gpucad.archive.formats import skip_reason, sniff
from gpucad.archive.load import case_files, estimate_voxels, load_case
from gpucad.archive.reader import read
from gpucad.errors import CaseError, InputError

VOLUME = noise(6, 20, 25) // 4 * 4


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("depth", [8, 16])
def test_one_volume_reads_the_same_from_every_container(tmp_path, container, depth):
    stored = VOLUME if depth == 8 else VOLUME * np.uint16(257)
    path = CONTAINERS[container](stored, tmp_path)
    scan = read(path)
    np.testing.assert_array_equal(scan.pixels, VOLUME, strict=True)
    assert scan.pixels.flags.c_contiguous
    assert scan.pixels.flags.writeable
    assert (scan.is_cine, scan.tissue, scan.grey_mapping) == (False, None, f"{depth}-bit")
    assert np.isnan(scan.spacing).all() if "npy" in container else scan.spacing == SPACING
    if container.startswith(("npy", "tiff")):
        assert scan.affine is None
    else:
        np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-5)

    case = Case("a", path)
    assert estimate_voxels(case) == VOLUME.size
    assert set(case_files(case)) == {file for file in tmp_path.rglob("*") if file.is_file()}


@pytest.mark.parametrize("container", ["nii.gz", "nrrd", "mha", "dicom", "tiff imagej", "npy"])
def test_a_file_is_recognised_whatever_its_name(tmp_path, container):
    path = CONTAINERS[container](VOLUME, tmp_path).rename(tmp_path / "é 1.png")
    np.testing.assert_array_equal(read(path).pixels, VOLUME)


def test_strays_are_no_scans(tmp_path):
    strays = {
        "notes.txt": b"BMI = 21\nObjectType = Tube\n",
        "table.csv.gz": gzip.compress(b"a,b\n" * 99),
        "._a.png": b"\0\5\26\7",
        "empty": b"",
        "v.raw": VOLUME.tobytes(),
    }
    for name, content in strays.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe.png")
    assert {sniff(path) for path in tmp_path.iterdir()} == {None}
    assert "header" in skip_reason(tmp_path / "v.raw")


def test_gzip_of_several_members(tmp_path):
    data = write_nifti(VOLUME, tmp_path / "v.nii").read_bytes()
    (tmp_path / "v.nii.gz").write_bytes(b"".join(map(gzip.compress, (data[:900], data[900:]))))
    np.testing.assert_array_equal(read(tmp_path / "v.nii.gz").pixels, VOLUME)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", ".tif", ".npy"])
def test_colour_volume(tmp_path, suffix):
    rgb, path = noise(5, 8, 9, 3), tmp_path / f"v{suffix}"
    if suffix == ".npy":
        np.save(path, rgb)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(rgb, isVector=True), path)
    np.testing.assert_allclose(read(path).pixels, rgb @ [0.299, 0.587, 0.114], atol=0.5001)


@pytest.mark.parametrize("place", [0, 3])
def test_nrrd_sequence_is_flattened_wherever_its_axis_is(tmp_path, place):
    volumes = noise(3, 5, 8, 9)
    kinds = ["domain"] * 3
    kinds.insert(place, "list")
    nrrd.write(str(tmp_path / "v.nrrd"), np.moveaxis(volumes.T, 3, place), {"kinds": kinds})
    scan = read(tmp_path / "v.nrrd")
    np.testing.assert_array_equal(scan.pixels, volumes.reshape(15, 8, 9))
    assert (scan.is_cine, scan.volumes) == (True, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zlib", "extratags": [(274, "H", 1, 3)]},
        {"compression": "packbits", "photometric": "miniswhite"},
        {"photometric": "miniswhite"},
        {"tile": (16, 16), "byteorder": ">", "bigtiff": True},
        {"imagej": True, "truncate": True},
    ],
)
def test_tiff_variants(tmp_path, options):
    is_inverted = options.get("photometric") == "miniswhite"
    tifffile.imwrite(tmp_path / "v.tif", 255 - VOLUME if is_inverted else VOLUME, **options)
    np.testing.assert_array_equal(read(tmp_path / "v.tif").pixels, VOLUME)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA"])
def test_colour_picture(tmp_path, suffix, mode):
    image = Image.fromarray(noise(20, 25, 3)).convert(mode)
    image.save(tmp_path / f"a{suffix}")
    expected = np.asarray(image.convert("RGB")) @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(read(tmp_path / f"a{suffix}").pixels[0], expected, atol=0.5001)


def test_deep_colour_png_keeps_its_low_bits(tmp_path):
    twelve_bit = np.rint(VOLUME[0] * (4095 / 255)).astype(np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([twelve_bit] * 3)))
    np.testing.assert_array_equal(read(tmp_path / "a.png").pixels[0], VOLUME[0])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_axis_turns_pixels_and_spacing_alike(tmp_path, axis):
    scan = read(write_nifti(VOLUME, tmp_path / "v.nii"), axis)
    np.testing.assert_array_equal(scan.pixels, np.moveaxis(VOLUME, axis, 0))
    assert scan.spacing == (SPACING[axis], *np.delete(SPACING, axis))
    np.testing.assert_allclose(
        np.linalg.norm(scan.affine[:3, :3], axis=0), scan.spacing[::-1], rtol=1e-6
    )


def test_an_image_or_cine_has_one_slicing_direction(tmp_path):
    Image.fromarray(VOLUME[0]).save(tmp_path / "a.png")
    assert read(tmp_path / "a.png", axis=2).pixels.shape == (1, 20, 25)
    assert read(jpeg_cine(noise(3, 16, 24, 3), tmp_path / "c"), axis=1).pixels.shape == (3, 16, 24)
    with pytest.raises(InputError, match="0, 1 or 2"):
        read(tmp_path / "a.png", axis=3)


def test_missing_files_are_named(tmp_path):
    header = CONTAINERS["mhd"](VOLUME, tmp_path)
    (tmp_path / "v.zraw").unlink()
    for path in (header, tmp_path / "gone.png"):
        with pytest.raises(CaseError, match=f"file not found: .*{path.name}"):
            load_case(Case("a", path))
        assert case_files(Case("a", path)) == [path]


@pytest.mark.parametrize("source", ["nii.gz", "mha zlib", "dicom", "colour cine"])
def test_peak_memory_is_under_twice_the_result(tmp_path, source):
    volume = np.tile(noise(1, 240, 320) // 2, (48, 1, 1))
    if source == "colour cine":
        frames = np.stack([volume] * 3, axis=-1)
        frames[:, 50:150, 50:150] = (220, 30, 30)
        path = jpeg_cine(frames, tmp_path / "c")
    else:
        path = CONTAINERS[source](volume, tmp_path)
    read(path)
    tracemalloc.start()
    read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * volume.nbytes


def test_pictures_need_no_medical_library(tmp_path):
    for name in ("a.png", "a.jpg"):
        Image.fromarray(VOLUME[0]).save(tmp_path / name)
    script = """
import sys
from pathlib import Path
from gpucad.archive.load import Case, load_case
load_case(Case("a", Path(sys.argv[1], "a.jpg")))
load_case(Case("a", Path(sys.argv[1], "a.png")))
print(sorted({"pydicom", "nibabel", "tifffile", "scipy"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).strip() == b"[]"


def test_deep_grey_png_with_alpha_keeps_its_low_bits(tmp_path):
    grey = noise(20, 24)
    deep = np.dstack([np.rint(grey * (4095 / 255)), np.full(grey.shape, 65535)]).astype(np.uint16)
    (tmp_path / "a").write_bytes(imagecodecs.png_encode(deep))
    np.testing.assert_array_equal(read(tmp_path / "a").pixels[0], grey)
