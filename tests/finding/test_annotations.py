"""labelme, COCO, YOLO, Pascal VOC and Slicer files give what was drawn."""

import base64
import io
import json

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scan_files import itk_image, noise
from skimage.draw import polygon2mask

from gpucad.archive.cases import Box
from gpucad.archive.finding import find_cases
from gpucad.archive.finding.manifest import manifest_columns
from gpucad.archive.load import load_case
from gpucad.archive.outlines import Outline, Polygon
from gpucad.errors import CaseError, InputError
from gpucad.lesions import whole_window
from gpucad.tables.write import write_table

SHAPE = (96, 128)
Y, X = np.indices(SHAPE) + 0.5
CORNERS = [[20, 40], [50, 20], [80, 40], [50, 60]]
DIAMOND = abs(X - 50) / 30 + abs(Y - 40) / 20 < 1
# DIAMOND as pycocotools encodes it.
PACKED = (
    "WP22m22O0O2N2O0O2N2O0O2N2O0O2N2O0O2N2O0O2N2O0O2N2O0O2N2O0O2N2O01N2N101"
    "N2N101N2N101N2N101N2N101N2N101N2N101N2N101N2N101Nja4"
)
BOX = Box(20, 20, 80, 60)


def archive(root, files, *images):
    for name in (*images, *files):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name in images:
        Image.fromarray(noise(*SHAPE)).save(root / name)
    for name, content in files.items():
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def drawn(case):
    loaded = load_case(case)
    (lesion,) = loaded.masks
    return lesion.within(whole_window(loaded.scan.pixels.shape)).squeeze()


def shape(points=CORNERS, kind="polygon", label="lesion", **more):
    return {"label": label, "points": points, "shape_type": kind, **more}


def labelme(*shapes, image="a.png", size=SHAPE):
    return {"shapes": shapes, "imagePath": image, "imageHeight": size[0], "imageWidth": size[1]}


def coco(names=("a.png",), **mark):
    return {
        "images": [
            {"id": n, "file_name": name, "height": 96, "width": 128} for n, name in enumerate(names)
        ],
        "categories": [{"id": 1, "name": "Malignant"}],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": [20 + n, 20, 60 - n, 40], **mark}
            for n in range(len(names))
        ],
    }


def voc(name="lesion", width=128):
    return f"""<annotation><filename>a.png</filename>
    <size><width>{width}</width><height>96</height></size><object><name>{name}</name><bndbox>
    <xmin>21</xmin><ymin>21</ymin><xmax>80</xmax><ymax>60</ymax></bndbox></object></annotation>"""


def yolo(*numbers):
    return "0 " + " ".join(
        f"{n / side:.6f}" for n, side in zip(numbers, SHAPE[::-1] * 9, strict=False)
    )


def painted():
    png = io.BytesIO()
    Image.fromarray(DIAMOND[20:60, 20:80]).save(png, "PNG")
    return shape([[20, 20], [79, 59]], "mask", mask=base64.b64encode(png.getvalue()).decode())


def runs(mask):
    edges = np.flatnonzero(np.diff(mask.T.ravel())) + 1
    return np.diff([0, *edges, mask.size]).tolist()


FLAT = np.ravel(CORNERS).tolist()
OUTLINES = [
    ({"a.json": labelme(shape())}, "a.png"),
    ({"A.JSON": labelme(shape(), image="renamed since.png")}, "a.jpg"),
    ({"json/first.json": labelme(shape(), image="..\\pics\\a.png")}, "pics/a.png"),
    ({"a.json": labelme(painted(), shape([[1, 1]], "point"), shape(label="skin"))}, "a.png"),
    ({"_annotations.coco.json": coco(segmentation=[FLAT])}, "a.png"),
    ({"annotations/all.json": coco(segmentation={"counts": PACKED})}, "images/a.png"),
    ({"all.json": coco(["/old/disk/a.png"], segmentation={"counts": runs(DIAMOND)})}, "x/a.png"),
    ({"labels/train/a.txt": yolo(*FLAT)}, "images/train/a.png"),
    ({"a.json": labelme(shape()), "a.xml": voc()}, "a.png"),
]
BOXES = [
    ({"a.json": labelme(shape([[80, 60], [20, 20]], "rectangle"))}, "a.png"),
    ({"all.json": coco(segmentation=[])}, "a.png"),
    ({"all.json": coco(segmentation=[[20, 20, 80, 20, 80, 60, 20, 60]])}, "a.png"),
    ({"a.txt": yolo(50, 40, 60, 40) + " 0.9\r\n\r\n"}, "a.png"),
    ({"train/labels/a.txt": "\ufeff" + yolo(50, 40, 60, 40)}, "train/images/a.png"),
    ({"txt/a.txt": yolo(50, 40, 60, 40)}, "jpg/a.jpg"),
    ({"Annotations/a.xml": voc()}, "JPEGImages/a.jpg"),
]


