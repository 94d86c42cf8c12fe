"""``gpucad segment``: a mask for each lesion, and their manifest."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from gpucad.archive.axes import check_axis
from gpucad.archive.finding.manifest import relative_to
from gpucad.choices import BackendName, Probe, Region
from gpucad.commands.outputs import claim_folder
from gpucad.commands.regions import region_for_segmenting, unused_prompts
from gpucad.commands.report import claim_report, for_report, report_path, why_no_pictures
from gpucad.commands.run import AnyPath, Run, user_path
from gpucad.commands.sources import Archive, Input
from gpucad.commands.summary import Summary
from gpucad.engine.jobs import Execution
from gpucad.lesions import Plan
from gpucad.outputs.tables import mask_table
from gpucad.tables.write import write_table

if TYPE_CHECKING:
    from distributed import Client

MANIFEST, REPORT = "cases.csv", "report.html"


def segment_archive(
    input: Input,
    output: AnyPath,
    *,
    region: Region | None = None,
    axis: int = 0,
    spacing: Sequence[float] | None = None,
    probe: Probe | None = None,
    labels: AnyPath | None = None,
    report: bool = False,
    pictures: int | None = None,
    backend: BackendName = "auto",
    workers: int | None = None,
    scheduler: str | Client | None = None,
    timeout: float = Execution.timeout,
    overwrite: bool = False,
    quiet: bool = False,
    summary: Summary | None = None,
) -> pd.DataFrame:
    """Outline every case's lesions, and write their mask in the image's own geometry.

    Parameters
    ----------
    input
        A file, a folder or a manifest. A case's own mask is the reference for ``dice``.
    output
        The folder for ``masks/`` and ``cases.csv``.
    region
        ``box`` or ``auto``. By default ``box`` if the cases have boxes.
    report
        Whether to write ``report.html`` there too, a page on which to review every outline.
    pictures
        The most lesions that the report pictures. All, by default.

    Returns
    -------
    pandas.DataFrame
        What ``cases.csv`` holds: a manifest with a row a mask.
    """
    from gpucad.outputs.masks import DRAFTS, check_free, mask_rows, place_masks, safe_stems

    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("segment", execution, summary or Summary())
    folder = user_path(output)
    page = report_path(folder / REPORT if report else None, pictures)
    check_axis(axis)
    run.find(input, labels, reserved=["dice", "lesions"])
    run.give_geometry(spacing, probe)
    plan = Plan(region_for_segmenting(run.cases, region), axis=axis, masks=True, sizes=False)
    # A mask from an earlier run is a reference or a prompt like any other.
    cases = [replace(case, region=None) if case.region else case for case in run.cases]
    masks = folder.absolute() / "masks"
    drafts, stems = masks / DRAFTS, safe_stems(case.id for case in cases)
    run.say(*unused_prompts(cases, plan.region, scores_masks=False))
    source = for_report(Archive(run, cases, plan), pictures) if page else Archive(run, cases, plan)
    with (
        claim_folder(run, folder, [MANIFEST], overwrite),
        claim_report(run, page, pictures, overwrite) as review,
    ):
        check_free(masks, stems, cases, overwrite)
        if review:
            from gpucad.report.outlines import add_outlines, write_outlines
        analysed = []
        for case, results in source.results(drafts / "journal", drafts):
            if review:
                add_outlines(review, case, results)
            analysed.append(mask_rows(results))
        # The journal is deleted first, since it refers to the drafts that are about to move.
        (drafts / "journal").unlink()
        placed = place_masks(masks, stems, analysed)
        rows = [(case, one) for case, each in zip(cases, analysed, strict=True) for one in each]
        paths: dict[str, Sequence[Path | None]] = {
            "image": [case.image for case, _ in rows],
            "mask": [path for _, path in placed],
            "mask_stem": [stem for stem, _ in placed],
        }
        manifest = mask_table(rows, _spelled(paths, folder), plan)
        run.summary.count(manifest)
        del manifest["cause"]
        write_table([manifest], folder / MANIFEST)
        shutil.rmtree(drafts)
        if review:
            # The browser saves the marked manifest in another folder, so its paths are absolute.
            cells = manifest.assign(**_spelled(paths, None)).astype("string").fillna("")
            no_pictures = why_no_pictures(source, pictures)
            write_outlines(review, cells.to_dict("list"), source.pictured, no_pictures)
        if len(dice := manifest["dice"].dropna()):
            run.say(f"Mean Dice with the given masks: {dice.mean():.3f} over {len(dice):,}")
        run.finish(folder)
    return manifest


def _spelled(
    paths: Mapping[str, Sequence[Path | None]], folder: Path | None
) -> dict[str, list[str]]:
    spell = relative_to(folder)
    return {name: [spell(path) if path else "" for path in cells] for name, cells in paths.items()}
