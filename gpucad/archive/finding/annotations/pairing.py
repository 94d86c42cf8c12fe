"""Which image each annotation belongs to, in a folder or in a manifest."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from gpucad.archive.cases import Case
from gpucad.archive.finding.annotations import MarkedLesion, faulty, prompts_of, read_annotations
from gpucad.archive.finding.annotations.shapes import AnnotatedImage
from gpucad.archive.finding.annotations.yolo import class_names
from gpucad.archive.finding.name_conventions import MaskName, folder_role, likely_stems
from gpucad.archive.finding.pairing import ImageIndex
from gpucad.archive.names import fold, tails, without_suffix
from gpucad.archive.outlines import MISMATCH
from gpucad.errors import CaseError, InputError


def annotated_scans(
    root: Path,
    files: Iterable[str],
    scans: Mapping[str, tuple[Path, ...]],
    aliases: Mapping[str, str],
    skipped: dict[str, str],
    notes: list[str],
) -> dict[str, dict[str, list[MarkedLesion]]]:
    """Return each annotated scan's prompts, by the file that holds them.

    Parameters
    ----------
    files
        The relative paths of the files that may be annotations.
    skipped
        Receives why a file is not used.
    """
    class_names.cache_clear()
    namesakes, by_path = ImageIndex(scans, aliases), _PathIndex(scans)
    prompts: dict[str, dict[str, list[MarkedLesion]]] = defaultdict(dict)
    unused = Counter[str]()
    for file in files:
        is_text = file.lower().endswith(".txt")
        namesake = _namesake(file, namesakes)
        try:
            images = None if is_text and not namesake else read_annotations(root / file)
        except CaseError as error:
            if namesake:
                prompts[namesake][file] = [faulty(root / file, error)]
            elif error.cause == "damaged annotation":
                # Without it, the images that it marks would be searched, and other lesions scored.
                raise InputError(f"{error}; mend {root / file}, or move it away") from None
            else:
                skipped[file] = error.cause
            continue
        if images is None:
            skipped[file] = "a table or text file" if is_text else "in no known annotation format"
            continue
        owners = (
            {namesake: images[0]} if namesake and len(images) == 1 else by_path.of(file, images)
        )
        strays = sum(len(marked.marks) for marked in images) - sum(
            len(marked.marks) for marked in owners.values()
        )
        if not owners:
            skipped[file] = "an annotation that fits no image, or several"
        elif strays:
            unused["on images that are missing or share their name"] += strays
        for image, marked in owners.items():
            if found := prompts_of(marked, root / file, scans[image], unused):
                prompts[image][file] = found
    notes += unused_note(unused)
    return prompts


class ListedAnnotations:
    """The annotation files in a manifest's mask column, each read once.

    Attributes
    ----------
    unused
        The marks that were left out, by what they are.
    """

    def __init__(self) -> None:
        class_names.cache_clear()
        self.unused = Counter[str]()
        self._images = lru_cache(maxsize=64)(_images_by_tail)

    def cases(self, row: Case, part: int | None) -> list[Case]:
        """Return a case for each lesion that a row's file marks on its image, or for one."""
        assert row.mask
        try:
            marked = self._marked(row.mask, row.image)
        except CaseError as error:
            prompts = [faulty(row.mask, error)]
        else:
            prompts = prompts_of(marked, row.mask, row.series or (row.image,), self.unused)
        if part:
            prompts = [
                one for one in prompts if one.fault or (one.outline and one.outline.part == part)
            ]
        prompts = prompts or [faulty(row.mask, CaseError("empty mask", "it marks no such lesion"))]
        return [
            replace(
                row,
                id=f"{row.id}#{number}" if len(prompts) > 1 else row.id,
                mask=prompt.mask,
                box=(row.box if len(prompts) == 1 else None) or prompt.box,
                label=row.label or (None if part else prompt.label),
                outline=prompt.outline,
                fault=row.fault or prompt.fault,
            )
            for number, prompt in enumerate(prompts, start=1)
        ]

    def _marked(self, file: Path, image: Path) -> AnnotatedImage:
        by_tail = self._images(file)
        if isinstance(by_tail, CaseError):
            raise CaseError(by_tail.cause, by_tail.detail)
        found = next(filter(None, map(by_tail.get, [*tails(fold(str(image))), ""])), [])
        if len(found) != 1:
            raise CaseError(MISMATCH, f"{file.name} lists no image, or several, as {image.name}")
        return found[0]


def _images_by_tail(file: Path) -> dict[str, list[AnnotatedImage]] | CaseError:
    """A file about one image is taken at the manifest's word, so that is also listed under ""."""
    try:
        images = read_annotations(file)
    except CaseError as error:
        return error
    if images is None:
        is_blank = not file.read_bytes().strip()
        return CaseError("empty mask" if is_blank else "not a mask", f"{file.name} marks nothing")
    by_tail = defaultdict(list, {"": images} if len(images) == 1 else {})
    for marked in images:
        for tail in tails(fold(marked.image)):
            by_tail[tail].append(marked)
    return by_tail


def unused_note(unused: Counter[str]) -> list[str]:
    """Return the line, if any, that says which marks were left out."""
    kinds = "; ".join(f"{count:,} {kind}" for kind, count in unused.most_common())
    return [f"Marks that are not used: {kinds}"] if unused else []


def _namesake(file: str, images: ImageIndex) -> str | None:
    folder, _, name = file.rpartition("/")
    stem = without_suffix(re.sub(r"(\.mrk)?\.\w+$", "", fold(name)))
    # Slicer names a markup R or CC, whatever its scan is called.
    stems = (*likely_stems(stem), "") if name.lower().endswith(".mrk.json") else (stem,)
    if len(stems) == 1 and not name.lower().endswith(".txt"):
        stems += (re.sub(r"[ _.-](annotations?|labels?|anno|mask|roi|boxes)$", "", stem),)
    owners = images.owners(folder, MaskName(stems, sure=True), apart=True)
    owners = owners or images.across(folder, MaskName((stem,), sure=True))
    return min(owners) if len(owners) == 1 else None


class _PathIndex:
    """Images by the ends of their paths, since an annotation's paths start anywhere."""

    def __init__(self, images: Iterable[str]) -> None:
        self._images = images
        self._ending: dict[str, list[str]] = {}

    def of(self, file: str, images: list[AnnotatedImage]) -> dict[str, AnnotatedImage]:
        """Return the marks of each image that a file names. The best fit has an image."""
        for image in () if self._ending else self._images:
            folder, _, name = fold(image).rpartition("/")
            keys = {f"/{fold(image)}", f"//{folder_role(folder).shared}{name}", *tails(fold(image))}
            for key in keys:
                self._ending.setdefault(key, []).append(image)
        fits = []
        for marked in images:
            ranked = enumerate(map(self._ending.get, _keys(fold(file), fold(marked.image))))
            rank, found = next((fit for fit in ranked if fit[1]), (0, None))
            if found and len(found) == 1:
                fits.append((-rank, found[0], marked))
        return {image: marked for _, image, marked in sorted(fits, key=lambda fit: fit[0])}


def _keys(file: str, stated: str) -> Iterator[str]:
    """Yield what an image may be listed under, likeliest first."""
    folder, _, name = file.rpartition("/")
    yield posixpath.normpath(f"/{folder}/{stated}".replace("//", "/"))
    yield f"//{folder_role(folder).shared}{stated}"
    # instances_train2017.json is about train2017/.
    for word in reversed(re.findall(r"[^\W_]+", name)[:-1]):
        yield f"{word}/{stated}"
    yield from tails(stated.lstrip("/"))
