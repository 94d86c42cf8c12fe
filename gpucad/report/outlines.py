"""The report of a segmented archive."""

from collections.abc import Mapping, Sequence

from gpucad.archive.cases import Case
from gpucad.lesions import Result, lesion_id
from gpucad.reader_marks import is_dismissed
from gpucad.report.review import Draw, Review

_TILES = {
    "outlined": "outlined",
    "review": "to review",
    "no-lesion": "no lesion found",
    "dismissed": "marked as not a lesion",
    "error": "errors",
}


def add_outlines(review: Review, case: Case, results: Sequence[Result]) -> None:
    """Make a card of each of a case's results."""
    review.see(case, results, row_a_label=True)
    for result in results:
        name = lesion_id(case.id, result.name)
        if result.status == "error":
            review.add_error(name, result.cause, result.message)
        if (result.mask or result.status != "error") and not is_dismissed(result):
            said = {"message": result.review or result.message, "label": case.label}
            row = {**result.facts, **said, "id": name, "lesion": result.number}
            kind = "review" if result.review else "outlined" if result.mask else "no-lesion"
            review.add(row, kind, -result.facts.get("confidence", 0.0))


def write_outlines(
    review: Review, manifest: Mapping[str, Sequence[str]], draw: Draw | None, no_pictures: str
) -> None:
    """Write the report. See `Review.write`."""
    total = len(manifest["id"])
    order = "Most like a lesion first"
    review.write("outlines.html", _TILES, order, manifest, draw, no_pictures, total=total)
