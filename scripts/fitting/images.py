"""The public images that the networks are fitted on, and what each fit leaves out."""

from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd

import gpucad

HOSPITALS = ("busi", "bus-uclm", "multirez", "oasbud")
SUSPICION = {"2": 0, "3": 0, "4a": 0.25, "4b": 0.55, "4c": 0.85, "5": 1}


def list_images(data: Path, computed_masks: Path) -> pd.DataFrame:
    """List every image with its ``hospital``, ``patient``, ``label`` and ``mask``.

    Besides benign and malignant, a label may be ``normal`` or ``ovary``. Multirez has no drawn
    masks, so it takes those in ``computed_masks``, where there are any.
    """
    tables = [_manifest(data / name / "cases.csv", name) for name in HOSPITALS]
    tables[2]["mask"] = [
        str(path) if (path := computed_masks / f"{name}.png").exists() else ""
        for name in tables[2]["id"]
    ]
    tables.append(_manifest(data / "bus-uclm-normal" / "cases.csv", "bus-uclm"))
    tables.append(_manifest(data / "mmotu" / "train.csv", "mmotu").assign(label="ovary"))
    normal = sorted((data / "busi-normal").glob("*.png"))
    names = [path.stem for path in normal]
    columns = {"id": names, "patient": names, "image": map(str, normal), "label": "normal"}
    tables.append(pd.DataFrame(columns | {"hospital": "busi"}))
    images = pd.concat(tables, ignore_index=True).fillna({"mask": "", "patient": ""})
    return images.assign(malignancy=_malignancy(images))


def read_brains(data: Path) -> list[np.ndarray]:
    """Return two of RESECT's three volumes, as examples of another organ. The third is unseen."""
    return [gpucad.read(data / "resect" / f"Case{number}.nii.gz").pixels for number in (1, 12)]


def left_out(images: pd.DataFrame, hospital: str | None) -> pd.Series:
    """Mark the images that a fit without ``hospital`` does not see.

    Nearly all normal images come from BUS-UCLM. So that unseen ones exist beside a search that has
    learnt normal tissue, the fit without BUSI also leaves out some of BUS-UCLM's patients.
    """
    unseen = images["hospital"] == hospital
    if hospital == "busi":
        some = images["patient"].map(lambda patient: crc32(patient.encode()) % 4 < 2)
        unseen |= (images["hospital"] == "bus-uclm") & some
    return unseen


def _malignancy(images: pd.DataFrame) -> pd.Series:
    """Pathology cannot always be seen, so it is softened by what radiologists saw, where known."""
    proven = (images["label"] == "malignant").astype(float)
    calls = images.filter(like="reader_")
    votes = (calls == "malignant").mean(axis=1).where(calls.notna().all(axis=1))
    seen = votes.fillna(images["birads"].astype(str).str.lower().map(SUSPICION)).fillna(proven)
    return 0.05 + 0.9 * (0.7 * proven + 0.3 * seen)


def _manifest(path: Path, hospital: str) -> pd.DataFrame:
    table = pd.read_csv(path, dtype={"id": str, "patient": str})
    for column in table.columns.intersection(["image", "mask"]):
        table[column] = [str(path.parent / name) for name in table[column]]
    return table.assign(hospital=hospital)
