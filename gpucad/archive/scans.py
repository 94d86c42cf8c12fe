"""A scan in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isnan, nan
from typing import Literal, NamedTuple, TypeAlias

from gpucad.arrays import Array, Floats, Mask
from gpucad.errors import CaseError

Spacing: TypeAlias = tuple[float, float, float]
ProbeHint: TypeAlias = Literal["top", "bottom"] | None

UNKNOWN_SPACING: Spacing = (nan, nan, nan)
MAX_SIDE = 8192

# Converters and frame grabbers label ultrasound "other" or "secondary capture", so only the codes
# of other ways of imaging are refused.
_OTHER_MODALITIES = {
    "BMD": "bone densitometry",
    "CR": "radiography",
    "CT": "computed tomography",
    "DX": "radiography",
    "ES": "endoscopy",
    "GM": "microscopy",
    "IO": "radiography",
    "IVOCT": "optical coherence tomography",
    "MG": "mammography",
    "MR": "magnetic resonance",
    "NM": "nuclear medicine",
    "OCT": "optical coherence tomography",
    "OP": "photography",
    "OPT": "optical coherence tomography",
    "PT": "positron emission tomography",
    "PX": "radiography",
    "RF": "fluoroscopy",
    "RG": "radiography",
    "RTDOSE": "a radiotherapy dose",
    "RTIMAGE": "radiography",
    "SM": "microscopy",
    "XA": "angiography",
    "XC": "photography",
}


class View(NamedTuple):
    """A rectangle of every slice that shows one ultrasound picture, and its spacing in mm."""

    rows: slice
    cols: slice
    spacing: Spacing = UNKNOWN_SPACING


class _OnFirstUse:
    """A field that holds a mask, or a function that builds it when it is first asked for."""

    def __get__(self, scan: "Scan | None", owner: type) -> Mask | None:
        if scan is None:
            return None
        if callable(tissue := vars(scan)["tissue"]):
            tissue = vars(scan)["tissue"] = tissue()
        return tissue

    def __set__(self, scan: "Scan", tissue: Mask | Callable[[], Mask] | None) -> None:
        vars(scan)["tissue"] = tissue


@dataclass(frozen=True, eq=False)
class Scan:
    """Grey pixels, and what the file says about them.

    Attributes
    ----------
    pixels
        uint8, shaped (slices, rows, cols). An image is one slice.
    spacing
        (z, y, x) in mm, NaN where unknown.
    is_cine
        Whether the slices are frames in time.
    grey_mapping
        How the stored values became 8 bits.
    tissue
        Where texture may be measured: inside the file's tissue region and under no colour
        overlay. It broadcasts to the pixels' shape. None means everywhere. A reader leaves
        overlays packed until this is used, so a cine that waits its turn is half the size.
    overlay_share
        The share of scanned pixels that a colour overlay hides.
    affine
        4×4, from (col, row, slice, 1) to LPS millimetres. None if the file has no geometry.
    patient
        A pseudonym of the patient that the header names, if it names one.
    volumes
        How many volumes of a 4D file follow each other along the slices.
    has_placeholder_spacing
        Whether the header states exactly 1 mm along every axis. Writers put that where they know
        no spacing, and no tumour scan is so coarse, so ``spacing`` is then unknown.
    aspect
        A pixel's height over its width, where the header gives that and no spacing.
    regions
        The views that the header of an image or a cine marks. They may differ in zoom, and
        ``spacing`` is the largest one's.
    probe
        The edge of an image or a cine at which its header puts the probe, if it says.
    modality
        DICOM's code, such as ``US``; empty if it has none. None for other formats.
    """

    pixels: Array
    spacing: Spacing = UNKNOWN_SPACING
    is_cine: bool = False
    grey_mapping: str = "8-bit"
    tissue: _OnFirstUse = _OnFirstUse()
    overlay_share: float = 0.0
    affine: Floats | None = None
    patient: str | None = None
    volumes: int = 1
    has_placeholder_spacing: bool = False
    aspect: float = 1.0
    regions: tuple[View, ...] = ()
    probe: ProbeHint = None
    modality: str | None = None

    @property
    def is_volume(self) -> bool:
        """Whether its slices make one volume: it is no image, cine or 4D series."""
        return len(self.pixels) > 1 and not self.is_cine and self.volumes == 1

    @property
    def proportions(self) -> Spacing:
        """A voxel's (z, y, x), in units of the finer step within a slice. An unknown step is 1."""
        z, y, x = self.spacing
        if isnan(y) or isnan(x):
            z, y, x = nan, self.aspect, 1.0
        unit = min(y, x)
        return 1.0 if isnan(z) else z / unit, y / unit, x / unit


def check_ultrasound(scan: Scan) -> None:
    """Refuse a scan whose header says that it is another kind of image."""
    if kind := _OTHER_MODALITIES.get(scan.modality or ""):
        raise CaseError("not ultrasound", f"its modality is {scan.modality} ({kind})")
