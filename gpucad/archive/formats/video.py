"""Video clips, as cines: AVI, MP4, MOV, WMV, MKV and MPEG files, and the streams inside DICOM."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from gpucad.archive.scan_file import DAMAGED, TRUNCATED, UNSUPPORTED, ScanFile, check_shape
from gpucad.archive.scans import MAX_SIDE
from gpucad.arrays import Array
from gpucad.errors import CaseError

# FFmpeg also reads playlists, which would make it open other files and addresses.
_CONTAINERS = "avi,mov,asf,matroska,mpeg,mpegts,mpegvideo,h264,hevc"
_DECODING = {"err_detect": "explode", "flags": "bitexact", "max_pixels": str(MAX_SIDE**2)}
_SAME_EVERYWHERE = Interpolation.POINT | Interpolation.ACCURATE_RND | Interpolation.BITEXACT


def open_file(path: Path) -> ScanFile:
    """Read a video file's header, and count its frames."""
    return open_video(lambda: path.open("rb"))


def open_video(source: Callable[[], BinaryIO]) -> ScanFile:
    """Describe the first video stream of the file that ``source`` opens."""
    with _opened(source) as container:
        count = _count_frames(container)
        aspect = 1 / float(container.streams.video[0].sample_aspect_ratio or 1)
    with _opened(source) as container:
        if (first := next(container.decode(video=0), None)) is None:
            raise EOFError
        turns, is_ycbcr = round(first.rotation / 90), first.format.name.startswith("yuv")
        rows, cols = (first.width, first.height) if turns % 2 else (first.height, first.width)

    def blocks() -> Iterator[Array]:
        converter = VideoReformatter()
        with _opened(source) as container:
            for frame in container.decode(video=0):
                if frame.is_corrupt:
                    raise CaseError(DAMAGED, "a frame of its video is corrupt")
                values = converter.reformat(
                    frame,
                    format="yuv444p" if is_ycbcr else "rgb24",
                    src_color_range=frame.color_range,
                    dst_color_range=ColorRange.JPEG,
                    interpolation=_SAME_EVERYWHERE,
                    threads=1,
                ).to_ndarray(channel_last=True)
                yield np.rot90(values, turns)[None]

    return ScanFile(
        (count, rows, cols),
        blocks,
        is_cine=count > 1,
        is_ycbcr=is_ycbcr,
        is_lossy=True,
        aspect=1 / aspect if turns % 2 else aspect,
    )


@contextmanager
def _opened(source: Callable[[], BinaryIO]) -> Iterator[InputContainer]:
    allowed = {"format_whitelist": _CONTAINERS}
    with (
        source() as file,
        av.open(file, "r", container_options=allowed) as container,
    ):
        if not container.streams.video:
            raise CaseError(UNSUPPORTED, "it holds no video")
        decoder = container.streams.video[0].codec_context
        check_shape((1, decoder.height or 1, decoder.width or 1))
        decoder.options, decoder.thread_count = dict(_DECODING), 1
        yield container


def _count_frames(container: InputContainer) -> int:
    """Count packets, which needs no decoding, and compare them with the header's count."""
    stream, shown, stored = container.streams.video[0], 0, 0
    for packet in container.demux(stream):
        if packet.is_corrupt:
            raise EOFError
        if packet.size:
            shown += not packet.is_discard
            # AVI numbers its frames, and stores nothing for one that repeats the last.
            stored = (packet.dts or 0) + 1 if container.format.name == "avi" else stored + 1
    if stored < stream.frames and (container.format.name != "avi" or stored < 0.95 * stream.frames):
        raise CaseError(TRUNCATED, f"it holds {stored} of {stream.frames} frames")
    return shown
