"""Finding the cases in a file, a folder or a manifest. Every command does it this way."""

import glob
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from gpucad.archive.cases import Case
from gpucad.archive.formats import recognise, skip_reason, sniff
from gpucad.archive.names import (
    DICOM_SUFFIXES,
    IMAGE_SUFFIXES,
    folder_label,
    printable,
    without_suffix,
)
from gpucad.archive.pairing import pair_masks
from gpucad.archive.series import group_dicom
from gpucad.archive.walk import walk
from gpucad.errors import InputError
from gpucad.tables.sheets import SHEET_SUFFIXES

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Found:
    """An input's cases, why each other path in it is none, and what else the user should know."""

    cases: list[Case]
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def find_cases(source: "Path | pd.DataFrame", reserved: Collection[str] = ()) -> Found:
    """List the cases, in an order and with ids that depend only on the files' names.

    Parameters
    ----------
    reserved
        Column names that a manifest's own columns must not take in the outputs.

    Raises
    ------
    InputError
        If there is no case, or the manifest has a fault.
    """
    if isinstance(source, Path) and not source.exists():
        raise InputError(f"{source} does not exist")
    if isinstance(source, Path) and source.is_dir():
        found = _in_folder(source.resolve())
    elif not isinstance(source, Path) or source.suffix.lower() in SHEET_SUFFIXES:
        from gpucad.archive.manifest import read_manifest

        found = Found(read_manifest(source, reserved))
    else:
        found = _in_file(source.parent.resolve() / source.name)
    if not found.cases:
        reasons = Counter(found.skipped.values()).most_common(3)
        why = "; ".join(f"{count:,} skipped: {reason}" for reason, count in reasons)
        raise InputError(f"no case found in {source_name(source)}" + (f" ({why})" if why else ""))
    return found


def source_name(source: "Path | pd.DataFrame") -> str:
    """Return what messages call an input."""
    return str(source) if isinstance(source, Path) else "the DataFrame"


def _in_folder(root: Path) -> Found:
    skipped: dict[str, str] = {}
    notes: list[str] = []
    scans: dict[str, tuple[Path, ...]] = {}
    aliases: dict[str, str] = {}
    for folder, names in walk(root, skipped):
        prefix = f"{folder}/" if folder else ""
        files, slices = _sort_out(root / folder, names, prefix, skipped)
        dicom = group_dicom(slices, notes)
        scans |= files
        scans |= {prefix + scan[0].name: scan for scan in dicom}
        if len(dicom) == 1 and len(dicom[0]) > 1:
            aliases[prefix + dicom[0][0].name] = folder or root.name
    pairing = pair_masks(scans, aliases)
    cases = list(_cases(root, pairing.masks, scans, aliases))
    return Found(cases, dict(sorted((skipped | pairing.unpaired).items())), notes)


def _in_file(image: Path) -> Found:
    """A file named by the user is an image, whatever it is called. Its masks lie beside it."""
    skipped: dict[str, str] = {}
    if not image.is_file():
        return Found([], {image.name: "not a regular file"})
    if not any(_sort_out(image.parent, [image.name], "", skipped)):
        return Found([], skipped)
    namesakes = image.parent.glob(f"{glob.escape(without_suffix(image.name))}*")
    beside = (path for path in namesakes if path.name.lower().endswith(IMAGE_SUFFIXES))
    scans: dict[str, tuple[Path, ...]] = {path.name: (path,) for path in (image, *beside)}
    masks = pair_masks(scans, {}).masks.get(image.name, [])
    return Found(list(_cases(image.parent, {image.name: masks}, scans, {})))


def _sort_out(
    folder: Path, names: Iterable[str], prefix: str, skipped: dict[str, str]
) -> tuple[dict[str, tuple[Path]], list[Path]]:
    """Split a folder's files into plain scans by relative path, DICOM files and stray files.

    A file with an image's suffix is not opened: even damaged, it has to become a row.
    """
    files: dict[str, tuple[Path]] = {}
    dicom: list[Path] = []
    for name in names:
        path, lowered = folder / name, name.lower()
        if lowered.endswith(IMAGE_SUFFIXES):
            files[prefix + name] = (path,)
        elif lowered.endswith(SHEET_SUFFIXES):
            skipped[prefix + name] = "a table or text file"
        elif (kind := sniff(path)) == "dicom":
            dicom.append(path)
        elif kind or (lowered.endswith(DICOM_SUFFIXES) and recognise(path) is None):
            files[prefix + name] = (path,)
        else:
            skipped[prefix + name] = skip_reason(path)
    return files, dicom


def _cases(
    root: Path,
    masks: dict[str, list[str]],
    scans: dict[str, tuple[Path, ...]],
    aliases: dict[str, str],
) -> Iterator[Case]:
    """Make a case of each lesion, named by its image's path without the suffix."""
    names = {image: aliases.get(image) or without_suffix(image) for image in sorted(masks)}
    uses = Counter(names.values())
    top, taken = root.name, set[str]()
    for image, name in names.items():
        scan = scans[image]
        if len(lesions := masks[image]) > 1:
            lesions.sort(key=lambda mask: (len(mask), mask))
        label = folder_label(f"{top}/{image}".rpartition("/")[0])
        for number, mask in enumerate(lesions or [""], start=1):
            case_id = printable(name if uses[name] == 1 else image)
            case_id += f"#{number}" if len(lesions) > 1 else ""
            while case_id in taken:
                case_id += "~"
            taken.add(case_id)
            series = scan if len(scan) > 1 else ()
            yield Case(case_id, scan[0], series, scans[mask][0] if mask else None, label=label)
