"""Measuring or segmenting an archive: fill the journal, then read it out in case order."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import xxhash

from gpucad.archive.cases import Case
from gpucad.engine.coordinator import fill_journal
from gpucad.engine.jobs import Job
from gpucad.engine.journal import open_journal
from gpucad.engine.keys import case_keys
from gpucad.engine.mask_files import DRAFTS, check_free, mask_paths, move_drafts, safe_stems
from gpucad.engine.outcomes import lesions_of
from gpucad.engine.rows import feature_chunks, mask_table
from gpucad.engine.settings import Execution, Settings


def measure_archive(
    cases: Sequence[Case], settings: Settings, execution: Execution, journal: Path | None
) -> Iterator[pd.DataFrame]:
    """Measure every case that the journal lacks, and yield the features table.

    Parameters
    ----------
    journal
        Where finished cases are kept between runs. None keeps nothing.

    Yields
    ------
    pandas.DataFrame
        Chunks of whole cases, in order. Workers have stopped before the first.
    """
    keys = case_keys(cases, settings)
    job = Job(settings, execution.backend, execution.timeout)
    with open_journal(journal) as opened:
        fill_journal(opened, dict(zip(keys, cases, strict=True)), job, execution)
        yield from feature_chunks(cases, opened.outcomes(keys), settings)


@contextmanager
def segment_cases(
    cases: Sequence[Case], settings: Settings, execution: Execution, folder: Path, overwrite: bool
) -> Iterator[pd.DataFrame]:
    """Write a mask for each lesion under ``folder/masks``, and yield their manifest.

    Masks wait in a hidden folder, with a journal, until all are done. So a stopped run resumes,
    and has replaced nothing. The run counts as stopped unless the block ends normally.

    Raises
    ------
    InputError
        If a mask would replace an input or, without ``overwrite``, any file.
    """
    masks = folder.absolute() / "masks"
    drafts = masks / DRAFTS
    stems = safe_stems(case.id for case in cases)
    check_free(masks, stems, cases, overwrite)

    # Two rows that name the same lesion still get a file each.
    keys = [
        xxhash.xxh3_128_digest(key + stem.encode())
        for key, stem in zip(case_keys(cases, settings), stems, strict=True)
    ]
    job = Job(settings, execution.backend, execution.timeout, drafts)
    with open_journal(drafts / "journal") as journal:
        fill_journal(journal, dict(zip(keys, cases, strict=True)), job, execution)
        outcomes = list(journal.outcomes(keys))
    # It goes first, as it vouches for drafts that are about to move.
    (drafts / "journal").unlink()

    lesions, paths = [], []
    for case, stem, outcome in zip(cases, stems, outcomes, strict=True):
        found = lesions_of(outcome)
        lesions += [(case, lesion) for lesion in found]
        paths += mask_paths(masks / stem, found)
    move_drafts(masks, [lesion for _, lesion in lesions], paths)
    yield mask_table(lesions, paths, settings)
    shutil.rmtree(drafts)
