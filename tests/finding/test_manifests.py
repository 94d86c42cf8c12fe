import os
from collections import Counter
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from scan_files import CONTAINERS, noise

from gpucad.archive.cases import Box, Case
from gpucad.archive.finding import find_cases
from gpucad.archive.finding.labels import apply_labels
from gpucad.archive.finding.manifest import manifest_columns, read_manifest
from gpucad.archive.load import load_case
from gpucad.errors import CaseError, InputError
from gpucad.tables.write import write_table

CLEAN = """id,image,mask,label,patient,x0,y0,x1,y1,site
007,scans/a.png,scans/a_m.png,benign,0042,1,2,30,40,Zürich
7,scans/b é.png,,malignant,,,,,,"a, b"
"""
GRID = [
    ["id", "image", "mask", "label", "patient", "x0", "y0", "x1", "y1", "site"],
    ["007", "scans/a.png", "scans/a_m.png", "benign", "0042", 1, 2, 30, 40, "Zürich"],
    [7, "scans/b é.png", None, "malignant", None, None, None, None, None, "a, b"],
]


@pytest.fixture
def expected(tmp_path):
    (tmp_path / "scans").mkdir()
    a, mask, b = (tmp_path / "scans" / name for name in ("a.png", "a_m.png", "b é.png"))
    for path in (a, mask, b):
        path.touch()
    return [
        Case("007", a, (), mask, Box(1, 2, 30, 40), "benign", "0042", extra={"site": "Zürich"}),
        Case("7", b, label="malignant", extra={"site": "a, b"}),
    ]


def saved(folder, text, name="cases.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def separated(separator):
    return CLEAN.replace(",", separator).replace(f'"a{separator} b"', "a, b")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        separated(";"),
        "sep=;\n" + separated(";"),
        separated("\t"),
        separated(";").replace(";", " ; "),
        "Image\nExported, by the clinic\n\n" + CLEAN,
        CLEAN.replace("\n", "\n,,,,,,,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("id,image,mask,label,patient", "ID,Image Path,MASK,Label,Patient_ID"),
        CLEAN.replace("benign", "Benign").replace("malignant", "MALIGNANT\u00a0"),
        CLEAN.replace("scans/", "scans\\"),
        CLEAN.replace("scans/a.png", ".\\Scans\\A.PNG").replace("é", "e\u0301"),
        CLEAN.replace("1,2,30,40", '1.0,2.5,"29,5",40'),
        CLEAN.replace("malignant,", "malignant,N/A"),
        CLEAN.replace(",,malignant,,,,,", ",NA,malignant,NA,NA,NA,NA,NA").replace("30", "3E+01"),
        CLEAN + CLEAN.splitlines()[0],
    ],
)
def test_text_as_spreadsheets_save_it(tmp_path, expected, text):
    assert read_manifest(saved(tmp_path, text)) == expected


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path, expected):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in [["Study 4"], [], *GRID]:
        sheet.append([None, *row])
    book.save(tmp_path / "cases.xlsx")
    assert read_manifest(tmp_path / "cases.xlsx") == expected


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["patient", "image"], ["p1", "a.png"], [None, "b.png"], [None, "c.png"]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "cases.xlsx")
    assert [case.patient for case in read_manifest(tmp_path / "cases.xlsx")] == ["p1", "p1", None]


def test_a_patient_is_one_in_any_letter_case(tmp_path):
    path = saved(tmp_path, "image,patient\na,p7\nb,P7\nc,p07\nd,Unknown\n")
    assert [case.patient for case in read_manifest(path)] == ["P7", "P7", "p07", None]


