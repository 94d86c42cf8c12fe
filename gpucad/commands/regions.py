"""Choosing a run's one kind of region.

A mix is refused: cases that someone outlined differ from those that nobody did, and an SVM would
learn that.
"""

from collections import Counter
from collections.abc import Sequence

from gpucad.archive.cases import Case
from gpucad.choices import COMPUTED, Recipe, Region
from gpucad.commands.summary import counted, listing
from gpucad.errors import InputError
from gpucad.lesions import default_region

_DRAWN, _BOX, _NOTHING = "with a mask", "with only a box", "with no mask or box"
_SEGMENTED: dict[str, Region] = {f"segmented with region {name}": name for name in COMPUTED}


def region_for_recipe(cases: Sequence[Case], recipe: Recipe, asked: Region | None) -> Region:
    """Return the region asked for, else the most exact one that the cases all have."""
    kinds = Counter(map(_kind, _sound(cases)))
    segmented = [region for kind, region in _SEGMENTED.items() if kind in kinds]
    if asked == "mask" and segmented:
        # Masks that gpucad computed keep their origin, for the model to remember.
        if _DRAWN in kinds or len(segmented) > 1:
            raise InputError(f"the masks differ in origin ({listing(kinds)}): use --region box")
        return segmented[0]
    if asked:
        return asked
    prompted = {
        kind: default_region(kind == _DRAWN, kind == _BOX, recipe)
        for kind in (_DRAWN, _BOX, _NOTHING)
    }
    return _only(prompted | _SEGMENTED, kinds)


def region_for_model(cases: Sequence[Case], trained: Region, asked: Region | None) -> Region:
    """Return a region of the kind that a model was trained on.

    A model of computed contours takes a drawn mask as a box, and searches where it has neither.
    Asked to, it measures the drawn outline itself.
    """
    allowed = (*COMPUTED, "mask") if trained in COMPUTED else (trained,)
    if asked and asked not in allowed:
        raise InputError(
            f"the model was trained with region {trained} and cannot score region {asked}: "
            "leave --region out, or train a model with it"
        )
    origins = {case.region for case in _sound(cases)}
    if asked == "mask" and trained in COMPUTED and len(origins) == 1:
        # Masks that gpucad computed are measured as they are in any case.
        return origins.pop() or asked
    if asked or trained not in COMPUTED:
        return asked or trained
    regions: dict[str, Region] = {_DRAWN: "box", _BOX: "box", _NOTHING: "auto", **_SEGMENTED}
    return _only(regions, Counter(map(_kind, _sound(cases))), "box or auto")


def region_for_segmenting(cases: Sequence[Case], asked: Region | None) -> Region:
    """Return box or auto. A mask is only the reference for Dice, unless box is asked for."""
    if asked and asked not in COMPUTED:
        raise InputError(f"segmenting needs region box or auto, not {asked!r}")
    kinds = Counter("with a box" if case.box else "with none" for case in _sound(cases))
    return asked or _only({"with a box": "box", "with none": "auto"}, kinds, "box or auto")


def unused_prompts(cases: Sequence[Case], region: Region, scores_masks: bool) -> list[str]:
    """Say which of the user's masks and boxes a region leaves unused, and how to use them.

    Parameters
    ----------
    scores_masks
        Whether the command could measure drawn masks. If not, they are its reference for Dice.
    """
    drawn = [case for case in cases if case.mask and not case.region and scores_masks]
    boxes = sum(case.box is not None for case in cases)
    bounded = sum(case.box is None for case in drawn) if region == "box" else 0
    notes = []
    if region != "mask" and (unused := len(drawn) - bounded):
        notes.append(f"Region {region} leaves {counted(unused, 'mask')} unused")
    if bounded:
        notes.append(f"Region box takes only the bounds of {counted(bounded, 'mask')}")
    notes = [f"{note}: --region mask measures drawn outlines" for note in notes]
    if region != "box" and boxes:
        cases_with = counted(boxes, "case")
        notes.append(f"Region {region} leaves the box of {cases_with} unused: see --region box")
    return notes


def _sound(cases: Sequence[Case]) -> Sequence[Case]:
    """A case with a fault is an error row in any region, so it has no say."""
    return [case for case in cases if not case.fault] or cases


def _kind(case: Case) -> str:
    if case.region in COMPUTED:
        return f"segmented with region {case.region}"
    return _DRAWN if case.mask else _BOX if case.box else _NOTHING


def _only(
    regions: dict[str, Region], kinds: Counter[str], choices: str = "mask, box, auto or field"
) -> Region:
    chosen = {regions[kind] for kind in kinds}
    if len(chosen) > 1:
        raise InputError(
            f"the cases do not share one kind of region ({listing(kinds)}): "
            f"choose with --region {choices}"
        )
    return chosen.pop()
