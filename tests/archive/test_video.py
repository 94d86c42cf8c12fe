from fractions import Fraction

import av
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from scan_files import dicom, region, save
from scipy import ndimage

from gpucad.archive.finding import find_cases
from gpucad.archive.reader import read
from gpucad.errors import CaseError

ECHOES = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(9, 48, 64)), (0.5, 2, 2))
CLIP = (120 + 60 * ECHOES / ECHOES.std()).clip(0, 255).astype(np.uint8)
RGB = np.stack([CLIP] * 3, axis=-1)


def write_video(path, codec, layout="yuv420p", frames=RGB, kind=None, prepare=lambda stream: None):
    with av.open(path, "w", format=kind) as container:
        stream = container.add_stream(codec, 25, width=64, height=48, pix_fmt=layout)
        stream.codec_context.bit_rate, stream.codec_context.qmax = 10**7, 2
        prepare(stream)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def assert_is_the_clip(scan):
    assert (scan.pixels.shape, scan.is_cine) == (CLIP.shape, True)
    assert np.abs(scan.pixels - CLIP.astype(int)).mean() < 2


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.avi", "rawvideo", "bgr24"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.mp4", "libx264", "yuv420p"),
        ("a.mov", "libx264", "yuv444p"),
        ("a.mkv", "ffv1", "gray"),
        ("a.wmv", "wmv2", "yuv420p"),
        ("a.mpg", "mpeg2video", "yuv420p"),
    ],
)
def test_a_clip_is_found_and_read_as_a_cine(tmp_path, name, codec, layout):
    path = write_video(tmp_path / name, codec, layout)
    assert [case.image for case in find_cases(tmp_path).cases] == [path]
    assert_is_the_clip(scan := read(path))
    assert scan.tissue is None


@pytest.mark.parametrize(
    ("syntax", "codec", "kind"),
    [
        (uid.MPEG4HP41, "libx264", "mp4"),
        (uid.MPEG4HP41, "libx264", "h264"),
        (uid.MPEG4HP41F, "libx264", "mpegts"),
        (uid.MPEG2MPML, "mpeg2video", "mpeg2video"),
    ],
)
def test_video_in_dicom(tmp_path, syntax, codec, kind):
    stream = write_video(tmp_path / "a", codec, kind=kind).read_bytes()
    regions = [region(0, 0, 63, 47)]
    dataset = dicom(RGB, "YBR_PARTIAL_420", syntax, SequenceOfUltrasoundRegions=regions)
    dataset.PixelData = encapsulate([stream], 3, has_bot=False)
    assert_is_the_clip(scan := read(save(dataset, tmp_path / "a.dcm")))
    assert scan.spacing[1:] == (0.3, 0.2)
    assert scan.patient

    dataset.NumberOfFrames = 20
    with pytest.raises(CaseError, match=r"truncated file: .* 9 of 20 frames"):
        read(save(dataset, tmp_path / "a.dcm"))


def test_doppler_in_a_clip_is_an_overlay(tmp_path):
    frames = RGB.copy()
    frames[4, 16:32, 16:32] = (220, 20, 10)
    tissue = read(write_video(tmp_path / "a.mp4", "libx264", frames=frames)).tissue
    assert not tissue[4, 18:30, 18:30].any()
    assert tissue[:3].all()


def test_a_clip_is_turned_and_shaped_as_players_show_it(tmp_path):
    def prepare(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    scan = read(write_video(tmp_path / "a.mp4", "libx264", prepare=prepare))
    assert np.abs(scan.pixels - np.rot90(CLIP, axes=(1, 2)).astype(int)).mean() < 2
    assert scan.proportions == pytest.approx((1, 4 / 3, 1))


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mpeg4"), ("a.mp4", "libx264")])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.8])
def test_a_cut_clip_is_an_error(tmp_path, name, codec, share):
    data = write_video(path := tmp_path / name, codec).read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(CaseError, match=r"truncated file|damaged file"):
        read(path)