@pytest.mark.parametrize(("files", "image"), OUTLINES)
def test_an_outline_is_the_mask(tmp_path, files, image):
    (case,) = find_cases(archive(tmp_path, files, image)).cases
    np.testing.assert_array_equal(drawn(case), DIAMOND)


@pytest.mark.parametrize(("files", "image"), BOXES)
def test_a_box_is_the_box(tmp_path, files, image):
    (case,) = find_cases(archive(tmp_path, files, image)).cases
    assert (case.box, case.mask) == (BOX, None)


@pytest.mark.parametrize(("files", "image"), [OUTLINES[0], OUTLINES[5], OUTLINES[7], *BOXES[4:]])
def test_a_manifest_may_name_the_annotation(tmp_path, files, image):
    archive(tmp_path, files | {"cases.csv": f"image,mask\n{image},{min(files)}"}, image)
    assert find_cases(tmp_path / "cases.csv").cases == find_cases(tmp_path).cases


@given(seed=st.integers(0, 999), corners=st.integers(3, 40))
def test_any_polygon_fills_as_in_scikit_image(seed, corners):
    points = np.random.default_rng(seed).uniform(-20, 140, (corners, 2)).astype(np.float32)
    mask = Outline(1, (1, *SHAPE), (Polygon(points.tobytes()),)).mask((1, *SHAPE))
    np.testing.assert_array_equal(mask[0], polygon2mask(SHAPE, points.astype(float) - 0.5))


def test_one_image_finds_the_annotation_beside_it(tmp_path):
    archive(tmp_path, {"a.xml": voc(), "a.txt": "A report", "a1.json": {}}, "a.png")
    assert find_cases(tmp_path / "a.png").cases[0].box == BOX


def test_each_mark_is_a_case_with_its_class_and_survives_a_manifest(tmp_path):
    circle = shape([[100, 70], [100, 82]], "circle", "benign")
    halves = [
        shape(half, label="Malignant", group_id=3)
        for half in (CORNERS[:3], [*CORNERS[2:], CORNERS[0]])
    ]
    archive(tmp_path, {"a.json": labelme(circle, *halves, shape(kind="linestrip"))}, "a.png")
    found = find_cases(tmp_path)
    assert [(case.id, case.label) for case in found.cases] == [
        ("a#1", "benign"),
        ("a#2", "malignant"),
    ]
    assert found.notes == ["Marks that are not used: 1 points or lines"]
    np.testing.assert_array_equal(drawn(found.cases[0]), np.hypot(X - 100, Y - 70) < 12)
    np.testing.assert_array_equal(drawn(found.cases[1]), DIAMOND)
    write_table([pd.DataFrame(manifest_columns(found.cases, tmp_path))], tmp_path / "cases.csv")
    assert find_cases(tmp_path / "cases.csv").cases == found.cases


@pytest.mark.parametrize(
    "names", [{"classes.txt": "malignant\n"}, {"data.yaml": "names: {0: malignant, 1: benign}"}]
)
def test_yolo_classes_are_labels(tmp_path, names):
    archive(tmp_path, {"labels/val/a.txt": yolo(50, 40, 60, 40), **names}, "images/val/a.png")
    assert find_cases(tmp_path).cases[0].label == "malignant"


@pytest.mark.parametrize(
    "files",
    [
        {"all.json": coco(["train/1.png", "val/1.png"])},
        {"train/coco.json": coco(["1.png"]), "val/coco.json": coco(["gone.png", "1.png"])},
        {
            "annotations/instances_train.json": coco(["1.png"]),
            "annotations/instances_val.json": coco(["gone.png", "1.png"]),
        },
    ],
)
def test_images_of_one_name_keep_their_own_marks(tmp_path, files):
    cases = find_cases(archive(tmp_path, files, "train/1.png", "val/1.png")).cases
    assert {case.id: case.box.x0 for case in cases} == {"train/1": 20, "val/1": 21}


