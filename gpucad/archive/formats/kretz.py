"""GE Voluson's Kretz volumes, which are recognised only to say how to export them."""

from pathlib import Path
from typing import NoReturn

from gpucad.errors import CaseError

PRIVATE_VOLUME = "private 3D format"
KRETZ_ADVICE = (
    "GE Kretz data cannot be read; export it as NRRD or NIfTI from 3D Slicer with the SlicerHeart "
    "extension (if it does not load there, first save it from GE 4D View without compression)"
)


def open_file(path: Path) -> NoReturn:
    """Refuse a Kretz file."""
    raise CaseError(PRIVATE_VOLUME, KRETZ_ADVICE)
