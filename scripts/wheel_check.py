"""Install gpucad in a fresh environment, and run it from outside the checkout.

python scripts/wheel_check.py [--git] [REQUIREMENT ...]

It builds and installs the wheel or, with --git, the last commit. Further requirements, such as
`numba==0.64.0`, pin the dependencies.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PHANTOM = """
from gpucad.phantoms import phantom
from PIL import Image
Image.fromarray(phantom("benign", 0, (1, 300, 400), size=(8, 0.3, 0.35)).pixels[0]).save("scan.png")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--git", action="store_true")
    parser.add_argument("requirements", nargs="*")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        venv.create(folder / "venv", with_pip=True)

        def run(program: str, *arguments: object) -> str:
            print("$", program, *arguments, file=sys.stderr, flush=True)
            command = [folder / "venv" / "bin" / program, *arguments]
            return subprocess.check_output(command, cwd=folder, text=True)

        if options.git:
            package = f"git+{ROOT.as_uri()}"
        else:
            run("pip", "wheel", "--quiet", "--no-deps", ROOT)
            (package,) = folder.glob("gpucad-*.whl")
        run("pip", "install", "--quiet", package, *options.requirements)

        (installed,) = folder.glob("venv/lib/*/site-packages")
        for source in (*ROOT.glob("gpucad/**/*.*"), *ROOT.glob("cpu_fallback/*.*")):
            name = source.relative_to(ROOT)
            assert "__pycache__" in name.parts or (installed / name).exists(), f"{name} is left out"
        assert "synthetic" in run("gpucad", "demo").lower()
        timings = json.loads(run("gpucad", "bench", "--json"))["timings"]
        assert {"texture", "outline", "end to end"} <= {timing["stage"] for timing in timings}
        run("python", "-c", PHANTOM)
        run("gpucad", "score", "scan.png", "--model", "breast", "-o", "scores.csv", "--report")
        (row,) = csv.DictReader((folder / "scores.csv").read_text(encoding="utf-8").splitlines())
        assert row["status"] == "ok", row
        assert "scan" in (folder / "scores.html").read_text(encoding="utf-8")
    print("The installed package works.")


if __name__ == "__main__":
    main()
