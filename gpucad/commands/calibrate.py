"""``gpucad calibrate``: a model's probability and threshold, for one site."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpucad.choices import BackendName, Probe, Region
from gpucad.classifier.model import Model, save_model
from gpucad.classifier.options import TrainingOptions, check_seed
from gpucad.classifier.site_calibration import calibrate_model, check_aims
from gpucad.commands.labelled import labelled_chunks, require_both_classes
from gpucad.commands.outputs import claim_file, output_path
from gpucad.commands.run import AnyPath, Run
from gpucad.commands.score import use_model
from gpucad.commands.sources import Input, open_source
from gpucad.commands.summary import Summary
from gpucad.engine.jobs import Execution

if TYPE_CHECKING:
    from distributed import Client


def calibrate(
    input: Input,
    output: AnyPath | None = None,
    *,
    model: Model | AnyPath,
    sensitivity: float | None = None,
    prevalence: float | None = None,
    region: Region | None = None,
    axis: int | None = None,
    spacing: Sequence[float] | None = None,
    probe: Probe | None = None,
    labels: AnyPath | None = None,
    seed: int = TrainingOptions.seed,
    backend: BackendName = "auto",
    workers: int | None = None,
    scheduler: str | Client | None = None,
    timeout: float = Execution.timeout,
    overwrite: bool = False,
    quiet: bool = False,
    summary: Summary | None = None,
) -> Model:
    """Fit a model's probability and threshold again, on a site's own labelled cases.

    Parameters
    ----------
    input
        A folder, or a manifest or a features table as a file or a DataFrame.
    output
        The new model's JSON file.
    sensitivity
        The share of malignant cases that the threshold should catch, such as 0.95.
    prevalence
        The share of the site's lesions that is malignant, if these cases are not typical of it.

    Returns
    -------
    Model
        With the same SVM. Its ``site`` holds the out-of-fold figures.
    """
    check_aims(sensitivity, prevalence)
    check_seed(seed)
    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("calibrate", execution, summary or Summary())
    path = output_path(output)
    model = use_model(run, model)
    source = open_source(
        run, input, model, region, axis, labels, spacing, probe, labelled_only=True
    )
    require_both_classes(source, "calibration")

    with claim_file(run, path, overwrite):
        with labelled_chunks(source, path, model) as chunks:
            calibrated = calibrate_model(
                model,
                chunks(),
                run.local_backend,
                sensitivity=sensitivity,
                prevalence=prevalence,
                seed=seed,
            )
        if path is not None:
            save_model(calibrated, path)
        run.facts |= {
            "calibration": {"sensitivity": sensitivity, "prevalence": prevalence, "seed": seed},
            "calibrated_sha256": calibrated.digest,
        }
        run.finish(path)
    return calibrated
