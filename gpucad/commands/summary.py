"""What became of a run's cases."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress

import pandas as pd

_MOST_CAUSES = 12


@dataclass
class Summary:
    """Counts that a command fills in. Pass a fresh one as ``summary=`` to read them afterwards.

    Attributes
    ----------
    statuses, predictions, grey_mappings
        Cases by their value in that column.
    errors, examples
        Error rows and unreadable folders by cause, and the first id and message of each cause.
    unlabelled
        Cases left out of training or evaluation: labelled normal, or not at all.
    skipped
        Paths in the input folder that are no case, and why.
    unreadable
        Those of them that are folders which could not be listed, and may hold cases.
    placeholder_spacing
        Cases whose header states 1 mm along every axis, which counts as unknown.
    marks, unused_marks
        Lesions by a reader's verdict on them, and the cases with marks that fit no lesion.
    """

    statuses: Counter[str] = field(default_factory=Counter)
    predictions: Counter[str] = field(default_factory=Counter)
    grey_mappings: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    unlabelled: int = 0
    skipped: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    placeholder_spacing: int = 0
    marks: Counter[str] = field(default_factory=Counter)
    unused_marks: list[str] = field(default_factory=list)

    def counting(self, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Pass a table's chunks on, counting each case once even if it spans several."""
        previous = None
        for chunk in chunks:
            if len(chunk):
                # A case is ok if any of its lesions is.
                is_ok = chunk["status"] == "ok"
                rows = is_ok | ~chunk["id"].isin(chunk["id"][is_ok].unique())
                first = rows & ~chunk["id"].where(rows).duplicated()
                self.count(chunk[first & (chunk["id"] != previous)])
                previous = chunk["id"].iloc[-1]
            yield chunk

    def add_error(self, cause: str, name: str, detail: str) -> None:
        """Count one fault."""
        self.errors[cause] += 1
        self.examples.setdefault(cause, (name, detail))

    def count(self, cases: pd.DataFrame) -> None:
        """Count a table with a row a case."""
        statuses = cases["status"].tolist()
        self.statuses.update(statuses)
        is_ok = [status == "ok" for status in statuses]
        for column, counts in (
            ("prediction", self.predictions),
            ("grey_mapping", self.grey_mappings),
        ):
            if column in cases:
                counts.update(compress(cases[column].tolist(), is_ok))
        if "error" not in statuses:
            return
        failed = cases[cases["status"] == "error"]
        for name, cause, message in failed[["id", "cause", "message"]].to_numpy().tolist():
            self.add_error(cause or message, name, message.removeprefix(cause).removeprefix(": "))

    def lines(self) -> list[str]:
        """Return the closing summary."""
        lines = [f"{counted(self.statuses.total(), 'case')}: {listing(self.statuses)}"]
        if self.predictions:
            lines.append(f"Predictions: {listing(self.predictions)}")
        if self.marks:
            lines.append(f"A reader's marks: {listing(self.marks)}")
        if self.unused_marks:
            lines.append(
                f"Marks were not used in {counted(len(self.unused_marks), 'case')}, such as "
                f"{self.unused_marks[0]}: the marked outline has changed, or is not there"
            )
        if self.errors:
            lines.append("Errors by cause:")
        for cause, count in self.errors.most_common(_MOST_CAUSES):
            case, detail = self.examples[cause]
            lines.append(f"  {count:,} {cause}, such as {case}" + (f": {detail}" if detail else ""))
        if len(self.errors) > _MOST_CAUSES:
            lines.append(f"  and {counted(len(self.errors) - _MOST_CAUSES, 'rarer cause')}")
        if self.placeholder_spacing:
            lines.append(
                f"No sizes in mm for {counted(self.placeholder_spacing, 'case')} whose header "
                "states 1 mm along every axis, which is a placeholder: give --spacing Z,Y,X"
            )
        if len(self.grey_mappings) > 1:
            mappings = ", ".join(f"{name} ({n:,})" for name, n in self.grey_mappings.most_common())
            lines.append(f"The archive mixes grey mappings, so textures may differ: {mappings}")
        return lines


def counted(number: int, noun: str) -> str:
    """Return ``1 case`` or ``1,200 cases``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(counts: Counter[str]) -> str:
    """Return ``12 ok, 1 error``."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
