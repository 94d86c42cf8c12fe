"""Finding the files that a manifest's cell means."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from gpucad.archive.formats import sniff
from gpucad.archive.names import IMAGE_SUFFIXES, fold
from gpucad.archive.series import group_dicom


class Locator:
    """Resolves paths relative to one folder, as they were typed on any system.

    Windows ignores letter case and macOS decomposes accents, so a path that was right where the
    table was made may not exist here as written.
    """

    def __init__(self, base: Path) -> None:
        self._base = base
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._series: dict[Path, dict[Path, tuple[Path, ...]]] = {}

    def scan(self, cell: str, whole_series: bool) -> tuple[Path, ...]:
        """Return the scan of a folder that holds one, a slice's series if asked, or the file."""
        path = self.file(cell)
        if whole_series:
            return self._dicom_scans(path.parent).get(path, (path,))
        if not cell.endswith(IMAGE_SUFFIXES) and os.access(path, os.R_OK) and path.is_dir():
            scans = self._dicom_scans(path)
            if scans and len(first := next(iter(scans.values()))) == len(scans):
                return first
        return (path,)

    def file(self, cell: str) -> Path:
        """Return the one file that fits, or else the path as written, to fail as an error row."""
        written = self._base / cell
        if os.access(written, os.F_OK):
            return written
        # `printable` spells out the bytes of a name that are no UTF-8; those are not separators.
        written = self._base / re.sub(r"\\(?!x[89a-f][0-9a-f])", "/", cell)
        for path in (written, self._base / cell.replace("\\", "/")):
            if found := self._respell(path):
                return found
        return written

    def _respell(self, path: Path) -> Path | None:
        if os.access(path, os.F_OK):
            return path
        if path.parent == path or (folder := self._respell(path.parent)) is None:
            return None
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            with suppress(OSError):
                for entry in folder.iterdir():
                    self._listings[folder][fold(entry.name)].append(entry.name)
        names = self._listings[folder].get(fold(path.name), [])
        return folder / names[0] if len(names) == 1 else None

    def _dicom_scans(self, folder: Path) -> dict[Path, tuple[Path, ...]]:
        """Return the scan of each DICOM file in a folder, whose headers are read only once."""
        if folder not in self._series:
            files = (file for file in sorted(folder.glob("[!.]*")) if sniff(file) == "dicom")
            self._series[folder] = {file: scan for scan in group_dicom(files) for file in scan}
        return self._series[folder]
