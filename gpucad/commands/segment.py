"""``gpucad segment``: a mask for each lesion, and their manifest."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from gpucad.archive.axes import check_axis
from gpucad.archive.finding.manifest import relative_to
from gpucad.commands.outputs import claim_folder
from gpucad.commands.regions import region_for_segmenting
from gpucad.commands.run import AnyPath, Run, user_path
from gpucad.commands.sources import Archive, Input
from gpucad.commands.summary import Summary
from gpucad.engine.jobs import Execution
from gpucad.lesions import Plan
from gpucad.outputs.tables import mask_table
from gpucad.tables.write import write_table
from gpucad.words import BackendName, Probe, Region

if TYPE_CHECKING:
    from distributed import Client

MANIFEST = "cases.csv"


def segment_archive(
    input: Input,
    output: AnyPath,
    *,
    region: Region | None = None,
    axis: int = 0,
    spacing: Sequence[float] | None = None,
    probe: Probe | None = None,
    labels: AnyPath | None = None,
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

    Returns
    -------
    pandas.DataFrame
        What ``cases.csv`` holds: a manifest with a row a mask.
    """
    from gpucad.outputs.masks import DRAFTS, check_free, place_masks, safe_stems

    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("segment", execution, summary or Summary())
    folder = user_path(output)
    check_axis(axis)
    run.find(input, labels, reserved=["dice", "lesions"])
    run.give_geometry(spacing, probe)
    plan = Plan(region_for_segmenting(run.cases, region), axis=axis, masks=True, sizes=False)
    # A mask from an earlier run is a reference or a prompt like any other.
    cases = [replace(case, region=None) if case.region else case for case in run.cases]
    masks = folder.absolute() / "masks"
    drafts, stems = masks / DRAFTS, safe_stems(case.id for case in cases)
    with claim_folder(run, folder, [MANIFEST], overwrite):
        check_free(masks, stems, cases, overwrite)
        analysed = list(Archive(run, cases, plan).results(drafts / "journal", drafts))
        # It goes first, as it vouches for drafts that are about to move.
        (drafts / "journal").unlink()
        paths = place_masks(masks, stems, [results for _, results in analysed])
        rows = [(case, result) for case, results in analysed for result in results]
        relative = relative_to(folder)
        images = [relative(case.image) for case, _ in rows]
        manifest = mask_table(rows, images, [relative(p) if p else "" for p in paths], plan)
        run.summary.count(manifest)
        del manifest["cause"]
        write_table([manifest], folder / MANIFEST)
        shutil.rmtree(drafts)
        if len(dice := manifest["dice"].dropna()):
            run.say(f"Mean Dice with the given masks: {dice.mean():.3f} over {len(dice):,}")
        run.finish(folder)
    return manifest
