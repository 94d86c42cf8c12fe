"""Which DICOM files a path in a manifest stands for."""

import os
from collections.abc import Iterable
from pathlib import Path

from gpucad.archive.formats import sniff


def dicom_scans(paths: Iterable[Path]) -> list[tuple[Path, ...]]:
    """Group one folder's DICOM files into scans. Only an archive that has some imports pydicom."""
    if not (paths := list(paths)):
        return []
    from gpucad.archive.series import group_dicom

    return group_dicom(paths)


class Stacks:
    """The DICOM scans of the folders that a manifest names. Each folder is read once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[Path, tuple[Path, ...]]] = {}

    def named_by(self, path: Path, whole_series: bool) -> tuple[Path, ...]:
        """Return the scan of a folder that holds one, a slice's series if asked, or the path."""
        if whole_series:
            return self._scans(path.parent).get(path, (path,))
        if os.access(path, os.R_OK) and path.is_dir():
            scans = self._scans(path)
            if scans and len(first := next(iter(scans.values()))) == len(scans):
                return first
        return (path,)

    def _scans(self, folder: Path) -> dict[Path, tuple[Path, ...]]:
        if folder not in self._folders:
            files = sorted(folder.glob("[!.]*"))
            dicom = (file for file in files if file.is_file() and sniff(file) == "DICOM")
            self._folders[folder] = {file: scan for scan in dicom_scans(dicom) for file in scan}
        return self._folders[folder]
