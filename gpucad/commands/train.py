"""``gpucad train``: a model from labelled cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from gpucad.choices import BackendName, Probe, Recipe, Region, SvmKernel
from gpucad.classifier.columns import ColumnNames, name_list
from gpucad.classifier.copies import has_copy, read_fitted_on
from gpucad.classifier.description import describe
from gpucad.classifier.model import APPEARANCE, Model, save_model
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.training import STEPS, fit_model
from gpucad.commands.labelled import check_training_columns, labelled_chunks
from gpucad.commands.outputs import claim_file, output_path
from gpucad.commands.run import AnyPath, Run
from gpucad.commands.sources import Input, open_source
from gpucad.commands.summary import Summary
from gpucad.engine.jobs import Execution
from gpucad.engine.progress import progress

if TYPE_CHECKING:
    from distributed import Client


def train(
    input: Input,
    output: AnyPath | None = None,
    *,
    recipe: Recipe,
    region: Region | None = None,
    axis: int | None = None,
    spacing: Sequence[float] | None = None,
    probe: Probe | None = None,
    labels: AnyPath | None = None,
    covariates: ColumnNames = (),
    hold_out: str | None = None,
    kernel: SvmKernel = TrainingOptions.kernel,
    sensitivity: float | None = None,
    seed: int = TrainingOptions.seed,
    samples: int = TrainingOptions.samples,
    backend: BackendName = "auto",
    workers: int | None = None,
    scheduler: str | Client | None = None,
    timeout: float = Execution.timeout,
    overwrite: bool = False,
    quiet: bool = False,
    summary: Summary | None = None,
) -> Model:
    """Fit an SVM to the cases labelled benign or malignant.

    Parameters
    ----------
    input
        A folder, or a manifest or a features table as a file or a DataFrame. Images and their
        features table give the same model.
    output
        The model's JSON file.
    covariates
        The manifest's columns that the SVM takes too, such as ``["age"]``. Scoring then needs them.
    hold_out
        The manifest's column that names each case's hospital, to make each of them a fold.
    sensitivity
        The share of malignant cases that the threshold should catch, such as 0.95.
    samples
        The most samples that the final SVM is fitted on.
    """
    options = TrainingOptions(
        kernel, sensitivity, seed, samples, covariates=name_list(covariates), hold_out=hold_out
    )
    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("train", execution, summary or Summary())
    path = output_path(output)
    source = open_source(
        run, input, recipe, region, axis, labels, spacing, probe, labelled_only=True
    )
    check_training_columns(source, options)

    with claim_file(run, path, overwrite):
        with (
            labelled_chunks(source, path, options) as chunks,
            progress(STEPS, "steps of training", not quiet) as advance,
        ):
            model = fit_model(chunks, recipe, options, run.local_backend, advance)
        model = replace(model, training=replace(model.training, unlabelled=run.summary.unlabelled))
        if path is not None:
            save_model(model, path)
        run.facts |= {
            "training": asdict(options),
            "svm_library": model.training.library,
            "model_sha256": model.digest,
        }
        run.say(*describe(model).splitlines())
        if APPEARANCE in model.features and (
            seen := has_copy(model.training.fingerprints, read_fitted_on()).sum()
        ):
            run.say(
                f"The appearance network learnt from {seen:,} of these images, so the model is too "
                "sure of it: run `gpucad calibrate` on other cases"
            )
        run.finish(path)
    return model
