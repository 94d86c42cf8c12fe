"""What a file's name and folders say about it: whose mask it is, and its label."""

import re
from functools import lru_cache
from typing import NamedTuple

from gpucad.archive.names import fold
from gpucad.choices import Label

_LABEL_WORDS: dict[str, Label | None] = {
    "benign": "benign",
    "malignant": "malignant",
    "normal": None,
}
# The labels that a table's cell may hold. Only the whole words count as folders' names.
LABELS: dict[str, Label | None] = {**_LABEL_WORDS, "b": "benign", "m": "malignant"}

_GAP = "[ _.-]"
_MASK = f"masks?|segs?|segmentations?|labels?|annotations?|gt|ground{_GAP}?truths?"
_IMAGE = "images?|imgs?|scans?|volumes?|data|originals?|raw|us|bus"
# Images carry these words too, as in ovarian_tumor.png, so alone they prove nothing.
_LESION = "tumou?r|lesion|roi|anno|binary|other"

# Pascal VOC's folders, and those that labelme's converter adds to them.
_VOC_MASKS = "segmentation(?:class|object)(?:png|npy|raw|aug|visualization)?"
_VOC_IMAGES = "(?:jpe?g|png)images"

_ROLE_FOLDER = re.compile(
    f"(?:(?P<before>.*){_GAP})?(?:(?P<mask>{_MASK}|{_VOC_MASKS})|{_IMAGE}|{_VOC_IMAGES})"
    f"(?:(?P<split>tr|ts|val?)|{_GAP}(?P<after>.*))?"
)
_ANY_MASK_WORD = re.compile(f"{_MASK}|{_LESION}")
_MASK_ENDING = re.compile(
    f"(.+?)(?:{_GAP}+|(?=mask))(?:(?P<sure>{_MASK})|(?P<word>{_LESION}))(?:{_GAP}*\\d+)?"
)
_MASK_INSIDE = re.compile(f"(.+?){_GAP}+(?:{_MASK})\\d*{_GAP}")
_MASK_OPENING = re.compile(f"(?:{_MASK})(?:{_GAP}+|(?=\\d)|$)(.*)")
# What 3D Slicer calls a segmentation, or one of its segments, unless the user renames it.
_UNNAMED_MASK = re.compile(r"segmentation(_\d+)?(\.seg|-.*label)")
_IMAGE_WORD = re.compile(f"^(?:{_IMAGE})(?:{_GAP}+|(?=\\d)|$)|{_GAP}+(?:{_IMAGE}|0000)$")
_LABEL_FOLDER = re.compile(f"[\\W\\d_]*({'|'.join(_LABEL_WORDS)})(?:{_GAP}?(?:cases|{_IMAGE}))?")
_LABEL_CLASS = re.compile(f"(benign|malignant)(?:{_GAP}?(?:tumou?r|lesion|mass|nodule))?")
_NO_LESION = re.compile(f"(?:^|{_GAP})(?:fov|fan|cone|sector|field|background|bg|skin|tissue)$")
# A word that a file adds to its image's name, as in 7_outline, 7m, outline_7 and m7.
_ADDED_WORD = (
    re.compile(f"(.+?){_GAP}+[^\\W\\d_]+(?:{_GAP}*\\d+)?"),
    re.compile(r"(.*\d)[^\W\d_]+"),
    re.compile(f"[^\\W\\d_]+(?:{_GAP}+|(?=\\d))(.+)"),
)


class MaskName(NamedTuple):
    """How a name reads as a mask's.

    Attributes
    ----------
    stems
        What its image may be called, likeliest first.
    sure
        Whether it is a mask even if no such image exists.
    doubt
        Why it should not be used even if that image exists; empty if it should.
    """

    stems: tuple[str, ...]
    sure: bool
    doubt: str = ""


