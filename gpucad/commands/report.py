"""What the commands do for their reports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpucad.archive.finding.manifest import manifest_columns
from gpucad.commands.outputs import claim_file, output_path
from gpucad.commands.run import AnyPath, Run
from gpucad.commands.sources import Archive, Table
from gpucad.errors import InputError
from gpucad.lesions import Result, lesion_id

if TYPE_CHECKING:
    from gpucad.report.review import Review

# If there are over this many cases for each wanted picture, only those are drawn, after the run.
# That adds at most a quarter to its time, and keeps the other pictures out of the journal.
_CASES_A_PICTURE = 4


def report_path(report: AnyPath | None, pictures: int | None) -> Path | None:
    """Return an optional report as a path, once its name and its cap are known to be good."""
    page = output_path(report)
    if pictures is not None and (page is None or pictures < 0):
        raise InputError("--pictures takes a count from 0, and needs --report")
    if page is not None and page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write the report {page}: end its name with .html")
    return page


def for_report(source: Archive, pictures: int | None) -> Archive:
    """Have the workers keep what a report shows."""
    is_drawn = pictures is None or len(source.cases) <= _CASES_A_PICTURE * pictures
    return replace(source, plan=replace(source.plan, masks=True, sizes=True, pictures=is_drawn))


@contextmanager
def claim_report(
    run: Run, page: Path | None, pictures: int | None, overwrite: bool
) -> Iterator[Review | None]:
    """Lock a report for the block, if there is one and it may be written."""
    if page is None:
        yield None
        return
    from gpucad.report.review import Review, folder_of

    if folder_of(page).exists() and not folder_of(page).is_dir():
        raise InputError(f"cannot write the report's folder: {folder_of(page)} is a file")
    with claim_file(run, page, overwrite, _is_report), closing(Review(page, pictures)) as review:
        yield review
    run.say(f"Wrote {page}")


def why_no_pictures(source: Archive | Table, pictures: int | None = None) -> str:
    """Say why a report has no pictures; "" if it has."""
    if isinstance(source, Table):
        return "There are no pictures, because the input was a features table."
    if source.plan.region == "field":
        return "There are no pictures, because the whole field was measured, and no lesion."
    return "There are no pictures, as --pictures 0 asked." if pictures == 0 else ""


def pictures_by_id(source: Archive | Table, ids: set[str]) -> dict[str, list[Result]]:
    """Outline the cases of some rows of a table again, for their pictures."""
    assert isinstance(source, Archive)
    # The id of a label map's lesion is its case's, and then its label.
    wanted = ids | {name.rpartition("#")[0] for name in ids}
    rows = [row for row, case in enumerate(source.cases) if case.id in wanted]
    drawn = defaultdict(list)
    for case, results in source.pictured(rows):
        for result in results:
            drawn[lesion_id(case.id, result.name)].append(result)
    return drawn


def markable(source: Archive | Table) -> dict[str, list[str]] | None:
    """Return the manifest that a report saves marks in, if the run has files and lesions."""
    if isinstance(source, Table) or source.loaded is not None or source.plan.region == "field":
        return None
    return manifest_columns(source.cases, None)


def _is_report(path: Path) -> bool:
    with path.open("rb") as page:
        return b"<title>gpucad: " in page.read(1024)
