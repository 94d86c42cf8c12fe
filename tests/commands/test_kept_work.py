"""Nothing that a person wrote is replaced by surprise, and nothing goes missing in silence."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpucad.commands import outputs

FEATURES = "features archive -o t.csv --recipe ovarian"


def edit(path):
    Path(path).write_text(text := Path(path).read_text().replace("benign/000", "benign/MINE"))
    return text


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (FEATURES, "t.csv"),
        ("score archive -o t.csv --model {}", "t.csv"),
        ("score archive -o t.csv --lesions l.csv --model {}", "l.csv"),
        ("score archive --patients p.csv --model {}", "p.csv"),
        ("evaluate archive -o out --model {}", "out/predictions.csv"),
    ],
)
def test_an_edited_or_read_only_table_needs_overwrite(archive, cli, model, line, name):
    line, path = line.format(model), Path(name)
    cli(line)
    written = path.read_text()
    path.chmod(0o600)
    cli(line)
    edited = edit(path)
    assert "--overwrite" in cli(line, code=1).last
    assert path.read_text() == edited != written
    cli(line, "--overwrite")
    assert (path.read_text(), path.stat().st_mode & 0o777) == (written, 0o600)
    path.chmod(0o400)
    assert "read-only" in cli(line, code=1).last


def test_an_edit_during_a_run_is_kept(archive, cli, monkeypatch):
    cli(FEATURES)
    write_table = outputs.write_table
    monkeypatch.setattr(outputs, "write_table", lambda *a: (write_table(*a), edit("t.csv")))
    assert "--overwrite" in cli(FEATURES, code=1).last
    assert "MINE" in Path("t.csv").read_text()


@pytest.mark.parametrize("step", ["outputs.atomic_path", "run.Run.finish"])
def test_a_run_stopped_as_it_replaces_its_table_resumes(archive, cli, monkeypatch, step):
    def stop(*_):
        raise KeyboardInterrupt

    cli(FEATURES)
    with monkeypatch.context() as patched:
        patched.setattr(f"gpucad.commands.{step}", stop)
        cli(FEATURES, "--region", "field", code=130)
    cli(FEATURES)


def test_a_table_whose_record_has_no_hash_is_its_own_until_it_is_changed(archive, cli):
    for is_edited in (False, True):
        cli(FEATURES)
        record = json.loads(Path("t.csv.run.json").read_text())
        del record["tables"]
        Path("t.csv.run.json").write_text(json.dumps(record))
        if is_edited:
            later = Path("t.csv.run.json").stat().st_mtime + 1
            os.utime("t.csv", (later, later))
        cli(FEATURES, code=int(is_edited))


def test_an_unreadable_folder_is_an_error_even_when_quiet(archive, cli, monkeypatch):
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("malignant"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert cli(FEATURES, "-q", code=3).err == ""
    record = json.loads(Path("t.csv.run.json").read_text())
    assert record["unreadable"] == {"malignant": "unreadable folder (Permission denied)"}
    assert "1 unreadable folder, such as malignant" in cli(FEATURES, code=3).err


def test_a_printed_table_is_utf_8_in_any_locale(archive):
    Path("m.csv").write_text("id,image\n患者é,archive/benign/000.png\n", encoding="utf-8")
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    command = [sys.executable, "-m", "gpucad", "scan", "m.csv"]
    done = subprocess.run(command, env=os.environ | plain, capture_output=True, check=True)
    assert "\n患者é," in done.stdout.decode()
