"""What a file's name and folders say about it: whose mask it is, and its label."""

import os
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from gpucad.words import Label

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"),
    *(".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".npy"),
)
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")

LABELS: dict[str, Label | None] = {"benign": "benign", "malignant": "malignant", "normal": None}

_SUFFIXES = frozenset((*IMAGE_SUFFIXES, *DICOM_SUFFIXES, ".vol"))
_GAP = "[ _.-]"
_MASK = f"masks?|segs?|segmentations?|labels?|annotations?|gt|ground{_GAP}?truths?"
_IMAGE = "images?|imgs?|scans?|volumes?|data|originals?|raw|us|bus"
# Images carry these words too, as in ovarian_tumor.png, so alone they prove nothing.
_LESION = "tumou?r|lesion|roi|anno|binary|other"

_ROLE_FOLDER = re.compile(
    f"(?:(?P<before>.*){_GAP})?(?:(?P<mask>{_MASK})|{_IMAGE})"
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
_LABEL_FOLDER = re.compile(f"[\\W\\d_]*({'|'.join(LABELS)})(?:{_GAP}?(?:cases|{_IMAGE}))?")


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


def printable(name: str) -> str:
    """Return a file name as valid text, with bytes that are no UTF-8 spelled out."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def fold(name: str) -> str:
    """Return the form that a name's spellings on Windows, macOS and Linux share."""
    return unicodedata.normalize("NFC", printable(name)).casefold().replace("\\", "/")


def without_suffix(name: str) -> str:
    """Drop an image format's suffix. Other dots stay, as in the names of many DICOM files."""
    cut = len(name) - 7 if name[-7:].lower() == ".nii.gz" else name.rfind(".")
    return (
        name[:cut] if cut > 0 and name[cut - 1] != "/" and name[cut:].lower() in _SUFFIXES else name
    )


def is_named_as_scan(name: str) -> bool:
    """Whether a file was meant to be a scan, so that it is reported however damaged it is."""
    return name.lower().endswith(IMAGE_SUFFIXES + DICOM_SUFFIXES)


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
        elif part.startswith("im"):
            masks, sure = "", False
    return FolderRole("".join(f"{part}/" for part in shared if part), masks, sure)


@lru_cache(maxsize=1024)
def folder_label(folder: str) -> Label | None:
    """Return the label of the innermost folder that is named after one."""
    for part in reversed(fold(folder).split("/")):
        if named := _LABEL_FOLDER.fullmatch(part):
            return LABELS[named[1]]
    return None
