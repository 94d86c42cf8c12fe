"""Write this folder's pinned results. Run it with release 0.1.0 on the path, never a later one."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import gpucad

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))

from pinned_inputs import pinned_phantom, write_archive  # noqa: E402

RUN = {"backend": "cpu", "workers": 1, "quiet": True}


def main():
    given = {}
    for name in ("image", "volume"):
        scan, mask = pinned_phantom(name)
        given[name] = gpucad.extract_features(scan, mask, "full", "cpu")
        given[f"{name} field"] = gpucad.extract_features(scan, None, "full", "cpu", region="field")
    features = {name: table.to_dict("split") for name, table in given.items()}
    (HERE / "features.json").write_text(json.dumps(features) + "\n")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = write_archive(folder / "archive")
        gpucad.feature_table(archive, folder / "table.csv", recipe="full", **RUN)
        model = gpucad.train(folder / "table.csv", folder / "model.json", recipe="full", **RUN)
        gpucad.score(archive, folder / "scores.csv", model=model, **RUN)
        for kept in ("table.csv", "table.csv.journal", "model.json", "scores.csv"):
            shutil.copy(folder / kept, HERE / kept)


if __name__ == "__main__":
    main()
