"""The labelled part of a features table, which training and evaluation read several times."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import pandas as pd

from gpucad.archive.finding.roles import LABELS
from gpucad.commands.sources import Archive, Table
from gpucad.commands.summary import counted
from gpucad.errors import InputError


def require_both_classes(source: Archive | Table) -> None:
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
                f"training needs both classes, but the labels give {labels['benign']:,} benign and "
                f"{labels['malignant']:,} malignant cases"
            )


@contextmanager
def labelled_chunks(
    source: Archive | Table, output: Path | None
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

        try:
            yield replay
        except InputError as error:
            # Too few usable cases is often the symptom, and the errors are the cause.
            if not run.summary.errors:
                raise
            cause, count = run.summary.errors.most_common(1)[0]
            raise InputError(f"{error} (commonest error: {cause}, in {count:,})") from error


def _with_labels(chunks: Iterable[pd.DataFrame], unlabelled: set[str]) -> Iterator[pd.DataFrame]:
    """Drop the rows that are normal or blank. Unknown labels stay, for training to name them."""
    for chunk in chunks:
        spellings = {text: text.strip().casefold() for text in chunk["label"].unique()}
        meanings = {text: LABELS.get(word, word and text) or "" for text, word in spellings.items()}
        labels = chunk["label"].map(meanings)
        unlabelled.update(chunk["id"][labels == ""].unique())
        if (kept := labels != "").any():
            yield chunk.assign(label=labels)[kept]
