import os
import shutil
import sqlite3
import weakref
from contextlib import closing
from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from PIL import Image

import cpu_fallback
import gpucad
from gpucad import pipeline
from gpucad.archive.cases import Box, Case
from gpucad.engine import coordinator
from gpucad.engine.jobs import Execution
from gpucad.engine.journal import case_keys, open_journal
from gpucad.errors import GpucadError
from gpucad.features.recipes import FEATURE_GROUPS, feature_names
from gpucad.features.table import COLUMNS
from gpucad.lesions import Plan
from gpucad.outputs import tables

FEATURES = list(feature_names("ovarian"))
PLAN = Plan("field", ("lbp", "laws"))
VOLUME = np.random.default_rng(0).integers(1, 256, (3, 40, 48), np.uint8)


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "features.csv.journal"


@pytest.fixture
def loaded(monkeypatch):
    """The ids of the cases that have been worked on."""
    ids, process = [], coordinator.run_batch

    def spy(job, tasks, *arguments):
        ids.extend(case.id for task in tasks for case in task.cases.values())
        return process(job, tasks, *arguments)

    monkeypatch.setattr(coordinator, "run_batch", spy)
    return ids


def save_nifti(path, values):
    nibabel.save(nibabel.Nifti1Image(values.T, np.diag([0.25, 0.5, 2, 1])), path)
    return path


def test_rows_hold_each_slices_features_and_the_manifests_words(tmp_path, make_cases, measure):
    (image,) = make_cases("image")
    cases = [
        Case("v", save_nifti(tmp_path / "v.nii.gz", VOLUME), label="benign", extra={"site": "007"}),
        Case("gone", tmp_path / "gone.png", extra={"site": ""}),
        replace(image, patient="p1", extra={"site": "b"}),
    ]
    table = measure(cases)

    assert list(table) == [*COLUMNS, *FEATURES, "site"]
    assert table.id.tolist() == ["v", "v", "v", "gone", "image"]
    assert table.slice.fillna(-1).tolist() == [0, 1, 2, -1, 0]
    assert table.status.tolist() == ["ok", "ok", "ok", "error", "ok"]
    assert table.label.tolist() == ["benign"] * 3 + ["", ""]
    assert table.site.tolist() == ["007"] * 3 + ["", "b"]
    assert table.grouped_by.tolist() == ["scan"] * 4 + ["patient"]
    assert table.pixels[0] == 32 * 40
    assert table.loc[0, ["spacing_z", "spacing_y", "spacing_x"]].tolist() == [2, 0.5, 0.25]
    assert table.loc[3, FEATURES].isna().all()
    expected = gpucad.extract_features(VOLUME, backend="cpu")
    np.testing.assert_array_equal(table[FEATURES][:3], expected[FEATURES])


def test_a_scans_lesions_and_copies_share_a_group_wherever_they_lie(tmp_path, measure):
    labels = np.zeros_like(VOLUME)
    labels[:, 5:20, 5:20], labels[1, 22:35, 22:40] = 1, 2
    mask = save_nifti(tmp_path / "labels.nii", labels)
    cases = [
        Case("a", save_nifti(tmp_path / "a.nii", VOLUME), mask=mask),
        Case("copy", save_nifti(tmp_path / "copy.nii.gz", VOLUME), mask=mask),
        Case("other", save_nifti(tmp_path / "other.nii", VOLUME[::-1]), mask=mask),
    ]
    table = measure(cases, region="mask")
    groups = table.groupby("id").group.first()

    assert table.id[:4].tolist() == ["a#1"] * 3 + ["a#2"]
    assert groups["a#1"] == groups["a#2"] == groups["copy#1"] != groups["other#1"]


def test_a_computed_mask_is_measured_as_it_is(tmp_path, make_cases, measure):
    mask = np.zeros((40, 48), np.uint8)
    mask[8:30, 8:30] = 255
    Image.fromarray(mask).save(tmp_path / "mask.png")
    case = replace(make_cases("a")[0], mask=tmp_path / "mask.png", region="box")
    assert measure([case], region="box").loc[0, ["region", "pixels"]].tolist() == ["box", 22 * 22]


def test_chunks_never_split_a_case(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 4)
    image = save_nifti(tmp_path / "v.nii", VOLUME)
    cases = [Case(name, image) for name in "abc"]
    chunks = tables.feature_chunks(
        coordinator.analyse_archive(cases, PLAN, Execution("cpu"), None), PLAN
    )
    assert ["".join(chunk.id) for chunk in chunks] == ["aaabbb", "ccc"]


def test_a_rerun_does_only_new_changed_and_failed_cases(make_cases, measure, journal, loaded):
    kept, changed, failed, new = make_cases("kept", "changed", "failed", "new")
    failed.image.write_bytes(b"")
    measure([kept, changed, failed], journal)
    shutil.copyfile(new.image, changed.image)
    loaded.clear()

    cases = [new, failed, changed, replace(kept, id="renamed", label="malignant", patient="p")]
    table = measure(cases, journal)
    assert loaded == ["new", "failed", "changed"]
    assert_frame_equal(table, measure(cases), check_exact=True)


