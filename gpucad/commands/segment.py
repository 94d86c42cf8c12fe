"""``gpucad segment``: a mask for each lesion, and their manifest."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from gpucad.archive.axes import check_axis
from gpucad.archive.manifest import relative_to
from gpucad.commands.outputs import claim_folder
from gpucad.commands.regions import region_for_segmenting
from gpucad.commands.run import AnyPath, Run, user_path
from gpucad.commands.summary import Summary, counted
from gpucad.engine.settings import Execution, Settings
from gpucad.tables.write import write_table
from gpucad.words import BackendName, Region

if TYPE_CHECKING:
    from distributed import Client

MANIFEST = "cases.csv"


def segment_archive(
    input: AnyPath,
    output: AnyPath,
    *,
    region: Region | None = None,
    axis: int = 0,
    labels: AnyPath | None = None,
    backend: BackendName = "auto",
    workers: int | None = None,
    scheduler: str | Client | None = None,
    timeout: float = Execution.timeout,
    overwrite: bool = False,
    quiet: bool = False,
    summary: Summary | None = None,
) -> pd.DataFrame:
    """Outline every case's lesion, and write its mask in the image's own geometry.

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
        What ``cases.csv`` holds: a manifest with a row a lesion.
    """
    from gpucad.engine.run import segment_cases

    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("segment", execution, summary or Summary())
    folder = user_path(output)
    check_axis(axis)
    run.find(input, labels, reserved=["dice"])
    # Of the settings, the recipe has no bearing on a contour.
    settings = Settings("breast", region_for_segmenting(run.cases, region), axis)
    run.facts["settings"] = {"region": settings.region, "axis": axis}
    where = run.note_backend()

    with claim_folder(run, folder, [MANIFEST], overwrite):
        run.say(f"Segmenting {counted(len(run.cases), 'case')}: region {settings.region}, {where}")
        with segment_cases(run.cases, settings, execution, folder, overwrite) as table:
            (manifest,) = run.summary.counting([table])
            if series := {str(case.image) for case in run.cases if case.series}:
                is_series = manifest["image"].isin(series)
                manifest["whole_series"] = is_series.map({True: "yes", False: ""})
            relative = relative_to(folder)
            for column in ("image", "mask"):
                manifest[column] = [cell and relative(Path(cell)) for cell in manifest[column]]
            write_table([manifest], folder / MANIFEST)

        if len(dice := manifest["dice"].dropna()):
            run.say(f"Mean Dice with the given masks: {dice.mean():.3f} over {len(dice):,}")
        run.finish(folder)
    return manifest
