"""``gpucad features``: a table with a row a sample."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import pandas as pd

from gpucad.choices import BackendName, Probe, Recipe, Region
from gpucad.commands.outputs import claim_tables, table_path
from gpucad.commands.run import AnyPath, Run
from gpucad.commands.sources import Input, holds_features, open_source
from gpucad.commands.summary import Summary
from gpucad.engine.jobs import Execution
from gpucad.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


def feature_table(
    input: Input,
    output: AnyPath | None = None,
    *,
    recipe: Recipe,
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
) -> pd.DataFrame | None:
    """Measure every slice of every case.

    Parameters
    ----------
    input
        A file, a folder, or a manifest as a file or a DataFrame.
    output
        A CSV or Parquet file. Given the same one again, only new, changed or failed cases are
        measured.
    region
        By default the cases' masks, else their boxes, else the field for recipe ``ovarian`` and
        ``auto`` for the others.

    Returns
    -------
    pandas.DataFrame or None
        The table, unless it was streamed to ``output``: it need not fit in memory then.
    """
    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("features", execution, summary or Summary())
    path = table_path(output)
    if holds_features(input):
        raise InputError("the input already holds features: give it to train, evaluate or score")
    source = open_source(run, input, recipe, region, axis, labels, spacing, probe)
    table = None
    with claim_tables(run, path, [path], overwrite) as write_table:
        with closing(source.chunks(path)) as chunks:
            if path is None:
                table = pd.concat(run.summary.counting(chunks), ignore_index=True)
            else:
                write_table(run.summary.counting(chunks), path)
        run.finish(path)
    return table
