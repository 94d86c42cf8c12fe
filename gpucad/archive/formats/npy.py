"""NumPy's .npy files: (rows, cols), (slices, rows, cols), or either with a last axis of colour."""

from collections.abc import Iterator
from pathlib import Path

from numpy.lib import format as npy

from gpucad.archive.formats.streams import Payload, read_array, read_blocks
from gpucad.archive.scan_file import UNSUPPORTED, ScanFile, check_shape
from gpucad.arrays import Array
from gpucad.errors import CaseError


def open_file(path: Path) -> ScanFile:
    """Read a .npy header. Nothing is ever unpickled."""
    with path.open("rb") as file:
        is_first = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        sizes, is_fortran, dtype = read_header(file)
        payload = Payload(path, file.tell())

    has_channels = len(sizes) > 2 and sizes[-1] in (1, 3, 4)
    grid = sizes[:-1] if has_channels else sizes
    if not 2 <= len(grid) <= 4:
        raise CaseError(UNSUPPORTED, f"an array of shape {sizes} is no image or volume")
    volumes, depth, rows, cols = (1, 1, *grid)[-4:]
    check_shape((depth, rows, cols))
    shape = (volumes * depth, rows, cols)
    full = (*shape, sizes[-1]) if has_channels and sizes[-1] > 1 else shape

    def blocks() -> Iterator[Array]:
        if is_fortran:
            yield read_array(payload, sizes[::-1], dtype).T.reshape(full)
        else:
            yield from read_blocks(payload, full, dtype)

    return ScanFile(shape, blocks, is_cine=volumes > 1, volumes=volumes)
