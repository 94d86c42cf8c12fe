"""The commands' arguments. Each is named as in the Python twin, which holds its default."""

import argparse
from collections.abc import Callable
from typing import NoReturn, get_args

from gpucad.choices import COMPUTED, BackendName, Probe, Recipe, Region, SvmKernel
from gpucad.cli import handlers
from gpucad.version import __version__

_ARCHIVE = "a file, a folder or a manifest"
_ARCHIVE_OR_TABLE = "a file, a folder, a manifest or a features table"
_MODEL = "a file that `gpucad train` wrote, or a shipped model's name"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Say what is wrong in one line, without the usage before it."""
        self.exit(2, f"{self.prog}: error: {message} (see `{self.prog} --help`)\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. Its result's ``handler`` takes the other values as keywords."""
    parser = _Parser(
        prog="gpucad",
        description="Find, outline and score lesions in archives of 3D and 2D ultrasound. "
        "Research software, not a medical device.",
        epilog="Exit codes: 0 all done; 3 finished, with error rows; 1 or 2 could not run.",
    )
    parser.add_argument("--version", action="version", version=f"gpucad {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(handler: Callable[..., int], purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            handler.__name__,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            argument_default=argparse.SUPPRESS,
        )
        added.set_defaults(handler=handler)
        return added

    demo = command(handlers.demo, "train and score on synthetic 3D phantoms")
    demo.add_argument("output", nargs="?", metavar="DIR", help="a new folder to keep the files in")
    _backend(demo)
    _quiet(demo)

    scan = command(handlers.scan, "list an archive's cases as an editable manifest")
    _files(scan, _ARCHIVE, "TABLE", "the manifest (default: stdout)", required=False)

    features = command(handlers.features, "measure each slice of each case")
    _files(features, _ARCHIVE, "TABLE", "a .csv or .parquet file; the same one again resumes")
    _recipe(features, required=True)
    _measuring(features)

    segment = command(handlers.segment, "outline each lesion and write its mask")
    _files(segment, _ARCHIVE, "DIR", "the folder for masks/ and cases.csv")
    segment.add_argument(
        "--report", action="store_true", help="also write DIR/report.html, to review every outline"
    )
    _pictures(segment)
    _measuring(segment, regions=COMPUTED)

    train = command(handlers.train, "fit a model to labelled cases")
    _files(train, _ARCHIVE_OR_TABLE, "MODEL", "the model's .json file")
    _recipe(train, required=True)
    _training(train)
    _measuring(train)

    evaluate = command(handlers.evaluate, "cross-validate a recipe, or test a model")
    results = "the folder for metrics.json, predictions.csv and report.html"
    _files(evaluate, _ARCHIVE_OR_TABLE, "DIR", results, required=False)
    subject = evaluate.add_mutually_exclusive_group(required=True)
    _recipe(subject, required=False)
    subject.add_argument("--model", help=_MODEL)
    add = _training(evaluate).add_argument
    add("--folds", type=int, metavar="N", help="outer folds, grouped by patient (default: 5)")
    add("--compare-kernels", action="store_true", help="also try each SVM kernel")
    add("--compare-groups", action="store_true", help="also try each group of features alone")
    add = evaluate.add_argument_group("columns of the manifest").add_argument
    add(
        "--against", action="append", metavar="COLUMN", help="compare with calls, BI-RADS or scores"
    )
    add("--by", action="append", metavar="COLUMN", help="also give each subgroup's figures")
    _measuring(evaluate)

    calibrate = command(handlers.calibrate, "fit a model's probability and threshold to a site")
    _files(calibrate, _ARCHIVE_OR_TABLE, "MODEL", "the new model's .json file")
    add = calibrate.add_argument
    add("--model", required=True, help=_MODEL)
    add("--sensitivity", type=float, metavar="SHARE", help="set the threshold for it, as in 0.95")
    add("--prevalence", type=float, metavar="SHARE", help="of cancer (default: as in these cases)")
    add("--seed", type=int, metavar="N", help="for folds and intervals (default: 0)")
    _measuring(calibrate)

    score = command(handlers.score, "call each case benign or malignant")
    results = "a .csv or .parquet file; the same one again resumes (default: stdout)"
    _files(score, _ARCHIVE_OR_TABLE, "TABLE", results, required=False)
    score.add_argument("--model", required=True, help=_MODEL)
    score.add_argument("--lesions", metavar="TABLE", help="also write a row a lesion, with sizes")
    score.add_argument("--patients", metavar="TABLE", help="also write a row a patient")
    score.add_argument(
        "--report",
        nargs="?",
        const=True,
        metavar="HTML",
        help="also write a page to review every lesion, by default named after the table",
    )
    _pictures(score)
    score.add_argument(
        "--dicom",
        metavar="DIR",
        help="also write a Segmentation and a report of each DICOM scan; they name the patient",
    )
    _measuring(score)

    bench = command(handlers.bench, "time each stage beside its peers, or predict an archive's run")
    add = bench.add_argument
    add("input", nargs="?", metavar="ARCHIVE", help=f"{_ARCHIVE}, to sample")
    add("--json", dest="as_json", action="store_true", help="print JSON in place of the table")
    add("--plot", metavar="FILE", help="draw the ratios to the peers, as .png, .svg or .pdf")
    _backend(bench)
    _quiet(bench)
    add = bench.add_argument_group("the run to predict").add_argument
    add("--recipe", choices=get_args(Recipe), help="the features (default: ovarian)")
    add("--region", choices=get_args(Region), help="(default: by what the cases have)")
    add("--axis", type=int, choices=range(3), help="slice volumes along z (default), y or x")
    add("--workers", type=int, metavar="N", help="cores or GPUs of this machine (default: all)")

    info = command(handlers.info, "describe a model, or this installation")
    info.add_argument("model", nargs="?", metavar="MODEL", help=_MODEL)
    return parser


