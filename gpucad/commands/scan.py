"""``gpucad scan``: an editable manifest of what an archive holds."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from gpucad.archive.cases import Case
from gpucad.archive.finding.manifest import manifest_columns
from gpucad.archive.formats import sniff
from gpucad.archive.names import printable
from gpucad.archive.patients import may_name_patient, secret
from gpucad.archive.series import header_patient
from gpucad.commands.outputs import claim_file, table_path
from gpucad.commands.run import AnyPath, Run
from gpucad.commands.summary import Summary, listing
from gpucad.engine.jobs import Execution
from gpucad.tables.write import write_table

_MOST_LISTED = 200


def scan(
    input: AnyPath,
    output: AnyPath | None = None,
    *,
    labels: AnyPath | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    summary: Summary | None = None,
) -> pd.DataFrame:
    """List the cases that every other command would find, and what it would skip.

    Parameters
    ----------
    input
        A file, a folder or a manifest.
    output
        The manifest to write. Its paths are relative to it, or else to the working folder.
    labels
        A table of labels, and perhaps patients.

    Returns
    -------
    pandas.DataFrame
        The manifest: a row a case.
    """
    run = Run("scan", Execution(progress=not quiet), summary or Summary())
    path = table_path(output)
    run.find(input, labels)
    with claim_file(run, path, overwrite):
        cases = [_with_patient(case) for case in run.cases]
        manifest = pd.DataFrame(manifest_columns(cases, path.parent if path else Path()))
        if path is not None:
            write_table([manifest], path)

        skipped = {printable(name): reason for name, reason in run.summary.skipped.items()}
        run.facts["skipped"] = skipped
        run.say(*[f"Skipped {name}: {reason}" for name, reason in skipped.items()][:_MOST_LISTED])
        if len(skipped) > _MOST_LISTED:
            run.say(f"Skipped {len(skipped) - _MOST_LISTED:,} more, which the run's record lists")
        run.say(
            f"Labels: {listing(Counter(case.label or 'with none' for case in cases))}. "
            f"With a mask: {sum(case.mask is not None for case in cases):,}. "
            f"With a patient: {sum(case.patient is not None for case in cases):,}."
        )
        run.finish(path)
    return manifest


def _with_patient(case: Case) -> Case:
    """Fill in the pseudonym that a DICOM case would be grouped under."""
    if case.patient or not may_name_patient(case.image):
        return case
    secret()  # An unusable secret must stop the run, and not pass for an unreadable header.
    return (
        replace(case, patient=header_patient(case.image)) if sniff(case.image) == "dicom" else case
    )
