"""The labelled part of a features table, which training and evaluation read several times."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import pandas as pd

from gpucad.archive.finding.name_conventions import LABELS
from gpucad.classifier.columns import ColumnNames, find_column, find_columns, own_columns
from gpucad.classifier.covariates import (
    MISSING,
    Covariate,
    covariate_values,
    define_covariate,
    define_covariates,
)
from gpucad.classifier.model import Model
from gpucad.classifier.options import TrainingOptions
from gpucad.commands.sources import Archive, Table
from gpucad.commands.summary import Summary, counted
from gpucad.errors import InputError
from gpucad.features.table import with_every_column
from gpucad.tables.read import column_names


def require_both_classes(source: Archive | Table, purpose: str = "training") -> None:
    """Stop before an archive is measured for nothing."""
    if isinstance(source, Archive):
        labels = Counter(
            label
            for case in source.cases
            for label in (case.label, *case.lesion_labels.values())
            if label
        )
        if len(labels) < 2:
            raise InputError(
                f"{purpose} needs both classes, but the labels give {labels['benign']:,} benign "
                f"and {labels['malignant']:,} malignant cases"
            )


def check_columns(
    source: Archive | Table,
    option: str,
    names: ColumnNames,
    read: Callable[[str, pd.Series], object],
) -> None:
    """Stop before any measuring or training if an option's columns are missing or unreadable."""
    if isinstance(source, Table):
        rows = source.rows
        columns = column_names(rows) if isinstance(rows, Path) else list(rows)
        # A version-1 table's own columns may go by other names now.
        find_columns(names, own_columns(with_every_column(pd.DataFrame(columns=columns))), option)
        return
    for name, column in find_columns(names, source.cases[0].extra, option).items():
        read(name, pd.Series([case.extra[column] for case in source.cases], dtype="str"))


def check_training_columns(source: Archive | Table, options: TrainingOptions) -> None:
    """Stop before an archive is measured if its labels or columns cannot be trained on."""
    require_both_classes(source)
    check_columns(source, "--covariates", options.covariates, define_covariate)
    if options.hold_out is not None and isinstance(source, Archive):
        find_column(options.hold_out, source.cases[0].extra, "--hold-out")


@contextmanager
def labelled_chunks(
    source: Archive | Table, output: Path | None, use: Model | TrainingOptions
) -> Iterator[Callable[[], Iterator[pd.DataFrame]]]:
    """Measure or read the labelled cases once, and yield a function that replays their rows.

    They wait on the output's disk, in a file that has no name and ends with the process.
    """
    run = source.run
    unlabelled: set[str] = set()
    with TemporaryFile(dir=output and output.parent) as spool:
        ends = [0]
        with closing(source.chunks(output)) as chunks:
            for chunk in run.summary.counting(_with_labels(chunks, unlabelled)):
                pickle.dump(chunk, spool, pickle.HIGHEST_PROTOCOL)
                ends.append(spool.tell())
        if len(ends) == 1:
            raise InputError("no case in the features table has a label: give --labels TABLE")
        run.summary.unlabelled += len(unlabelled)
        if left_out := run.summary.unlabelled:
            run.say(f"Left out {counted(left_out, 'case')} labelled normal or left blank")

        def replay() -> Iterator[pd.DataFrame]:
            for start in ends[:-1]:
                spool.seek(start)
                yield pickle.load(spool)

        if isinstance(use, Model):
            _count_missing(use.covariates, replay(), run.summary)
        else:
            _count_missing(define_covariates(replay(), use.covariates), replay(), run.summary)
        try:
            yield replay
        except InputError as error:
            # Too few usable cases is often the symptom, and the errors are the cause.
            if not run.summary.errors:
                raise
            cause, count = run.summary.errors.most_common(1)[0]
            raise InputError(f"{error} (commonest error: {cause}, in {count:,})") from error


def _count_missing(
    covariates: Sequence[Covariate], chunks: Iterable[pd.DataFrame], summary: Summary
) -> None:
    """Count the measured cases that lack a covariate as the errors that they will become."""
    lacking: dict[str, str] = {}
    for chunk in chunks if covariates else ():
        cases = chunk[chunk["status"] == "ok"].drop_duplicates("id")
        faults = covariate_values(covariates, cases)[1]
        lacking.update(zip(cases["id"][faults != ""], faults[faults != ""], strict=True))
    for name, fault in lacking.items():
        summary.statuses.update(ok=-1, error=1)
        summary.add_error(MISSING, name, fault.removeprefix(f"{MISSING}: "))


def _with_labels(chunks: Iterable[pd.DataFrame], unlabelled: set[str]) -> Iterator[pd.DataFrame]:
    """Drop the rows that are normal or blank. Unknown labels stay, for training to name them."""
    for chunk in chunks:
        spellings = {text: text.strip().casefold() for text in chunk["label"].unique()}
        meanings = {text: LABELS.get(word, word and text) or "" for text, word in spellings.items()}
        labels = chunk["label"].map(meanings)
        unlabelled.update(chunk["id"][labels == ""].unique())
        if (kept := labels != "").any():
            yield chunk.assign(label=labels)[kept]
