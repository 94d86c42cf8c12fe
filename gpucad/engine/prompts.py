"""Loading a case with only the prompts that its run's region may use."""

from dataclasses import replace

from gpucad.archive.cases import Case, LoadedCase
from gpucad.archive.load import load_case
from gpucad.engine.settings import Settings
from gpucad.words import Region


def region_of(case: Case, settings: Settings) -> Region:
    """Return how a case's region is found. A mask that `segment` wrote for it is used as it is."""
    return "mask" if case.mask and case.region == settings.region else settings.region


def load_prompted(case: Case, settings: Settings) -> list[LoadedCase]:
    """Load a case's lesions. Region ``box`` gets the mask only where there is no box."""
    region = region_of(case, settings)
    if region != "box" and case.box:
        case = replace(case, box=None)
    with_mask = region == "mask" or (region == "box" and case.box is None)
    return load_case(case, settings.axis, with_mask)
