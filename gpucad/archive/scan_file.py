"""A file as its header describes it: what every format's reader returns."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf, nan, prod
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gpucad.archive.scans import MAX_SIDE, UNKNOWN_SPACING, ProbeHint, Spacing, View
from gpucad.arrays import Array, Floats, Pixels
from gpucad.errors import CaseError

Shape: TypeAlias = tuple[int, int, int]

MAX_VOXELS = 2**32
MAX_SLICES = 2**17

MM_PER_UNIT = {"m": 1e3, "cm": 10.0, "mm": 1.0} | dict.fromkeys(
    ("um", "µm", "\\u00B5m", "micron", "microns"), 1e-3
)

TRUNCATED = "truncated file"
DAMAGED = "damaged file"
UNSUPPORTED = "unsupported file"
TOO_LARGE = "scan too large"


@dataclass(frozen=True, eq=False)
class ScanFile:
    """A header's facts, and the means to decode the values. See `Scan` for the shared fields.

    Attributes
    ----------
    shape
        (slices, rows, cols). Making a `ScanFile` checks it against the limits.
    blocks
        Decodes runs of slices, in order. A block is (slices, rows, cols), or has a last axis of
        channels: grey and alpha, RGB, or RGBA. A block may be overwritten by the next one.
    bits
        The depth that the header declares.
    palette
        (entries, 3 or 4) colours, if the values are indices.
    is_ycbcr
        Whether the channels are Y, Cb and Cr.
    regions
        Where the header says that tissue is shown.
    is_lossy
        Whether compression has changed the values.
    data_files
        The files that hold the values, besides the one that was opened.
    """

    shape: Shape
    blocks: Callable[[], Iterator[Array]]
    spacing: Spacing = UNKNOWN_SPACING
    affine: Floats | None = None
    is_cine: bool = False
    volumes: int = 1
    bits: int | None = None
    palette: Pixels | None = None
    is_ycbcr: bool = False
    is_lossy: bool = False
    regions: tuple[View, ...] = ()
    patient: str | None = None
    data_files: tuple[Path, ...] = ()
    aspect: float = 1.0
    probe: ProbeHint = None
    modality: str | None = None

    def __post_init__(self) -> None:
        check_shape(self.shape)

    def values(self, blocks: Iterable[Array] | None = None) -> Array:
        """Join the checked blocks into one array."""
        whole, filled = None, 0
        for block in blocks or self.checked_blocks():
            if len(block) == self.shape[0]:
                whole = block
                continue
            if whole is None:
                whole = np.empty((self.shape[0], *block.shape[1:]), block.dtype)
            np.copyto(whole[filled : filled + len(block)], block, casting="safe")
            filled += len(block)
        return whole

    def checked_blocks(self) -> Iterator[Array]:
        """Yield the blocks, and raise unless they add up to the header's shape."""
        slices = 0
        for block in self.blocks():
            slices += len(block)
            if block.shape[1:3] != self.shape[1:] or slices > self.shape[0]:
                raise CaseError(DAMAGED, "its pixels are not the size that its header states")
            yield block
        if slices < self.shape[0]:
            raise CaseError(TRUNCATED, f"it holds {slices} of {self.shape[0]} slices")


def check_shape(shape: Sequence[int]) -> None:
    """Refuse a (slices, rows, cols) that is empty or past a limit."""
    size = " × ".join(map(str, shape))
    if min(shape) < 1:
        raise CaseError(DAMAGED, f"its header states a size of {size}")
    if max(shape[1:]) > MAX_SIDE or shape[0] > MAX_SLICES or prod(shape) > MAX_VOXELS:
        raise CaseError(
            TOO_LARGE,
            f"{size} is past the limit of {MAX_SIDE} pixels a side, {MAX_SLICES:,} slices "
            f"or {MAX_VOXELS:,} voxels",
        )


def spacing_of(z: float, y: float, x: float) -> Spacing:
    """Round steps in mm to what every container can hold. One that is no length is unknown."""
    z, y, x = (float(f"{np.float32(s):.7g}") if 1e-9 < s < 1e9 else nan for s in (z, y, x))
    return z, y, x


def affine_of(steps: Array, origin: Array) -> Floats | None:
    """Build an affine from the step along columns, rows and perhaps slices, one a row.

    Returns None if the steps span no volume, as in a header that was left zeroed.
    """
    steps, origin = np.asarray(steps, float), np.asarray(origin, float)
    if not all(np.abs(part).max() < 1e9 for part in (steps, origin)):
        return None
    affine = np.eye(4)
    affine[:3, :3] = 0
    affine[: steps.shape[1], : len(steps)] = steps.T
    affine[: len(origin), 3] = origin
    if len(steps) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or inf)
    return affine if abs(np.linalg.det(affine)) > 1e-18 else None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into a `CaseError` that names the file.

    A library's own text is dropped, since it may quote a header that names the patient.
    """
    try:
        yield
    except CaseError as error:
        raise CaseError(error.cause, f"{path.name}: {error.detail}") from None
    except FileNotFoundError as error:
        is_data = error.filename is not None and Path(error.filename) != path
        detail = f"a data file of {path.name}" if is_data else str(path)
        raise CaseError("file not found", detail) from None
    except MemoryError:
        raise CaseError("out of memory", f"reading {path.name}") from None
    except Exception as error:
        if isinstance(error, OSError) and error.filename and error.strerror:
            raise CaseError("unreadable file", f"{path.name}: {error.strerror}") from None
        if isinstance(error, EOFError) or re.search("(?i)truncated|not enough", str(error)):
            raise CaseError(TRUNCATED, f"{path.name}: it ends early") from None
        detail = f"{path.name}: it is corrupt or cut short ({type(error).__name__})"
        raise CaseError(DAMAGED, detail) from None