def test_parquet_with_numbers_and_gaps(tmp_path, expected):
    pd.DataFrame(GRID[1:], columns=GRID[0]).astype({"id": str}).to_parquet(tmp_path / "c.parquet")
    assert read_manifest(tmp_path / "c.parquet") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace("\n7,", "\n007,"), "row 5: duplicate id '007', as in row 4"),
        (CLEAN.replace("malignant", "maybe"), "row 3: unknown label 'maybe'"),
        (CLEAN.replace("30,40", "30,"), "row 2: the box has no y1"),
        (CLEAN.replace("30,40", "30,1.024"), "row 2: y1 is '1.024'"),
        (CLEAN.replace("scans/a.png", ""), "row 2: no image"),
        (CLEAN.replace('"a, b"', "a, b"), "row 3: more cells than headings"),
        (CLEAN.replace("Zürich", '"Zürich').replace('"a, b"', ""), "stray quote"),
        (CLEAN.replace("site", "Label"), "several columns headed 'Label'"),
        (CLEAN.replace("image", "picture"), "no column headed 'image'"),
        ("image\na.png\nb.png\na.png\n", "row 4: duplicate image 'a.png', as in row 2"),
        ("image,region\na.png,box\nb.png,boks\n", "row 3: unknown region 'boks'"),
        ("image\n", "no case found"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        find_cases(saved(tmp_path, text))


@pytest.mark.parametrize("name", ["cases.csv", "cases.xlsx", "cases.parquet"])
def test_other_bytes_are_refused_by_name(tmp_path, name):
    (tmp_path / name).write_bytes(CLEAN.encode("cp1252"))
    with pytest.raises(InputError, match=name):
        read_manifest(tmp_path / name)


def test_own_columns_do_not_clash_with_the_outputs(tmp_path):
    path = saved(tmp_path, "image,status,region\na.png,postmenopausal,left ovary\n")
    (case,) = read_manifest(path, reserved={"status", "region"})
    assert case.extra == {"manifest_status": "postmenopausal", "manifest_region": "left ovary"}


@pytest.mark.parametrize("name", ["list.csv", "other/list.parquet"])
def test_a_written_manifest_reads_back(tmp_path, expected, name):
    for odd in ("=1+1.png", os.fsdecode(b"caf\xe9.png"), "a,b;c.png"):
        (tmp_path / odd).touch()
        expected.append(Case(f"@{len(expected)}", tmp_path / odd, extra={"site": "-x"}))
    path = tmp_path / name
    write_table([pd.DataFrame(manifest_columns(expected, path.parent))], path)
    back = read_manifest(path)
    assert [case.image.resolve() for case in back] == [case.image for case in expected]
    assert manifest_columns(back, path.parent) == manifest_columns(expected, path.parent)


def cases_of(*paths):
    return [Case(path.rpartition(".")[0], Path("/archive") / path) for path in paths]


@pytest.mark.parametrize(
    "text",
    [
        "image,label\n007.png,benign\n7.png,malignant\n",
        "File name;Class\n007;Benign\n7;Malignant\n",
        "id,label\np1/007,benign\np2\\7.PNG,malignant\n",
        "id,image,label\n7,007.png,benign\n007,7.png,malignant\n",
        "path,label\nD:\\study\\p1\\007.png,benign\nD:\\study\\p2\\7.png,malignant\n",
        "id,label\np1,benign\np2,malignant\n",
        "patient,label\np1,benign\np2,malignant\n",
    ],
)
def test_a_label_table_names_cases_in_any_usual_way(tmp_path, text):
    labelled = apply_labels(cases_of("p1/007.png", "p2/7.png", "p3/8.png"), saved(tmp_path, text))
    assert [case.label for case in labelled.cases] == ["benign", "malignant", None]
    assert (labelled.unlisted_cases, labelled.unused_rows) == (1, 0)


def test_a_label_table_gives_patients(tmp_path):
    table = saved(tmp_path, "Patient ID,label\n01,benign\n")
    cases = apply_labels(cases_of("01/a.png", "01/b.png", "1/a.png"), table).cases
    assert [case.patient for case in cases] == ["01", "01", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\nx.png,benign\n", "row 2: 'x.png' fits a/x and b/x"),
        ("image,label\na/x,benign\nA/X,benign\n", "row 3: duplicate image 'a/x', as in row 2"),
        ("image,label\na/x,benign\nz,1\n", "row 3: unknown label '1'"),
        ("image,label\nc/x.png,benign\n", "names no case"),
        ("name,label\nx,benign\n", "no column headed 'image', 'id' or 'patient'"),
    ],
)
def test_a_label_is_never_guessed(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        apply_labels(cases_of("a/x.png", "b/x.png"), saved(tmp_path, text))


def test_the_authors_table_labels_bus_uclm(shared):
    root = shared / "data/bus-uclm"
    labelled = apply_labels(find_cases(root).cases, root / "INFO.csv")
    assert Counter(case.label for case in labelled.cases) == {"benign": 141, "malignant": 68}
    assert labelled.unused_rows == 683 - 209


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "utf-16"])
def test_excels_other_encodings_are_named_with_the_way_out(tmp_path, encoding):
    (tmp_path / "cases.txt").write_bytes(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="not UTF-8 text: save it as 'CSV UTF-8'"):
        find_cases(tmp_path / "cases.txt")


@pytest.mark.parametrize(
    ("heading", "layout"),
    [
        ("patient", "{patient}/{number}"),
        ("patient", "{patient}/{number}/image"),
        ("patient", "{number}/{patient}"),
        ("id", "{patient}/{number}/image"),
        ("id", "{number}/{patient}/image"),
    ],
)
def test_a_numbered_image_or_visit_is_not_taken_for_a_patient(tmp_path, heading, layout):
    labels = {"1": "benign", "2": "malignant", "3": "malignant"}
    expected = {layout.format(patient=p, number=n): labels.get(p) for p in "1234" for n in (1, 2)}
    table = tmp_path / "labels.csv"
    table.write_text("\n".join(map(",".join, [(heading, "label"), *labels.items()])))
    cases = apply_labels([Case(name, Path(f"/a/{name}.png")) for name in expected], table).cases
    assert {case.id: case.label for case in cases} == expected


