"""Truncated, overstated and mutated files end in a CaseError, with little memory."""

import gzip
import lzma
import re
import struct
import tracemalloc
import zlib
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from lesion_masks import loaded_masks
from PIL import Image
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate
from scan_files import CONTAINERS, dicom, jpeg, jpeg_cine, noise, save

from gpucad.archive.cases import Case
from gpucad.archive.formats import skip_reason, sniff
from gpucad.archive.load import case_files, estimate_voxels, load_scan
from gpucad.archive.reader import read
from gpucad.archive.scan_file import check_shape
from gpucad.archive.series import group_dicom
from gpucad.errors import CaseError

VOLUME = noise(5, 16, 24) // 8


def picture(kind):
    def write(volume, folder):
        Image.fromarray(volume[0]).save(folder / f"v.{kind}")
        return folder / f"v.{kind}"

    return write


def pillow_stack(volume, folder):
    first, *rest = map(Image.fromarray, volume)
    first.save(folder / "v.tif", save_all=True, append_images=rest)
    return folder / "v.tif"


WRITERS = {
    **{name: write for name, write in CONTAINERS.items() if name != "dicom series"},
    **{kind: picture(kind) for kind in ("png", "jpg", "bmp")},
    "tiff pages": pillow_stack,
    "jpeg cine": lambda volume, folder: jpeg_cine(noise(*volume.shape, 3), folder / "v.dcm"),
}


def refusal(path):
    """The error that reading gives, which must cost little memory."""
    tracemalloc.start()
    try:
        with pytest.raises(CaseError) as caught:
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()
    return caught.value


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_anywhere_is_an_error_or_loses_nothing(tmp_path, kind):
    path = WRITERS[kind](VOLUME, tmp_path)
    whole = read(path).pixels
    victim = case_files(Case("a", path))[-1]
    data = victim.read_bytes()
    for length in [0, 1, 3, 20, 131, *range(140, len(data), len(data) // 23), len(data) - 9]:
        victim.write_bytes(data[:length])
        assert sniff(path), length
        try:
            np.testing.assert_array_equal(read(path).pixels, whole)
        except CaseError as error:
            cause = error.cause
            assert cause in ("truncated file", "damaged file"), length
            assert cause == "truncated file" or length < 0.6 * len(data) or "tif" in kind, length


@pytest.mark.parametrize("kind", WRITERS)
def test_mutated_header_gives_a_scan_or_a_case_error(tmp_path, kind):
    path = WRITERS[kind](VOLUME, tmp_path)
    data = gzip.decompress(path.read_bytes()) if kind == "nii.gz" else path.read_bytes()
    words = [match.span() for match in re.finditer(rb"[\w.-]+", data[:1500])]
    extremes = [b"", b"0", b"-1", b"nan", b"1e308", b"99999999999", b"\xff" * 4, b"\0" * 4, b"\n"]
    edits = st.tuples(
        st.sampled_from(words) | st.integers(0, 1500).map(lambda at: (at, at + 4)),
        st.sampled_from(extremes) | st.binary(min_size=4, max_size=4),
    )

    @settings(max_examples=40)
    @given(st.lists(edits, min_size=1, max_size=3))
    def check(changes):
        mutant = bytearray(data)
        for (start, stop), replacement in changes:
            mutant[start:stop] = replacement
        path.write_bytes(gzip.compress(mutant) if kind == "nii.gz" else mutant)
        case = Case("a", path, mask=path)
        if sniff(path) == "dicom":
            assert group_dicom([path]) == [(path,)]
        assert skip_reason(path)
        assert estimate_voxels(case) > 0
        with suppress(CaseError):
            pixels = load_scan(case)[1].pixels
            assert (pixels.dtype, pixels.ndim) == (np.uint8, 3)
            assert {mask.shape for mask in loaded_masks(case).values()} == {pixels.shape}

    check()


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9", bytes(9000)], ids=["bare", "marker", "zeros"])
def test_a_cut_jpeg_stream_is_never_filled_in(tmp_path, channels, ending):
    frame = noise(64, 64, *channels)
    frame[40:] = 128
    (tmp_path / "a").write_bytes(stream := jpeg(frame))
    assert read(tmp_path / "a").pixels[0, -1, -1] == 128

    (tmp_path / "a").write_bytes(cut := stream[:1200] + ending)
    dataset = dicom(frame[None], "YBR_FULL" if channels else "MONOCHROME2", uid.JPEGBaseline8Bit)
    dataset.PixelData = encapsulate([cut])
    for path in (tmp_path / "a", save(dataset, tmp_path / "b")):
        assert refusal(path).cause == "truncated file"


def nrrd_header(sizes, encoding):
    return f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: {sizes}\nencoding: {encoding}\n\n".encode()


def mha_header(sizes):
    lines = f"NDims = 3\nDimSize = {sizes}\nElementType = MET_UCHAR\nCompressedData = True\n"
    return f"{lines}ElementDataFile = LOCAL\n".encode()


def png(cols, rows, stream):
    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", cols, rows, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", stream) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (nrrd_header("8193 4 1", "raw"), "scan too large"),
        (nrrd_header("8000 8000 8000", "gzip"), "scan too large"),
        (nrrd_header("1024 1024 3000", "gzip") + gzip.compress(bytes(999)), "truncated file"),
        (nrrd_header("1024 1024 3000", "raw") + bytes(999), "truncated file"),
        (mha_header("4 4 99999999999"), "scan too large"),
        (mha_header("4 4 -4"), "damaged file"),
        (png(60000, 60000, zlib.compress(bytes(99))), "scan too large"),
        (png(10, 10, zlib.compress(b"\0" + b"\x80" * 10)), "truncated file"),
    ],
    ids=range(8),
)
def test_overstated_header(tmp_path, content, cause):
    (tmp_path / "a").write_bytes(content)
    assert refusal(tmp_path / "a").cause == cause