def test_a_file_replaced_with_its_size_and_date_kept_is_measured_again(tmp_path, measure, journal):
    cases = [Case("v", save_nifti(tmp_path / "v.nii", VOLUME))]
    measure(cases, journal)
    status = cases[0].image.stat()
    os.utime(save_nifti(cases[0].image, VOLUME[::-1]), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_frame_equal(measure(cases, journal), measure(cases), check_exact=True)


def test_a_changed_detached_data_file_is_measured_again(tmp_path, measure, journal, loaded):
    nrrd.write(str(tmp_path / "v.nhdr"), VOLUME.T, {"encoding": "raw"})
    cases = [Case("v", tmp_path / "v.nhdr")]
    before = measure(cases, journal)
    measure(cases, journal)
    assert loaded == ["v"]

    (tmp_path / "v.raw").write_bytes(VOLUME[::-1].tobytes())
    np.testing.assert_array_equal(measure(cases, journal)[FEATURES], before[FEATURES][::-1])


def test_a_file_that_only_workers_could_see_is_not_taken_as_unchanged(tmp_path):
    cases, plan = [Case("a", tmp_path / "unmounted.png")], PLAN
    assert case_keys(cases, plan) != case_keys(cases, plan)


def test_everything_that_can_change_a_result_changes_the_key(make_cases, monkeypatch):
    case, other = make_cases("a", "b")
    plan = replace(PLAN, region="box")
    variants = [
        case,
        other,
        replace(case, mask=other.image),
        replace(case, mask=other.image, region="box"),
        replace(case, series=(case.image, other.image)),
        replace(case, box=Box(1, 2, 30, 40)),
        replace(case, box=Box(1, 2, 30, 40, 0, 1)),
        replace(case, spacing=(None, 0.1, 0.1)),
        replace(case, probe="left"),
    ]
    found = case_keys(variants, plan)
    for change in ({"groups": ("lbp",)}, {"region": "auto"}, {"axis": 1}):
        found += case_keys([case], replace(plan, **change))
    monkeypatch.setitem(FEATURE_GROUPS, "shape", replace(FEATURE_GROUPS["shape"], version="9"))
    assert case_keys([case], plan) == found[:1]
    monkeypatch.setitem(FEATURE_GROUPS, "lbp", replace(FEATURE_GROUPS["lbp"], version="1.9"))
    found += case_keys([case], plan)
    monkeypatch.setattr("gpucad.features.recipes.outliner_version", lambda: "1.another")
    found += case_keys([case], plan)
    assert len(set(found)) == 14


def test_an_unexpected_exception_costs_only_its_case(make_cases, measure, monkeypatch):
    cases = make_cases(*"abcde")
    expected, analyse = measure(cases), pipeline.analyse

    def faulty(batch, *options):
        if any(case.facts["digest"] == expected.digest[2] for case in batch):
            raise ZeroDivisionError("two\nlines")
        return analyse(batch, *options)

    monkeypatch.setattr(pipeline, "analyse", faulty)
    table = measure(cases)
    assert table.message[2] == "unexpected error: ZeroDivisionError: two lines"
    assert_frame_equal(table.drop(2), expected.drop(2), check_exact=True)


@pytest.mark.parametrize("room", [0, 1, 3])
def test_out_of_memory_frees_the_batch_and_halves_it(make_cases, measure, monkeypatch, room):
    cases = make_cases(*"abcdefg")
    expected, analyse = measure(cases), pipeline.analyse
    buffers, still_held = [], []

    def cramped(batch, *options):
        buffer = np.empty(1)
        if len(batch) > room:
            buffers.append(weakref.ref(buffer))
            raise MemoryError
        return analyse(batch, *options)

    monkeypatch.setattr(pipeline, "analyse", cramped)
    monkeypatch.setattr(cpu_fallback, "free_memory", lambda: still_held.append(buffers[-1]()))
    table = measure(cases)
    assert {id(buffer) for buffer in still_held} == {id(None)}
    if room:
        assert_frame_equal(table, expected, check_exact=True)
    else:
        assert set(table.message) == {"out of memory"}


def test_the_cuda_path_decodes_on_threads_and_gives_the_same_table(make_cases, measure, cuda):
    cases = make_cases(*"abc")
    cases[1].image.unlink()
    assert_frame_equal(measure(cases, backend=cuda.NAME), measure(cases), check_exact=True)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_full_disk_is_one_line_and_keeps_what_was_done(
    make_cases, measure, journal, capsys, monkeypatch, workers
):
    cases = make_cases(*range(120))
    connect = sqlite3.connect

    def cramped(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 16")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", cramped)
        with pytest.raises(GpucadError, match=r"disk is full.*resume"):
            measure(cases, journal, workers=workers)
    with open_journal(journal) as opened:
        done = list(opened.states(case_keys(cases, PLAN), PLAN).values()).count("done")
    assert 0 < done < 120

    table = measure(cases, journal, progress=True)
    assert f"{done} of 120 cases are already in the journal" in capsys.readouterr().err
    assert_frame_equal(table, measure(cases), check_exact=True)


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 99", "format 99"), ("PRAGMA application_id = 7", "not a gpucad")],
)
def test_a_foreign_journal_is_refused_untouched(make_cases, measure, journal, statement, message):
    cases = make_cases("a")
    measure(cases, journal)
    with closing(sqlite3.connect(journal)) as connection:
        connection.execute(statement)
    before = journal.read_bytes()
    with pytest.raises(GpucadError, match=message):
        measure(cases, journal)
    assert journal.read_bytes() == before


def test_a_damaged_or_busy_journal_is_one_line(make_cases, measure, journal):
    cases = make_cases("a")
    with open_journal(journal), pytest.raises(GpucadError, match="another run"):
        measure(cases, journal)
    journal.write_bytes(b"something else" * 100)
    with pytest.raises(GpucadError, match="damaged"):
        measure(cases, journal)
