"""Finding the masks that nothing in their names gives away, while opening few files.

Files whose paths differ only in their numbers are a family. A large family whose samples are all
scans is taken for scans; should a mask hide in one, loading it makes an error row.
"""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import cache, partial
from heapq import nsmallest
from math import prod
from pathlib import Path

from gpucad.archive.formats import open_file
from gpucad.archive.mask_or_scan import looks_like_mask
from gpucad.archive.scan_file import ScanFile, reading
from gpucad.errors import CaseError
from gpucad.forking import ChildLostError, in_child

_SAMPLES = 16
_NUMBERS = re.compile(r"[0-9a-f-]{8,}|\d+")
_PACKED = (".png", ".jpg", ".jpeg")
_LARGEST_PACKED_MASK = 1 << 17
# Speckle does not compress below a few tenths of a byte a pixel, but for JPEG of dark screens.
_MOST_BYTES_A_PIXEL = 0.08
_HEADER_BYTES = 2048
_MOST_VOXELS = 1 << 29
_SECONDS_A_FILE = 20


def unnamed_masks(root: Path, doubtful: Iterable[str], scans: Iterable[str]) -> set[str]:
    """Return those of an archive's files, given by relative path, that hold masks.

    Parameters
    ----------
    scans
        Files that are known to be scans.
    """
    families = defaultdict(list)
    for path in doubtful:
        families[_NUMBERS.sub("", path)].append(path)
    if not families:
        return set()
    samples = {name: _sample(family) for name, family in families.items()}
    sampled = [path for sample in samples.values() for path in sample]
    size = cache(partial(_size, root))
    # A PNG or JPEG mask is far smaller than the archive's scans, so most need not be opened.
    largest = min(max(map(size, [*sampled, *_sample(scans)])) / 2, _LARGEST_PACKED_MASK)

    def ask(question: Callable[[Path], bool | None], paths: list[str]) -> dict[str, bool | None]:
        small = [one for one in paths if not one.lower().endswith(_PACKED) or size(one) < largest]
        return dict.fromkeys(paths, False) | _ask_child(question, root, small)

    verdicts = ask(_is_mask, sampled)
    mixed: list[str] = []
    alike: list[str] = []
    for name, family in families.items():
        seen = {verdicts[path] for path in samples[name]}
        if True in seen:
            (mixed if False in seen else alike).extend(family)
    verdicts = ask(_is_mask, mixed) | ask(lambda path: _open_plain(path) is not None, alike)
    return {path for path, is_mask in verdicts.items() if is_mask}


def _sample(paths: Iterable[str]) -> list[str]:
    return nsmallest(_SAMPLES, paths, key=lambda path: zlib.crc32(os.fsencode(path)))


def _size(root: Path, path: str) -> int:
    with suppress(OSError):
        return os.stat(f"{root}/{path}").st_size  # noqa: PTH116
    return 0


def _ask_child(
    question: Callable[[Path], bool | None], root: Path, paths: list[str]
) -> dict[str, bool | None]:
    """A file that crashes or hangs its decoder passes for a scan, to become an error row."""
    answers: dict[str, bool | None] = {}
    while left := paths[len(answers) :]:
        asked = (question(root / path) for path in left)
        with closing(in_child(asked, _SECONDS_A_FILE)) as child:
            for path in left:
                try:
                    answers[path] = next(child)
                except ChildLostError:
                    answers[path] = False
                    break
    return answers


def _is_mask(path: Path) -> bool | None:
    """None for a blank file, which is whatever the rest of its family is."""
    if stored := _open_plain(path):
        with suppress(CaseError), reading(path):
            values = stored.values()
            if stored.palette is not None:
                values = stored.palette[:, :3].take(values, axis=0, mode="clip")
            return looks_like_mask(values) or (False if values.any() else None)
    return False


def _open_plain(path: Path) -> ScanFile | None:
    """Return a file's header if its size or a few of its bytes allow that it is a mask."""
    with suppress(CaseError), reading(path):
        is_packed = path.name.lower().endswith(_PACKED)
        stored = open_file(path)
        data = stored.data_files[0] if stored.data_files else path
        size, voxels = data.stat().st_size, prod(stored.shape)
        is_small = size < min(_HEADER_BYTES + _MOST_BYTES_A_PIXEL * voxels, 0.7 * voxels + 1024)
        if voxels <= _MOST_VOXELS and (is_small or (not is_packed and _has_few_bytes(data, size))):
            return stored
    return None


def _has_few_bytes(path: Path, size: int) -> bool:
    """Whether stretches from the middle of an uncompressed file hold only a few values."""
    with path.open("rb", buffering=0) as file:
        stretches = (os.pread(file.fileno(), 512, size * tenth // 10) for tenth in range(4, 8))
        return len(set(b"".join(stretches))) <= 24