def test_a_name_that_fits_several_images_marks_none(tmp_path):
    found = find_cases(archive(tmp_path, {"all.json": coco(["1.png"])}, "p/1.png", "q/1.png"))
    assert [case.box for case in found.cases] == [None, None]
    assert "several" in found.skipped["all.json"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": labelme(shape(), size=(192, 256))}, "drawn on 1 × 192 × 256"),
        ({"a.xml": voc(width=256)}, "drawn on 1 × 96 × 256"),
        ({"a.xml": voc()[:-9]}, "damaged annotation: a.xml"),
        ({"a.json": json.dumps(labelme(shape()))[:-9]}, "damaged annotation: a.json"),
        ({"a.json": labelme(shape([[1, None], [2, 2], [3, 9]]))}, "damaged annotation"),
        ({"a.txt": "0 50 40 60 40"}, "fractions"),
        ({"all.json": coco(bbox=[500, 20, 9, 9])}, "outside"),
        ({"all.json": coco(segmentation={"counts": [5, 10**12]})}, "do not add up"),
    ],
)
def test_an_unusable_annotation_is_an_error_row_and_no_other_lesion(tmp_path, files, message):
    (case,) = find_cases(archive(tmp_path, files, "a.png")).cases
    with pytest.raises(CaseError, match=message):
        load_case(case)


def test_a_damaged_file_for_many_images_stops_the_run(tmp_path):
    with pytest.raises(InputError, match=r"damaged annotation: all\.json"):
        find_cases(archive(tmp_path, {"all.json": json.dumps(coco())[:-9]}, "a.png"))


def test_other_text_is_no_annotation(tmp_path):
    files = {"a.json": {"Modality": "US"}, "a.txt": "1 lesion, 12 mm", "a.xml": "<report/>"}
    found = find_cases(archive(tmp_path, files, "a.png"))
    assert (found.cases[0].mask, found.cases[0].box, set(found.skipped)) == (None, None, set(files))


@given(system=st.sampled_from(["LPS", "RAS"]), low=st.tuples(*[st.integers(0, 5)] * 3))
def test_a_slicer_roi_is_a_box_in_the_volume(tmp_path, system, low):
    image = itk_image(noise(12, 20, 24))
    sitk.WriteImage(image, tmp_path / "us.nrrd")
    size, sign = np.array([9, 7, 4]), np.array([1, 1, 1] if system == "LPS" else [-1, -1, 1])
    roi = {
        "type": "ROI",
        "coordinateSystem": system,
        "center": list(sign * image.TransformContinuousIndexToPhysicalPoint(low + (size - 1) / 2)),
        "size": list(size * image.GetSpacing()),
        "orientation": list((sign[:, None] * np.reshape(image.GetDirection(), (3, 3))).flat),
    }
    (case,) = find_cases(archive(tmp_path, {"R.mrk.json": {"markups": [roi]}})).cases
    (x0, y0, z0), (x1, y1, z1) = low, low + size
    assert case.box == Box(x0, y0, x1, y1, z0, z1)


def test_slicer_curves_through_neighbouring_slices_are_one_outline(tmp_path):
    image = itk_image(noise(6, *SHAPE))
    sitk.WriteImage(image, tmp_path / "us.nrrd")
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)

    def curve(z):
        places = zip(49.5 + 20 * np.cos(turn), 39.5 + 20 * np.sin(turn), [z] * 12, strict=True)
        points = [{"position": image.TransformContinuousIndexToPhysicalPoint(p)} for p in places]
        return {"type": "ClosedCurve", "controlPoints": points}

    files = {"CC.mrk.json": {"markups": [curve(z) for z in (4, 3, 2)]}}
    (case,) = find_cases(archive(tmp_path, files)).cases
    write_table([pd.DataFrame(manifest_columns([case], tmp_path))], tmp_path / "cases.csv")
    assert find_cases(tmp_path / "cases.csv").cases == [case]
    disc = np.hypot(X - 50, Y - 40) < 20
    np.testing.assert_array_equal(drawn(case), [disc & (2 <= z <= 4) for z in range(6)])
