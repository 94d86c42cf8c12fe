"""Finding the masks that a person has saved in the folder that `segment` wrote."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpucad.archive.cases import Case
from gpucad.archive.names import DICOM_SUFFIXES, IMAGE_SUFFIXES, fold


class Corrections:
    """Gives a case the file that is named like its mask, whatever format a viewer saved it in."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[Path]]] = {}
        self._stems: set[tuple[Path, str]] = set()
        self._named: set[Path] = set()
        self._used = 0

    def corrected(self, case: Case) -> Case:
        """Return a case with the mask that was drawn for it, if there is one."""
        self._named.update([case.mask] if case.mask else [])
        if (stem := case.mask_stem) is None:
            return case
        self._stems.add((stem.parent, fold(stem.name)))
        namesakes = self._files(stem.parent).get(fold(stem.name), [])
        # A mask cell that names a file elsewhere is the user's own choice.
        if case.mask and (case.mask.parent, _stem(case.mask)) != (stem.parent, fold(stem.name)):
            return case
        # gpucad's own file gives way to a person's, but a person's never to gpucad's.
        is_chosen = case.mask and case.mask.name.partition(".")[2] not in ("png", "nii.gz")
        drawn = [] if is_chosen else [path for path in namesakes if path != case.mask]
        if len(drawn) > 1:
            names = " and ".join(path.name for path in drawn)
            return replace(case, fault=("several masks", f"keep one of {names}"))
        self._used += len(drawn)
        # The stem is dropped, so a manifest written from this case always uses this drawing.
        return replace(case, mask=drawn[0], mask_stem=None) if drawn else case

    def notes(self) -> list[str]:
        """Say what was used, and what was not."""
        notes = [f"Masks that were drawn in segment's folder, and are used: {self._used:,}"]
        stray = sorted(
            path.name
            for folder, stems in self._folders.items()
            for stem, paths in stems.items()
            for path in paths
            if (folder, stem) not in self._stems and path not in self._named
        )
        return notes[: bool(self._used)] + [
            f"Masks in segment's folder that are named after no row's mask_stem, and are not "
            f"used: {len(stray):,}, such as {name}"
            for name in stray[:1]
        ]

    def _files(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._folders:
            files = self._folders[folder] = defaultdict(list)
            with suppress(OSError):
                for path in sorted(folder.iterdir()):
                    if _stem(path) and path.name.lower().endswith(IMAGE_SUFFIXES + DICOM_SUFFIXES):
                        files[_stem(path)].append(path)
        return self._folders[folder]


def _stem(path: Path) -> str:
    return fold(path.name.partition(".")[0])