def test_long_cines_and_large_volumes_are_within_the_limits():
    check_shape((2000, 1080, 1920))
    check_shape((4096, 1024, 1024))
    with pytest.raises(CaseError, match="too large"):
        check_shape((4097, 1024, 1024))


def test_overstated_dicom(tmp_path):
    dataset = dcmread(jpeg_cine(noise(2, 16, 16, 3), tmp_path / "a"))
    for frames, cause in [(10**6, "scan too large"), (3, "truncated file"), (1, "damaged file")]:
        dataset.NumberOfFrames = frames
        assert refusal(save(dataset, tmp_path / "a")).cause == cause
        assert (
            refusal(save(dicom(VOLUME[:2], NumberOfFrames=frames), tmp_path / "b")).cause == cause
        )
    dataset.NumberOfFrames = 2
    size = b"\x08\x00\x10\x00\x10\x03"
    dataset.PixelData = dataset.PixelData.replace(size, b"\x08\xf0\x00\xf0\x00\x03")
    assert "not the size" in refusal(save(dataset, tmp_path / "a")).detail


def test_a_file_that_inflates_past_its_header(tmp_path):
    zeros = bytes(48 << 20)
    nifti = CONTAINERS["nii"](VOLUME, tmp_path).read_bytes()
    deflated = dicom(
        VOLUME, syntax=uid.DeflatedExplicitVRLittleEndian, DataSetTrailingPadding=zeros
    )
    bombs = [
        gzip.compress(nifti + zeros, 1),
        nrrd_header("4 4 4", "gzip") + gzip.compress(zeros, 1),
        mha_header("4 4 4") + (stream := zlib.compress(zeros, 1)),
        png(10, 10, stream),
        save(deflated, tmp_path / "a").read_bytes(),
    ]
    for content in bombs:
        (tmp_path / "a").write_bytes(content)
        assert "inflates to more" in refusal(tmp_path / "a").detail


@pytest.mark.parametrize("kind", ["nii.gz", "nrrd gzip", "mha zlib"])
def test_corrupt_compressed_data_fails_its_checksum(tmp_path, kind):
    path = WRITERS[kind](VOLUME, tmp_path)
    data = bytearray(path.read_bytes())
    data[-200] ^= 1
    path.write_bytes(data)
    assert refusal(path).cause in ("damaged file", "truncated file")


def test_pickled_array_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.full((5, 5), None))
    assert refusal(tmp_path / "a.npy").cause == "unsupported file"


@pytest.mark.parametrize("dtype", ["u1", "i2"])
@pytest.mark.parametrize("codec", [zlib, lzma])
def test_a_tiff_strip_that_inflates_past_its_page(tmp_path, dtype, codec):
    strips = iter([codec.compress(bytes(8 << 20))])
    tifffile.imwrite(tmp_path / "a", strips, shape=(8, 8), dtype=dtype, compression=codec.__name__)
    assert "inflates to more" in refusal(tmp_path / "a").detail
