"""The cases in a folder, or in one file and what lies beside it."""

import glob
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gpucad.archive.cases import Case
from gpucad.archive.finding.annotations import ANNOTATION_SUFFIXES, MarkedLesion
from gpucad.archive.finding.annotations.pairing import annotated_scans
from gpucad.archive.finding.dicom_segmentations import segmented_scans
from gpucad.archive.finding.name_conventions import folder_label
from gpucad.archive.finding.pairing import pair_masks
from gpucad.archive.finding.unnamed_masks import unnamed_masks
from gpucad.archive.finding.walk import walk
from gpucad.archive.formats import recognise, skip_reason, sniff
from gpucad.archive.names import DICOM_SUFFIXES, IMAGE_SUFFIXES, printable, without_suffix
from gpucad.archive.series import group_dicom
from gpucad.tables.sheets import SHEET_SUFFIXES


@dataclass
class _Files:
    """An archive's files by kind, under their paths relative to its root.

    Attributes
    ----------
    pictures
        The files of each scan or mask.
    dicom
        Those of the pictures that are DICOM scans.
    aliases
        The folder of each series that has one to itself.
    strays
        Whatever else is no table. A DICOM Segmentation is among them.
    """

    root: Path
    skipped: dict[str, str]
    notes: list[str]
    pictures: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    dicom: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    annotations: list[str] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)

    def add(self, folder: str, names: Iterable[str]) -> None:
        """Sort a folder's files. One with an image's suffix is a picture however damaged it is."""
        prefix, place = f"{folder}/" if folder else "", self.root / folder
        slices: list[Path] = []
        for name in names:
            path, lowered = place / name, name.lower()
            if lowered.endswith(IMAGE_SUFFIXES):
                self.pictures[prefix + name] = (path,)
            elif lowered.endswith(ANNOTATION_SUFFIXES):
                self.annotations.append(prefix + name)
            elif lowered.endswith(SHEET_SUFFIXES):
                self.skipped[prefix + name] = "a table or text file"
            elif (kind := sniff(path)) == "dicom":
                slices.append(path)
            elif kind or (lowered.endswith(DICOM_SUFFIXES) and recognise(path) is None):
                self.pictures[prefix + name] = (path,)
            else:
                self.skipped[prefix + name] = skip_reason(path)
                self.strays.append(prefix + name)
        scans = {prefix + scan[0].name: scan for scan in group_dicom(slices)}
        self.pictures |= scans
        self.dicom |= scans
        if len(scans) == 1 and len(slices) > 1:
            self.aliases[min(scans)] = folder or self.root.name


def cases_in_folder(root: Path, skipped: dict[str, str], notes: list[str]) -> list[Case]:
    """Return the cases at every depth, and fill in what was skipped and what else to say."""
    files = _Files(root, skipped, notes)
    for folder, names in walk(root, skipped):
        files.add(folder, names)
    return list(_cases(files, _prompts(files)))


def cases_in_file(image: Path, skipped: dict[str, str], notes: list[str]) -> list[Case]:
    """A file named by the user is an image, whatever it is called. Its masks lie beside it."""
    if not image.is_file():
        skipped[image.name] = "not a regular file"
        return []
    files = _Files(image.parent, skipped, notes)
    files.add("", [image.name])
    if not files.pictures:
        skipped.setdefault(image.name, "not an image: give the folder that holds the images")
        return []
    files.skipped = {}
    stem = min(without_suffix(image.name), image.stem, key=len)
    for path in sorted(image.parent.glob(f"{glob.escape(stem)}*")):
        is_wanted = path.name.lower().endswith((*IMAGE_SUFFIXES, *ANNOTATION_SUFFIXES, ".hdr"))
        if is_wanted and path != image and path.is_file():
            files.add("", [path.name])
    return list(_cases(files, {image.name: _prompts(files).get(image.name, [])}))


def _prompts(files: _Files) -> dict[str, list[MarkedLesion]]:
    """Tell the images from the masks, and return what the user marked on each image."""
    masks, unpaired = pair_masks(files.pictures, files.aliases)
    doubtful = (image for image in masks.keys() - files.dicom.keys() if not masks[image])
    if known := unnamed_masks(files.root, doubtful, filter(masks.get, masks)):
        masks, unpaired = pair_masks(files.pictures, files.aliases, known)
        files.notes.append(
            f"Files that hold masks, going by their pixels: {len(known):,}, such as "
            f"{printable(min(known))}"
        )
    files.skipped |= unpaired
    for mask, image in segmented_scans(files.root, files.strays, files.dicom).items():
        if image in masks:
            masks[image].append(mask)
            files.pictures[mask] = (files.root / mask,)
            del files.skipped[mask]

    prompts = {
        image: [MarkedLesion(files.pictures[mask][0]) for mask in sorted(own, key=_shortest_first)]
        for image, own in masks.items()
    }
    if files.annotations:
        images = {image: files.pictures[image] for image in masks}
        annotated = annotated_scans(
            files.root, files.annotations, images, files.aliases, files.skipped, files.notes
        )
        for image, by_file in annotated.items():
            prompts[image] = _most_exact(prompts[image], by_file, files.skipped)
    return prompts


def _most_exact(
    masks: list[MarkedLesion], by_file: dict[str, list[MarkedLesion]], skipped: dict[str, str]
) -> list[MarkedLesion]:
    """Tools export one drawing in several forms: a mask goes first, then an outline, then a box."""
    files = sorted(by_file, key=_shortest_first)
    best = max(files, key=lambda file: any(prompt.outline for prompt in by_file[file]))
    # Slicer alone saves each mark to a file of its own.
    used = [file for file in files if file.lower().endswith(".mrk.json")]
    used = [] if masks else used if best in used else [best]
    skipped |= {
        file: "another form of what is marked already" for file in files if file not in used
    }
    if not masks:
        return [prompt for file in used for prompt in by_file[file]]
    label, *others = {prompt.label for prompt in by_file[best]}
    return masks if others else [mask._replace(label=label) for mask in masks]


def _shortest_first(path: str) -> tuple[int, str]:
    return len(path), path


def _cases(files: _Files, prompts: dict[str, list[MarkedLesion]]) -> Iterator[Case]:
    """Make a case of each lesion, named by its image's path without the suffix."""
    names = {image: files.aliases.get(image) or without_suffix(image) for image in sorted(prompts)}
    uses = Counter(names.values())
    top, taken, unmarked = files.root.name, set[str](), [MarkedLesion()]
    for image, name in names.items():
        scan, lesions = files.pictures[image], prompts[image] or unmarked
        label = folder_label(f"{top}/{image}".rpartition("/")[0])
        for number, prompt in enumerate(lesions, start=1):
            case_id = printable(name if uses[name] == 1 else image)
            case_id += f"#{number}" if len(lesions) > 1 else ""
            while case_id in taken:
                case_id += "~"
            taken.add(case_id)
            yield Case(
                case_id,
                scan[0],
                scan if len(scan) > 1 else (),
                prompt.mask,
                prompt.box,
                prompt.label or label,
                outline=prompt.outline,
                fault=prompt.fault,
            )
