"""Finding the masks that nothing in their names gives away, while opening few files.

Files whose paths differ only in their numbers are a family. A large family whose samples are all
scans is taken for scans; should a mask hide in one, loading it makes an error row.
"""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from heapq import nsmallest
from math import prod
from pathlib import Path

from gpucad.archive.formats import open_file
from gpucad.archive.mask_or_scan import looks_like_mask
from gpucad.archive.scan_file import Stored, reading
from gpucad.errors import CaseError

_SAMPLES = 16
_NUMBERS = re.compile(r"[0-9a-f-]{8,}|\d+")
_PACKED = (".png", ".jpg", ".jpeg")
_LARGEST_PACKED_MASK = 1 << 17
# Speckle does not compress below a few tenths of a byte a pixel, but for JPEG of dark screens.
_MOST_BYTES_A_PIXEL = 0.08
_HEADER_BYTES = 2048
_MOST_VOXELS = 1 << 29


def unnamed_masks(root: Path, paths: Iterable[str]) -> set[str]:
    """Return those of an archive's files, given by relative path, that hold masks."""
    families = defaultdict(list)
    for path in paths:
        families[_NUMBERS.sub("", path)].append(path)
    masks = set[str]()
    for family in families.values():
        sample = nsmallest(_SAMPLES, family, key=lambda path: zlib.crc32(os.fsencode(path)))
        verdicts = {path: _is_mask(root / path) for path in sample}
        if not any(verdicts.values()):
            continue
        if False in verdicts.values():
            masks.update(path for path in family if verdicts.get(path) or _is_mask(root / path))
        else:
            masks.update(path for path in family if path in verdicts or _open_plain(root / path))
    return masks


def _is_mask(path: Path) -> bool | None:
    """None for a blank file, which is whatever the rest of its family is."""
    if stored := _open_plain(path):
        with suppress(CaseError), reading(path):
            values = stored.values()
            if stored.palette is not None:
                values = stored.palette[:, :3].take(values, axis=0, mode="clip")
            return looks_like_mask(values) or (False if values.any() else None)
    return False


def _open_plain(path: Path) -> Stored | None:
    """Return a file's header if its size or a few of its bytes allow that it is a mask."""
    with suppress(CaseError), reading(path):
        size, is_packed = path.stat().st_size, path.name.lower().endswith(_PACKED)
        if is_packed and size > _LARGEST_PACKED_MASK:
            return None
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