def _files(
    parser: argparse.ArgumentParser, takes: str, kind: str, gives: str, required: bool = True
) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", help=takes)
    add("-o", "--output", metavar=kind, required=required, default=None, help=gives)
    add("--labels", metavar="TABLE", help="labels by file, id or patient: CSV, TSV, xlsx, Parquet")
    add("--overwrite", action="store_true", help="replace an existing output; never an input")
    _quiet(parser)


def _pictures(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pictures", type=int, metavar="N", help="the most that the report holds (default: all)"
    )


def _recipe(parser: argparse._ActionsContainer, required: bool) -> None:
    parser.add_argument(
        "--recipe", choices=get_args(Recipe), required=required, help="the features"
    )


def _measuring(
    parser: argparse.ArgumentParser, regions: tuple[str, ...] = get_args(Region)
) -> None:
    add = parser.add_argument_group("what is measured").add_argument
    add("--region", choices=regions, help="(default: by the model, and what the cases have)")
    add("--axis", type=int, choices=range(3), help="slice volumes along z (default), y or x")
    add("--spacing", type=_spacing, metavar="Z,Y,X", help="in mm, in place of the headers'")
    add("--probe", choices=get_args(Probe), help="the side of the stored array that it lies on")
    group = parser.add_argument_group("where it runs")
    _backend(group)
    add = group.add_argument
    add("--workers", type=int, metavar="N", help="cores or GPUs of this machine (default: all)")
    add("--scheduler", metavar="ADDRESS", help="an existing Dask cluster")
    add("--timeout", type=float, metavar="S", help="seconds until a small case counts as hung")


def _spacing(text: str) -> list[float]:
    try:
        return [float(step) for step in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("give millimetres, as in 0.5,0.07,0.2") from None


def _training(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("training")
    add = group.add_argument
    add("--covariates", action="append", metavar="COLUMN,...", help="more features, such as age")
    add("--hold-out", metavar="COLUMN", help="make each of its values, such as hospitals, a fold")
    add("--kernel", choices=get_args(SvmKernel), help="the SVM's kernel (default: rbf)")
    add("--sensitivity", type=float, metavar="SHARE", help="set the threshold for it, as in 0.95")
    add("--seed", type=int, metavar="N", help="for folds and sampling (default: 0)")
    add("--samples", type=int, metavar="N", help="the most slices to fit the final SVM on")
    return group


def _backend(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--backend", choices=get_args(BackendName), help="(default: auto, the GPU if there is one)"
    )


def _quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress or summary")
