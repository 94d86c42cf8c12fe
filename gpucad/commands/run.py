"""What every command does around its own work: finding cases, speaking, and keeping a record."""

import json
import os
import platform
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from gpucad.archive.cases import NO_SPACING, Case
from gpucad.archive.finding import find_cases, source_name
from gpucad.archive.finding.labels import apply_labels
from gpucad.archive.finding.walk import UNREADABLE
from gpucad.archive.from_arrays import as_spacing
from gpucad.archive.names import printable
from gpucad.atomic import atomic_path
from gpucad.backend import resolve_backend
from gpucad.choices import BackendName, Probe, check_choice
from gpucad.commands.summary import Summary, counted
from gpucad.engine.jobs import Execution
from gpucad.engine.progress import say
from gpucad.errors import InputError
from gpucad.features.recipes import DEFINITIONS_VERSION, EVERY_FEATURE
from gpucad.features.table import COLUMNS
from gpucad.version import __version__

AnyPath: TypeAlias = str | os.PathLike[str]

RECORD_FORMAT = "gpucad-run"
RECORD_VERSION = 1

_LIBRARIES = ("numpy", "numba", "pandas", "pyarrow", "scikit-learn", "scikit-image", "dask")
_DECODERS = ("pillow", "pydicom", "pyjpegls", "imagecodecs")
_GPU_LIBRARIES = [
    name.format(cuda) for name in ("cupy-cuda{}x", "cuml-cu{}", "cucim-cu{}") for cuda in (12, 13)
]


@dataclass
class Run:
    """One command's run.

    Attributes
    ----------
    inputs
        Every file or folder that the user named, none of which may be replaced.
    facts
        What the record says besides versions and counts.
    """

    command: str
    execution: Execution
    summary: Summary
    inputs: list[Path] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    facts: dict[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("backend", self.execution.backend, BackendName)

    @property
    def local_backend(self) -> BackendName:
        """The backend for work in this process. Only a cluster's workers need to have a GPU."""
        backend = self.execution.backend
        return "auto" if backend == "cuda" and self.execution.scheduler is not None else backend

    def say(self, *lines: str) -> None:
        """Print on stderr, unless the run is quiet. File names cannot steer the terminal."""
        for line in lines if self.execution.progress else ():
            say(line if line.isprintable() else repr(line)[1:-1])

    def uses(self, role: str, path: AnyPath) -> Path:
        """Note an input."""
        self.inputs.append(user_path(path))
        self.facts[role] = str(self.inputs[-1].absolute())
        return self.inputs[-1]

    def find(
        self, source: AnyPath | pd.DataFrame, labels: AnyPath | None, reserved: Iterable[str] = ()
    ) -> None:
        """Fill in ``cases``. A manifest's own columns keep clear of the ``reserved`` names."""
        path = source if isinstance(source, pd.DataFrame) else self.uses("input", source)
        found = find_cases(path, {*COLUMNS, *EVERY_FEATURE, *reserved})
        self.summary.skipped = found.skipped
        for name, reason in found.skipped.items():
            if reason.startswith(UNREADABLE):
                self.summary.add_error(UNREADABLE, printable(name), "")
                self.summary.unreadable[printable(name)] = reason
        reasons = Counter(found.skipped.values()).most_common()
        skipped = "; ".join(f"{reason} ({count:,})" for reason, count in reasons)
        self.say(f"Found {counted(len(found.cases), 'case')} in {source_name(path)}")
        self.say(*found.notes)
        if skipped and self.command != "scan":
            self.say(f"Skipped, as `gpucad scan` lists: {skipped}")
        self.cases = found.cases if labels is None else self.label(found.cases, labels)

    def give_geometry(self, spacing: Sequence[float] | None, probe: Probe | None) -> None:
        """Give every case the spacing and the probe's side that its own row leaves open."""
        steps = as_spacing(spacing)
        if probe is not None:
            check_choice("probe", probe, Probe)
        if steps == NO_SPACING and probe is None:
            return
        self.facts |= {"spacing": steps, "probe": probe}
        for at, case in enumerate(self.cases):
            z, y, x = (own or step for own, step in zip(case.spacing, steps, strict=True))
            self.cases[at] = replace(case, spacing=(z, y, x), probe=case.probe or probe)

    def label(self, cases: list[Case], table: AnyPath) -> list[Case]:
        """Return the cases with a label table's labels, and say how well it fitted."""
        path = self.uses("labels", table)
        labelled = apply_labels(cases, path)
        changed = sum(
            old.label not in (None, new.label)
            for old, new in zip(cases, labelled.cases, strict=True)
        )
        self.say(
            f"{path} lists {counted(len(cases) - labelled.unlisted_cases, 'case')} of "
            f"{len(cases):,}, and has {counted(labelled.unused_rows, 'row')} for no case here"
            + (f"; it changes {counted(changed, 'label')}" if changed else "")
        )
        return labelled.cases

    def note_backend(self) -> str:
        """Record where the work runs and return it in words. An unusable backend stops here."""
        backend, scheduler = self.execution.backend, self.execution.scheduler
        if scheduler is None:
            self.facts |= {"backend": resolve_backend(backend), "workers": self.execution.workers}
            return f"backend {self.facts['backend']}"
        address = scheduler if isinstance(scheduler, str) else scheduler.scheduler_info()["address"]
        self.facts["scheduler"] = address
        return f"backend {backend} on the cluster at {address}"

    def finish(self, output: Path | None) -> None:
        """Write the record beside the output, and print the closing summary."""
        summary = self.summary
        if summary.statuses:
            self.say(*summary.lines())
        if output is None:
            return
        if "scheduler" in self.facts:
            self.facts["backend"] = "+".join(sorted(self.execution.backends)) or None
        record = {
            "command": self.command,
            **self.facts,
            "cases": dict(summary.statuses),
            "errors": dict(summary.errors),
            "grey_mappings": dict(summary.grey_mappings),
            "unlabelled": summary.unlabelled,
            "unreadable": summary.unreadable,
            "placeholder_spacing": summary.placeholder_spacing,
            "marks": dict(summary.marks),
            "unused_marks": summary.unused_marks,
            "definitions": DEFINITIONS_VERSION,
            "versions": versions(),
        }
        write_record(output, record)
        self.say(f"Wrote {output}")


def user_path(path: AnyPath) -> Path:
    """Expand ``~``. Empty text, as an unset shell variable leaves, is not the working folder."""
    if not os.fspath(path):
        raise InputError("a path is empty: write . for the working folder")
    # Path.expanduser raises on a file's name such as ~scan.png.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def record_path(output: Path) -> Path:
    """Return where an output's record lies."""
    return output / "run.json" if output.is_dir() else output.with_name(f"{output.name}.run.json")


def read_record(output: Path) -> dict[str, Any]:
    """Return an output's record; nothing if it has none."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads(record_path(output).read_bytes())
        return record if record["format"] == RECORD_FORMAT else {}
    return {}


def write_record(output: Path, facts: dict[str, Any]) -> None:
    """Write an output's record."""
    record = {"format": RECORD_FORMAT, "version": RECORD_VERSION, **facts}
    with atomic_path(record_path(output)) as draft:
        draft.write_text(json.dumps(record, indent=2) + "\n", encoding="ascii")


def versions() -> dict[str, str]:
    """Return the versions of gpucad, Python and the installed libraries that touch a result."""
    found = {"gpucad": __version__, "python": platform.python_version()}
    for name in (*_LIBRARIES, *_DECODERS, *_GPU_LIBRARIES):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
