"""``gpucad train``: a model from labelled cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from gpucad.classifier.model import Model, describe, save_model
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.training import STEPS, fit_model
from gpucad.commands.labelled import labelled_chunks, require_both_classes
from gpucad.commands.outputs import claim_file, output_path
from gpucad.commands.run import AnyPath, Run
from gpucad.commands.sources import Input, open_source
from gpucad.commands.summary import Summary
from gpucad.engine.jobs import Execution
from gpucad.engine.progress import progress
from gpucad.words import BackendName, Probe, Recipe, Region, SvmKernel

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
    sensitivity
        The share of malignant cases that the threshold should catch, such as 0.95.
    samples
        The most samples that the final SVM is fitted on.
    """
    options = TrainingOptions(kernel, sensitivity, seed, samples)
    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("train", execution, summary or Summary())
    path = output_path(output)
    source = open_source(
        run, input, recipe, region, axis, labels, spacing, probe, labelled_only=True
    )
    require_both_classes(source)

    with claim_file(run, path, overwrite):
        with (
            labelled_chunks(source, path) as chunks,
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
        run.finish(path)
    return model
