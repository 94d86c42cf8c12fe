from pathlib import Path

import pytest

from gpucad.archive.cases import Case
from gpucad.archive.finding.patient_folders import with_patient_folders

NAMES = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "pine", "yew"]


def groups(paths, **described):
    notes = []
    cases = [Case(path, Path("/data/study 2") / path, **described) for path in paths]
    folders = [case.patient_folder for case in with_patient_folders(cases, notes)]
    assert bool(notes) == any(folders)
    return folders


@pytest.mark.parametrize(
    ("layout", "patients"),
    [
        ("{label}/{patient}/{n}.png", ["p12", "p13"]),
        ("{patient}/{label}/{n}.png", ["001", "002", "003", "004"]),
        ("{label}/{patient}/visit{n}/images/scan.png", ["P1", "P2"]),
        ("fold{n}/{label}/{patient}/1.png", ["A17", "B4", "C9", "D2"]),
        ("2021-03-0{n}/{patient}/{label}.png", ["case 1", "case 2"]),
        ("{label}/{patient}/{n}.png", NAMES),
    ],
)
def test_a_patients_folder_is_one_group_wherever_it_lies(layout, patients):
    rows = [(p, label, n) for p in patients for label in ("benign", "malignant") for n in (1, 2)]
    paths = [layout.format(patient=p, label=label, n=n) for p, label, n in rows]
    assert groups(paths) == [patient.casefold() for patient, _, _ in rows]
    assert not any(groups(paths, patient="known"))


def test_patients_within_sites():
    paths = [f"site{s}/p{p}/{n}.png" for s in range(5) for p in (1, 2) for n in (1, 2)]
    assert groups(paths) == [path.rpartition("/")[0] for path in paths]


@pytest.mark.parametrize(
    "folders",
    [
        ["benign", "malignant", "normal"],
        ["train/benign", "train/malignant", "test/benign", "test/malignant"],
        ["0", "1"],
        ["leeds", "york", "hull"],
        ["benign/cyst", "benign/fibroadenoma", "malignant/ductal", "malignant/lobular"],
        ["birads 2", "birads 3", "birads 4a", "birads 5"],
        ["2019", "2020", "2021", "2022"],
        ["hospital1", "hospital2", "hospital3", "hospital4"],
    ],
)
def test_other_folders_are_no_patients(folders):
    assert not any(groups([f"{folder}/{n}.png" for folder in folders for n in range(5)]))
