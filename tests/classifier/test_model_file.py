import json
import pickle
from dataclasses import replace

import pytest

from gpucad.classifier import model as model_module
from gpucad.classifier.model import load_model, save_model
from gpucad.errors import InputError


@pytest.fixture
def saved(model, tmp_path):
    save_model(model, tmp_path / "model.json")
    return tmp_path / "model.json"


def paths(value, path=()):
    """Every key of a JSON document, and the first item of every list."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


def test_a_model_survives_its_file_and_another_layout(model, saved, tmp_path):
    original = saved.read_bytes()
    laid_out = json.dumps(json.loads(original), indent=4, sort_keys=True)
    saved.write_text(laid_out.replace(".0,", ","), encoding="utf-8-sig", newline="\r\n")
    loaded = load_model(saved)
    assert loaded.digest == model.digest
    save_model(loaded, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == original


@pytest.mark.parametrize("junk", ["removed", "text", -12345, float("nan"), [[1], [2, 3]], 10**400])
def test_damage_to_any_part_gets_one_line(saved, junk):
    text = saved.read_text()
    for *parents, key in paths(json.loads(text)):
        part = document = json.loads(text)
        for parent in parents:
            part = part[parent]
        if junk == "removed":
            del part[key]
        else:
            part[key] = junk
        saved.write_text(json.dumps(document))
        with pytest.raises(InputError, match=r"\A[^\n]*model\.json[^\n]*\Z"):
            load_model(saved)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "cut short"),
        (b'{"format": "gpucad-model", "vers', "cut short"),
        (pickle.dumps({"a": 1}), "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[1, 2]", "not a gpucad model"),
        (b'{"format": "gpucad-model", "version": 99}', "format version 99"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(saved, content, complaint):
    saved.write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        load_model(saved)


def test_a_model_that_was_wrong_when_written_is_refused(model, saved):
    svm = model.svm
    for wrong, complaint in [
        (replace(model, svm=replace(svm, intercept=svm.intercept + 1e-7)), "probe rows"),
        (replace(model, svm=replace(svm, mean=svm.mean[1:])), "do not fit"),
        (replace(model, features=("echo", *model.features[1:])), "no feature 'echo'"),
        (replace(model, highest=0), "impossible"),
        (replace(model, definitions=0), "train it again"),
    ]:
        save_model(wrong, saved)
        with pytest.raises(InputError, match=complaint):
            load_model(saved)


def test_a_shipped_name_works_beside_a_folder_of_that_name(model, tmp_path, monkeypatch):
    save_model(model, tmp_path / "shipped" / "breast.json")
    monkeypatch.setattr(model_module, "SHIPPED", tmp_path / "shipped")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "breast").mkdir()
    assert load_model("breast").digest == model.digest
    with pytest.raises(InputError, match=r"no model at brest.*\(breast\)"):
        load_model("brest")
