"""What goes into the pipeline and what comes out, and the rule that picks a region."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import nan, prod
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from gpucad.arrays import Array, Floats, Integers, is_on_device, span, to_host
from gpucad.choices import Recipe, Region
from gpucad.errors import CaseError

# Ranges of slices, rows and columns, each with its start and stop.
Window: TypeAlias = tuple[slice, ...]

_BOX_BYTES = 6 * 4


class Box(NamedTuple):
    """Half-open pixel ranges. Without ``z0`` and ``z1`` it spans every slice."""

    x0: int
    y0: int
    x1: int
    y1: int
    z0: int | None = None
    z1: int | None = None

    @classmethod
    def of(cls, window: Window) -> "Box":
        """Return the box of a window."""
        z, y, x = window
        return cls(x.start, y.start, x.stop, y.stop, z.start, z.stop)

    @property
    def window(self) -> Window:
        """The index of the box in a scan's pixels."""
        return slice(self.z0, self.z1), slice(self.y0, self.y1), slice(self.x0, self.x1)


@dataclass(frozen=True, eq=False)
class Lesion:
    """A region of a scan. Its memory follows its own size, and not the scan's.

    Attributes
    ----------
    box
        Where the mask lies in the scan. It has all six edges, and need not be tight.
    mask
        Boolean and shaped like the box, on the host or the device. None is the scanned field,
        which the backend finds itself.
    number
        From 1 within its case. A search ranks its lesions, the most confident first.
    confidence
        How lesion-like a search found it; NaN if it was not searched for.
    name
        Its label, if it is one of several in a label map. Each of those is a case of its own.
    review
        Why a person must look at it, if one must.
    """

    box: Box
    mask: Array | None
    number: int = 1
    confidence: float = nan
    name: str = ""
    review: str = ""

    @classmethod
    def around(cls, mask: Array, **described: Any) -> Self:
        """Crop a mask that is shaped like its scan."""
        whole = cls(Box.of(whole_window(mask.shape)), mask, **described)
        # On a device, finding the bounds costs more than the kernels spend on empty tiles.
        return whole if is_on_device(mask) else whole.tight()

    @property
    def corner(self) -> tuple[int, int, int]:
        """The slice, row and column of the scan at which the mask begins."""
        return self.box.z0 or 0, self.box.y0, self.box.x0

    @property
    def is_empty(self) -> bool:
        """Whether it has a mask that marks nothing."""
        return self.mask is not None and not self.mask.any()

    def tight(self) -> Self:
        """Return it cropped to what its mask marks, and on the host."""
        assert self.mask is not None
        mask = to_host(self.mask)
        slices = span(mask.any(axis=(1, 2)))
        footprint = mask[slices].any(axis=0)
        inner = slices, span(footprint.any(axis=1)), span(footprint.any(axis=0))
        cropped = mask if inner == whole_window(mask.shape) else mask[inner].copy()
        return replace(self, box=Box.of(_moved(inner, self.corner)), mask=cropped)

    def cropped(self, inner: Window) -> Self:
        """Return the part of it within a window of its mask, without copying that."""
        assert self.mask is not None
        return replace(self, box=Box.of(_moved(inner, self.corner)), mask=self.mask[inner])

    def within(self, window: Window) -> Array:
        """Return its mask over any window of the scan. Do not write to it: it may be no copy."""
        assert self.mask is not None
        if window == self.box.window:
            return self.mask
        shape = [side.stop - side.start for side in window]
        mask = np.zeros_like(self.mask, shape=shape, order="C")
        shared = tuple(
            slice(max(ours.start, theirs.start), min(ours.stop, theirs.stop))
            for ours, theirs in zip(self.box.window, window, strict=True)
        )
        if all(side.start < side.stop for side in shared):
            source = self.mask[_moved(shared, [-edge for edge in self.corner])]
            mask[_moved(shared, [-side.start for side in window])] = source
        return mask

    def packed(self) -> bytes:
        """Return its box and mask in few bytes, which `Result.lesion` reads."""
        tight = self.tight()
        assert tight.mask is not None
        bits = zlib.compress(np.packbits(tight.mask).tobytes(), 1)
        return np.array(tight.box, "<i4").tobytes() + bits


