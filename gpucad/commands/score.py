"""``gpucad score``: a row a case, from a model."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from gpucad.classifier.model import Model, load_model, model_path
from gpucad.classifier.scoring import applied_by, score_chunks
from gpucad.commands.outputs import claim_file, has_columns, output_path, table_path
from gpucad.commands.run import AnyPath, Run
from gpucad.commands.sources import Input, open_source
from gpucad.commands.summary import Summary
from gpucad.engine.settings import Execution
from gpucad.errors import InputError
from gpucad.tables.write import write_table
from gpucad.words import BackendName, Region

if TYPE_CHECKING:
    from distributed import Client

_NEEDS_MASKS = (
    "no mask: the model was trained on drawn masks, so give the case one, or use a model trained "
    "with --region box, auto or field"
)


def score(
    input: Input,
    output: AnyPath | None = None,
    *,
    model: Model | AnyPath,
    region: Region | None = None,
    axis: int | None = None,
    labels: AnyPath | None = None,
    report: AnyPath | None = None,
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
        A file, a folder, a manifest, or a features table as a file or a DataFrame.
    output
        A CSV or Parquet file. Given the same one again, even with another model of the same
        recipe and region, only new, changed or failed cases are measured.
    model
        A model, its file, or the name of a shipped one.
    report
        An HTML file that ranks the cases by suspicion.

    Returns
    -------
    pandas.DataFrame
        A row a case.
    """
    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("score", execution, summary or Summary())
    path, page = table_path(output), output_path(report)
    if page is not None and page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write the report {page}: end its name with .html")
    model = use_model(run, model)
    source = open_source(run, input, model, region, axis, labels)

    with (
        claim_file(run, path, overwrite, has_columns(["id", "status", "message", "decision"])),
        claim_file(run, page, overwrite, _is_report),
    ):
        if page is not None:
            from gpucad.report.scores import ScoreReport

            collected = ScoreReport(model)
        with closing(source.chunks(path)) as chunks:
            watch = collected.add if page else None
            parts = score_chunks(model, map(_explained, chunks), run.local_backend, watch)
            scores = pd.concat(run.summary.counting(parts), ignore_index=True)
        if path is not None:
            write_table([scores], path)
        if page is not None:
            collected.write(page, source.thumbnails())
            run.say(f"Wrote {page}")
        run.facts["svm_library"] = applied_by(run.local_backend)
        run.say(f"Model {model.digest[:12]} was applied by {run.facts['svm_library']}")
        run.finish(path)
    return scores


def use_model(run: Run, model: Model | AnyPath) -> Model:
    """Load a model if need be, and note it as one of the run's inputs."""
    if not isinstance(model, Model):
        model = load_model(run.uses("model", model_path(model)))
    run.facts["model_sha256"] = model.digest
    return model


def _explained(chunk: pd.DataFrame) -> pd.DataFrame:
    """Say why a case needs the mask that it lacks."""
    lacking = (chunk["region"] == "mask") & chunk["message"].str.startswith("no mask")
    return chunk.assign(message=chunk["message"].mask(lacking, _NEEDS_MASKS))


def _is_report(path: Path) -> bool:
    with path.open("rb") as page:
        return b"<title>gpucad: " in page.read(1024)
