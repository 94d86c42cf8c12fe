import argparse
import errno
import inspect
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gpucad
from gpucad.cli.parser import build_parser
from gpucad.commands.outputs import exclusive


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("features nowhere -o f.csv --recipe ovarian", 1, "nowhere does not exist"),
        ("features archive -o f.xlsx --recipe ovarian", 1, "end its name with .csv"),
        ("features archive -o f.csv --recipe liver", 2, "invalid choice: 'liver'"),
        ("features archive -o f.csv --recipe ovarian --workers 0", 1, "workers must be 1 or more"),
        ("features archive -o cases.csv/f.csv --recipe ovarian", 1, "cases.csv"),
        ("features archive -o cases.csv --recipe ovarian", 1, "--overwrite"),
        ("scan cases.csv -o link.csv --overwrite", 1, "is an input"),
        ("features cases.csv -o f.csv --recipe ovarian", 1, "1 with a mask, 1 with no mask"),
        ("scan archive -o cases.csv", 1, "--overwrite"),
        ("scan archive -o cases.csv --labels cases.csv --overwrite", 1, "is an input"),
        ("scan archive --labels missing.csv", 1, "missing.csv: No such file"),
        ("segment cases.csv -o . --overwrite", 1, "is an input"),
        ("segment archive -o cases.csv", 1, "must be a folder"),
        ("train archive -o model.json --recipe ovarian", 1, "--overwrite"),
        ("train archive -o archive --recipe ovarian --overwrite", 1, "is a folder"),
        ("train archive -o archive/benign/000.png --recipe ovarian --overwrite", 1, "is an input"),
        ("train archive/benign -o m.json --recipe ovarian", 1, "6 benign and 0 malignant"),
        ("train archive -o m.json --recipe ovarian --sensitivity 95", 1, "such as 0.95"),
        ("score archive -o s.csv --model cases.csv", 1, "damaged model"),
        ("score archive -o s.csv --model model.json --region box", 1, "trained with region mask"),
        ("score archive -o s.csv --model model.json --report s.csv", 1, "with .html"),
        ("score archive -o . --model model.json --report", 1, "end its name with .csv"),
        ("score ~scan.png --model model.json", 1, "~scan.png does not exist"),
        ("segment archive --output=", 1, "a path is empty"),
        ("score archive -o s.csv", 2, "--model"),
        ("evaluate archive -o out --recipe ovarian --folds 1", 1, "at least 2 folds"),
        ("evaluate archive --model model.json --kernel linear", 1, "need --recipe"),
    ],
)
def test_a_fault_is_one_line_and_changes_nothing(archive, cli, model, line, code, message):
    Path("model.json").write_bytes(model.read_bytes())
    Path("cases.csv").write_text(
        "image,mask,label\narchive/benign/000.png,archive/benign/000_mask.png,benign\n"
        "archive/malignant/001.png,,malignant\n"
    )
    Path("link.csv").symlink_to("cases.csv")
    before = contents()
    said = cli(line, code=code).last
    assert said.startswith("gpucad")
    assert message in said
    assert contents() == before


def test_a_features_table_must_fit_the_request(archive, cli, model):
    cli("features archive -o f.csv --recipe ovarian --region field")
    for line, message in {
        "train f.csv -o m.json --recipe breast": "lacks acov_dx0_dy1",
        "train f.csv -o m.json --recipe ovarian --region mask": "with region field, not mask",
        f"score f.csv --model {model}": "trained with region mask",
        f"score f.csv -o f.csv --model {model} --overwrite": "is an input",
        "features f.csv -o g.csv --recipe ovarian": "already holds features",
    }.items():
        assert message in cli(line, code=1).last


def test_a_second_run_on_one_output_is_refused(archive, cli):
    with exclusive(Path("f.csv")):
        assert "another run" in cli("features archive -o f.csv --recipe ovarian", code=1).last


def test_an_output_is_written_through_its_link(archive, cli):
    Path("f.csv").symlink_to("big-disk/f.csv")
    cli("features archive -o f.csv --recipe ovarian")
    assert Path("f.csv").is_symlink()
    assert Path("big-disk/f.csv").read_text().startswith("id,slice")


def fill_disk(_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        (fill_disk, 1, "the disk is full"),
        (lambda _: signal.raise_signal(signal.SIGINT), 130, "stopped"),
        (lambda _: signal.raise_signal(signal.SIGTERM), 143, "stopped"),
    ],
)
def test_a_run_cut_short_leaves_no_table(archive, cli, monkeypatch, fault, code, message):
    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", fault)
        assert message in cli("features archive -o out/f.csv --recipe ovarian", code=code).last
    assert [path.name for path in Path("out").iterdir()] == ["f.csv.journal"]
    cli("features archive -o out/f.csv --recipe ovarian")


def test_segmenting_stopped_with_its_masks_in_place_needs_no_overwrite(archive, cli, monkeypatch):
    line = "segment archive/benign -o out --region box"
    with monkeypatch.context() as patched:
        patched.setattr("gpucad.commands.segment.write_table", lambda *_: fill_disk(None))
        cli(line, code=1)
    assert len(list(Path("out/masks").glob("*.png"))) == 6
    cli(line)
    Path("out/cases.csv").unlink()
    assert "--overwrite" in cli(line, code=1).last


@pytest.mark.parametrize(
    ("redirection", "code", "complaint"),
    [
        (">&-", 0, None),
        ("2>&- <&-", 0, None),
        pytest.param(
            ">/dev/full",
            1,
            "the disk is full",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full"),
        ),
    ],
)
def test_a_stream_may_be_closed_or_full(archive, monkeypatch, redirection, code, complaint):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    line = f'"$0" -m gpucad scan archive {redirection}'
    done = subprocess.run(["sh", "-c", line, sys.executable], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert len(done.stdout.splitlines()) == (13 if redirection.startswith("2") else 0)
    assert complaint is None or complaint in done.stderr.splitlines()[-1]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpucad", "score", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--model" in done.stdout
    assert "argparse" in imported
    assert imported.isdisjoint({"numpy", "pandas", "numba", "pyarrow", "dask"})


@pytest.mark.parametrize("command", ["scan", "features", "segment", "train", "evaluate", "score"])
def test_a_command_and_its_twin_take_the_same_options(command):
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    options = {action.dest for action in commands.choices[command]._actions} - {"help"}
    twin = {"features": "feature_table", "segment": "segment_archive"}.get(command, command)
    assert options == set(inspect.signature(getattr(gpucad, twin)).parameters) - {"summary"}