@dataclass(frozen=True)
class Plan:
    """What to do with each scan. Commands differ only in their plans.

    Attributes
    ----------
    groups
        The names of the feature groups to measure, in the order of their columns.
    axis
        The axis of a volume's (slices, rows, cols) to slice along.
    masks, pictures, sizes
        Whether results hold each lesion's mask, its picture, and its bounds and sizes.
    substantial
        Whether only each lesion's substantial cross-sections are measured.
    """

    region: Region
    groups: tuple[str, ...] = ()
    axis: int = 0
    masks: bool = False
    pictures: bool = False
    sizes: bool = True
    substantial: bool = False


@dataclass(eq=False)
class Result:
    """All that is known of one lesion. A scan that yields none has one result that says why.

    Attributes
    ----------
    name, review
        As in `Lesion`.
    number
        As in `Lesion`; None if there is no lesion, or the whole field was measured.
    status, cause, detail
        ``ok``, ``error`` or ``no-lesion``, and for the last two a `CaseError`'s words.
    facts
        Values for the tables' columns of the same names. What is unknown is left out.
    slices, pixels, values
        Each sample's slice, its counted pixels, and its row of the plan's features.
    mask
        The packed region that was measured, if the plan keeps masks: see `lesion`.
    picture
        What a report shows, if the plan keeps pictures.
    error
        The fault itself, in the process that met it. A journal keeps only its words.
    """

    name: str = ""
    number: int | None = None
    status: str = "ok"
    cause: str = ""
    detail: str = ""
    review: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    slices: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    pixels: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))
    mask: bytes = b""
    picture: bytes = b""
    error: CaseError | None = None

    @property
    def message(self) -> str:
        """The line that a table shows."""
        return f"{self.cause}: {self.detail}" if self.detail else self.cause or self.review

    def fail(self, error: CaseError) -> Self:
        """Take an error's status and words, as printable lines."""
        self.status, self.error = error.status, error
        self.cause, self.detail, self.review = (
            " ".join(text.split()).encode(errors="replace").decode()
            for text in (error.cause, error.detail, str(error) if error.review else self.review)
        )
        return self

    def raise_fault(self) -> None:
        """Raise the error of a result that is not ``ok``."""
        if self.error is not None:
            raise self.error

    def lesion(self) -> Lesion:
        """Unpack the mask. It is tight, and in the coordinates of the stored scan."""
        box = Box(*np.frombuffer(self.mask, "<i4", 6).tolist())
        shape = [side.stop - side.start for side in box.window]
        bits = np.frombuffer(zlib.decompress(self.mask[_BOX_BYTES:]), np.uint8)
        mask = np.unpackbits(bits, count=prod(shape)).view(bool).reshape(shape)
        confidence = self.facts.get("confidence", nan)
        return Lesion(box, mask, self.number or 1, confidence, self.name, self.review)


def default_region(has_mask: bool, has_box: bool, recipe: Recipe) -> Region:
    """Return the most exact region that a case's prompts allow."""
    if has_mask or has_box:
        return "mask" if has_mask else "box"
    return "field" if recipe == "ovarian" else "auto"


def lesion_id(case_id: str, name: str) -> str:
    """Return the id of one of a scan's several marked lesions: ``x#2``."""
    return f"{case_id}#{name}" if name else case_id


def scan_id(case_id: str) -> str:
    """Undo `lesion_id`. A label is a number, a layer's number and a number, or a colour."""
    return re.sub(r"(#(\d+\.)?(\d+|[\da-f]{6}))+$", "", case_id)


def whole_window(shape: tuple[int, ...]) -> Window:
    """Return the window of a whole array."""
    return tuple(slice(0, size) for size in shape)


def _moved(window: Window, steps: Sequence[int]) -> Window:
    sides = zip(window, steps, strict=True)
    return tuple(slice(side.start + step, side.stop + step) for side, step in sides)
