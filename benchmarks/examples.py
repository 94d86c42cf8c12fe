"""Scans with their true masks, and gpucad's outlines of them, for the accuracy benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gpucad.segmentation.parameters import Parameters

from gpucad.archive.cases import Case
from gpucad.archive.load import load_case
from gpucad.archive.scans import Scan
from gpucad.arrays import Mask
from gpucad.backend import select_backend
from gpucad.errors import CaseError
from gpucad.lesions import Box, lesion_id, whole_window
from gpucad.segmentation.outline import Prompt, outline_lesions


@dataclass(frozen=True, eq=False)
class Example:
    id: str
    scan: Scan
    mask: Mask | None = None
    box: Box | None = None


def load_examples(case: Case) -> list[Example]:
    """Return an example for each mask of a case, or one with no mask."""
    loaded = load_case(case)
    whole = whole_window(loaded.scan.pixels.shape)
    return [
        Example(lesion_id(case.id, mask.name), loaded.scan, mask.within(whole), case.box)
        for mask in loaded.masks
    ] or [Example(case.id, loaded.scan, box=case.box)]


def outlines(examples: Sequence[Example], *parameters: Parameters) -> list[Mask]:
    """Outline each example from its box, or else by a search. A miss is an empty mask."""
    prompts = [Prompt(example.scan, example.box) for example in examples]
    found = outline_lesions(prompts, select_backend("auto"), *parameters)
    shapes = (example.scan.pixels.shape for example in examples)
    return [
        np.zeros(shape, bool) if isinstance(one, CaseError) else one[0].within(whole_window(shape))
        for shape, one in zip(shapes, found, strict=True)
    ]
