"""``gpucad score``: a row a case, from a model."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, nullcontext
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpucad.archive.cases import Case
from gpucad.archive.from_arrays import as_case
from gpucad.archive.masks import MAX_LABELS
from gpucad.archive.scans import Scan
from gpucad.arrays import Array
from gpucad.choices import BackendName, Probe, Region
from gpucad.classifier.model import Model, load_model, model_path
from gpucad.classifier.scoring import Scored, applied_by, score_chunks
from gpucad.commands.dicom_export import DicomExport
from gpucad.commands.outputs import claim_tables, output_path, table_path
from gpucad.commands.report import claim_report, for_report, markable, report_path, why_no_pictures
from gpucad.commands.run import AnyPath, Run
from gpucad.commands.sources import Archive, Input, open_source
from gpucad.commands.summary import Summary
from gpucad.engine.jobs import Execution
from gpucad.errors import InputError
from gpucad.lesions import Lesion, Result
from gpucad.outputs.tables import lesion_table, patient_table

if TYPE_CHECKING:
    from distributed import Client

_NEEDS_MASKS = (
    "no mask: the model was trained on drawn masks, so give the case one, or use a model trained "
    "with --region box, auto or field"
)


def score(
    input: Input | Scan | Array,
    output: AnyPath | None = None,
    *,
    model: Model | AnyPath,
    region: Region | None = None,
    axis: int | None = None,
    spacing: Sequence[float] | None = None,
    probe: Probe | None = None,
    labels: AnyPath | None = None,
    lesions: AnyPath | None = None,
    patients: AnyPath | None = None,
    report: AnyPath | None = None,
    pictures: int | None = None,
    dicom: AnyPath | None = None,
    backend: BackendName = "auto",
    workers: int | None = None,
    scheduler: str | Client | None = None,
    timeout: float = Execution.timeout,
    overwrite: bool = False,
    quiet: bool = False,
    summary: Summary | None = None,
) -> pd.DataFrame:
    """Score each case as benign or malignant, on the model's kind of region and its axis.

    Parameters
    ----------
    input
        A file, a folder, a manifest or a features table as a file or a DataFrame, or one scan or
        array.
    output
        A CSV or Parquet file. Given the same one again, even with another model of the same
        feature groups and region, only new, changed or failed cases are measured.
    model
        A model, its file, or the name of a shipped one.
    lesions, patients
        Tables to write with a row a lesion, and a row a patient.
    report
        An HTML page on which to review every lesion. A folder beside it holds the later pages.
    pictures
        The most lesions that the report pictures. All, by default.
    dicom
        A folder for a Segmentation and a measurement report of each DICOM scan. They carry the
        patient's identity.

    Returns
    -------
    pandas.DataFrame
        A row a case, with the values of its most suspicious lesion.
    """
    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("score", execution, summary or Summary())
    path, lesions_path, patients_path = tables = [
        table_path(t) for t in (output, lesions, patients)
    ]
    first, page = path or lesions_path or patients_path, report_path(report, pictures)
    model = use_model(run, model)
    source = open_source(run, input, model, region, axis, labels, spacing, probe)
    if page and isinstance(source, Archive):
        source = for_report(source, pictures)
    export = None
    if (folder := output_path(dicom)) is not None:
        export = DicomExport(source, folder)
        source = export.source

    with (
        claim_tables(run, first, tables, overwrite) as write_table,
        claim_report(run, page, pictures, overwrite) as review,
        export.claim(overwrite) if export else nullcontext(),
    ):
        if review:
            from gpucad.report.scores import ScoreReport

            collected = ScoreReport(model, review)
        lesion_rows, case_rows = [], []

        def see(case: Case, results: list[Result]) -> None:
            if review:
                review.see(case, results)
            if export:
                export.see(case, results)

        def watch(scored: Scored) -> None:
            run.summary.count(scored.cases)
            if lesions_path:
                lesion_rows.append(lesion_table(scored.lesions))
            if patients_path:
                case_rows.append(scored.cases)
            if review:
                collected.add(scored)
            if export:
                export.add(lesion_table(scored.lesions))

        with closing(source.chunks(first, see)) as chunks:
            parts = score_chunks(model, map(_explained, chunks), run.local_backend, watch)
            scores = pd.concat(parts, ignore_index=True)
        if path is not None:
            write_table([scores], path)
        if lesions_path is not None:
            write_table(lesion_rows, lesions_path)
        if patients_path is not None:
            write_table([patient_table(pd.concat(case_rows, ignore_index=True))], patients_path)
        if review:
            draw = source.pictured if isinstance(source, Archive) else None
            collected.write(markable(source), draw, why_no_pictures(source, pictures))
        if export:
            export.write(model.digest)
        run.facts["svm_library"] = applied_by(run.local_backend)
        run.say(f"Model {model.digest[:12]} was applied by {run.facts['svm_library']}")
        run.finish(first)
    return scores


def find_lesions(
    pixels: Scan | Array | AnyPath,
    *,
    model: Model | AnyPath = "breast",
    spacing: Sequence[float] | None = None,
    probe: Probe | None = None,
    backend: BackendName = "auto",
) -> pd.DataFrame:
    """Search one scan, and size and score each lesion that is found.

    Parameters
    ----------
    pixels
        A scan, its file, one image or a volume shaped (slices, rows, cols).
    spacing
        ``(z, y, x)`` in mm, in place of the scan's. Without any there are no sizes.
    probe
        The side of the array at which the probe lies.

    Returns
    -------
    pandas.DataFrame
        The lesions table: a row a lesion, most confident first. It is empty if none is found.

    Raises
    ------
    CaseError
        If the scan cannot be searched, so that finding nothing would mean nothing.
    """
    return lesion_table(score_one_scan(pixels, model, spacing, probe, backend)[0])


def score_one_scan(
    pixels: Scan | Array | AnyPath,
    model: Model | AnyPath,
    spacing: Sequence[float] | None,
    probe: Probe | None,
    backend: BackendName,
    mask: Array | None = None,
    pictures: bool = False,
) -> tuple[pd.DataFrame, list[Result]]:
    """Search a scan, or take its mask's labels. Return the scored rows, and their results."""
    run = Run("score", Execution(backend, progress=False), Summary())
    model = use_model(run, model)
    if isinstance(pixels, str | PathLike):
        from gpucad.archive.reader import read

        pixels = read(pixels)
    region: Region = "auto" if mask is None else "mask"
    source = open_source(run, pixels, model, region, None, None, spacing, probe)
    assert isinstance(source, Archive)
    assert source.loaded is not None
    masks = () if mask is None else _labels(pixels, mask)
    plan, loaded = replace(source.plan, pictures=pictures), replace(source.loaded, masks=masks)
    results: list[Result] = []

    def refuse_unjudged(_: Case, found: list[Result]) -> None:
        results.extend(map(copy, found))  # The features table drops their pictures.
        for result in found:
            if result.number is None and (result.status == "error" or result.review):
                result.raise_fault()

    batches: list[Scored] = []
    chunks = replace(source, plan=plan, loaded=loaded).chunks(None, refuse_unjudged)
    list(score_chunks(model, chunks, backend, batches.append))
    return batches[0].lesions, results


def _labels(pixels: Scan | Array, mask: Array) -> tuple[Lesion, ...]:
    """Split an integer map into a lesion for each label."""
    values = [value for value in np.unique(mask).tolist() if value]
    if len(values) > MAX_LABELS:
        raise InputError(f"the mask holds {len(values):,} different values: give it labels")
    if len(values) < 2:
        return as_case(pixels, mask, None, on_host=True).masks
    return tuple(
        replace(as_case(pixels, mask == value, None, on_host=True).masks[0], name=str(value))
        for value in values
    )


def use_model(run: Run, model: Model | AnyPath) -> Model:
    """Load a model if need be, and note it as one of the run's inputs."""
    if not isinstance(model, Model):
        model = load_model(run.uses("model", model_path(model)))
    run.facts["model_sha256"] = model.digest
    return model


def _explained(chunk: pd.DataFrame) -> pd.DataFrame:
    """Say why a case needs the mask that it lacks."""
    lacking = (chunk["region"] == "mask") & (chunk["cause"] == "no mask")
    if not lacking.any():
        return chunk
    return chunk.assign(message=chunk["message"].mask(lacking, _NEEDS_MASKS))
