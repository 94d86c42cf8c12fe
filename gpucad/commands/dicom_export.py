"""What ``score`` does for ``--dicom``."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpucad.archive.cases import Case
from gpucad.archive.formats import sniff
from gpucad.commands.outputs import claim_folder
from gpucad.commands.sources import Archive, Table
from gpucad.commands.summary import counted
from gpucad.errors import CaseError, InputError
from gpucad.lesions import Result, lesion_id, scan_id
from gpucad.reader_marks import without_dismissed


class DicomExport:
    """Gathers each DICOM scan's lesions and their scores, and then writes its objects.

    Attributes
    ----------
    source
        The run's source, now keeping masks.

    Raises
    ------
    InputError
        If no case could get any.
    """

    def __init__(self, source: Archive | Table, folder: Path) -> None:
        from gpucad.outputs.masks import safe_stems

        if not find_spec("highdicom"):
            raise InputError("--dicom needs highdicom: install gpucad with its extra `dicom`")
        if isinstance(source, Table) or source.loaded is not None:
            raise InputError("--dicom needs the scans' own DICOM files as the input")
        if source.plan.region == "field":
            raise InputError("--dicom needs lesions, and this model scores the whole field")
        scans: dict[Path, Case] = {}
        for case in source.cases:
            scans.setdefault(case.image, case)
        self._scans = {image: case for image, case in scans.items() if sniff(image) == "dicom"}
        if not self._scans:
            raise InputError(
                "--dicom needs DICOM scans, whose study its objects join, and there is none: "
                "`gpucad segment` writes masks for other formats"
            )
        if others := len(scans) - len(self._scans):
            source.run.say(f"No DICOM objects for {counted(others, 'scan')} in another format")
        stems = safe_stems(scan_id(case.id) for case in self._scans.values())
        self._stems = {image: folder / stem for image, stem in zip(self._scans, stems, strict=True)}
        self.source = replace(source, plan=replace(source.plan, masks=True))
        self._folder = folder
        self._results: dict[Path, list[tuple[str, Result]]] = {image: [] for image in self._scans}
        self._rows: dict[tuple[str, int], dict[str, Any]] = {}

    @contextmanager
    def claim(self, overwrite: bool) -> Iterator[None]:
        """Lock the folder for the block. Only gpucad's own objects are replaced unasked."""
        from gpucad.outputs.dicom import SUFFIXES, is_own

        run = self.source.run
        paths = (Path(f"{stem}{suffix}") for stem in self._stems.values() for suffix in SUFFIXES)
        with claim_folder(run, self._folder, [], overwrite=True):
            if taken := [path for path in paths if path.exists()]:
                files = (file for case in run.cases for file in (case.image, case.mask) if file)
                inputs = set(map(os.path.realpath, files))
            for path in taken:
                if os.path.realpath(path) in inputs:
                    raise InputError(f"{path} is an input of this run: choose another folder")
                if not (overwrite or is_own(path)):
                    raise InputError(f"{path} exists: pass --overwrite, or choose another folder")
            yield

    def see(self, case: Case, results: list[Result]) -> None:
        """Keep a case's packed masks."""
        for one in without_dismissed(results) if case.image in self._results else ():
            kept = Result(one.name, one.number, one.status, review=one.review, mask=one.mask)
            self._results[case.image].append((lesion_id(case.id, one.name), kept))

    def add(self, lesions: pd.DataFrame) -> None:
        """Keep rows of the lesions table."""
        self._rows |= {(row["id"], row["lesion"]): row for row in lesions.to_dict("records")}

    def write(self, model: str) -> None:
        """Write each scan's objects. One that cannot have them counts as an error."""
        from gpucad.outputs.dicom import Segment, remove_dicom, write_dicom

        run, region, written = self.source.run, self.source.plan.region, Counter[bool]()
        for image, case in self._scans.items():
            results, segments = self._results[image], list[Segment]()
            is_one_case = len({name for name, _ in results}) == 1
            for name, result in results:
                if result.mask and result.number:
                    row, lesion = self._rows[name, result.number], result.lesion()
                    row = row if is_one_case else row | {"lesion": len(segments) + 1}
                    mask = np.asarray(lesion.mask)
                    segments.append(Segment(lesion.corner, mask, region == "mask", row))
            is_clear = all(one.status == "no-lesion" and not one.review for _, one in results)
            is_written = bool(segments) or is_clear
            try:
                if is_written:
                    write_dicom(case, segments, self._stems[image], model)
            except CaseError as error:
                is_written = False
                run.summary.add_error("no DICOM objects", case.id, str(error))
            if not is_written:
                remove_dicom(self._stems[image])
            written[is_written] += 1
        run.facts["dicom"] = {"folder": str(self._folder.absolute()), "scans": written[True]}
        run.say(
            f"Wrote DICOM objects for {counted(written[True], 'scan')} of {written.total():,} in "
            f"{self._folder}. They name the patients"
        )