class FolderRole(NamedTuple):
    """How a folder's path reads.

    Attributes
    ----------
    shared
        What it has in common with its partner: ``tr/`` for ``imagesTr`` and ``labelsTr``.
    masks
        The folder, itself or one above it, that is named as holding masks; else empty.
    sure
        Whether that name can mean nothing else: ``masks`` cannot, ``segmentation_study`` can.
    """

    shared: str
    masks: str
    sure: bool


def without_image_word(stem: str) -> str:
    """Drop what marks a folded stem as the image of a pair: ``img_7`` and ``7_0000`` give ``7``."""
    return _IMAGE_WORD.sub("", stem)


def mask_name(stem: str, in_mask_folder: bool) -> MaskName | None:
    """Read a folded stem as a mask's, or return None if nothing suggests one."""
    if not (in_mask_folder or _ANY_MASK_WORD.search(stem)):
        return None
    stems = [stem] if in_mask_folder else []
    sure, doubt = in_mask_folder, ""
    if ending := _MASK_ENDING.fullmatch(stem):
        stems.append(ending[1])
        sure = sure or bool(ending["sure"])
        if ending["word"] == "other":
            doubt = "a mask of another finding"
        if ending["sure"] and (twice := _MASK_ENDING.fullmatch(ending[1])):
            stems.append(twice[1])
    elif not in_mask_folder and (inside := _MASK_INSIDE.match(stem)):
        stems.append(inside[1])
        doubt = "named like a mask but with more words, so perhaps a copy or an overlay"
    if opening := _MASK_OPENING.fullmatch(stem):
        stems.append(re.sub(f"^(?:{_MASK})$", "", opening[1]))
        stems += [""] if _UNNAMED_MASK.fullmatch(stem) else []
        sure = True
    if in_mask_folder and (numbered := re.fullmatch(f"(.+){_GAP}\\d", stem)):
        stems.append(numbered[1])
    return MaskName(tuple(stems), sure, doubt) if stems else None


def unnamed_mask(stem: str, name: MaskName | None) -> MaskName:
    """Read the folded stem of a file whose pixels show that it is a mask."""
    stems = (*likely_stems(stem), *(name.stems if name else ()), "")
    doubt = "a mask of something other than a lesion" if _NO_LESION.search(stem) else ""
    return MaskName(stems, sure=True, doubt=doubt)


def likely_stems(stem: str) -> tuple[str, ...]:
    """Return what an image may be called, if a file of this folded stem is known to mark one."""
    return (stem, *(found[1] for word in _ADDED_WORD if (found := word.fullmatch(stem))))


@lru_cache(maxsize=1024)
def folder_role(folder: str) -> FolderRole:
    """Read a folder's relative path for words such as ``images`` and ``masks``."""
    parts = fold(folder).split("/")
    shared: list[str] = []
    masks, sure = "", False
    for depth, part in enumerate(parts, start=1):
        role = _ROLE_FOLDER.fullmatch(part)
        if role is None:
            shared.append(part)
            continue
        shared += [role["before"], role["split"], role["after"]]
        if role["mask"]:
            masks, sure = "/".join(parts[:depth]), not (role["before"] or role["after"])
        elif part.startswith("im") or part.endswith("gimages"):
            masks, sure = "", False
    return FolderRole("".join(f"{part}/" for part in shared if part), masks, sure)


@lru_cache(maxsize=1024)
def folder_label(folder: str) -> Label | None:
    """Return the label of the innermost folder that is named after one."""
    for part in reversed(fold(folder).split("/")):
        if named := _LABEL_FOLDER.fullmatch(part):
            return LABELS[named[1]]
    return None


def names_a_label(part: str) -> bool:
    """Whether one folded part of a path is named after a label."""
    return _LABEL_FOLDER.fullmatch(part) is not None


def class_label(name: str) -> Label | None:
    """Return the label that an annotation's class gives, if it gives one."""
    named = _LABEL_CLASS.fullmatch(name.strip().casefold())
    return LABELS[named[1]] if named else None
