"""``gpucad evaluate``: how well a recipe or a model does on cases that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from gpucad.choices import BackendName, Probe, Recipe, Region, SvmKernel
from gpucad.classifier.columns import ColumnNames, name_list
from gpucad.classifier.comparisons import read_opinion, read_subgroups
from gpucad.classifier.evaluation import cross_validate, external_test
from gpucad.classifier.figures import Evaluation
from gpucad.classifier.folds import check_folds
from gpucad.classifier.model import Model
from gpucad.classifier.options import TrainingOptions
from gpucad.classifier.training import STEPS
from gpucad.commands.labelled import check_columns, check_training_columns, labelled_chunks
from gpucad.commands.outputs import claim_folder, claim_tables, output_path
from gpucad.commands.report import pictures_by_id, why_no_pictures
from gpucad.commands.run import AnyPath, Run, read_record
from gpucad.commands.score import use_model
from gpucad.commands.sources import Input, open_source
from gpucad.commands.summary import Summary
from gpucad.engine.jobs import Execution
from gpucad.engine.progress import progress
from gpucad.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

_PREDICTIONS = "predictions.csv"
_FILES = ("metrics.json", "report.html")
_FOLDS = 5


def evaluate(
    input: Input,
    output: AnyPath | None = None,
    *,
    recipe: Recipe | None = None,
    model: Model | AnyPath | None = None,
    region: Region | None = None,
    axis: int | None = None,
    spacing: Sequence[float] | None = None,
    probe: Probe | None = None,
    labels: AnyPath | None = None,
    against: ColumnNames = (),
    by: ColumnNames = (),
    folds: int = _FOLDS,
    compare_kernels: bool = False,
    compare_groups: bool = False,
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
) -> Evaluation:
    """Cross-validate a recipe by patient, or test a trained model.

    Parameters
    ----------
    input
        A folder, or a manifest or a features table as a file or a DataFrame.
    output
        The folder for ``metrics.json``, ``predictions.csv`` and ``report.html``.
    recipe, model
        Exactly one of them.
    against
        The manifest's columns of calls, BI-RADS categories or scores to compare the model with.
    by
        The manifest's columns whose subgroups get figures of their own.
    covariates, hold_out
        With a recipe, as in `train`. The outer folds are then the hospitals too.
    compare_kernels, compare_groups
        With a recipe, also run each SVM kernel, or each group of features alone.
    """
    options = TrainingOptions(
        kernel, sensitivity, seed, samples, covariates=name_list(covariates), hold_out=hold_out
    )
    execution = Execution(backend, workers, scheduler, not quiet, timeout)
    run = Run("evaluate", execution, summary or Summary())
    folder = output_path(output)
    use: Recipe | Model
    if recipe is not None and model is None:
        check_folds(folds)
        if hold_out is not None and folds != _FOLDS:
            raise InputError("--hold-out makes a fold of each hospital: leave --folds out")
        use = recipe
        run.facts["training"] = asdict(options) | {"folds": folds}
    elif model is not None and recipe is None:
        use = use_model(run, model)
        trains = options != TrainingOptions(seed=seed) or folds != _FOLDS
        if trains or compare_kernels or compare_groups:
            raise InputError("a model is tested as it was trained: training options need --recipe")
    else:
        raise InputError("give either a recipe to cross-validate or a model to test")
    source = open_source(run, input, use, region, axis, labels, spacing, probe, labelled_only=True)
    if recipe is not None:
        check_training_columns(source, options)
    against, by = name_list(against), name_list(by)
    check_columns(source, "--against", against, read_opinion)
    check_columns(source, "--by", by, read_subgroups)

    repeated = folder is not None and read_record(folder).get("command") == run.command
    predictions = folder and folder / _PREDICTIONS
    with (
        claim_folder(run, folder, _FILES, overwrite or repeated),
        claim_tables(run, folder, [predictions], overwrite) as write_table,
    ):
        with labelled_chunks(
            source, predictions, use if isinstance(use, Model) else options
        ) as chunks:
            if isinstance(use, Model):
                evaluation = external_test(
                    use, chunks(), run.local_backend, seed=seed, against=against, by=by
                )
            else:
                with progress(STEPS, "steps of cross-validation", not quiet) as advance:
                    evaluation = cross_validate(
                        chunks,
                        use,
                        options,
                        run.local_backend,
                        folds=folds,
                        compare_kernels=compare_kernels,
                        compare_groups=compare_groups,
                        against=against,
                        by=by,
                        advance=advance,
                    )
        if left_out := run.summary.unlabelled:
            evaluation.metrics["unlabelled"] = left_out
            evaluation.metrics["notes"].append(f"Left out as normal or unlabelled: {left_out:,}.")
        if folder is not None:
            from gpucad.report.evaluation import write_evaluation

            write_table([evaluation.predictions], folder / _PREDICTIONS)
            no_pictures = why_no_pictures(source)
            draw = None if no_pictures else partial(pictures_by_id, source)
            write_evaluation(evaluation, folder, draw, no_pictures)
        run.finish(folder)
    return evaluation
