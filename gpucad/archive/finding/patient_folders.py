"""Seeing from a layout such as ``benign/p12/1.png`` which scans are probably of one patient."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from gpucad.archive.cases import Case
from gpucad.archive.finding.name_conventions import folder_role, names_a_label

# Folders that sort scans by something else. A patient may lie under several of them.
_SORTING = re.compile(
    r"(train(ing)?|test(ing)?|val(id(ation)?)?|tr|ts|va|fold|split|set|batch|part"
    r"|class|bi-?rads)[\W_]*\d*[abc]?|(19|20)\d\d([\W_]?[01]\d([\W_]?[0-3]\d)?)?"
)
_PLACE = re.compile(r"(site|cent(er|re)|hospital|scanner|device|cohort|dataset|reader|v)[\W_]*\w+")
_PATIENT = re.compile(r"(p|pt|pat|patient|case|sub|subj|subject)[\W_]*\d+")
_FEWEST_NUMBERED = 4
_FEWEST_NAMED = 10
_MOST_SCANS_OF_A_NAME = 50


def with_patient_folders(cases: list[Case], notes: list[str]) -> list[Case]:
    """Give the cases with no patient their patient's folder, where the layout shows one."""
    folders = {
        path: path.rpartition("/")[0]
        for case in cases
        if not case.patient
        for path in [str(case.image)]
    }
    scans = Counter(folders.values())
    if len(scans) < 2:
        return cases
    normal = {folder: os.path.normpath(folder or "/") for folder in scans}
    top = len(os.path.commonpath(list(normal.values())))
    owners = _owners({folder: _own_parts(path[top:]) for folder, path in normal.items()}, scans)
    if not owners:
        return cases
    notes.append(
        f"Folders such as {min(owners.values())} look like patients, so each one's scans are kept "
        "together, unless a table or header names their patient"
    )
    return [
        replace(case, patient_folder=owners.get(folders.get(str(case.image), ""))) for case in cases
    ]


def _owners(parts: Mapping[str, list[str]], scans: Mapping[str, int]) -> dict[str, str]:
    """Return each folder's path down to the outermost level whose folders look like patients."""
    for depth in range(max(map(len, parts.values()), default=0)):
        owners = {
            folder: "/".join(own[: depth + 1]) for folder, own in parts.items() if own[depth:]
        }
        sizes = Counter[str]()
        for folder, owner in owners.items():
            sizes[owner] += scans[folder]
        if _are_patients(sizes):
            return owners if max(sizes.values()) > 1 else {}
    return {}


def _own_parts(folder: str) -> list[str]:
    """The parts of a path that say nothing of roles, labels, splits or dates."""
    parts = folder_role(folder).shared.split("/")[:-1]
    return [part for part in parts if not (_SORTING.fullmatch(part) or names_a_label(part))]


def _are_patients(sizes: Mapping[str, int]) -> bool:
    """Patients' folders are called so, or numbered, or else many and small."""
    names = [owner.rpartition("/")[2] for owner in sizes]
    called = sum(bool(_PATIENT.fullmatch(name)) for name in names)
    numbered = sum(bool(re.search(r"\d", name)) and not _PLACE.fullmatch(name) for name in names)
    if 2 * called > len(names) > 1 or (2 * numbered > len(names) >= _FEWEST_NUMBERED):
        return True
    return len(names) >= _FEWEST_NAMED and median(sizes.values()) <= _MOST_SCANS_OF_A_NAME
