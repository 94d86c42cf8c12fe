"""Pictures of lesions, cropped so that text burned into a frame's margins stays out."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite

import numpy as np
from PIL import Image, ImageFilter

from gpucad.archive.axes import Turn
from gpucad.archive.cases import Case, LoadedCase
from gpucad.archive.scans import Scan
from gpucad.arrays import Array, Mask, Pixels
from gpucad.errors import CaseError
from gpucad.lesions import Plan, lesion_id, whole_window
from gpucad.spans import span
from gpucad.words import BackendName, Region

_SIDE = 320
_MARGIN = 0.15  # of the lesion's size, a side
_WIDEST_MARGIN = 0.05  # of the frame's size, or a large lesion's crop would reach the header
_CONTOUR = (255, 200, 0)
_CHANGED = "changed since it was measured"


@dataclass(frozen=True)
class Thumbnail:
    """A ``data:`` address or, if that is empty, why there is no picture."""

    source: str = ""
    absence: str = ""


@dataclass(frozen=True, eq=False)
class Thumbnails:
    """Draws the cases that a report shows, by reading and outlining them again."""

    cases: Sequence[Case]
    region: Region
    axis: int = 0
    backend: BackendName = "auto"
    loaded: LoadedCase | None = None

    @cached_property
    def _by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.cases}

    def draw(self, case_id: str, slice_number: int) -> Thumbnail:
        """Draw one slice of a case, with the contour of the region that was measured."""
        try:
            scan, mask = self._outline(case_id)
            if slice_number >= len(mask) or not mask[slice_number].any():
                raise CaseError(_CHANGED)
        except CaseError as error:
            return Thumbnail(absence=f"No picture: {error.cause}")
        _, height, width = scan.spacing
        aspect = height / width if isfinite(height) and isfinite(width) else 1.0
        pixels, inside = scan.pixels[slice_number], mask[slice_number]
        if scan.tissue is not None:
            pixels = pixels * (inside | np.broadcast_to(scan.tissue, mask.shape)[slice_number])
        picture = lesion_picture(pixels, inside, aspect)
        encoded = io.BytesIO()
        picture.save(encoded, "JPEG", quality=85, subsampling=0)
        return Thumbnail(f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}")

    def _outline(self, case_id: str) -> tuple[Scan, Mask]:
        """Load a lesion's scan, and find the region that was measured."""
        from gpucad.backend import select_backend
        from gpucad.pipeline import analyse, read_cases, with_spacing

        # A lesion of a label map is named {id}#{label}, and either part may hold a # of its own.
        stems = [case_id[:at] for at, mark in enumerate(f"{case_id}#") if mark == "#"]
        case = next((self._by_id[stem] for stem in reversed(stems) if stem in self._by_id), None)
        if case is None:
            raise CaseError("not among the cases")
        plan = Plan(self.region, axis=self.axis, masks=True, sizes=False)
        loaded = self.loaded or read_cases([case], plan)[0]
        if isinstance(loaded, CaseError):
            raise loaded
        (results,) = analyse([loaded], plan, select_backend(self.backend))
        result = next((one for one in results if lesion_id(case.id, one.name) == case_id), None)
        if result is None or not result.mask:
            raise (result and result.error) or CaseError(_CHANGED)
        turn = Turn.of(loaded.scan, result.facts["probe"], self.axis)
        scan = turn.scan(with_spacing(loaded))
        return scan, turn.lesion(result.lesion()).within(whole_window(scan.pixels.shape))


def why_no_pictures(thumbnails: Thumbnails | None) -> str:
    """Say why a report has no pictures; "" if it has."""
    if thumbnails is None:
        return (
            "There are no pictures, because the input was a features table, which holds no images."
        )
    if thumbnails.region == "field":
        return (
            "There are no pictures, because the whole field was measured: there is no lesion to "
            "crop to, and a whole frame can show the patient's name."
        )
    return ""


def lesion_picture(pixels: Pixels, mask: Mask, aspect: float = 1.0) -> Image.Image:
    """Crop a slice to its lesion and draw the contour.

    Parameters
    ----------
    aspect
        A pixel's height over its width.
    """
    window = _crop(mask.any(axis=1)), _crop(mask.any(axis=0))
    size = np.array(mask[window].shape) * (aspect, 1)
    height, width = np.maximum(np.rint(_SIDE * size / size.max()), 1).astype(int).tolist()
    grey = Image.fromarray(pixels[window]).resize((width, height), Image.Resampling.BICUBIC)
    smooth = Image.fromarray(mask[window].astype(np.uint8) * np.uint8(255)).resize(
        (width, height), Image.Resampling.BILINEAR
    )
    inside = np.asarray(smooth) >= 128
    grown = np.asarray(smooth.filter(ImageFilter.MaxFilter(5))) >= 128
    colour = np.array(grey.convert("RGB"))
    colour[grown & ~inside] = _CONTOUR  # outside the lesion, so that it hides none of it
    return Image.fromarray(colour)


def _crop(covered: Array) -> slice:
    tight = span(covered)
    margin = min(_MARGIN * (tight.stop - tight.start), _WIDEST_MARGIN * len(covered))
    return span(covered, max(round(margin), 2))