def test_a_row_may_name_one_lesion_of_a_label_map(tmp_path):
    table = tmp_path / "labels.csv"
    rows = ["id,image,label", "a#1,a.png,benign", "a#FF0000,a.png,malignant", "b,b.png,benign"]
    table.write_text("\n".join([*rows, "b#2,b.png,normal", "c#1,c.png,benign"]))
    cases = [Case(name, Path(f"/{name}.png"), mask=Path("/m.png")) for name in "abd"]
    labelled = apply_labels(cases, table)
    assert [(case.label, case.lesion_labels) for case in labelled.cases] == [
        (None, {"#1": "benign", "#ff0000": "malignant"}),
        ("benign", {"#2": None}),
        (None, {}),
    ]
    assert (labelled.unlisted_cases, labelled.unused_rows) == (1, 1)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("width,height,xmin,ymin,xmax,ymax", "640,480,10,20,40,35"),
        ("X_min,Y_min,X_max,Y_max", "10,20,40,35"),
        ("x1,y1,x2,y2", "10,20,40,35"),
        ("left,top,right,bottom", "10,20,40,35"),
        ("x,y,width,height", "10,20,30,15"),
        ("width,height,bbox_x,bbox_y,bbox_width,bbox_height", "640,480,10,20,30,15"),
        ("c_x,c_y,len_x,len_y", "25,27.5,30,15"),
        ("bbox", '"[10, 20, 30, 15]"'),
        ("bbox_xyxy", "10 20 40 35"),
    ],
)
def test_boxes_under_other_headings(tmp_path, headings, cells):
    path = saved(tmp_path, f"image,label,{headings}\na.png,B,{cells}\nb.png,M\n")
    for cases in (read_manifest(path), apply_labels(cases_of("a.png", "b.png"), path).cases):
        assert [(case.box, case.label) for case in cases] == [
            (Box(10, 20, 40, 35), "benign"),
            (None, "malignant"),
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('image,bbox\na.png,"[10,20,40,35]"', "bbox_xyxy or bbox_xywh"),
        ("image,x,y,w,h\na.png,0.1,0.2,0.5,0.5", "fractions"),
        ("image,xmin,ymin,xmax,ymax\na.png,1,2,,4", "row 2: the box has no xmax"),
        ("ID,Pathology\na,benign", "goes after --labels"),
    ],
)
def test_a_box_is_never_guessed(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_manifest(saved(tmp_path, text))


def test_a_case_column_beside_the_images_names_patients(tmp_path):
    text = "ID,Case,Histology,Pathology,BBOX\na,1,cyst,benign,[1 2 30 40]\nb,1,cyst,benign,\n"
    cases = apply_labels(cases_of("a.png", "b.png"), saved(tmp_path, text)).cases
    assert [(case.patient, case.box) for case in cases] == [("1", Box(1, 2, 31, 42)), ("1", None)]


def test_a_manifest_with_another_sets_headings(tmp_path):
    text = "case_id,Pathology,data_path,mask_path\n0,M,DATA\\0.nrrd,MASK\\0.nrrd\n"
    (case,) = read_manifest(saved(tmp_path, text))
    assert (case.image, case.mask) == (tmp_path / "DATA/0.nrrd", tmp_path / "MASK/0.nrrd")
    assert (case.label, case.patient) == ("malignant", None)


@pytest.mark.parametrize("change", ["lose the last", "lose one", "double one", "lose all but one"])
def test_a_listed_series_that_changed_is_an_error(tmp_path, change):
    folder = CONTAINERS["dicom series"](noise(6, 20, 24), tmp_path)
    (case,) = find_cases(folder).cases
    columns = manifest_columns([case], tmp_path)
    if change == "lose all but one":
        del columns["series_files"]
    write_table([pd.DataFrame(columns)], tmp_path / "cases.csv")
    assert load_case(*read_manifest(tmp_path / "cases.csv")).scan.pixels.shape == (6, 20, 24)
    if change == "double one":
        (folder / "copy").write_bytes(case.series[2].read_bytes())
    lost = {"lose the last": [-1], "lose one": [2], "lose all but one": range(1, 6)}
    for at in lost.get(change, ()):
        case.series[at].unlink()
    with pytest.raises(CaseError, match="series"):
        load_case(*read_manifest(tmp_path / "cases.csv"))


@pytest.mark.parametrize("layout", ["{}.png", "{}/scan.png"])
def test_ids_whose_zeros_a_spreadsheet_dropped(tmp_path, layout):
    cases = cases_of(*map(layout.format, ["000", "007", "08", "008"]))
    table = saved(tmp_path, "id,label\n0,benign\n7,malignant\n8,benign\n")
    labels = [case.label for case in apply_labels(cases, table).cases]
    assert labels == ["benign", "malignant", None, None]
