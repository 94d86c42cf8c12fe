"""Finding the cases in a file, a folder or a manifest. Every command does it this way."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from gpucad.archive.cases import Case
from gpucad.archive.finding.folders import cases_in_file, cases_in_folder
from gpucad.archive.finding.patient_folders import with_patient_folders
from gpucad.archive.finding.walk import OUTPUT_MARK
from gpucad.errors import InputError
from gpucad.tables.sheets import SHEET_SUFFIXES

if TYPE_CHECKING:
    import pandas as pd

# The folder that `segment` wrote holds no scan, and stands for its manifest.
_SEGMENTED = (OUTPUT_MARK, "cases.csv", "masks")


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
    skipped: dict[str, str] = {}
    notes: list[str] = []
    if isinstance(source, Path) and all((source / name).exists() for name in _SEGMENTED):
        source /= "cases.csv"
    if isinstance(source, Path) and source.is_dir():
        cases = cases_in_folder(source.resolve(), skipped, notes)
    elif not isinstance(source, Path) or source.suffix.lower() in SHEET_SUFFIXES:
        from gpucad.archive.finding.manifest import read_manifest

        cases = read_manifest(source, reserved, notes)
    else:
        cases = cases_in_file(source.parent.resolve() / source.name, skipped, notes)
    if not cases:
        reasons = Counter(skipped.values()).most_common(3)
        why = "; ".join(f"{count:,} skipped: {reason}" for reason, count in reasons)
        raise InputError(f"no case found in {source_name(source)}" + (f" ({why})" if why else ""))
    return Found(with_patient_folders(cases, notes), dict(sorted(skipped.items())), notes)


def source_name(source: "Path | pd.DataFrame") -> str:
    """Return what messages call an input."""
    return str(source) if isinstance(source, Path) else "the DataFrame"
